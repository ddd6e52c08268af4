//! Stores the outcomes of each CI job of a run in a cache, and merges them.

use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::timeline::Timeline;
use super::{CellOutcome, Outcomes};
use crate::cache::Caches;
use crate::model::event::Status;
use crate::model::fault::{Blame, Fault, Result};
use crate::model::id::quoted;
use crate::recipe::{Cell, Kind};
use crate::results::JudgedCase;
use crate::results::diff::Summary;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored<O, D, T> {
    version: u32,
    outcomes: O,
    /// For each step, what `--json` leaves out.
    details: Vec<D>,
    /// For each step, the summary of its diff, if it is one.
    summaries: Vec<Option<Arc<Summary>>>,
    timelines: T,
}

impl Outcomes {
    /// Adds these outcomes to those that the first cache has under `run_id`.
    pub(crate) fn push(&self, caches: &Caches, project: &str, run_id: &str) -> Result {
        let bytes = serde_json::to_vec(&self.stored()).expect("outcomes are plain data");
        Ok(caches.append(&collection(project, run_id), &bytes)?)
    }

    /// The outcomes that trusted jobs have pushed under `run_id`, oldest first.
    pub(crate) fn pull(caches: &Caches, project: &str, run_id: &str) -> Result<Vec<Self>> {
        let documents = caches.collection(&collection(project, run_id))?;
        documents.iter().map(|bytes| Self::decode(bytes)).collect()
    }

    pub(super) fn stored(&self) -> impl Serialize {
        let details =
            self.steps.iter().map(|entry| (&entry.cases, &entry.log, entry.cut_short)).collect();
        let summaries = self.steps.iter().map(|entry| entry.summary.clone()).collect();
        let timelines = &self.timelines;
        Stored { version: VERSION, outcomes: self, details, summaries, timelines }
    }

    pub(super) fn decode(bytes: &[u8]) -> Result<Self> {
        let unreadable = |cause: String| {
            Fault::machine(format!("the outcome of a run is not readable: {cause}"))
                .help("was it written by a later frit?")
        };
        let stored: Stored<Self, (Vec<JudgedCase>, String, bool), Vec<Timeline>> =
            serde_json::from_slice(bytes).map_err(|error| unreadable(error.to_string()))?;
        let Stored { version: VERSION, mut outcomes, details, summaries, timelines } = stored
        else {
            return Err(unreadable(format!("it has format {}", stored.version)));
        };
        for ((entry, details), summary) in outcomes.steps.iter_mut().zip(details).zip(summaries) {
            (entry.cases, entry.log, entry.cut_short) = details;
            entry.summary = summary;
        }
        outcomes.timelines = timelines;
        Ok(outcomes)
    }

    /// One entry for each cell, from jobs given oldest first. The `expected` cells come first, in
    /// their order, and are `missing` if no job reported them.
    pub(crate) fn merge(jobs: Vec<Self>, expected: Vec<(String, Cell, Kind)>) -> Self {
        let missing = |(name, cell, kind): (String, _, _)| {
            CellOutcome::bare(&name, cell, kind, Status::Missing)
        };
        let mut cells: IndexMap<String, CellOutcome> =
            expected.into_iter().map(missing).map(|entry| (entry.label(), entry)).collect();
        let mut merged = Self::empty();
        for job in jobs {
            merged.bytes_down += job.bytes_down;
            merged.bytes_up += job.bytes_up;
            merged.seconds += job.seconds;
            merged.timelines.extend(job.timelines);
            for entry in job.steps {
                if cells.get(&entry.label()).is_none_or(|known| supersedes(&entry, known)) {
                    cells.insert(entry.label(), entry);
                }
            }
        }
        merged.steps = cells.into_values().collect();
        merged.ok = merged.merged_blame().is_none();
        merged
    }

    pub(crate) fn merged_blame(&self) -> Option<Blame> {
        let blame = |entry: &CellOutcome| match (&entry.error, entry.status) {
            (Some(fault), _) => Some(fault.blame.min(Blame::Step)),
            (None, Status::Missing | Status::Skipped) => Some(Blame::Step),
            (None, _) => None,
        };
        self.steps.iter().filter_map(blame).chain(self.errors.iter().map(|fault| fault.blame)).max()
    }
}

/// A job that had no result does not hide one that had. Of two results the later counts, as after
/// a job was run again, except that merely reusing a result does not hide who made it.
fn supersedes(later: &CellOutcome, earlier: &CellOutcome) -> bool {
    let rank = |entry: &CellOutcome| match entry.status {
        Status::Missing => 0,
        Status::Unplaced => 1,
        Status::Skipped | Status::Pending => 2,
        Status::Ran | Status::Cached | Status::Fetched | Status::Failed => 3,
    };
    let reused =
        matches!(later.status, Status::Cached | Status::Fetched) && later.key == earlier.key;
    // Nor does an old pass hide that the same key has failed in this run.
    let hides = reused
        && (earlier.status == Status::Ran
            || (earlier.status == Status::Failed && earlier.output.is_some()));
    rank(later) >= rank(earlier) && !hides
}

/// The name of the list in a cache that holds the outcomes of a run's jobs.
fn collection(project: &str, run_id: &str) -> String {
    format!("runs/({}, {})", quoted(project), quoted(run_id))
}

#[test]
fn the_name_of_a_runs_collection_is_pinned() {
    assert_eq!(collection("it's", "é/\"1\"\n"), r#"runs/("it's", "é/\"1\"\n")"#);
}
