//! The result of one run of one cell of a bench or a test. Scripts rely on these fields.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Tested, Time};
use crate::model::digest::Digest;
use crate::recipe::Cell;
use crate::results::diff::Samples;
use crate::results::{Counts, Outcome};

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
    /// The digest of its [`CaseList`](super::CaseList), if its report had all cases.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) list: Option<Digest>,
}

impl TestResult {
    /// Whether its cases tell all of how it ended. Older entries lack `cut_short`.
    pub(crate) fn is_complete(&self) -> bool {
        self.ok || !self.cut_short && self.cases.values().any(|it| *it != Outcome::Flaky)
    }
}

impl Entry {
    /// Tells entries apart. It leaves out measured values, which can lose a bit when stored as text.
    pub(super) fn identity(&self) -> Digest {
        let cell: BTreeMap<_, _> = self.cell.iter().collect();
        let commit = self.commit.as_ref().map(|commit| &commit.id);
        let parts = (self.date, &self.series, &self.machine, &self.step, cell, commit, self.key);
        Digest::of(&serde_json::to_vec(&parts).expect("an entry is plain data"))
    }
}
