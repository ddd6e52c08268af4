//! What all parts of an open store share.

use std::path::PathBuf;
use std::sync::Mutex;

use super::commit::Committer;
use super::session::Session;

pub(super) struct Database {
    pub(super) root: PathBuf,
    /// For reading. Every write goes through `committer`.
    pub(super) index: Mutex<rusqlite::Connection>,
    /// Comes before `session`, so that the last rows are written before the pins go.
    pub(super) committer: Committer,
    pub(super) session: Session,
}
