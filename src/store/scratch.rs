//! Temporary folders on the store's file system.

use std::fs;
use std::path::{Path, PathBuf};

use super::session::Session;
use super::{At, Result};
use crate::sys::remove_tree;

/// A temporary folder, which is gone when this is dropped.
pub(crate) struct Scratch(PathBuf);

impl Scratch {
    pub(super) fn new(session: &Session) -> Result<Self> {
        let path = session.new_path()?;
        fs::create_dir(&path).at("create", &path)?;
        Ok(Self(path))
    }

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
