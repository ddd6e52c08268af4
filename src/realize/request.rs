//! What a caller asks of a key, and what it gets.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use crate::exec::Job;
use crate::model::digest::Digest;
use crate::model::event::Status;
use crate::model::fault::{Fault, Result};
use crate::model::record::{REPORT, Record};
use crate::model::tree::{Name, Node};
use crate::results::Report;
use crate::source::Lock;
use crate::store::{self, Hit, Store};

#[derive(Clone)]
pub(crate) struct Request<'a> {
    pub(crate) job: Job,
    /// The key of the job's derivation.
    pub(crate) key: Digest,
    pub(crate) reads: Reads,
    pub(crate) sharing: Sharing,
    /// For a `fetch` step: the lock, which decides what it must yield.
    pub(crate) pins: Option<&'a Lock>,
    /// For a check: the record to compare with. A worker has none, since its client compares.
    pub(crate) recorded: Option<Hit>,
    /// How long it took last time.
    pub(crate) expected_seconds: Option<f64>,
    /// It is a part of another request's work, which holds the machine and shows the progress.
    pub(crate) is_part: bool,
}

impl Request<'_> {
    pub(crate) fn new(job: Job, sharing: Sharing) -> Self {
        let (key, reads) = (job.derivation.key(), Reads::Nothing);
        let (pins, recorded, expected_seconds, is_part) = Default::default();
        Self { job, key, reads, sharing, pins, recorded, expected_seconds, is_part }
    }
}

/// What the caller itself reads of the result. A record is a hit only once this is in the store.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reads {
    Nothing,
    Report,
    Output,
}

impl Reads {
    pub(super) fn part_of(self, store: &Store, hit: &Hit) -> Result<Option<Node>, store::Error> {
        match self {
            Self::Nothing => Ok(None),
            Self::Output => Ok(Some(Node::Dir(hit.output))),
            Self::Report => {
                store.node_at(hit.notes, &[Name::fixed(REPORT)].into_iter().collect()).map(Some)
            }
        }
    }
}

/// What the caches have to do with a key.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Sharing {
    None,
    /// They are asked for it.
    Fetch,
    /// They are asked for it, and the first one is given it.
    Push,
}

#[derive(Clone)]
pub(crate) enum Realized {
    Passed(Pass),
    Failed(Arc<Failure>),
    /// The bytes of this input are neither in the store nor in a cache.
    InputLost(Node),
    /// A source changed while it was being read, and must be resolved again.
    SourceChanged,
    /// There is no record, and it was not run: it may not, or no host can.
    Absent,
}

#[derive(Clone)]
pub(crate) struct Pass {
    /// `Ran`, `Cached` or `Fetched`.
    pub(crate) status: Status,
    pub(crate) hit: Hit,
    pub(crate) report: Option<Arc<Report>>,
    /// When it ran, if it ran in this run.
    pub(crate) span: Option<Range<Instant>>,
    /// The record of that run. It differs from `hit` if another machine's record was pushed first.
    pub(crate) own: Option<Arc<Record>>,
}

pub(crate) struct Failure {
    pub(crate) fault: Fault,
    /// Its log and what it left, if it got as far as running. It is never a hit.
    pub(crate) record: Option<Record>,
    pub(crate) report: Option<Arc<Report>>,
    pub(crate) span: Option<Range<Instant>>,
}

impl Failure {
    /// The last try of `key` in this store, if it failed and what it left is still there.
    pub(crate) fn stored(store: &Store, key: Digest) -> Result<Option<Self>> {
        let Some(stored) = store.failure(key)? else { return Ok(None) };
        let (record, reason) = (stored.record, stored.reason);
        if !(store.holds(&Node::Dir(record.notes))? && store.holds(&Node::Dir(record.output))?) {
            return Ok(None);
        }
        let report = report_in(store, record.notes)?;
        Ok(Some(Self { fault: Fault::step(reason), record: Some(record), report, span: None }))
    }
}

impl From<Fault> for Realized {
    fn from(fault: Fault) -> Self {
        let (record, report, span) = Default::default();
        Self::Failed(Arc::new(Failure { fault, record, report, span }))
    }
}

impl Realized {
    pub(crate) fn report(&self) -> Option<&Report> {
        match self {
            Self::Passed(pass) => pass.report.as_deref(),
            Self::Failed(failure) => failure.report.as_deref(),
            _ => None,
        }
    }
}

/// Returns `None` if these notes have no report, or if the store lacks it.
pub(crate) fn report_in(store: &Store, notes: Digest) -> Result<Option<Arc<Report>>> {
    match store.dir(notes)?.and_then(|notes| notes.0.get(&Name::fixed(REPORT)).cloned()) {
        Some(part) if store.holds(&part)? => stored_report(store, &part),
        _ => Ok(None),
    }
}

/// The report in a record's notes. Its bytes must be in the store.
pub(super) fn stored_report(store: &Store, part: &Node) -> Result<Option<Arc<Report>>> {
    let Node::File(file) = part else { return Ok(None) };
    let report = serde_json::from_slice(&store.read_file(file)?).map_err(|error| {
        Fault::machine(format!("its stored report is not readable: {error}"))
            .help("`--rerun` replaces it")
    })?;
    Ok(Some(Arc::new(report)))
}
