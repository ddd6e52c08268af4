//! Temporary folders and logs on the store's file system.

use std::collections::VecDeque;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rustix::fs::CWD;

use super::{At, Error, Store, locked, remove_tree};
use crate::model::tree::Node;
use crate::sys::Stamp;

/// The most folders that wait for a step.
const MOST_BLANKS: usize = 32;

/// Step folders that are as they were made, the newest last. Making and removing one is a large part
/// of what a short step costs, and most never write to their `/tmp`.
pub(super) type Blanks = Arc<Mutex<VecDeque<(PathBuf, Stamp)>>>;

/// A temporary folder, which is gone when this is dropped.
pub(crate) struct Scratch {
    path: PathBuf,
    /// Where it goes instead, if it still has this stamp.
    blank: Option<(Blanks, Stamp)>,
}

impl Scratch {
    pub(crate) fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        match self.blank.take() {
            Some((blanks, stamp)) if Stamp::at(CWD, &self.path).is_ok_and(|now| now == stamp) => {
                locked(&blanks).push_front((std::mem::take(&mut self.path), stamp));
            }
            // Most are empty, and that takes one call.
            _ => drop(fs::remove_dir(&self.path).or_else(|_| remove_tree(&self.path))),
        }
    }
}

impl Store {
    /// Where a step's log can be written. There may be an empty file already. What is left there
    /// goes when the process ends.
    pub(crate) fn log_file(&self) -> Result<PathBuf, Error> {
        let unused = locked(&self.unused_logs).pop();
        unused.map_or_else(|| self.session.new_path(), Ok)
    }

    /// Like `ingest_file`. If the step printed nothing, its file serves another.
    pub(crate) fn ingest_log(&self, path: PathBuf) -> Result<Node, Error> {
        if fs::metadata(&path).at("read", &path)?.len() > 0 {
            return self.ingest_file(&path);
        }
        locked(&self.unused_logs).push(path);
        self.add_bytes(b"", false).map(Node::File)
    }

    pub(crate) fn scratch(&self) -> Result<Scratch, Error> {
        let path = self.session.new_path()?;
        fs::create_dir(&path).at("create", &path)?;
        Ok(Scratch { path, blank: None })
    }

    /// An empty folder that a step can write to, and that looks the same whoever runs frit.
    pub(crate) fn step_folder(&self) -> Result<Scratch, Error> {
        // Only a settled stamp is sure to move with whatever a step does to the folder.
        let mut blanks = locked(&self.blanks);
        if let Some((path, stamp)) = blanks.pop_front_if(|(_, stamp)| stamp.is_settled()) {
            return Ok(Scratch { path, blank: Some((self.blanks.clone(), stamp)) });
        }
        drop(blanks);
        self.add_blank()?;
        Ok(Scratch { path: self.new_step_folder()?, blank: None })
    }

    fn add_blank(&self) -> Result<(), Error> {
        if locked(&self.blanks).len() < MOST_BLANKS {
            let path = self.new_step_folder()?;
            let stamp = Stamp::at(CWD, &path).at("read", &path)?;
            locked(&self.blanks).push_back((path, stamp));
        }
        Ok(())
    }

    fn new_step_folder(&self) -> Result<PathBuf, Error> {
        let path = self.session.new_path()?;
        fs::create_dir(&path).at("create", &path)?;
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755))
            .at("set the mode of", &path)?;
        self.hand_to_steps(&path)?;
        Ok(path)
    }
}
