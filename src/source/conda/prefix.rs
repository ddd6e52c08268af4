//! Lays packages together as conda installs them: relocated, and with those of `noarch: python`
//! placed for the Python among them. No script of a package is run.

use regex::bytes::{NoExpand, Regex};

use super::package::{Package, Placeholder, in_package};
use crate::model::digest::Digest;
use crate::model::tree::{Builder, Entry, Name, Node, Tree, TreePath};
use crate::source::{Context, Error, Result};
use crate::store::Store;

pub(super) const PREFIX: &str = "/opt/conda";

/// Where two packages have one path, the later wins.
pub(super) fn assemble(context: &Context, packages: &[Package], windows: bool) -> Result<Digest> {
    let store = context.store;
    let python = packages.iter().find(|package| package.file.name == "python");
    let layout = |python: &Package| {
        Python::of(store, python, windows).map_err(|cause| in_package(python.file, cause))
    };
    let python = python.map(layout).transpose()?;
    let mut prefix = Builder::default();
    for package in packages {
        context.check_interrupt()?;
        let tree = installed(store, package, python.as_ref(), windows);
        prefix.overlay(&tree.map_err(|cause| in_package(package.file, cause))?)?;
    }
    let mut root = Builder::default();
    root.add_tree(TreePath::parse(PREFIX)?.names(), &prefix.finish())?;
    Ok(store.add_tree(&root.finish())?)
}

fn installed(
    store: &Store,
    package: &Package,
    python: Option<&Python>,
    windows: bool,
) -> Result<Tree> {
    let mut files = Builder::default();
    files.add_tree(&[], &package.tree)?;
    files.remove(&[Name::fixed("info")]);
    for placeholder in package.placeholders(store)? {
        let path = TreePath::parse(&placeholder.path)?;
        // As in conda, programs for Windows stay as they are: they find their files by their own path.
        if let Some(Entry::File(file)) = files.get(path.names())
            && !(windows && placeholder.is_binary)
        {
            let bytes = relocated(store.read_file(&file)?, &placeholder)?;
            files.add_file(path.names(), store.add_bytes(&bytes, file.executable)?)?;
        }
    }
    if package.index(store)?.noarch != "python" {
        return Ok(files.finish());
    }
    let alone = || Error::Malformed("it needs `python` among the step's packages".to_owned());
    python.ok_or_else(alone)?.place(store, &files.finish(), &package.entry_points(store)?)
}

/// In a binary file, each C string that holds the placeholder is padded with NULs to its old length.
fn relocated(mut bytes: Vec<u8>, placeholder: &Placeholder) -> Result<Vec<u8>> {
    let Placeholder { path, text, is_binary } = placeholder;
    let refuse = |why| Error::malformed(format!("`{path}` cannot be moved to {PREFIX}: {why}"));
    let pattern = Regex::new(&regex::escape(text)).map_err(|_| refuse("its prefix is too long"))?;
    let replace = |old: &[u8]| pattern.replace_all(old, NoExpand(PREFIX.as_bytes())).into_owned();
    if !is_binary {
        return Ok(replace(&bytes));
    }
    if text.len() < PREFIX.len() || text.contains('\0') {
        return Err(refuse("it was built in a shorter prefix"));
    }
    let mut end = 0;
    while let Some(start) = pattern.find_at(&bytes, end).map(|found| found.start()) {
        let length = bytes[start..].iter().position(|&byte| byte == 0);
        end = length.map_or(bytes.len(), |length| start + length);
        let mut string = replace(&bytes[start..end]);
        string.resize(end - start, 0);
        bytes[start..end].copy_from_slice(&string);
    }
    Ok(bytes)
}

/// Where a Python looks for modules and programs, inside the prefix.
struct Python {
    site_packages: TreePath,
    /// Such as `3.13`.
    version: String,
    windows: bool,
}

impl Python {
    fn of(store: &Store, python: &Package, windows: bool) -> Result<Self> {
        let version = Vec::from_iter(python.file.version.split('.').take(2)).join(".");
        let site_packages = match python.index(store)?.python_site_packages_path {
            Some(path) => path,
            None if windows => "Lib/site-packages".to_owned(),
            None => format!("lib/python{version}/site-packages"),
        };
        Ok(Self { site_packages: TreePath::parse(site_packages)?, version, windows })
    }

    fn place(&self, store: &Store, files: &Tree, entry_points: &[String]) -> Result<Tree> {
        let programs = [Name::fixed(if self.windows { "Scripts" } else { "bin" })];
        let mut placed = Builder::default();
        placed.add_tree(&[], files)?;
        let moves = [("site-packages", self.site_packages.names()), ("python-scripts", &programs)];
        for (from, to) in moves {
            let from = TreePath::parse(from)?;
            if let Ok(Node::Dir(folder)) = files.get(&from) {
                placed.remove(from.names());
                placed.add_tree(to, &files.subtree(folder)?)?;
            }
        }
        for entry_point in entry_points {
            for (name, text) in self.launchers(entry_point)? {
                let path = [programs[0].clone(), Name::new(name)?];
                placed.add_file(&path, store.add_bytes(text.as_bytes(), true)?)?;
            }
        }
        Ok(placed.finish())
    }

    /// The names and texts of the files that start an entry point.
    fn launchers(&self, entry_point: &str) -> Result<Vec<(String, String)>> {
        let is_dotted = |text: &str| {
            !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '.'))
        };
        let parts = entry_point.split_once('=').and_then(|(name, target)| {
            // What follows in brackets names extras, which conda has no use for.
            let (module, function) = target.split('[').next()?.split_once(':')?;
            Some((name.trim(), module.trim(), function.trim()))
        });
        let (name, module, function) = parts
            .filter(|(_, module, function)| is_dotted(module) && is_dotted(function))
            .ok_or_else(|| Error::malformed(format!("`{entry_point}` is not an entry point")))?;
        let imported = function.split('.').next().unwrap_or(function);
        let script = format!(
            "import sys\n\nfrom {module} import {imported}\n\n\
             if __name__ == \"__main__\":\n    sys.exit({function}())\n"
        );
        if !self.windows {
            let script = format!("#!{PREFIX}/bin/python{}\n{script}", self.version);
            return Ok(vec![(name.to_owned(), script)]);
        }
        let batch = "@\"%~dp0..\\python.exe\" \"%~dpn0-script.py\" %*\r\n".to_owned();
        Ok(vec![(format!("{name}-script.py"), script), (format!("{name}.bat"), batch)])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn binary(bytes: &[u8], text: &str) -> Result<Vec<u8>> {
        let placeholder = Placeholder { path: "a".into(), text: text.into(), is_binary: true };
        relocated(bytes.to_vec(), &placeholder)
    }

    #[test]
    fn a_binary_keeps_its_offsets() {
        let old = b"\xff-I/placeholder/a:/placeholder/b\0next\0/placeholder";
        let new = b"\xff-I/opt/conda/a:/opt/conda/b\0\0\0\0\0next\0/opt/conda\0\0";
        assert_eq!(binary(old, "/placeholder").unwrap(), new);
        assert!(binary(b"/short\0", "/short").unwrap_err().to_string().contains("shorter prefix"));
    }
}
