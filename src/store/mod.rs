//! The local store: files by content, folder listings, and records.
//!
//! The index is the truth. A file on disk counts only once it has a row there, and the row is
//! written only after the file is durable, so after any crash an entry is whole or absent. A process
//! sees its own additions at once. It pins whatever it touches, and `gc` leaves that alone.

mod cells;
mod checkout;
mod commit;
mod error;
mod files;
mod folders;
pub(crate) mod gc;
mod index;
mod ingest;
mod layout;
mod lock;
mod recall;
mod records;
mod scratch;
mod session;
mod state_dir;
#[cfg(test)]
mod tests;
mod trees;
pub(crate) mod verify;
mod whole;

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

pub(crate) use cells::LastResult;
pub(crate) use error::{At, Error};
pub(crate) use files::NewFile;
pub(crate) use folders::remove_tree;
use foldhash::{HashMap, HashSet};
pub(crate) use lock::KeyLock;
pub(crate) use recall::Recall;
pub(crate) use records::{Failure, Finder, Hit};
pub(crate) use scratch::Scratch;
pub(crate) use state_dir::StateDir;

use crate::model::digest::Digest;
use crate::model::tree::File;
use crate::sync::locked;

pub(crate) struct Store {
    /// The folder of this format version, inside the one that the user named.
    root: PathBuf,
    index: Mutex<rusqlite::Connection>,
    committer: commit::Committer,
    session: session::Session,
    locks: lock::Locks,
    /// What this process has added or found, and pinned.
    files: Mutex<HashSet<File>>,
    dirs: Mutex<HashMap<Digest, trees::Known>>,
    /// Large trees that it has found whole.
    whole: Mutex<HashSet<Digest>>,
    /// The checkouts that it has asked for, and whether each is there yet.
    checkouts_in_use: Mutex<HashMap<Digest, Arc<Mutex<bool>>>>,
    /// The host's user and group that steps run as, when that is not frit's own.
    owner: Option<(u32, u32)>,
}

impl Store {
    pub(crate) fn open(path: &Path) -> Result<Self, Error> {
        let root = Self::root_in(path)?;
        // Others stay out: when frit is root, the stored files belong to the steps' user.
        DirBuilder::new().recursive(true).mode(0o700).create(&root).at("create", &root)?;
        Ok(Self {
            index: Mutex::new(index::open(&root)?),
            committer: commit::Committer::start(root.clone()),
            session: session::Session::new(&root),
            locks: lock::Locks::open(&root)?,
            files: Mutex::default(),
            dirs: Mutex::default(),
            whole: Mutex::default(),
            checkouts_in_use: Mutex::default(),
            owner: frit_sandbox::step_owner(),
            root,
        })
    }

    fn root_in(path: &Path) -> Result<PathBuf, Error> {
        Ok(std::path::absolute(path).at("find", path)?.join("v1"))
    }

    pub(crate) fn path(&self) -> &Path {
        self.root.parent().unwrap_or(&self.root)
    }

    /// A place in the store for another module's own data. `gc` leaves it alone.
    pub(crate) fn own_path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    /// Waits until all that was added is durable, and visible to other processes.
    pub(crate) fn flush(&self) -> Result<(), Error> {
        self.committer.flush()
    }

    /// Gives a folder or file to the user that steps run as.
    pub(crate) fn hand_to_steps(&self, path: &Path) -> Result<(), Error> {
        let Some((user, group)) = self.owner else { return Ok(()) };
        std::os::unix::fs::lchown(path, Some(user), Some(group)).at("change the owner of", path)
    }
}
