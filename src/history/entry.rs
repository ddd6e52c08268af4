//! The result of one run of one cell of a bench, a test or a diff. Scripts rely on these fields.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::{CaseList, Tested, Time};
use crate::model::digest::Digest;
use crate::recipe::Cell;
use crate::results::diff::Samples;
use crate::results::{Counts, Labels, Outcome, Scale, WHOLE_STEP};

/// The series that runs go into by default, and are compared with.
pub(crate) const MAIN_SERIES: &str = "main";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Entry {
    /// When its run ended.
    pub(crate) date: Time,
    pub(crate) series: String,
    pub(crate) machine: String,
    pub(crate) step: String,
    #[serde(default)]
    pub(crate) cell: Cell,
    pub(crate) commit: Option<Commit>,
    #[serde(default, skip_serializing_if = "Tested::is_empty")]
    pub(crate) tested: Tested,
    pub(crate) key: Option<Digest>,
    #[serde(default)]
    pub(crate) seconds: f64,
    /// It rests on an incremental build, and so never leaves this store.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) incremental: bool,
    /// Empty unless the step is a bench.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) benchmarks: Vec<Samples>,
    /// `None` unless the step is a test.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) test: Option<TestResult>,
    /// `None` unless the step is a diff.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) diff: Option<DiffResult>,
    /// Why a bench has no measurement of this commit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) gap: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Commit {
    pub(crate) id: String,
    pub(crate) date: Time,
    #[serde(default)]
    pub(crate) dirty: bool,
    /// The last part of the git source's address. `None` for the project's own repository.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) repository: Option<String>,
    /// The axes of that source. They chose the commit, so they are no part of a configuration.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) axes: Vec<String>,
    /// The variables of `--set` that chose it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) variables: Vec<String>,
    /// Orders commits that have the same date.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(crate) rank: u32,
    /// Its merge base with the main branch, or its parent if it is on that branch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) base: Option<String>,
}

fn is_zero(rank: &u32) -> bool {
    *rank == 0
}

/// The totals of a diff cell. The entry's commit is that of its first head.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct DiffResult {
    /// Whether it passed its gates.
    pub(crate) ok: bool,
    pub(crate) axis: String,
    pub(crate) base_commit: Option<String>,
    pub(crate) totals: Vec<DiffTotal>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct DiffTotal {
    pub(crate) head: String,
    /// Empty for the total over all groups.
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub(crate) group: Labels,
    pub(crate) metric: String,
    #[serde(flatten)]
    pub(crate) scale: Scale,
    /// The head's sum. A geometric mean has none.
    pub(crate) sum: Option<f64>,
    /// Head over base.
    pub(crate) ratio: Option<f64>,
    pub(crate) differing: Option<u64>,
}

/// What a test cell found.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TestResult {
    /// False also for a timeout, which its counts do not show.
    pub(crate) ok: bool,
    pub(crate) counts: Counts,
    /// The cases that failed, were flaky, or passed unexpectedly.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) cases: BTreeMap<String, Outcome>,
    /// It failed for a reason that its cases do not show.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) cut_short: bool,
    /// The digest of its [`CaseList`], if its report had all cases.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) list: Option<Digest>,
}

impl TestResult {
    /// Returns `None` if the result did not have the case, or may have left it out.
    pub(crate) fn outcome(
        &self,
        name: &str,
        list: impl FnOnce() -> Option<Rc<CaseList>>,
    ) -> Option<Outcome> {
        if name == WHOLE_STEP {
            return Some(if self.is_complete() { Outcome::Passed } else { Outcome::Failed });
        }
        self.cases.get(name).copied().or_else(|| match list() {
            Some(list) => list.cases.get(name).copied(),
            // An entry by itself names only the cases that went wrong.
            None => self.is_complete().then_some(Outcome::Passed),
        })
    }

    /// Whether its cases tell all of how it ended. Older entries lack `cut_short`.
    pub(crate) fn is_complete(&self) -> bool {
        self.ok || !self.cut_short && self.cases.values().any(|it| *it != Outcome::Flaky)
    }
}

impl Entry {
    /// Sorts entries in the order of their commits, and those of one commit in the order of their runs.
    pub(crate) fn position(&self) -> (Time, u32, Time) {
        let (date, rank) = self.commit.as_ref().map_or((self.date, 0), |it| (it.date, it.rank));
        (date, rank, self.date)
    }

    pub(crate) fn commit_id(&self) -> Option<&str> {
        self.commit.as_ref().map(|commit| commit.id.as_str())
    }

    /// Its commit as people are shown it.
    pub(crate) fn short_commit(&self) -> Option<String> {
        self.commit_id()
            .map(|id| format!("{id:.10}{}", if self.is_dirty() { "-dirty" } else { "" }))
    }

    pub(crate) fn is_dirty(&self) -> bool {
        self.commit.as_ref().is_some_and(|commit| commit.dirty)
    }

    /// Tells entries apart. It leaves out measured values, which can lose a bit when stored as text.
    pub(super) fn identity(&self) -> Digest {
        let cell: BTreeMap<_, _> = self.cell.iter().collect();
        let commit = self.commit.as_ref().map(|commit| &commit.id);
        let parts = (self.date, &self.series, &self.machine, &self.step, cell, commit, self.key);
        Digest::of(&serde_json::to_vec(&parts).expect("an entry is plain data"))
    }
}
