//! What can go wrong with the store, and with an output on its way in.

use std::io;
use std::path::{Path, PathBuf};

use crate::model::digest::Digest;
use crate::model::tree::{self, TreePath};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("cannot {action} {}: {cause}{}", path.display(), remedy(cause))]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    /// The reader that was handed to the store failed; the store is fine.
    #[error("{0}")]
    Reading(io::Error),
    #[error("the store's index failed: {0}{remedy}", remedy = index_remedy(.0))]
    Index(#[from] rusqlite::Error),
    #[error("the store's index has format {0}, which a later frit wrote; upgrade frit")]
    Version(u32),
    #[error("the store does not hold {0}")]
    Missing(Digest),
    #[error(transparent)]
    Tree(#[from] tree::Error),
    #[error("`{path}` is a {kind}; an output can hold only files, folders and links")]
    Special { path: TreePath, kind: &'static str },
    #[error("a stored record is damaged: {0}; run `frit verify --repair`")]
    Record(#[from] crate::model::record::Error),
    #[error("results could not be saved: {0}")]
    Commit(String),
    #[error("another frit process is using this store; try again when it has ended")]
    Busy,
    #[error(
        "the store {} is for user {owner}, who could not use what root adds to it; \
         run frit as that user, or give root a store of its own with `--store`",
        path.display()
    )]
    OtherUsers { path: PathBuf, owner: u32 },
}

impl Error {
    /// Something was evicted or lost, so it can be fetched or made again.
    pub(crate) fn is_missing(&self) -> bool {
        matches!(self, Self::Missing(_) | Self::Tree(tree::Error::MissingDir(_)))
    }

    pub(super) fn is_corrupt_index(&self) -> bool {
        matches!(self, Self::Index(error) if is_corrupt(error))
    }
}

const DISK_FULL: &str = "; free some space, for example with `frit gc`";

fn remedy(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => DISK_FULL,
        _ => "",
    }
}

fn is_corrupt(error: &rusqlite::Error) -> bool {
    use rusqlite::ErrorCode::{DatabaseCorrupt, NotADatabase};
    matches!(error.sqlite_error_code(), Some(DatabaseCorrupt | NotADatabase))
}

fn index_remedy(error: &rusqlite::Error) -> &'static str {
    match error.sqlite_error_code() {
        Some(rusqlite::ErrorCode::DiskFull) => DISK_FULL,
        Some(rusqlite::ErrorCode::SystemIoFailure) => "; is the disk full? `frit gc` frees space",
        _ if is_corrupt(error) => "; run `frit verify --repair`",
        _ => "",
    }
}

/// Adds the action and the path to a failed system call.
pub(crate) trait At<T> {
    fn at(self, action: &'static str, path: impl AsRef<Path>) -> Result<T>;
}

impl<T, E: Into<io::Error>> At<T> for Result<T, E> {
    fn at(self, action: &'static str, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|cause| Error::Io { action, path: path.as_ref().into(), cause: cause.into() })
    }
}

impl From<Error> for crate::model::fault::Fault {
    fn from(error: Error) -> Self {
        match error {
            Error::Tree(_) | Error::Special { .. } if !error.is_missing() => Self::step(error),
            Error::Missing(_) => Self::machine(error).help("the next run makes it again"),
            _ => Self::machine(error),
        }
    }
}
