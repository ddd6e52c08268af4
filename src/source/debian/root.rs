//! Unpacks packages and lays them together as a root, running none of their scripts.

use std::io::{self, Read, Seek, SeekFrom};

use super::alternatives;
use crate::model::derivation::Builtin;
use crate::model::digest::Digest;
use crate::model::tree::{Builder, Dir, File, LinkTarget, Name, Node, Tree, TreePath};
use crate::source::archive::unpack_tar;
use crate::source::entries::damaged;
use crate::source::lock::PoolFile;
use crate::source::select::Selection;
use crate::source::version::ROOT_VERSION;
use crate::source::{Context, Error, Result};
use crate::store::Store;

/// The folders that are links into `/usr` on every Debian system, and those that are on some.
const ALWAYS_MERGED: [&str; 3] = ["bin", "lib", "sbin"];
const SOMETIMES_MERGED: [&str; 3] = ["lib32", "lib64", "libx32"];

const MAX_SCRIPT: u64 = 1 << 20;

/// A tree with the package's `control` and `data`. Every root that has the package shares it.
pub(super) fn unpack(
    context: &Context,
    package: &PoolFile,
    download: impl Fn() -> Result<File>,
) -> Result<Digest> {
    let work = Builtin::new("deb", ROOT_VERSION).with("sha256", package.sha256.to_string());
    context.once(work, || {
        let deb = download()?;
        let part = |name| match member(context, deb, name) {
            Ok(tree) => Ok((Name::fixed(name), Node::Dir(context.store.add_tree(&tree)?))),
            Err(cause) if cause.is_step_fault() => {
                Err(Error::Package { name: package.name.clone(), cause: cause.into() })
            }
            Err(other) => Err(other),
        };
        Ok(context.store.add_dir(Dir([part("control")?, part("data")?].into()))?)
    })
}

fn member(context: &Context, deb: File, name: &str) -> Result<Tree> {
    let found = find_member(&context.store.open_file(&deb)?, &format!("{name}.tar"));
    let (start, size) = found.map_err(damaged)?;
    unpack_tar(context, &Selection::default(), || {
        let mut file = context.store.open_file(&deb)?;
        file.seek(SeekFrom::Start(start))?;
        Ok(file.take(size))
    })
}

/// Where a member of an `ar` archive starts, and its size.
fn find_member(mut file: &std::fs::File, prefix: &str) -> io::Result<(u64, u64)> {
    let mut archive = ar::Archive::new(file);
    while let Some(entry) = archive.next_entry() {
        let entry = entry?;
        if entry.header().identifier().starts_with(prefix.as_bytes()) {
            return Ok((file.stream_position()?, entry.header().size()));
        }
    }
    Err(io::Error::other(format!("it has no {prefix}")))
}

/// Takes what `unpack` gave. Where two packages have one path, the later wins.
pub(super) fn assemble(store: &Store, packages: &[Digest]) -> Result<Digest> {
    let mut root = Builder::default();
    merge_into_usr(&mut root, &ALWAYS_MERGED)?;
    let mut scripts = Vec::new();
    for package in packages {
        let package = store.tree(*package)?;
        if let Node::Dir(data) = package.get(&TreePath::parse("data")?)? {
            root.overlay(&package.subtree(data)?)?;
        }
        if let Ok(Node::File(script)) = package.get(&TreePath::parse("control/postinst")?)
            && script.size <= MAX_SCRIPT
        {
            scripts.push(String::from_utf8_lossy(&store.read_file(&script)?).into_owned());
        }
    }
    let is_used = |name: &&str| {
        let in_usr = [Name::fixed("usr"), Name::fixed(name)];
        root.get(&in_usr).is_some() || root.get(&in_usr[1..]).is_some()
    };
    let used: Vec<_> = SOMETIMES_MERGED.into_iter().filter(is_used).collect();
    merge_into_usr(&mut root, &used)?;
    alternatives::link(&mut root, &scripts)?;
    Ok(store.add_tree(&root.finish())?)
}

fn merge_into_usr(root: &mut Builder, names: &[&str]) -> Result {
    let mut links = Builder::default();
    for name in names {
        links.add_folder(&[Name::fixed("usr"), Name::fixed(name)])?;
        links.add_link(&[Name::fixed(name)], LinkTarget::new(format!("usr/{name}"))?)?;
    }
    Ok(root.overlay(&links.finish())?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::fuzz::{tar, with_context};

    #[test]
    fn a_script_of_up_to_1_mib_is_read_for_alternatives() {
        let call = "update-alternatives --install /link name /target 1\n#";
        with_context(|context, _| {
            for size in [MAX_SCRIPT, MAX_SCRIPT + 1] {
                let script = call.to_owned() + &"x".repeat(size as usize - call.len());
                let package = tar(&["data/target=", &format!("control/postinst={script}")]);
                let package = unpack_tar(context, &Selection::default(), || Ok(&package[..]));
                let package = context.store.add_tree(&package.unwrap()).unwrap();
                let root = assemble(context.store, &[package]).unwrap();
                let link = context.store.node_at(root, &TreePath::parse("link").unwrap());
                assert_eq!(link.is_ok(), size == MAX_SCRIPT);
            }
        });
    }
}
