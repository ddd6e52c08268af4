//! Locks on keys, so that processes which share a store run each key once.
//!
//! Each key is one byte of one file. The kernel lets go when a process dies, so nothing goes stale.
//! The locks do not exclude threads of one process: the scheduler runs equal cells once by itself.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;

use super::{At, Error, Store};
use crate::model::digest::Digest;

pub(super) struct Locks(Arc<File>);

pub(crate) struct KeyLock {
    file: Arc<File>,
    offset: i64,
}

impl Locks {
    pub(super) fn open(root: &Path) -> Result<Self, Error> {
        let path = root.join("keys.lock");
        let file = File::options().create(true).append(true).open(&path).at("open", &path)?;
        Ok(Self(Arc::new(file)))
    }
}

impl Store {
    /// Nothing if another process holds the key.
    pub(crate) fn try_lock(&self, key: Digest) -> Result<Option<KeyLock>, Error> {
        let offset = (u64::from_be_bytes(key.as_bytes().as_chunks().0[0]) >> 2) as i64;
        match set(&self.locks.0, offset, libc::F_WRLCK) {
            Err(Errno::EAGAIN | Errno::EACCES) => Ok(None),
            result => {
                result.at("lock a key in", &self.root)?;
                Ok(Some(KeyLock { file: self.locks.0.clone(), offset }))
            }
        }
    }

    /// Lets go only when what was added so far is committed, so that the next holder finds it.
    pub(crate) fn unlock_when_saved(&self, lock: KeyLock) {
        self.committer.once_saved(move || drop(lock));
    }
}

impl Drop for KeyLock {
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
