//! Where things are in the store. `root` is the folder of this format version.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use super::{At, Error, Result};
use crate::model::tree::File;
use crate::sys;

/// The root inside the folder that the user named. Another user's is refused to the superuser.
pub(super) fn root(store: &Path) -> Result<PathBuf> {
    let root = std::path::absolute(store).at("find", store)?.join("v1");
    match sys::owner_below_root(&root) {
        Some(owner) => Err(Error::OtherUsers { path: store.to_owned(), owner }),
        None => Ok(root),
    }
}

/// Checkouts are hard links, which share a mode, so an executable copy is a file of its own.
pub(super) fn file(root: &Path, file: &File) -> PathBuf {
    let hex = file.digest.to_string();
    let suffix = if file.executable { ".x" } else { "" };
    root.join(format!("files/{}/{hex}{suffix}", &hex[..2]))
}

/// Checkouts are never synced, so each start of the machine has a folder of its own.
pub(super) fn checkouts(root: &Path) -> PathBuf {
    static BOOT: LazyLock<String> = LazyLock::new(|| {
        sys::boot_id().unwrap_or_else(|| format!("{}-{}", std::process::id(), sys::now()))
    });
    root.join("checkouts").join(&*BOOT)
}

/// Opens the file that `gc` locks alone, and that all who add a pin lock shared.
pub(super) fn gc_lock(root: &Path) -> Result<fs::File> {
    lock_file(&root.join("gc.lock"))
}

pub(super) fn lock_file(path: &Path) -> Result<fs::File> {
    fs::File::options().create(true).read(true).append(true).open(path).at("open", path)
}

/// Deleting rows takes space for SQLite's log. This file holds that space until `gc` needs it.
pub(super) fn reserve(root: &Path) -> PathBuf {
    root.join("reserve")
}

pub(super) fn create_reserve(root: &Path) {
    // Without it `gc` still works, except on a disk that is quite full.
    let _ = fs::File::create_new(reserve(root)).and_then(|file| sys::reserve_space(&file, 1 << 20));
}

/// The paths in `folder`, or none if it does not exist.
pub(super) fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    match fs::read_dir(folder) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(Vec::new()),
        listing => {
            let paths =
                listing.and_then(|listing| listing.map(|entry| Ok(entry?.path())).collect());
            paths.at("list", folder)
        }
    }
}
