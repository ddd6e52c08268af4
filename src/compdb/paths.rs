//! Where the paths of a step's sandbox are on the host.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

pub(super) struct HostPaths {
    pub(super) root: PathBuf,
    pub(super) build: PathBuf,
    pub(super) inputs: BTreeMap<String, PathBuf>,
    /// The user's own folder, if `/build` began as a copy of it.
    pub(super) workdir: Option<PathBuf>,
    /// The step's `PATH`.
    pub(super) search: Vec<PathBuf>,
}

impl HostPaths {
    /// `path` is absolute, and has no `..`.
    pub(super) fn of(&self, path: &Path) -> PathBuf {
        let below = |top: &str| path.strip_prefix(top).ok();
        let input = |inner: &Path| {
            let mut parts = inner.iter();
            Some(join(self.inputs.get(parts.next()?.to_str()?)?, parts.as_path()))
        };
        match (below("/build"), below("/in").and_then(input)) {
            (Some(inner), _) => join(&self.build, inner),
            (_, Some(found)) => found,
            _ => join(&self.root, below("/").unwrap_or(path)),
        }
    }

    /// The user's own file or folder, of which `path` is a copy in `/build`.
    pub(super) fn original(&self, path: &Path) -> Option<PathBuf> {
        let original = join(self.workdir.as_ref()?, path.strip_prefix("/build").ok()?);
        original.exists().then_some(original)
    }

    /// The file that the user would edit.
    pub(super) fn of_source(&self, path: &Path) -> PathBuf {
        self.original(path).unwrap_or_else(|| self.of(path))
    }

    /// The program that `name` would start in the folder `directory`.
    pub(super) fn of_program(&self, directory: &Path, name: &str) -> PathBuf {
        if name.contains('/') {
            return self.of(&resolve(directory, name));
        }
        let mut places = self.search.iter().map(|folder| self.of(&resolve(folder, name)));
        places.find(|place| place.is_file()).unwrap_or_else(|| name.into())
    }
}

/// Adds no slash for an empty `inner`.
fn join(folder: &Path, inner: &Path) -> PathBuf {
    folder.iter().chain(inner).collect()
}

/// The absolute path that `path` names from `directory`. It follows no link.
pub(super) fn resolve(directory: &Path, path: impl AsRef<Path>) -> PathBuf {
    let mut resolved = PathBuf::from("/");
    for part in directory.join(path).components() {
        match part {
            Component::ParentDir => drop(resolved.pop()),
            Component::Normal(name) => resolved.push(name),
            _ => {}
        }
    }
    resolved
}
