//! Removing a folder with all that it holds, also what is marked read-only.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

use super::patience::patiently;

pub(crate) fn remove_tree(path: &Path) -> io::Result<()> {
    let remove = || match fs::symlink_metadata(path)?.is_file() {
        true => fs::remove_file(path),
        false => fs::remove_dir_all(path),
    };
    let removed = remove().or_else(|error| match error.kind() {
        ErrorKind::NotFound => Err(error),
        _ => {
            unprotect_all(path);
            patiently(remove)
        }
    });
    match removed {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        other => other,
    }
}

/// What this misses, the removal reports.
#[allow(clippy::permissions_set_readonly_false, reason = "here it is only an attribute")]
fn unprotect_all(top: &Path) {
    for entry in ignore::WalkBuilder::new(top).standard_filters(false).build().flatten() {
        let found = entry.metadata().ok().filter(|found| !found.is_symlink());
        if let Some(mut permissions) = found.map(|it| it.permissions()).filter(|it| it.readonly()) {
            permissions.set_readonly(false);
            let _ = fs::set_permissions(entry.path(), permissions);
        }
    }
}
