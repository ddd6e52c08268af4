//! File locks that the standard library lacks. The kernel releases them when a process dies.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

// rustix has no locks on open file descriptions.
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;

use super::folder::FolderHandle;
use super::modes::set_mode;

/// For the locks of all users. Not `TMPDIR`, which differs between the CI jobs that most need to be
/// kept apart.
pub(crate) fn lock_folder() -> PathBuf {
    "/tmp".into()
}

/// What to lock for a whole folder.
pub(crate) fn open_folder_lock(folder: &Path) -> io::Result<File> {
    File::open(folder)
}

/// Marks a new file as in use until it is closed. Others can still read it.
pub(crate) fn claim(file: &File) -> io::Result<()> {
    file.lock()
}

pub(crate) fn is_claimed(file: &File) -> bool {
    file.try_lock_shared().is_err()
}

/// Opens a lock file that all users share, and creates it if it is absent. It may be another
/// user's: reading is enough to lock it, and a link is not followed.
pub(crate) fn open_lock_file(path: &Path) -> io::Result<File> {
    match FolderHandle::current().open_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        opened => return opened,
    }
    match File::create_new(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
        created => set_mode(&created?, false)?,
    }
    FolderHandle::current().open_file(path)
}

/// An exclusive lock on one byte of a file, until it is dropped. Locks that are taken through the
/// same `File` do not exclude each other.
pub(crate) struct ByteLock {
    file: Arc<File>,
    offset: i64,
}

impl ByteLock {
    /// Returns `None` if another process holds the byte.
    pub(crate) fn try_take(file: &Arc<File>, offset: i64) -> io::Result<Option<Self>> {
        match set(file, offset, libc::F_WRLCK) {
            Ok(()) => Ok(Some(Self { file: file.clone(), offset })),
            Err(Errno::EAGAIN | Errno::EACCES) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }
}

impl Drop for ByteLock {
    fn drop(&mut self) {
        let _ = set(&self.file, self.offset, libc::F_UNLCK);
    }
}

fn set(file: &File, offset: i64, kind: libc::c_int) -> nix::Result<()> {
    let range = libc::flock {
        l_type: kind as libc::c_short,
        l_whence: libc::SEEK_SET as libc::c_short,
        l_start: offset,
        l_len: 1,
        l_pid: 0,
    };
    fcntl(file, FcntlArg::F_OFD_SETLK(&range)).map(drop)
}

pub(crate) fn unlock(file: &File) -> io::Result<()> {
    file.unlock()
}
