//! Stores the outcomes of each CI job of a run in a cache, and merges them.

use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::timeline::Timeline;
use super::{CellOutcome, Outcomes};
use crate::cache::Caches;
use crate::history::Time;
use crate::model::digest::Digest;
use crate::model::event::Status;
use crate::model::fault::{Blame, Fault, Result};
use crate::model::id::quoted;
use crate::model::record::version_of;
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
    /// Equal for a job and its later runs. The first release wrote none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    job: Option<Digest>,
    /// Orders files, which have no place in a list. The first release wrote none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    ended: Option<Time>,
}

impl Outcomes {
    /// Adds these outcomes to those that the first cache has under `run_id`.
    pub(crate) fn push(&self, caches: &Caches, project: &str, run_id: &str, job: Digest) -> Result {
        let bytes = serde_json::to_vec(&self.stored(Some(job), Some(Time::now())))
            .expect("outcomes are plain data");
        Ok(caches.append(&collection(project, run_id), &bytes)?)
    }

    /// The outcomes that trusted jobs have pushed under `run_id`, oldest first.
    pub(crate) fn pull(caches: &Caches, project: &str, run_id: &str) -> Result<Vec<Self>> {
        let documents = caches.collection(&collection(project, run_id))?;
        documents.iter().map(|bytes| Self::decode(bytes)).collect()
    }

    pub(super) fn stored(&self, job: Option<Digest>, ended: Option<Time>) -> impl Serialize {
        let details =
            self.steps.iter().map(|entry| (&entry.cases, &entry.log, entry.cut_short)).collect();
        let summaries = self.steps.iter().map(|entry| entry.summary.clone()).collect();
        let timelines = &self.timelines;
        Stored { version: VERSION, outcomes: self, details, summaries, timelines, job, ended }
    }

    pub(super) fn decode(bytes: &[u8]) -> Result<Self> {
        Self::parse(bytes).map_err(|cause| {
            Fault::machine(format!("the outcome of a run is not readable: {cause}"))
                .help("was it written by a later frit?")
        })
    }

    pub(super) fn parse(bytes: &[u8]) -> Result<Self, String> {
        match version_of(bytes) {
            _ if bytes.is_empty() => return Err("it is empty, so its job did not finish".into()),
            Ok(VERSION) | Err(_) => {}
            Ok(other) => {
                return Err(format!("it has format {other}, and this frit reads format {VERSION}"));
            }
        }
        let stored: Stored<Self, (Vec<JudgedCase>, String, bool), Vec<Timeline>> =
            serde_json::from_slice(bytes).map_err(|error| error.to_string())?;
        let Stored { mut outcomes, details, summaries, timelines, job, ended, .. } = stored;
        if [details.len(), summaries.len()] != [outcomes.steps.len(); 2] {
            return Err("its steps, details and summaries differ in number".into());
        }
        for ((entry, details), summary) in outcomes.steps.iter_mut().zip(details).zip(summaries) {
            (entry.cases, entry.log, entry.cut_short) = details;
            entry.summary = summary;
        }
        (outcomes.timelines, outcomes.job, outcomes.ended) = (timelines, job, ended);
        Ok(outcomes)
    }

    /// One entry for each cell, from jobs given oldest first. The `expected` cells come first, in
    /// their order, and are `missing` if no job reported them.
    pub(crate) fn merge(jobs: Vec<Self>, expected: Vec<(String, Cell, Kind)>) -> Self {
        let missing = |(name, cell, kind): (String, _, _)| {
            CellOutcome::bare(&name, cell, kind, Status::Missing)
        };
        // With the job that reported each.
        let mut cells: IndexMap<String, (CellOutcome, Option<Digest>)> =
            expected.into_iter().map(missing).map(|entry| (entry.label(), (entry, None))).collect();
        let mut merged = Self::empty();
        for (at, job) in jobs.iter().enumerate().filter(|(_, job)| !job.errors.is_empty()) {
            if !jobs[at + 1..].iter().any(|later| later.is_rerun_of(job)) {
                // A job's wrong call is a failure of the run, and no mistake in this call.
                let of_job = |fault: &Fault| Fault {
                    blame: fault.blame.min(Blame::Step),
                    message: format!("in a job: {fault}"),
                    help: fault.help.clone(),
                };
                merged.errors.extend(job.errors.iter().map(of_job));
            }
        }
        for mut job in jobs {
            job.name_run(job.ended.or(job.timelines.last().map(|it| it.ended)));
            merged.bytes_down += job.bytes_down;
            merged.bytes_up += job.bytes_up;
            merged.seconds += job.seconds;
            merged.timelines.extend(job.timelines);
            // A partial run never stands in for its cell.
            for entry in job.steps.into_iter().filter(|entry| entry.partial.is_empty()) {
                let known = cells.get(&entry.label());
                if known.is_none_or(|(known, by)| supersedes(&entry, known, *by == job.job)) {
                    cells.insert(entry.label(), (entry, job.job));
                }
            }
        }
        merged.steps = cells.into_values().map(|(entry, _)| entry).collect();
        merged.gather_tested();
        merged.ok = merged.merged_blame().is_none();
        merged
    }

    /// Whether this is the same job, and got as far with each cell, so that it speaks for both.
    fn is_rerun_of(&self, earlier: &Self) -> bool {
        let ranks: foldhash::HashMap<_, _> =
            self.steps.iter().map(|it| (it.label(), rank(it))).collect();
        let is_covered =
            |it: &CellOutcome| it.unlisted || ranks.get(&it.label()) >= Some(&rank(it));
        self.job.is_some() && self.job == earlier.job && earlier.steps.iter().all(is_covered)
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

/// How much a job has to say of a cell.
fn rank(entry: &CellOutcome) -> u8 {
    match entry.status {
        Status::Missing => 0,
        Status::Unplaced => 1,
        Status::Skipped | Status::Pending => 2,
        Status::Ran | Status::Cached | Status::Fetched | Status::Failed => 3,
    }
}

/// A job that had no result does not hide one that had. Of two results the later counts, as after
/// a job was run again, but a pass hides a failure only if it is a new try at the same thing.
fn supersedes(later: &CellOutcome, earlier: &CellOutcome, is_same_job: bool) -> bool {
    if rank(later) != rank(earlier) || later.error.is_some() {
        return rank(later) >= rank(earlier);
    }
    let is_same_key = later.key == earlier.key;
    let is_reused = is_same_key && matches!(later.status, Status::Cached | Status::Fetched);
    // Without an output, it was the machine that failed.
    if earlier.error.is_some() && earlier.output.is_some() {
        return !is_reused && (is_same_key || (is_same_job && later.host == earlier.host));
    }
    // Merely reusing a result does not hide who made it.
    !(is_reused && earlier.status == Status::Ran)
}

/// The name of the list in a cache that holds the outcomes of a run's jobs.
fn collection(project: &str, run_id: &str) -> String {
    format!("runs/({}, {})", quoted(project), quoted(run_id))
}

#[test]
fn the_name_of_a_runs_collection_is_pinned() {
    assert_eq!(collection("it's", "é/\"1\"\n"), r#"runs/("it's", "é/\"1\"\n")"#);
}
