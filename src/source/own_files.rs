//! Frit's own files in a project, which are left out of its sources.

use std::path::{Path, PathBuf};

use super::lock::TEMPORARY_PREFIX;
use crate::recipe::IncludedProject;
use crate::sys::{self, RealPath};

/// The recipes, the lock and the store: editing or using a project must not change its sources.
pub(super) struct OwnFiles(pub(super) Vec<PathBuf>);

/// `OwnFiles`, as paths from some folder.
pub(super) struct OwnFilesIn(pub(super) Vec<Vec<u8>>);

impl OwnFiles {
    pub(super) fn of_included(project: &IncludedProject) -> Self {
        Self(project.files.iter().chain(&project.lock).cloned().collect())
    }

    /// `top` must be canonical.
    pub(super) fn inside(&self, top: &Path) -> OwnFilesIn {
        // A recipe may be a link, or the lock absent; the store may be named through a link.
        let named = |path: &Path| Some(path.parent()?.real_path().ok()?.join(path.file_name()?));
        let all = self.0.iter().flat_map(|path| [named(path), path.real_path().ok()]).flatten();
        let relative =
            |path: PathBuf| Some(sys::slashed(path.strip_prefix(top).ok()?).into_owned());
        let mut paths: Vec<_> = all.filter_map(relative).filter(|path| !path.is_empty()).collect();
        paths.sort();
        paths.dedup();
        OwnFilesIn(paths)
    }
}

impl OwnFilesIn {
    /// Whether `path` itself is one of them. The folders above it are not looked at.
    pub(super) fn has(&self, path: &[u8]) -> bool {
        let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        matches!(name, b".git" | b"frit-out")
            || name.starts_with(TEMPORARY_PREFIX.as_bytes())
            || self.0.binary_search_by(|own| own.as_slice().cmp(path)).is_ok()
    }
}
