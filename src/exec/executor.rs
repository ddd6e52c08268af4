//! The one interface to whatever carries out a job: a sandbox, a farm, or frit's own code.

use std::sync::Arc;
use std::time::Instant;

use super::Job;
use crate::model::digest::Digest;
use crate::model::fault::{Fault, Result};
use crate::model::record::{Provenance, Record};
use crate::model::tree::{Dir, Node};
use crate::results::Report;
use crate::store::Store;

/// Hears a label and a phase, for the progress display.
pub(crate) type OnPhase<'a> = &'a dyn Fn(&str, &str);

pub(crate) trait Executor {
    /// Carries out one job, or several benches in alternating rounds, and says how each went.
    /// An error means that there is nothing to show for any of them.
    fn execute(&self, jobs: &[&Job], on_phase: OnPhase) -> Result<Vec<Execution>>;

    /// Whether jobs run on another machine, which gets their inputs and takes their locks itself.
    fn is_remote(&self) -> bool {
        false
    }
}

pub(crate) enum Execution {
    /// It ran here.
    Local(Verdict),
    /// It ran on another machine, which made this record and signed it if it passed. The verdict's
    /// trees are in the store.
    Remote(Verdict, Box<Record>, Option<Provenance>),
    /// Another machine ran it or found it, and the cache has its record under this key.
    InCache { key: Digest, ran: bool },
    /// Another machine could not get this input.
    InputLost(Node),
    /// A source changed while it was being read.
    SourceChanged,
    /// No machine can run it.
    NoHost,
}

impl Execution {
    pub(crate) fn not_in_cache() -> Fault {
        Fault::machine("a worker has its result, but the cache has no trusted record of it").help(
            "clients and workers must name the same cache first, and trust every worker's key",
        )
    }
}

/// How a job's tries were judged, and what the last one left.
pub(crate) struct Verdict {
    pub(crate) output: Digest,
    /// The logs, and a test's report.
    pub(crate) notes: Digest,
    pub(crate) seconds: f64,
    pub(crate) report: Option<Arc<Report>>,
    /// Why it failed, if it did.
    pub(crate) fault: Option<Fault>,
    /// The seconds that its shared caches saved. An executor does not know.
    pub(crate) saved: Option<f64>,
}

impl Verdict {
    /// A pass with no report.
    pub(crate) fn new(output: Digest, notes: Digest, seconds: f64) -> Self {
        Self { output, notes, seconds, report: None, fault: None, saved: None }
    }
}

/// Work that frit does itself. The function gives the output, or `None` if a source changed.
pub(crate) struct InProcess<'a, F>(pub(crate) &'a Store, pub(crate) F);

impl<F: Fn() -> Result<Option<Digest>>> Executor for InProcess<'_, F> {
    fn execute(&self, _: &[&Job], _: OnPhase) -> Result<Vec<Execution>> {
        let (Self(store, work), began) = (self, Instant::now());
        let Some(output) = work()? else { return Ok(vec![Execution::SourceChanged]) };
        let notes = store.add_dir(Dir::default())?;
        Ok(vec![Execution::Local(Verdict::new(output, notes, began.elapsed().as_secs_f64()))])
    }
}
