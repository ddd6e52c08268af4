//! Which workers there are. The protocol has no call for that, so they list themselves in the cache.
//!
//! The list is not signed. It decides how long a step waits, and never what is believed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::cache::Caches;
use crate::model::fault::Result;
use crate::model::system::System;
use crate::sys::now;

/// How often a worker renews its entry.
pub(crate) const BEAT: Duration = Duration::from_secs(10);
/// After so many seconds without renewal a worker counts as gone, and later its entry is dropped.
const GONE: u64 = 45;
const FORGOTTEN: u64 = 3600;
const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct WorkerInfo {
    pub(crate) name: String,
    pub(crate) system: System,
    pub(crate) emulates: Vec<System>,
    pub(crate) labels: BTreeSet<String>,
    pub(crate) cores: u32,
    /// The public key that it signs with.
    pub(crate) key: String,
    /// Seconds since 1970, on its own clock.
    pub(crate) seen: u64,
}

#[derive(Default, Serialize, Deserialize)]
struct Listed {
    version: u32,
    workers: BTreeMap<String, WorkerInfo>,
}

impl Listed {
    /// What cannot be read lists nobody, and the next worker replaces it.
    fn decode(bytes: Option<&[u8]>) -> Self {
        let listed = bytes.and_then(|bytes| serde_json::from_slice::<Self>(bytes).ok());
        listed.filter(|listed| listed.version == VERSION).unwrap_or_default()
    }
}

pub(crate) struct Roster {
    notice: String,
    pub(crate) workers: Vec<WorkerInfo>,
    pub(super) read: Instant,
    /// Each entry's time, and when it was last seen to change. That shows a worker to be alive
    /// even if its clock is wrong.
    changes: BTreeMap<String, (u64, Option<Instant>)>,
}

impl Roster {
    pub(crate) fn new(instance: &str) -> Self {
        let (workers, changes) = Default::default();
        Self { notice: format!("workers of {instance}"), workers, read: Instant::now(), changes }
    }

    pub(crate) fn refresh(&mut self, caches: &Caches) -> Result<()> {
        let bytes = caches.notice(&self.notice)?;
        self.take_in(bytes.as_deref());
        Ok(())
    }

    pub(super) fn notice(&self) -> &str {
        &self.notice
    }

    pub(super) fn take_in(&mut self, bytes: Option<&[u8]>) {
        self.read = Instant::now();
        self.workers.clear();
        for (id, worker) in Listed::decode(bytes).workers {
            let (seen, changed) = self.changes.entry(id).or_insert((worker.seen, None));
            if *seen != worker.seen {
                (*seen, *changed) = (worker.seen, Some(self.read));
            }
            let renews = changed.is_some_and(|changed| changed.elapsed().as_secs() < GONE);
            if renews || now().abs_diff(worker.seen) < GONE {
                self.workers.push(worker);
            }
        }
    }

    /// Renews the entry `id`, or with no worker removes it.
    pub(crate) fn enter(
        &self,
        caches: &Caches,
        id: &str,
        worker: Option<&WorkerInfo>,
    ) -> Result<()> {
        let amend = |old: Option<&[u8]>| {
            let mut workers = Listed::decode(old).workers;
            workers.retain(|other, worker| other != id && now().abs_diff(worker.seen) < FORGOTTEN);
            workers
                .extend(worker.map(|it| (id.to_owned(), WorkerInfo { seen: now(), ..it.clone() })));
            serde_json::to_vec(&Listed { version: VERSION, workers }).expect("plain data")
        };
        Ok(caches.amend_notice(&self.notice, amend)?)
    }
}
