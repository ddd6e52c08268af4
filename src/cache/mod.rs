//! Binary caches: signed records and their files, shared through a folder, HTTP or S3.
//!
//! Whatever a cache sends is untrusted. A record counts only with a trusted signature, and no
//! listing or file enters the store before it has matched a digest that the record leads to.
//! Every call blocks, and many threads may call at once.

mod backend;
mod cell_index;
mod channel;
mod codec;
mod download;
mod entry;
mod error;
#[cfg(test)]
mod fuzz;
pub(crate) mod gc;
mod keys;
pub(crate) mod layout;
mod lease;
mod list;
mod lookup;
mod mailbox;
mod manifest;
mod parallel;
mod push;
mod remote;
#[cfg(test)]
mod tests;
mod upload;

use std::sync::{Arc, Mutex};
use std::time::Duration;

pub(crate) use backend::{Backend, BackendError, Condition, Folder, is_folder, token_for};
pub(crate) use channel::{Channel, ChannelCell, ChannelName, LayerPart, Publication};
pub(crate) use entry::check_entry;
pub(crate) use error::Error;
use error::Result;
use foldhash::{HashMap, HashSet};
pub(crate) use keys::Keys;
pub(crate) use lease::{Lease, Leased};
use lookup::Found;
pub(crate) use mailbox::Sealed;
use manifest::Places;
pub(crate) use push::Pushed;
use remote::Remote;

use crate::model::digest::Digest;
use crate::model::event::Events;
use crate::settings::Settings;
use crate::store::Store;
use crate::sync::locked;

#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    pub(crate) push: bool,
    /// Only folders are used.
    pub(crate) offline: bool,
    /// Keeps apart the indexes of cells that have the same name in several projects.
    pub(crate) project: String,
}

/// The caches of one run, in the order in which they are asked. Writes go to the first.
pub(crate) struct Caches<'a> {
    store: &'a Store,
    settings: Settings,
    keys: Keys,
    events: Events,
    options: Options,
    remotes: Vec<Arc<Remote>>,
    lease_time: Duration,
    seen: Mutex<Seen>,
    /// Where the first cache has files, by all the manifests that this run has read or written.
    known: Mutex<Places>,
    /// The state of the first cache's `gc` lease before this run relied on any blob there.
    sweep: Mutex<Option<lease::Epoch>>,
}

/// What this run has learnt.
#[derive(Default)]
struct Seen {
    /// Caches that are not listed, but that stored records came from.
    origins: HashMap<String, Arc<Remote>>,
    /// Verified entries, so that a fetch need not ask for them again.
    entries: HashMap<Digest, Arc<Found>>,
    /// Entries whose files are lost or wrong, by cache and signature. A push replaces them.
    damaged: HashSet<(String, String)>,
    /// The signatures of records whose files no cache could supply.
    refused: HashSet<String>,
    /// So that threads that want the same files take turns, and download them once.
    turns: HashMap<Digest, Arc<Mutex<()>>>,
    leases: HashMap<Digest, lease::Sighting>,
    warned: HashSet<String>,
}

impl<'a> Caches<'a> {
    /// Checks the locations, and makes no request.
    pub(crate) fn open(
        store: &'a Store,
        settings: &Settings,
        keys: &Keys,
        events: &Events,
        urls: &[String],
        options: Options,
    ) -> Result<Self> {
        let mut remotes: Vec<Arc<Remote>> = Vec::new();
        for url in urls {
            let remote = Remote::open(url, settings, events)?;
            if options.offline && !remote.is_local() {
                if options.push && remotes.is_empty() {
                    return Err(Error::Offline(remote.url));
                }
            } else if remotes.iter().all(|other| other.url != remote.url) {
                remotes.push(Arc::new(remote));
            }
        }
        if options.push && remotes.is_empty() {
            return Err(Error::NoCache("pushing"));
        }
        if options.push && keys.public().is_none() {
            return Err(Error::NoKey);
        }
        Ok(Self {
            store,
            settings: settings.clone(),
            keys: keys.clone(),
            events: events.clone(),
            options,
            remotes,
            lease_time: lease::time()?,
            seen: Mutex::default(),
            known: Mutex::default(),
            sweep: Mutex::default(),
        })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.remotes.is_empty()
    }

    /// Of the cache that writes go to. It holds no credentials.
    pub(crate) fn first_url(&self) -> Result<&str> {
        Ok(&self.first()?.url)
    }

    fn first(&self) -> Result<&Arc<Remote>> {
        self.remotes.first().ok_or(Error::NoCache("this"))
    }

    /// Turns a cache's failure to supply `what` into a warning, since another cache or a build can
    /// stand in. Failed authentication and the store's own errors stay errors.
    fn tolerate<T>(&self, remote: &Remote, what: &str, result: Result<T>) -> Result<Option<T>> {
        let url = &remote.url;
        let (topic, text) = match result {
            Ok(value) => return Ok(Some(value)),
            Err(error @ (Error::Unavailable { .. } | Error::Refused { .. })) => {
                (url.clone(), format!("{error}; going on without it"))
            }
            Err(Error::Damaged(why)) => {
                (format!("{url} {why}"), format!("refused {what} from the cache {url}: {why}"))
            }
            Err(error) => return Err(error),
        };
        if locked(&self.seen).warned.insert(topic) {
            self.events.warn(text);
        }
        Ok(None)
    }
}

/// Tells apart writers that would otherwise write the same bytes.
fn nonce() -> String {
    let unique = (std::time::SystemTime::now(), std::thread::current().id());
    format!("{:016x}", std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), unique))
}
