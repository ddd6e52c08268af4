//! Reads what a machine's kernel and drivers publish. Tests give it a made-up `/`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// What libdrm reads to match a node to its card.
const SYSFS: [&str; 4] = ["/sys/bus/pci", "/sys/bus/platform", "/sys/dev/char", "/sys/devices"];

#[derive(Clone, Copy)]
pub(in crate::exec) struct Machine<'a>(pub(super) &'a Path);

impl Machine<'_> {
    pub(in crate::exec) fn this() -> Self {
        Self(Path::new("/"))
    }

    pub(super) fn path(self, absolute: impl AsRef<Path>) -> PathBuf {
        let path = absolute.as_ref();
        self.0.join(path.strip_prefix("/").unwrap_or(path))
    }

    /// The folders of `/sys` that every GPU's driver reads, and `more`; those of them that exist.
    pub(super) fn sysfs(self, more: &[&str]) -> Vec<PathBuf> {
        let all = SYSFS.iter().chain(more).map(|path| self.path(path));
        all.filter(|path| path.is_dir()).collect()
    }
}

/// By name. A folder that cannot be read has none.
pub(super) fn entries(folder: &Path) -> BTreeMap<String, PathBuf> {
    let listing = std::fs::read_dir(folder).into_iter().flatten().flatten();
    listing
        .filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.path())))
        .collect()
}

pub(super) fn text(path: &Path) -> Option<String> {
    Some(std::fs::read_to_string(path).ok()?.trim().to_owned())
}

/// The lines of a file, each cut in two at `separator`.
pub(super) fn fields(path: &Path, separator: char) -> BTreeMap<String, String> {
    let text = text(path).unwrap_or_default();
    let pairs = text.lines().filter_map(|line| line.split_once(separator));
    pairs.map(|(field, value)| (field.trim().to_owned(), value.trim().to_owned())).collect()
}
