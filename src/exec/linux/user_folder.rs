//! A folder of the user's that `--mount` puts into a sandbox.

use std::path::{Path, PathBuf};

use frit_sandbox::MappedFolder;

use crate::model::fault::{Fault, Result};
use crate::model::tree::TreePath;
use crate::sys;

#[derive(Clone)]
pub(crate) struct UserFolder {
    /// On the host, with no link in it.
    pub(super) source: PathBuf,
    pub(super) target: PathBuf,
}

impl UserFolder {
    /// Each text is `HOST[:PATH]`.
    pub(crate) fn parse_all(texts: &[String]) -> Result<Vec<Self>> {
        if texts.len() > MappedFolder::LIMIT {
            let limit = MappedFolder::LIMIT;
            return Err(Fault::user(format!("--mount may be given at most {limit} times")));
        }
        let mut folders: Vec<Self> = Vec::new();
        for text in texts {
            let named =
                |fault: Fault| Fault { message: format!("--mount {text}: {fault}"), ..fault };
            let folder = Self::parse(text).map_err(named)?;
            let overlaps = |other: &&Self| {
                other.target.starts_with(&folder.target) || folder.target.starts_with(&other.target)
            };
            if let Some(other) = folders.iter().find(overlaps) {
                let text = format!("it overlaps the mount at {}", other.target.display());
                return Err(named(Fault::user(text)));
            }
            folders.push(folder);
        }
        Ok(folders)
    }

    fn parse(text: &str) -> Result<Self> {
        const FORM: &str = "write HOST or HOST:PATH, where HOST is a folder and PATH starts with /";

        let (host, target) = match text.rfind(":/") {
            Some(colon) => (&text[..colon], Some(Path::new(&text[colon + 1..]))),
            None => (text, None),
        };
        let source = Path::new(host).canonicalize().map_err(|error| {
            Fault::user(format!("cannot use the folder `{host}`: {error}")).help(FORM)
        })?;
        if !source.is_dir() {
            return Err(Fault::user(format!("`{host}` is not a folder")).help(FORM));
        }
        // An absolute path stays as it was typed, since the command is likely to repeat it.
        let typed = Some(Path::new(host)).filter(|host| host.is_absolute() && !has_dots(host));
        let target = target.or(typed).unwrap_or(&source);
        let inside = TreePath::parse(sys::bytes_of(target)).map_err(Fault::user)?;
        let names = Vec::from_iter(inside.names().iter().map(|name| name.as_bytes()));
        match names[..] {
            []
            | [b"proc" | b"dev" | b"sys" | b"frit" | b"cache", ..]
            | [b"build" | b"out", _, ..]
            | [b"in"]
            | [b"in", _, _, ..] => {
                let text = format!("the sandbox needs {} for itself", target.display());
                Err(Fault::user(text).help(format!("name another place, as in {host}:/work")))
            }
            _ => Ok(Self { target: Path::new("/").join(inside.to_path_buf()), source }),
        }
    }

    /// Where a path of the host is in the sandbox, if it is in this folder.
    pub(crate) fn inside(&self, path: &Path) -> Option<PathBuf> {
        Some(self.target.join(path.strip_prefix(&self.source).ok()?))
    }
}

fn has_dots(path: &Path) -> bool {
    path.components().any(|part| part == std::path::Component::ParentDir)
}
