//! File locks. Windows cannot lock a folder, and nobody else may read bytes that are locked.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sha2::{Digest, Sha256};

use crate::sys::RealPath;

/// No file gets this long, so a lock on this byte bars no reader.
const FAR_AWAY: u64 = 1 << 62;

/// Every user may add files to a folder here, and read those of the others.
pub(crate) fn lock_folder() -> PathBuf {
    Path::new(&std::env::var_os("ProgramData").unwrap_or(r"C:\ProgramData".into())).join("frit")
}

/// A file that stands for the folder. It lies elsewhere, since the folder may be a source.
pub(crate) fn open_folder_lock(folder: &Path) -> io::Result<File> {
    let digest = Sha256::digest(folder.real_path()?.as_os_str().as_encoded_bytes());
    open_lock_file(&lock_folder().join(data_encoding::HEXLOWER.encode(&digest[..16])))
}

pub(crate) fn claim(file: &File) -> io::Result<()> {
    let is_taken = frit_windows::try_lock_byte(file, FAR_AWAY, true)?;
    is_taken.then_some(()).ok_or(io::ErrorKind::WouldBlock.into())
}

pub(crate) fn is_claimed(file: &File) -> bool {
    !frit_windows::try_lock_byte(file, FAR_AWAY, false).unwrap_or(false)
}

pub(crate) fn open_lock_file(path: &Path) -> io::Result<File> {
    File::open(path).or_else(|_| {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        File::create_new(path).or_else(|_| File::open(path))
    })
}

/// Unlike on Unix, it also excludes a lock that is taken through the same `File`.
pub(crate) struct ByteLock {
    file: Arc<File>,
    offset: u64,
}

impl ByteLock {
    pub(crate) fn try_take(file: &Arc<File>, offset: i64) -> io::Result<Option<Self>> {
        let is_taken = frit_windows::try_lock_byte(file, offset as u64, true)?;
        Ok(is_taken.then(|| Self { file: file.clone(), offset: offset as u64 }))
    }
}

impl Drop for ByteLock {
    fn drop(&mut self) {
        let _ = frit_windows::unlock_byte(&self.file, self.offset);
    }
}

/// Rust unlocks twice, and Wine refuses the second time with another error than Windows does.
pub(crate) fn unlock(file: &File) -> io::Result<()> {
    const LOCK_VIOLATION: i32 = 33;
    file.unlock().or_else(|error| {
        if error.raw_os_error() == Some(LOCK_VIOLATION) { Ok(()) } else { Err(error) }
    })
}
