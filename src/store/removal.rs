//! Removes a checkout or a state folder, so that no crash leaves half of it to be used.
//!
//! The folder is renamed first. An overlay cannot rename a folder of a container's image, so that
//! one is removed where it is, under a tombstone which its next user looks for.

use std::fs::{self, File};
use std::io::ErrorKind::{CrossesDevices, NotFound};
use std::path::{Path, PathBuf};

use super::{At, Result};
use crate::sys::remove_tree;

/// The caller holds `gc`'s lock, and nobody has pinned the folder.
pub(super) fn remove(root: &Path, path: &Path) -> Result<()> {
    let aside = path.with_file_name("removing");
    if aside != path {
        remove_tree(&aside).at("remove", &aside)?;
        match fs::rename(path, &aside) {
            Err(error) if error.kind() == CrossesDevices => {
                File::create(tombstone(root, path)).at("write in", root)?;
                return finish(root, path);
            }
            renamed => renamed.at("remove", path)?,
        }
    }
    remove_tree(&aside).at("remove", &aside)
}

/// Removes what a killed `gc` left of the folder, if anything. Call this between pinning the folder
/// and using it.
pub(super) fn finish(root: &Path, path: &Path) -> Result<()> {
    let tombstone = tombstone(root, path);
    let lock = match File::open(&tombstone) {
        Err(error) if error.kind() == NotFound => return Ok(()),
        opened => opened.at("open", &tombstone)?,
    };
    lock.lock().at("lock", &tombstone)?;
    // Another process may have finished first, and filled the folder again.
    if tombstone.exists() {
        remove_tree(path).at("remove", path)?;
        fs::remove_file(&tombstone).at("remove", &tombstone)?;
    }
    Ok(())
}

fn tombstone(root: &Path, path: &Path) -> PathBuf {
    root.join(path.file_name().unwrap_or_default()).with_added_extension("removed")
}
