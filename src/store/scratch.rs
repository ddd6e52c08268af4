//! Temporary folders and logs on the store's file system.

use std::fs;
use std::path::{Path, PathBuf};

use super::{At, Error, Store};
use crate::sys::{FolderHandle, remove_tree};

/// A temporary folder, which is gone when this is dropped.
pub(crate) struct Scratch(PathBuf);

impl Scratch {
    pub(crate) fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // Most are empty, and that takes one call.
        let _ = fs::remove_dir(&self.0).or_else(|_| remove_tree(&self.0));
    }
}

impl Store {
    /// A free path for a step's log. What is left there goes when the process ends.
    pub(crate) fn log_file(&self) -> Result<PathBuf, Error> {
        self.session.new_path()
    }

    pub(crate) fn scratch(&self) -> Result<Scratch, Error> {
        let path = self.session.new_path()?;
        fs::create_dir(&path).at("create", &path)?;
        Ok(Scratch(path))
    }

    /// An empty folder that a step can write to, and that looks the same whoever runs frit.
    pub(crate) fn step_folder(&self) -> Result<Scratch, Error> {
        let folder = self.scratch()?;
        let path = folder.path();
        FolderHandle::current().set_folder_mode(path).at("set the mode of", path)?;
        self.hand_to_steps(path)?;
        Ok(folder)
    }
}
