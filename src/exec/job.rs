//! A derivation to carry out, with all that its key leaves out.

use std::sync::Arc;
use std::time::Duration;

use super::{Attached, Resources};
use crate::model::derivation::{Derivation, Script, ScriptKind};
use crate::model::digest::Digest;
use crate::model::size::ByteSize;
use crate::model::tree::{FILE_TIME, Node};
use crate::results::{CaseFilter, Evidence, Judged, Report, XfailList, judge_some};
use crate::store::Hit;

#[derive(Clone)]
pub(crate) struct Job {
    /// The cell's reference, with a suffix if the cell has several jobs.
    pub(crate) label: String,
    pub(crate) derivation: Arc<Derivation>,
    pub(crate) inputs: Vec<InputRef>,
    pub(crate) limits: Limits,
    pub(crate) policy: Policy,
    pub(crate) attached: Arc<Attached>,
    pub(crate) persistence: Persistence,
}

impl Job {
    /// On one core, with no inputs or limits, and nothing that outlives it.
    pub(crate) fn new(label: String, derivation: Derivation) -> Self {
        Self {
            label,
            derivation: Arc::new(derivation),
            inputs: Vec::new(),
            limits: Limits { cores: 1, ..Limits::default() },
            policy: Policy::Cached,
            attached: Attached::nothing(),
            persistence: Persistence::Nothing,
        }
    }

    pub(crate) fn is_test(&self) -> bool {
        self.script().is_some_and(|script| script.kind == ScriptKind::Test)
    }

    pub(crate) fn filter(&self) -> CaseFilter<'_> {
        CaseFilter(self.script().map_or(&[], |script| &script.cases))
    }

    pub(crate) fn judge(&self, report: &Report, xfail: &XfailList) -> Judged {
        judge_some(report, xfail, self.evidence(), self.filter())
    }

    fn evidence(&self) -> Evidence {
        match self.script().filter(|script| !script.results.is_empty()) {
            None => Evidence::Status,
            Some(script) if script.shard.is_some() => Evidence::Shard,
            Some(_) => Evidence::Cases,
        }
    }

    /// The variables that its script gets on every system.
    pub(super) fn variables(&self, script: &Script) -> Vec<(&'static str, String)> {
        let mut all =
            vec![("SOURCE_DATE_EPOCH", FILE_TIME), ("FRIT_JOBS", self.limits.cores.into())];
        if let Some(shard) = script.shard {
            all.extend([("FRIT_SHARD", shard.index.into()), ("FRIT_SHARDS", shard.of.into())]);
        }
        all.into_iter().map(|(name, number)| (name, number.to_string())).collect()
    }

    /// `None` for work that frit does itself.
    pub(crate) fn script(&self) -> Option<&Script> {
        match &*self.derivation {
            Derivation::Script(script) => Some(script),
            Derivation::Builtin(_) => None,
        }
    }
}

/// What an existing record of the key counts for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Policy {
    /// A record will do.
    Cached,
    /// It must run. If it fails, the old record is withdrawn.
    Rerun,
    /// It must run, since the record's files are lost.
    Rebuild,
    /// It runs from empty `caches`, to be compared with its record, and gets no record itself.
    Check,
    /// A bench: it runs in rounds, alone on the machine, and its record is never a hit.
    Measure,
}

/// A tree or file whose bytes the job reads.
#[derive(Clone)]
pub(crate) struct InputRef {
    /// The cell that made it.
    pub(crate) label: String,
    pub(crate) part: Node,
    pub(crate) source: InputSource,
}

/// How an input's files are found in a cache.
#[derive(Clone)]
pub(crate) enum InputSource {
    /// The record whose output holds them.
    Record(Hit),
    /// For a worker: the entries that may hold them, whoever signed those.
    Entries([Digest; 2]),
}

/// How hard to try a script, and how to judge it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Limits {
    pub(crate) cores: u32,
    pub(crate) memory: Option<ByteSize>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) retries: u32,
    /// Pairs of a pattern and a reason.
    pub(crate) xfail: Vec<(String, String)>,
    /// The names of the folders under `/cache`.
    pub(crate) caches: Vec<String>,
    /// Those of them that travel through the binary cache.
    pub(crate) shared_caches: Vec<String>,
    /// The series that has shared caches of its own, such as a pull request. `None` for `main`.
    pub(crate) series: Option<String>,
}

impl Limits {
    pub(crate) fn resources(&self) -> Resources {
        Resources { cores: self.cores, memory: self.memory.map_or(0, |memory| memory.0) }
    }

    pub(crate) fn xfail_list(&self) -> XfailList<'_> {
        self.xfail.iter().map(|(tests, reason)| (&**tests, &**reason)).collect()
    }
}

/// What a run of a script shares with earlier and later ones.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Persistence {
    /// Nothing: even its `caches` start empty, and are thrown away.
    Nothing,
    Caches,
    /// Its `caches`, and if it fails, its `/build` is kept under this id.
    FailedBuild(Digest),
    /// Its `caches`, and the `/build` with this id.
    Incremental(Digest),
}
