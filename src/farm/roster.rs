//! Which workers there are. The protocol has no call for that, so they list themselves in the cache.
//!
//! Some buckets allow one write a second to a name. So a worker writes to the shared list when it
//! joins or leaves, and shows that it lives in an object of its own, its heartbeat.
//!
//! The list is not signed. It decides how long a step waits, and never what is believed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::cache::Caches;
use crate::model::fault::Result;
use crate::model::system::System;
use crate::sys::now;

/// How often a worker renews its heartbeat.
pub(crate) const BEAT: Duration = Duration::from_secs(10);
/// After so many seconds without renewal a worker counts as gone, and later its entry is dropped.
const GONE: u64 = 45;
const FORGOTTEN: u64 = 3600;
/// After so many seconds a worker renews its entry in the list, lest it be forgotten.
const RELIST: u64 = FORGOTTEN / 3;
/// A client reads a heartbeat again once it is this many seconds old.
const STALE: u64 = 20;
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

#[derive(Serialize, Deserialize)]
struct Heartbeat {
    version: u32,
    seen: u64,
}

/// What a client has heard of one worker.
#[derive(Clone, Default)]
struct Pulse {
    /// The times in its entry and in its heartbeat.
    listed: u64,
    beat: u64,
    /// When its heartbeat was last seen to change, which shows it to be alive even if its clock is wrong.
    changed: Option<Instant>,
    asked: Option<Instant>,
}

impl Pulse {
    fn is_within(&self, seconds: u64) -> bool {
        [self.listed, self.beat].iter().any(|time| now().abs_diff(*time) < seconds)
            || self.changed.is_some_and(|changed| changed.elapsed().as_secs() < seconds)
    }
}

#[derive(Clone)]
pub(crate) struct Roster {
    notice: String,
    pub(crate) workers: Vec<WorkerInfo>,
    pub(super) read: Instant,
    pulses: BTreeMap<String, Pulse>,
}

impl Roster {
    pub(crate) fn new(instance: &str) -> Self {
        let (workers, pulses) = Default::default();
        Self { notice: format!("workers of {instance}"), workers, read: Instant::now(), pulses }
    }

    pub(crate) fn refresh(&mut self, caches: &Caches) -> Result<()> {
        let listed = Listed::decode(caches.notice(&self.notice)?.as_deref()).workers;
        let mut due = Vec::new();
        for (id, worker) in &listed {
            let pulse = self.pulses.entry(id.clone()).or_default();
            pulse.listed = worker.seen;
            if !pulse.is_within(STALE) && pulse.asked.is_none_or(|it| it.elapsed() > BEAT / 2) {
                due.push(id);
            }
        }
        let beats = caches.notices(&Vec::from_iter(due.iter().map(|id| self.heartbeat(id))))?;
        for (id, bytes) in due.into_iter().zip(beats) {
            let pulse = self.pulses.entry(id.clone()).or_default();
            let beat = bytes.and_then(|bytes| serde_json::from_slice::<Heartbeat>(&bytes).ok());
            let seen = beat.filter(|beat| beat.version == VERSION).map_or(0, |beat| beat.seen);
            // A first answer is no sign of life: it may be the last word of a worker that died.
            if pulse.asked.replace(Instant::now()).is_some() && seen != pulse.beat {
                pulse.changed = pulse.asked;
            }
            pulse.beat = seen;
        }
        let alive = listed.into_iter().filter(|(id, _)| self.pulses[id].is_within(GONE));
        let dated = |(id, it): (String, WorkerInfo)| WorkerInfo {
            seen: it.seen.max(self.pulses[&id].beat),
            ..it
        };
        (self.workers, self.read) = (alive.map(dated).collect(), Instant::now());
        Ok(())
    }

    /// Renews the heartbeat of `id`, and lists it unless it is listed as it is.
    pub(crate) fn beat(&self, caches: &Caches, id: &str, worker: &WorkerInfo) -> Result<()> {
        let beat = serde_json::to_vec(&Heartbeat { version: VERSION, seen: now() });
        caches.post_notice(&self.heartbeat(id), beat.expect("plain data"))?;
        let listed = Listed::decode(caches.notice(&self.notice)?.as_deref()).workers.remove(id);
        let is_current = |it: &WorkerInfo| {
            now().abs_diff(it.seen) < RELIST
                && *it == WorkerInfo { seen: it.seen, ..worker.clone() }
        };
        if listed.as_ref().is_some_and(is_current) {
            return Ok(());
        }
        self.replace(caches, id, Some(worker))
    }

    pub(crate) fn leave(&self, caches: &Caches, id: &str) -> Result<()> {
        self.replace(caches, id, None)
    }

    fn replace(&self, caches: &Caches, id: &str, worker: Option<&WorkerInfo>) -> Result<()> {
        let amend = |old: Option<&[u8]>| {
            let mut workers = Listed::decode(old).workers;
            workers.retain(|other, worker| other != id && now().abs_diff(worker.seen) < FORGOTTEN);
            workers
                .extend(worker.map(|it| (id.to_owned(), WorkerInfo { seen: now(), ..it.clone() })));
            serde_json::to_vec(&Listed { version: VERSION, workers }).expect("plain data")
        };
        Ok(caches.amend_notice(&self.notice, amend)?)
    }

    fn heartbeat(&self, id: &str) -> String {
        format!("heartbeat of {id} among the {}", self.notice)
    }
}
