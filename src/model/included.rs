//! Where an included recipe comes from.

use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The commit that an `include` stands for, with a copy of its files in the store.
///
/// It has no `Debug`, since its URL may hold a password.
pub(crate) struct CommitCopy {
    /// What git is given: a URL, or an absolute path.
    pub url: String,
    /// As the recipe spells it, without any password. Messages and the lock have this.
    pub shown_url: String,
    pub reference: String,
    pub commit: String,
    /// Of the commit, in seconds since 1970.
    pub time: u64,
    /// The canonical path of the copy.
    pub top: PathBuf,
    /// The lock does not have this pin yet.
    pub is_new: bool,
}

impl CommitCopy {
    /// `URL@COMMIT`, with the commit's name cut short.
    pub(crate) fn label(&self) -> String {
        format!("{}@{}", self.shown_url, &self.commit[..12])
    }

    /// How messages name a file of the copy.
    pub(crate) fn name_of(&self, path: &Path) -> String {
        format!("{}:{}", self.label(), path.strip_prefix(&self.top).unwrap_or(path).display())
    }
}

/// Marks a recipe as part of an included project.
#[derive(Clone)]
pub(crate) struct Included {
    pub copy: Arc<CommitCopy>,
    /// A position in `Project::included`.
    pub project: usize,
}
