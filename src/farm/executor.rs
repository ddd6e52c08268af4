//! The farm as an executor: sends jobs to a worker, and checks its answers against what was sent.

use std::collections::BTreeMap;

use serde_json::Value;

use super::mirror::Mirror;
use super::protocol::{Answer, Step, WorkRequest, facts_of, parcel};
use super::{Farm, WorkerFilter};
use crate::exec::{EMULATOR, Execution, Executor, Job, Logs, OnPhase, Verdict};
use crate::model::digest::Digest;
use crate::model::fault::{Blame, Fault, Result};
use crate::model::record::Record;
use crate::model::tree::Node;
use crate::store::Store;

pub(crate) struct FarmExecutor<'a> {
    pub(crate) farm: &'a Farm<'a>,
    pub(crate) store: &'a Store,
    pub(crate) project: &'a str,
    /// The workers that will do.
    pub(crate) filter: WorkerFilter,
}

impl Executor for FarmExecutor<'_> {
    fn execute(&self, jobs: &[&Job], on_phase: OnPhase) -> Result<Vec<Execution>> {
        let request = WorkRequest::new(self.store, self.project, jobs)?;
        let label = request.label();
        let on_worker = |worker: Option<&str>| match worker {
            Some(worker) => on_phase(&format!("{label} on {worker}"), "running"),
            None => on_phase(&label, "queued"),
        };
        let logs = Logs { store: self.store, project: self.project, events: self.farm.events };
        let mut mirrors =
            Vec::from_iter(jobs.iter().map(|job| Mirror::new(logs, self.farm.caches, job)));
        // Benches that are measured together take turns, and their logs come only at the end.
        let mut follow = |request| {
            if let [only] = &mut mirrors[..] {
                // The result does not depend on it, and has the whole log.
                let _ = only.update(request);
            }
        };
        let Some((reply, chosen)) =
            self.farm.run(&request, &self.filter, &on_worker, &mut follow)?
        else {
            return Ok(jobs.iter().map(|_| Execution::NoHost).collect());
        };
        let answers = reply.answers.map_err(|fault| match fault.blame {
            Blame::Step => fault,
            _ => Fault { message: format!("on the worker {}: {fault}", reply.worker), ..fault },
        })?;
        if answers.len() != jobs.len() {
            return Err(Fault::machine(format!("the worker {} left steps out", reply.worker)));
        }
        let each =
            request.steps.iter().zip(answers).zip(mirrors).map(|((step, answer), mirror)| {
                let execution = self.accept(&request, step, chosen.emulated, answer)?;
                if let Err(fault) = mirror.finish(&execution, self.farm.options.shows_logs) {
                    logs.events.warn(format!("the log of {} cannot be shown: {fault}", step.label));
                }
                Ok(execution)
            });
        each.collect()
    }

    fn is_remote(&self) -> bool {
        true
    }
}

impl FarmExecutor<'_> {
    /// `emulated` says whether the step was sent to an emulator.
    fn accept(
        &self,
        request: &WorkRequest,
        step: &Step,
        emulated: bool,
        answer: Answer,
    ) -> Result<Execution> {
        let caches = self.farm.caches;
        let unwrap = |text: &str| {
            let record = Record::decode(text).map_err(Fault::machine)?;
            let facts = facts_of(&record.derivation().map_err(Fault::machine)?);
            if key_with(step, &facts, emulated)? != record.key {
                return Err(other_work());
            }
            let key = parcel(record.output, record.notes).key();
            for root in [record.output, record.notes] {
                if !caches.fetch_part(key, &Node::Dir(root), &step.label)? {
                    return Err(Execution::not_in_cache());
                }
            }
            Ok((Verdict::new(record.output, record.notes, record.seconds), Box::new(record)))
        };
        Ok(match answer {
            Answer::Shared { facts, ran } => {
                Execution::InCache { key: key_with(step, &facts, emulated)?, ran }
            }
            Answer::Passed { record: sealed } => {
                let (verdict, record) = unwrap(&sealed.text)?;
                Execution::Remote(verdict, record, Some(caches.provenance_of(sealed)?))
            }
            Answer::Failed { record, fault } => {
                let (verdict, record) = unwrap(&record)?;
                Execution::Remote(Verdict { fault: Some(fault), ..verdict }, record, None)
            }
            Answer::Lost(index) => {
                let input = request.inputs.get(index);
                let input = input.ok_or(Fault::machine("the worker lost no input"))?;
                Execution::InputLost(input.part.clone())
            }
        })
    }
}

/// A worker fills in the blanks, and adds nothing but an emulator that was asked for.
fn key_with(step: &Step, facts: &BTreeMap<String, Value>, emulated: bool) -> Result<Digest> {
    let filled = facts.keys().filter(|fact| !emulated || *fact != EMULATOR);
    if filled.ne(facts_of(&step.derivation).keys()) {
        return Err(other_work());
    }
    Ok(step.completed(facts).key())
}

fn other_work() -> Fault {
    Fault::machine("the worker answered for another derivation than the one that was sent")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::derivation::{Derivation, Script};

    fn facts(names: &[&str], value: &Value) -> BTreeMap<String, Value> {
        names.iter().map(|name| ((*name).to_owned(), value.clone())).collect()
    }

    #[test]
    fn a_worker_fills_the_blanks_and_no_more() {
        let script = Script { host: facts(&["device gpu"], &Value::Null), ..Script::default() };
        let step = Step::new(&Job::new("test".into(), Derivation::Script(script.into())));
        let key = |names, emulated| key_with(&step, &facts(names, &"probed".into()), emulated).ok();
        assert!(key(&["device gpu"], false).is_some_and(|key| key != step.derivation.key()));
        assert_eq!(key(&[], false), None);
        assert_eq!(key(&["device gpu", "cpu"], false), None);
        assert_eq!(key(&["device gpu", "emulator"], false), None);
        assert_ne!(
            key(&["device gpu", "emulator"], true).unwrap(),
            key(&["device gpu"], true).unwrap()
        );
    }
}
