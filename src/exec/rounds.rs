//! Measures benches in alternating rounds, on a machine that the caller holds alone.

use std::time::Duration;

use super::diff::{DEFAULT_METRICS, read_metrics};
use super::tries::{self, Try};
use super::{Execution, Job, LiveLog, Logs, OnPhase, Policy, Verdict};
use crate::model::fault::{Blame, Fault, Result};
use crate::model::record::LOG;
use crate::model::tree::{Dir, Name, Node};
use crate::store::Store;
use crate::sys;

/// How seldom a bench's log is looked at, so that showing it does not disturb the measurement.
pub(super) const BENCH_PAUSE: Duration = Duration::from_secs(1);

/// One bench's rounds so far.
struct Series<'a> {
    job: Job,
    log: LiveLog<'a>,
    /// Each round's output, named by its number from 0.
    outputs: Dir,
    seconds: f64,
    /// A bench that fails takes no part in later rounds.
    fault: Option<Fault>,
}

/// Carries out one job in tries, or several benches in rounds. `run_once` runs one of them, on the
/// given processors if it is timed, and with the given log.
pub(super) fn execute(
    logs: Logs,
    jobs: &[&Job],
    on_phase: OnPhase,
    run_once: impl Fn(&Job, Option<&[usize]>, &mut LiveLog) -> Result<Try>,
) -> Result<Vec<Execution>> {
    let verdicts = match jobs {
        [job] if job.policy != Policy::Measure => {
            vec![tries::run(logs, job, |log| run_once(job, None, log))?]
        }
        _ => run(logs, jobs, on_phase, |job, cpus, log| run_once(job, Some(cpus), log))?,
    };
    Ok(verdicts.into_iter().map(Execution::Local).collect())
}

fn run(
    logs: Logs,
    jobs: &[&Job],
    on_phase: OnPhase,
    run_once: impl Fn(&Job, &[usize], &mut LiveLog) -> Result<Try>,
) -> Result<Vec<Verdict>> {
    let store = logs.store;
    let processors = sys::allowed_processors().map_err(|error| {
        Fault::machine(format!("cannot tell which processors frit may use: {error}"))
    })?;
    let start = |&job: &&Job| {
        let mut job = job.clone();
        job.limits.cores = job.limits.cores.min(processors.len() as u32);
        let (outputs, seconds, fault) = Default::default();
        Ok(Series { log: logs.begin(&job)?, job, outputs, seconds, fault })
    };
    let mut all = jobs.iter().map(start).collect::<Result<Vec<_>>>()?;
    let rounds = |job: &Job| job.script().and_then(|script| script.rounds).unwrap_or(1);
    let mut order: Vec<usize> = (0..jobs.len()).collect();
    for round in 0..jobs.iter().map(|job| rounds(job)).max().unwrap_or(0) {
        for &index in &order {
            let (series, of) = (&mut all[index], rounds(jobs[index]));
            if series.fault.is_some() || round >= of {
                continue;
            }
            on_phase(&series.job.label, &format!("round {} of {of}", round + 1));
            // The store must not be writing the last round's files while this one is timed.
            store.flush()?;
            // From the top, because the first processor takes most of the interrupts.
            let cpus = &processors[processors.len() - series.job.limits.cores as usize..];
            let tried = run_once(&series.job, cpus, &mut series.log);
            match tried.and_then(|tried| series.add(store, round, tried)) {
                Err(fault) if fault.blame == Blame::Step => {
                    let message = format!("round {}: {fault}", round + 1);
                    series.fault = Some(Fault { message, ..fault });
                }
                other => other?,
            }
        }
        // Whatever going first or last does to a bench, it does to all of them in turn.
        order.reverse();
    }
    let finish = |series: Series| {
        let notes = Dir([(Name::fixed(LOG), series.log.store()?)].into());
        let (output, notes) = (store.add_dir(series.outputs)?, store.add_dir(notes)?);
        Ok(Verdict { fault: series.fault, ..Verdict::new(output, notes, series.seconds) })
    };
    all.into_iter().map(finish).collect()
}

impl Series<'_> {
    /// Adds a round, and fails if that round measured nothing.
    fn add(&mut self, store: &Store, round: u32, tried: Try) -> Result<()> {
        self.seconds += tried.seconds;
        self.outputs.0.insert(Name::fixed(&round.to_string()), Node::Dir(tried.output));
        match tried.ending? {
            0 => {}
            status => return Err(Fault::step(format!("exited with status {status}"))),
        }
        // Read now, so that a broken file costs one round and not all of them.
        let script = self.job.script().expect("a bench has a script");
        let path = script.metrics.as_deref().unwrap_or(DEFAULT_METRICS);
        let shown = format!("/out/{path}");
        if read_metrics(store, tried.output, path, &shown, script.format())?.is_empty() {
            return Err(Fault::step(format!("{shown} holds no measurement")));
        }
        Ok(())
    }
}
