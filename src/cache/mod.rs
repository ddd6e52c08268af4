//! Binary caches: signed records and their files, shared through a folder, HTTP or a bucket.
//!
//! Whatever a cache sends is untrusted. A record counts only with a trusted signature, and no
//! listing or file enters the store before it has matched a digest that the record leads to.
//! Every call blocks, and many threads may call at once.

mod backend;
mod caches;
mod cell_index;
mod channel;
mod codec;
mod collection;
mod download;
mod entry;
mod error;
mod found;
#[cfg(test)]
pub(crate) mod fuzz;
pub(crate) mod gc;
mod key_lease;
mod keys;
pub(crate) mod layout;
mod lease;
mod list;
mod lookup;
mod mailbox;
mod manifest;
mod packing;
mod parallel;
mod push;
mod remote;
mod remotes;
#[cfg(test)]
mod tests;
mod upload;
mod working_set;

pub(crate) use backend::{Backend, BackendError, Condition, Folder, is_folder, token_for};
pub(crate) use caches::{Caches, Options};
pub(crate) use channel::{Channel, ChannelCell, ChannelName, LayerPart, Publication};
pub(crate) use entry::check_entry;
pub(crate) use error::Error;
pub(crate) use key_lease::Leased;
pub(crate) use keys::Keys;
pub(crate) use lease::Lease;
pub(crate) use mailbox::Sealed;
pub(crate) use push::Pushed;
pub(crate) use working_set::WorkingSetName;
