//! A finished run as plain data: the `--json` document, from which every other view is made.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::excerpts;
use super::timeline::Timeline;
use super::triage::Triage;
use crate::history::{MAIN_SERIES, Tested, Time};
use crate::model::digest::Digest;
use crate::model::event::{Direction, Events, Status};
use crate::model::fault::Fault;
use crate::plan::Node;
use crate::recipe::{Cell, Kind};
use crate::results::diff::Summary;
use crate::results::{Counts, JudgedCase, Outcome};
use crate::schedule::{CellResult, Run};
use crate::store::Store;

/// How much is shown of a log that has no excerpt, as those of the first release have not.
const LAST_LINES: usize = 20;
const LAST_BYTES: usize = 8 * 1024;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Outcomes {
    version: u32,
    pub(crate) ok: bool,
    pub(crate) bytes_down: u64,
    pub(crate) bytes_up: u64,
    pub(crate) seconds: f64,
    /// Left out for `main`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) series: Option<String>,
    #[serde(flatten)]
    pub(crate) tested: Tested,
    pub(crate) steps: Vec<CellOutcome>,
    /// What went wrong that is no step's result.
    pub(crate) errors: Vec<Fault>,
    /// One for each run or job in which something ran.
    #[serde(skip)]
    pub(crate) timelines: Vec<Timeline>,
    /// For outcomes that a CI job pushed, what tells it from the other jobs.
    #[serde(skip)]
    pub(super) job: Option<Digest>,
    /// For outcomes from a file, when that was written.
    #[serde(skip)]
    pub(super) ended: Option<Time>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct CellOutcome {
    pub(crate) name: String,
    pub(crate) cell: Cell,
    pub(crate) kind: Kind,
    pub(crate) status: Status,
    pub(crate) key: Option<Digest>,
    pub(crate) output: Option<Digest>,
    pub(crate) host: Option<String>,
    /// How long it took whoever ran it.
    pub(crate) seconds: f64,
    /// For a build that ran, how much longer it last took from empty `shared_caches`.
    #[serde(skip_serializing_if = "Option::is_none")]
    seconds_saved: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) tests: Option<Counts>,
    /// For a partial run of a test, the patterns of its cases.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub(crate) partial: Box<[String]>,
    /// Only for a test, a bench, a diff or a failure.
    #[serde(flatten)]
    pub(crate) tested: Option<Arc<Tested>>,
    #[serde(flatten)]
    pub(crate) triage: Option<Arc<Triage>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) error: Option<Fault>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) needs: Vec<String>,
    /// The input that had no result, so that it did not run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) because: Option<String>,
    /// It stands for cells that are not known, because the step that lists an axis has no result.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) unlisted: bool,
    /// The part of a failure's log that shows its cause.
    #[serde(skip_serializing_if = "Option::is_none")]
    excerpt: Option<String>,
    #[serde(skip)]
    pub(crate) cases: Vec<JudgedCase>,
    /// The end of a failure's log.
    #[serde(skip)]
    pub(crate) log: String,
    /// It failed for a reason that its cases do not show, such as a timeout.
    #[serde(skip)]
    pub(crate) cut_short: bool,
    #[serde(skip)]
    pub(crate) summary: Option<Arc<Summary>>,
    /// Set where the cells of several runs are put together.
    #[serde(skip)]
    pub(crate) run: Option<Arc<RunName>>,
}

#[derive(Serialize)]
pub(crate) struct RunName {
    pub(crate) series: String,
    date: Option<Time>,
}

impl Outcomes {
    /// Tells each cell which run it is from.
    pub(super) fn name_run(&mut self, date: Option<Time>) {
        let series = self.series.clone().unwrap_or(MAIN_SERIES.into());
        let name = Arc::new(RunName { series, date });
        self.steps.iter_mut().for_each(|entry| entry.run = Some(Arc::clone(&name)));
    }

    pub(super) fn empty() -> Self {
        Self { version: 1, ok: true, ..Self::default() }
    }

    /// A run that could not begin.
    pub(crate) fn refused(fault: Fault) -> Self {
        Self { ok: false, errors: vec![fault], ..Self::empty() }
    }

    pub(crate) fn fail(&mut self, fault: Fault) {
        self.ok = false;
        self.errors.push(fault);
    }

    pub(crate) fn of(run: &Run, events: &Events, store: &Store) -> Self {
        let mut steps = Vec::from_iter(
            run.results().map(|(_, node, it)| CellOutcome::of(run, node, it, store)),
        );
        steps.extend(run.blocked.iter().map(|blocked| {
            let waits = run.cell(blocked.on.node).is_some_and(|on| on.status == Status::Pending);
            let status = if waits { Status::Pending } else { Status::Skipped };
            let because = Some(run.graph[blocked.on.node].label());
            CellOutcome {
                because,
                unlisted: true,
                ..CellOutcome::bare(&blocked.name, blocked.cell.clone(), blocked.kind, status)
            }
        }));
        let recipe_error = run.recipe_error.iter().map(Fault::user);
        Self {
            version: 1,
            ok: run.blame().is_none(),
            bytes_down: events.bytes(Direction::Down),
            bytes_up: events.bytes(Direction::Up),
            seconds: run.seconds,
            timelines: Timeline::of(run).into_iter().collect(),
            job: None,
            series: None,
            tested: Tested::default(),
            ended: None,
            steps,
            errors: recipe_error.chain(run.faults.iter().cloned()).collect(),
        }
    }

    /// For outcomes that are put together from several runs: names all that their cells tested.
    pub(super) fn gather_tested(&mut self) {
        self.steps.iter().flat_map(|it| &it.tested).for_each(|tested| self.tested.add(tested));
    }

    pub(crate) fn count(&self, status: Status) -> usize {
        self.steps.iter().filter(|entry| entry.status == status).count()
    }

    /// How long the scripts whose results were reused had taken. Equal cells count once.
    pub(crate) fn seconds_saved(&self) -> f64 {
        let ran = self.steps.iter().filter(|entry| entry.status == Status::Ran);
        let mut counted: foldhash::HashSet<_> = ran.map(|entry| entry.key).collect();
        let reused = self.steps.iter().filter(|entry| {
            matches!(entry.status, Status::Cached | Status::Fetched)
                && entry.kind == Kind::Build
                && counted.insert(entry.key)
        });
        reused.map(|entry| entry.seconds).sum()
    }

    /// What the builds that ran owe to their shared caches. Equal cells count once.
    pub(crate) fn seconds_saved_by_shared_caches(&self) -> f64 {
        let saved = self.steps.iter().filter_map(|it| Some((it.key?, it.seconds_saved?)));
        foldhash::HashMap::from_iter(saved).values().sum()
    }
}

impl CellOutcome {
    pub(super) fn bare(name: &str, cell: Cell, kind: Kind, status: Status) -> Self {
        let (key, output, host, tests, error, because) = Default::default();
        let (needs, cases, log) = Default::default();
        Self {
            name: name.to_owned(),
            cell,
            kind,
            status,
            key,
            output,
            host,
            seconds: 0.0,
            seconds_saved: None,
            tests,
            partial: Box::default(),
            tested: None,
            triage: None,
            error,
            needs,
            because,
            unlisted: false,
            excerpt: None,
            cases,
            log,
            cut_short: false,
            summary: None,
            run: None,
        }
    }

    fn of(run: &Run, node: &Node, result: &CellResult, store: &Store) -> Self {
        let failure =
            (result.status == Status::Failed).then(|| excerpts::of_failure(store, result));
        let (log, excerpt) = failure.flatten().unzip();
        let has_run = result.status == Status::Ran && node.has_shared_caches();
        // After `--check`, or a lost race to push, the record is that of another build.
        let saved = |hit: &crate::store::Hit| {
            let (record, _) = store.record(hit).ok()?;
            record.saved.filter(|_| record.seconds == result.seconds)
        };
        Self {
            seconds_saved: result.hits.first().filter(|_| has_run).and_then(saved),
            cut_short: result.is_cut_short(),
            partial: result.partial.clone(),
            key: result.key,
            output: result.output,
            host: result.host().map(str::to_owned),
            seconds: result.seconds,
            tests: (node.kind == Kind::Test).then(|| counts_of(result)),
            summary: result.summary.clone(),
            error: result.fault.clone(),
            needs: result.needs.clone(),
            because: result.because.map(|input| run.graph[input].label()),
            cases: result.tests.as_ref().map(|judged| judged.cases.clone()).unwrap_or_default(),
            log: log.unwrap_or_default(),
            excerpt: excerpt.filter(|excerpt| !excerpt.is_empty()),
            ..Self::bare(&node.name, node.cell.clone(), node.kind, result.status)
        }
    }

    /// The cases that fail the cell, as a reader is told of them. New failures come first.
    pub(crate) fn unexpected(&self) -> impl Iterator<Item = String> {
        let new = self.triage.iter().flat_map(|triage| &triage.changes.new_failures);
        let new: foldhash::HashSet<&String> = new.collect();
        let is_unexpected =
            |case: &&JudgedCase| matches!(case.outcome, Outcome::Failed | Outcome::Xpass);
        let mut cases = Vec::from_iter(self.cases.iter().filter(is_unexpected));
        cases.sort_by_key(|case| !new.contains(&case.name));
        cases.into_iter().map(|case| match case.outcome {
            Outcome::Xpass => format!("{} (passed, but is expected to fail)", case.name),
            _ => case.name.clone(),
        })
    }

    /// The excerpt, for a view that also has the end of the log. `None` if that holds it.
    pub(crate) fn excerpt_beside_log(&self) -> Option<&str> {
        self.excerpt.as_deref().filter(|excerpt| !self.log.contains(excerpt))
    }

    pub(crate) fn excerpt(&self) -> &str {
        self.excerpt.as_deref().unwrap_or_else(|| self.last_lines())
    }

    fn last_lines(&self) -> &str {
        let end =
            &self.log[self.log.ceil_char_boundary(self.log.len().saturating_sub(LAST_BYTES))..];
        end.rmatch_indices('\n').nth(LAST_LINES - 1).map_or(end, |(at, _)| &end[at + 1..])
    }

    pub(crate) fn label(&self) -> String {
        self.cell.label(&self.name)
    }
}

/// A test with no report is one case, which its exit status decides.
pub(super) fn counts_of(result: &CellResult) -> Counts {
    match (&result.tests, result.status) {
        (Some(judged), _) => judged.counts,
        (None, Status::Ran | Status::Cached | Status::Fetched) => {
            Counts { passed: 1, ..Counts::default() }
        }
        (None, Status::Failed) => Counts { failed: 1, ..Counts::default() },
        (None, _) => Counts::default(),
    }
}
