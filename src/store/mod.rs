//! The local store: files by content, folder listings, and records.
//!
//! The index is the truth. A file on disk counts only once it has a row there, and the row is
//! written only after the file is durable, so after any crash an entry is whole or absent. A process
//! sees its own additions at once. It pins whatever it touches, and `gc` leaves that alone.

mod cells;
mod checkout;
mod commit;
mod database;
mod error;
mod files;
pub(crate) mod gc;
mod handle;
mod index;
mod ingest;
mod layout;
mod listings;
mod live_folder;
mod logs;
mod marks;
mod paths;
mod reachable;
mod records;
mod removal;
mod scratch;
mod session;
mod sharing;
mod state_dir;
pub(crate) mod tarball;
#[cfg(test)]
mod tests;
mod trees;
pub(crate) mod verify;

pub(crate) use cells::LastResult;
pub(crate) use error::{At, Error, Result};
pub(crate) use files::NewFile;
pub(crate) use handle::Store;
pub(crate) use live_folder::LiveFolder;
pub(crate) use logs::{LogName, NewLog, UnfinishedLog, log_end, stored_logs};
pub(crate) use records::{Finder, Hit};
pub(crate) use scratch::Scratch;
pub(crate) use state_dir::StateDir;

pub(crate) use crate::sys::ByteLock as KeyLock;
