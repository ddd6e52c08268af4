//! Folders that outlive a run but are no results: git mirrors, stat caches, kept build folders.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::database::Database;
use super::{At, Result, removal};
use crate::model::digest::Digest;
use crate::sys;

/// A lasting folder, held by one thread of one process at a time. `gc` may remove it between uses.
pub(crate) struct StateDir {
    path: PathBuf,
    _lock: File,
}

impl StateDir {
    pub(super) fn open(
        db: &Database,
        kind: &str,
        id: Digest,
        take_lock: fn(&File) -> std::io::Result<()>,
    ) -> Result<Self> {
        db.session.pin([id])?;
        let outer = db.root.join("areas").join(format!("{kind}-{id}"));
        removal::finish(&db.root, &outer)?;
        let path = outer.join("data");
        fs::create_dir_all(&path).at("create", &path)?;
        let lock = sys::open_folder_lock(&outer).at("open", &outer)?;
        // `gc` takes the outer folder's time as the time of last use.
        sys::touch(&outer).at("touch", &outer)?;
        take_lock(&lock).at("lock", &path)?;
        Ok(Self { path, _lock: lock })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// A place for a note about the folder. It goes with the folder, and no step sees it.
    pub(crate) fn note(&self, id: Digest) -> PathBuf {
        self.path.with_file_name(format!("note-{id}"))
    }
}
