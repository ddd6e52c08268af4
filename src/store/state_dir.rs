//! Folders that outlive a run but are no results: git mirrors, stat caches, kept build folders.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::{At, Error, Store};
use crate::model::digest::Digest;

/// A lasting folder, held by one thread of one process at a time. `gc` may remove it between uses.
pub(crate) struct StateDir {
    path: PathBuf,
    _lock: File,
}

impl StateDir {
    pub(crate) fn path(&self) -> &Path {
        &self.path
    }
}

impl Store {
    /// Waits for the folder that `kind` and `id` name, and makes it if it is new.
    pub(crate) fn state_dir(&self, kind: &str, id: Digest) -> Result<StateDir, Error> {
        let (path, lock) = self.open_state_dir(kind, id)?;
        lock.lock().at("lock", &path)?;
        Ok(StateDir { path, _lock: lock })
    }

    /// Like `state_dir`, for a folder that several holders can use at once.
    pub(crate) fn shared_state_dir(&self, kind: &str, id: Digest) -> Result<StateDir, Error> {
        let (path, lock) = self.open_state_dir(kind, id)?;
        lock.lock_shared().at("lock", &path)?;
        Ok(StateDir { path, _lock: lock })
    }

    fn open_state_dir(&self, kind: &str, id: Digest) -> Result<(PathBuf, File), Error> {
        self.session.pin([id])?;
        let holder = self.root.join("areas").join(format!("{kind}-{id}"));
        let path = holder.join("data");
        fs::create_dir_all(&path).at("create", &path)?;
        let lock = File::open(&holder).at("open", &holder)?;
        // The holder's time is the time of last use, which `gc` goes by.
        lock.set_modified(SystemTime::now()).at("touch", &holder)?;
        Ok((path, lock))
    }
}
