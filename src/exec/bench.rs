//! Measures bench cells in alternating rounds, on a machine that the caller holds alone.

use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;

use super::diff::{DEFAULT_METRICS, read_metrics};
use super::{Job, Runner, Verdict};
use crate::model::fault::{Blame, Fault};
use crate::model::record::LOG;
use crate::model::tree::{Dir, Name, Node};
use crate::store::{Scratch, Store};

/// One cell's rounds so far.
struct Series<'a> {
    job: Job<'a>,
    notes: Scratch,
    /// Each round's output, named by its number from 0.
    outputs: Dir,
    seconds: f64,
    /// A cell that fails takes no part in later rounds.
    fault: Option<Fault>,
}

/// Gives a verdict for each of `jobs`. `on_round` hears which job starts which round.
pub(crate) fn measure(
    runner: &Runner,
    store: &Store,
    jobs: &[Job],
    mut on_round: impl FnMut(usize, u32),
) -> Result<Vec<Verdict>, Fault> {
    let processors = processors()?;
    let mut all = Vec::new();
    for job in jobs {
        // From the top, because the first processor takes most of the interrupts.
        let cpus = &processors[processors.len().saturating_sub(job.cores as usize)..];
        let job = Job { cpus: Some(cpus), cores: cpus.len() as u32, ..*job };
        let fault =
            job.attached.emulator.as_ref().map(|_| Fault::machine("a bench cannot be emulated"));
        all.push(Series {
            job,
            notes: store.scratch()?,
            outputs: Dir::default(),
            seconds: 0.0,
            fault,
        });
    }
    let rounds = |job: &Job| job.script.rounds.unwrap_or(1);
    let mut order: Vec<usize> = (0..jobs.len()).collect();
    for round in 0..jobs.iter().map(rounds).max().unwrap_or(0) {
        for &index in &order {
            let series = &mut all[index];
            if series.fault.is_none() && round < rounds(&series.job) {
                on_round(index, round);
                series.run(runner, store, round)?;
            }
        }
        // Whatever going first or last does to a cell, it does to all of them in turn.
        order.reverse();
    }
    all.into_iter().map(|series| series.finish(store)).collect()
}

/// The processors that this process may use, in order.
fn processors() -> Result<Vec<usize>, Fault> {
    let allowed = sched_getaffinity(Pid::from_raw(0)).map_err(|error| {
        Fault::machine(format!("cannot tell which processors frit may use: {error}"))
    })?;
    Ok((0..CpuSet::count()).filter(|&cpu| allowed.is_set(cpu).unwrap_or(false)).collect())
}

impl Series<'_> {
    /// Fails only for what ends the whole measurement; the cell's own failure is kept.
    fn run(&mut self, runner: &Runner, store: &Store, round: u32) -> Result<(), Fault> {
        // The store must not be writing the last round's files while this one is timed.
        store.flush()?;
        match self.attempt(runner, store, round) {
            Err(fault) if fault.blame == Blame::Step => {
                self.fault =
                    Some(Fault { message: format!("round {}: {fault}", round + 1), ..fault });
                Ok(())
            }
            other => other,
        }
    }

    fn attempt(&mut self, runner: &Runner, store: &Store, round: u32) -> Result<(), Fault> {
        let attempt = runner.run(&self.job, &self.notes.path().join(LOG), || ())?;
        self.seconds += attempt.seconds;
        self.outputs.0.insert(Name::fixed(&round.to_string()), Node::Dir(attempt.output));
        match attempt.ending? {
            0 => {}
            status => return Err(Fault::step(format!("exited with status {status}"))),
        }
        // Read now, so that a broken file costs one round and not all of them.
        let path = self.job.script.metrics.as_deref().unwrap_or(DEFAULT_METRICS);
        let shown = format!("/out/{path}");
        if read_metrics(store, attempt.output, path, &shown)?.is_empty() {
            return Err(Fault::step(format!("{shown} holds no measurement")));
        }
        Ok(())
    }

    fn finish(self, store: &Store) -> Result<Verdict, Fault> {
        let (output, notes) = (store.add_dir(self.outputs)?, store.ingest(self.notes.path())?);
        Ok(Verdict {
            output,
            notes,
            seconds: self.seconds,
            report: None,
            status: None,
            fault: self.fault,
        })
    }
}
