//! Removing a folder with all that it holds, also what a step made read-only.

use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use rustix::fs::{AtFlags, unlinkat};

use super::folder::FolderHandle;
use crate::sys::Kind;

/// Removes whatever is at `path`. It is no error if nothing is.
pub(crate) fn remove_tree(path: &Path) -> io::Result<()> {
    if try_remove_folder(FolderHandle::current(), path, 0) {
        return Ok(());
    }
    let removed = std::fs::remove_dir_all(path).or_else(|error| match error.kind() {
        io::ErrorKind::NotADirectory => std::fs::remove_file(path),
        io::ErrorKind::PermissionDenied => unprotect_all(FolderHandle::current(), path)
            .and_then(|()| std::fs::remove_dir_all(path)),
        _ => Err(error),
    });
    match removed {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other,
    }
}

impl FolderHandle {
    /// `remove_tree` for an entry of a folder that was opened.
    pub(crate) fn remove(&self, name: &Path) -> io::Result<()> {
        remove_tree(&Path::new(&format!("/proc/self/fd/{}", self.fd().as_raw_fd())).join(name))
    }
}

/// Empties a large folder on several threads, since on some disks each file waits for the drive.
/// Returns false if anything is left, which the caller then removes or reports.
fn try_remove_folder(parent: &FolderHandle, name: &Path, depth: usize) -> bool {
    const MANY: usize = 32;
    const DEEPEST: usize = 16;

    let Ok(folder) = parent.open_folder(name) else { return false };
    let remove = |(name, is_folder): &(PathBuf, bool)| {
        if !is_folder {
            let _ = unlinkat(folder.fd(), name, AtFlags::empty());
        } else if depth < DEEPEST {
            try_remove_folder(&folder, name, depth + 1);
        }
    };
    let entries = folder.entries().unwrap_or_default();
    if entries.len() >= MANY {
        entries.par_iter().for_each(remove);
    } else {
        entries.iter().for_each(remove);
    }
    unlinkat(parent.fd(), name, AtFlags::REMOVEDIR).is_ok()
}

fn unprotect_all(parent: &FolderHandle, name: &Path) -> io::Result<()> {
    if parent.metadata(name)?.kind != Kind::Folder {
        return Ok(());
    }
    parent.unprotect(name)?;
    let folder = parent.open_folder(name)?;
    folder.entries()?.iter().try_for_each(|(name, _)| unprotect_all(&folder, name))
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn a_wide_deep_and_protected_tree_goes_and_what_its_links_lead_to_stays() {
        let place = tempfile::tempdir().unwrap();
        let (top, outside) = (place.path().join("top"), place.path().join("outside"));
        fs::create_dir(&outside).unwrap();
        fs::write(outside.join("file"), "kept").unwrap();
        for n in 0..50 {
            let folder = top.join(n.to_string()).join("deeper/".repeat(n));
            fs::create_dir_all(&folder).unwrap();
            fs::write(folder.join("file"), "").unwrap();
            symlink(&outside, folder.join("link")).unwrap();
            fs::set_permissions(&folder, fs::Permissions::from_mode(n as u32 % 8 * 0o100)).unwrap();
        }
        let link = place.path().join("link");
        symlink(&outside, &link).unwrap();
        for path in [&top, &link, &top] {
            remove_tree(path).unwrap();
            assert!(path.symlink_metadata().is_err());
        }
        assert_eq!(fs::read_to_string(outside.join("file")).unwrap(), "kept");
    }
}
