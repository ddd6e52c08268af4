//! Marks on large trees, which say that all of a tree's files are in the store.
//!
//! Marks lie among the checkouts, so `gc` and a repair remove them before any file, and a crash of
//! the machine voids them.

use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use foldhash::HashSet;

use super::database::Database;
use super::{Result, paths};
use crate::model::digest::Digest;
use crate::sync::locked;
use crate::sys::remove_tree;

pub(super) struct Marks {
    db: Arc<Database>,
    /// Those that this process has added, which may not be on the disk yet.
    added: Mutex<HashSet<Digest>>,
}

impl Marks {
    pub(super) fn new(db: &Arc<Database>) -> Self {
        Self { db: db.clone(), added: Mutex::default() }
    }

    fn folder(&self) -> PathBuf {
        paths::checkouts(&self.db.root).join("whole")
    }

    pub(super) fn newest_first(&self) -> Vec<Digest> {
        let read = |entry: fs::DirEntry| {
            let digest: Digest = entry.file_name().to_str()?.parse().ok()?;
            Some((entry.metadata().ok()?.modified().ok()?, digest))
        };
        let entries = fs::read_dir(self.folder()).into_iter().flatten().flatten();
        let mut marks: Vec<_> = entries.filter_map(read).collect();
        marks.sort_unstable();
        marks.into_iter().rev().map(|(_, digest)| digest).collect()
    }

    pub(super) fn has(&self, digest: Digest) -> Result<bool> {
        self.db.session.pin([digest])?;
        Ok(locked(&self.added).contains(&digest) || self.folder().join(digest.to_string()).exists())
    }

    /// `digest` must be pinned. Other processes see the mark once its files are committed.
    pub(super) fn add(&self, digest: Digest) {
        if !locked(&self.added).insert(digest) {
            return;
        }
        let (root, marks) = (self.db.root.clone(), self.folder());
        // A mark that cannot be written costs only time.
        self.db.committer.once_saved(move || {
            if let Ok(lock) = paths::gc_lock(&root)
                && lock.lock_shared().is_ok()
                && fs::create_dir_all(&marks).is_ok()
            {
                let _ = fs::File::create(marks.join(digest.to_string()));
            }
        });
    }

    /// Removes all marks. For when a file has vanished, since any marked tree may have had it.
    pub(super) fn clear(&self) {
        locked(&self.added).clear();
        let _ = remove_tree(&self.folder());
    }
}
