//! `Caches`: what one run knows of its caches. Each thing that it can do with them has a file:
//! `lookup`, `push`, `key_lease`, `channel`, `collection`, `cell_index`, `working_set` and `mailbox`.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use foldhash::{HashMap, HashSet};

use super::error::{Error, Result};
use super::found::Found;
use super::keys::Keys;
use super::lease::{self, Epoch, Sighting};
use super::manifest::FileLocations;
use super::remotes::Remotes;
use crate::model::digest::Digest;
use crate::model::event::Events;
use crate::settings::Settings;
use crate::store::Store;

#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    pub(crate) push: bool,
    /// Only folders are used.
    pub(crate) offline: bool,
    /// Keeps apart the indexes of cells that have the same name in several projects.
    pub(crate) project: String,
}

pub(crate) struct Caches<'a> {
    pub(super) store: &'a Store,
    pub(super) settings: Settings,
    pub(super) keys: Keys,
    pub(super) events: Events,
    pub(super) options: Options,
    pub(super) remotes: Remotes,
    pub(super) lease_time: Duration,
    pub(super) seen: Mutex<Seen>,
    /// Where the first cache has files, by all the manifests that this run has read or written.
    pub(super) known: Mutex<FileLocations>,
    /// The state of the first cache's `gc` lease before this run relied on any blob there.
    pub(super) sweep: Mutex<Option<Epoch>>,
}

/// What this run has learnt of entries and leases.
#[derive(Default)]
pub(super) struct Seen {
    /// Verified entries, so that a fetch need not ask for them again.
    pub(super) entries: HashMap<Digest, Arc<Found>>,
    /// Entries whose files are lost or wrong, by cache and signature. A push replaces them.
    pub(super) damaged: HashSet<(String, String)>,
    /// The signatures of records whose files no cache could supply.
    pub(super) refused: HashSet<String>,
    /// A lock for each output, so that threads that want the same files download them once.
    pub(super) fetching: HashMap<Digest, Arc<Mutex<()>>>,
    pub(super) leases: HashMap<Digest, Sighting>,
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
        let remotes = Remotes::open(urls, settings, events, options.offline, options.push)?;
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
        self.remotes.first().is_err()
    }

    pub(crate) fn project(&self) -> &str {
        &self.options.project
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The location of the cache that writes go to. It holds no credentials.
    pub(crate) fn first_url(&self) -> Result<&str> {
        Ok(&self.remotes.first()?.url)
    }
}
