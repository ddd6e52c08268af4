//! Cells of steps that have a script: their derivations, and the judgement of what came of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::cells::State;
use super::inputs::{Unresolved, gather};
use super::tasks::{Action, Eager, Outcome, Task};
use super::{Scheduler, Settled};
use crate::exec::{Attached, EMULATOR, judge_report};
use crate::farm::Step;
use crate::model::derivation::{self, Builtin, Derivation, SANDBOX_VERSION, ScriptKind, Shard};
use crate::model::digest::Digest;
use crate::model::event::Status;
use crate::model::fault::Fault;
use crate::model::tree::{Name, Node};
use crate::plan::{self, NodeId, Work};
use crate::recipe::{Kind, ScriptSpec};
use crate::results::Report;

/// In an outlined derivation, stands for an input that has no result yet.
pub(crate) const UNKNOWN: Digest = Digest::from_bytes([0; 32]);

impl Scheduler<'_> {
    /// What this host lacks for the cell, or what the farm's workers do.
    pub(super) fn lacks(&self, id: NodeId) -> Vec<String> {
        if let Some((farm, place)) = self.on_farm(id) {
            return farm.lacks(&place);
        }
        let node = &self.graph()[id];
        match &node.work {
            Work::Script(script) => self.cx.host.lacks(node.kind, &script.spec),
            _ => Vec::new(),
        }
    }

    /// A key that holds facts of the host can be known only on a host that could run the step.
    pub(super) fn has_no_key_here(&self, id: NodeId) -> bool {
        let node = &self.graph()[id];
        let Work::Script(script) = &node.work else { return false };
        (script.spec.host_cpu || !script.spec.devices.is_empty() || node.kind == Kind::Bench)
            && match self.on_farm(id) {
                // Its inputs are of use only if it is to be sent.
                Some(_) => self.cells[id.index()].demand < super::cells::Demand::Build,
                None => !self.lacks(id).is_empty(),
            }
    }

    pub(super) fn start_script(&mut self, id: NodeId, script: &plan::Script) {
        if self.has_no_key_here(id) {
            return self
                .settle(id, Settled { needs: self.lacks(id), ..Settled::new(Status::Unplaced) });
        }
        match self.derive(id, script) {
            Ok((mut derivation, attached)) => {
                let seeks_plain = self.seeks_plain(id, &script.spec, &attached);
                if seeks_plain {
                    derivation.host.remove(EMULATOR);
                } else {
                    derivation.tainted |= self.cx.options.incremental && script.spec.incremental;
                }
                let mut tasks = self.script_tasks(id, script, derivation, &attached);
                tasks.iter_mut().for_each(|task| task.barred |= seeks_plain);
                self.work_on(id, tasks);
            }
            Err(why) => {
                self.give_way(id, why);
                if self.cx.options.explain {
                    self.outline(id, script);
                }
            }
        }
    }

    /// Notes as much of a settled cell's derivations as is known without all its inputs.
    fn outline(&mut self, id: NodeId, script: &plan::Script) {
        let root = script.root.iter().map(|layer| self.resolve_layer(layer).unwrap_or(UNKNOWN));
        let inputs = script.inputs.iter().map(|(name, input)| {
            (text_of(name.as_bytes()), self.resolve_input(input).unwrap_or(Node::Dir(UNKNOWN)))
        });
        let Ok((whole, attached)) = self.derive_from(id, script, root.collect(), inputs.collect())
        else {
            return;
        };
        let tasks = self.script_tasks(id, script, whole, &attached);
        if let State::Settled(settled) = &mut self.cells[id.index()].state {
            settled.derivations =
                tasks.into_iter().map(|task| (task.label, task.derivation)).collect();
        }
    }

    /// An emulated or incremental result has a key of its own, and is second best: the plain key
    /// is looked up first.
    fn seeks_plain(&self, id: NodeId, spec: &ScriptSpec, attached: &Attached) -> bool {
        let is_special =
            attached.emulator.is_some() || (self.cx.options.incremental && spec.incremental);
        is_special && !self.cells[id.index()].has_no_plain_result
    }

    pub(super) fn sought_plain_in_vain(
        &mut self,
        id: NodeId,
        ended: &[(Arc<Task>, Outcome)],
    ) -> bool {
        let in_vain = ended.iter().any(|(task, outcome)| match (&task.action, outcome) {
            (Action::Script { spec, attached }, Outcome::Absent) => {
                task.checks.is_none() && self.seeks_plain(id, spec, attached)
            }
            _ => false,
        });
        self.cells[id.index()].has_no_plain_result |= in_vain;
        in_vain
    }

    pub(super) fn derive(
        &self,
        id: NodeId,
        script: &plan::Script,
    ) -> Result<(derivation::Script, Arc<Attached>), Unresolved> {
        let mut root = Vec::with_capacity(script.root.len());
        for layer in &script.root {
            root.push(self.resolve_layer(layer)?);
        }
        let inputs = script
            .inputs
            .iter()
            .map(|(name, input)| Ok((text_of(name.as_bytes()), self.resolve_input(input)?)));
        self.derive_from(id, script, root, inputs.collect::<Result<_, Unresolved>>()?)
    }

    fn derive_from(
        &self,
        id: NodeId,
        script: &plan::Script,
        root: Vec<Digest>,
        inputs: BTreeMap<String, Node>,
    ) -> Result<(derivation::Script, Arc<Attached>), Unresolved> {
        let (spec, kind) = (&script.spec, self.graph()[id].kind);
        let attached = match self.on_farm(id) {
            Some(_) => Attached::only(Step::blanks(spec)),
            None => self.cx.host.attach(spec)?,
        };
        let path =
            |path: &crate::model::tree::TreePath| path.to_path_buf().to_string_lossy().into_owned();
        let derivation = derivation::Script {
            kind: match kind {
                Kind::Fetch => ScriptKind::Fetch,
                Kind::Test => ScriptKind::Test,
                Kind::Bench => ScriptKind::Bench,
                _ => ScriptKind::Build,
            },
            sandbox: SANDBOX_VERSION,
            system: spec.system.clone(),
            run: spec.run.clone(),
            shell: spec.shell.clone().unwrap_or_default(),
            root,
            inputs,
            workdir: spec.workdir.as_ref().map(|name| text_of(name.as_bytes())),
            env: spec.env.clone(),
            requires: spec.requires.iter().filter(|_| kind != Kind::Build).cloned().collect(),
            results: spec.results.iter().map(path).collect(),
            metrics: spec.metrics.as_ref().map(path),
            shard: None,
            rounds: (kind == Kind::Bench).then_some(spec.rounds),
            host: attached.facts.clone(),
            incremental: spec.incremental,
            tainted: edges(script)
                .any(|edge| self.result(edge.node).is_some_and(|input| input.tainted)),
        };
        Ok((derivation, attached.shared()))
    }

    fn script_tasks(
        &self,
        id: NodeId,
        script: &plan::Script,
        whole: derivation::Script,
        attached: &Arc<Attached>,
    ) -> Vec<Task> {
        let (spec, node) = (&script.spec, &self.graph()[id]);
        // A farm may yet get the worker that it lacks.
        let is_unplaced = self.on_farm(id).is_none() && !self.lacks(id).is_empty();
        let may_not_run = is_unplaced || self.refusal(id).is_some();
        let task = |derivation: derivation::Script| {
            let shard = derivation.shard;
            let action = Action::Script { spec: spec.clone(), attached: attached.clone() };
            let mut task = self.task(id, Derivation::Script(Box::new(derivation)), action);
            if let Some(Shard { index, of }) = shard {
                task.label += &format!(" (shard {} of {of})", index + 1);
            }
            task.edges = edges(script).cloned().collect();
            task.edges.shrink_to_fit();
            task.eager = if spec.results.is_empty() { Eager::Nothing } else { Eager::Report };
            task.fresh |= self.cx.options.rerun && self.cells[id.index()].selected;
            task.fresh |= node.kind == Kind::Fetch && self.cx.sources.is_updating(&node.name);
            task.barred = may_not_run;
            task
        };
        match spec.shards {
            1 => vec![task(whole)],
            of => (0..of)
                .map(|index| {
                    task(derivation::Script { shard: Some(Shard { index, of }), ..whole.clone() })
                })
                .collect(),
        }
    }

    /// Why the cell's script may not run in this run, though the host could run it.
    pub(super) fn refusal(&self, id: NodeId) -> Option<Fault> {
        let (node, options) = (&self.graph()[id], self.cx.options);
        if !options.no_build.is_empty() && options.no_build.is_match(&*node.name) {
            let fault =
                Fault::machine("no trusted cache has it, and --no-build forbids running it here");
            return Some(fault.help("check `--cache` and `--trust`; `frit why` compares its key with the last one that was built"));
        }
        (node.kind == Kind::Fetch && options.offline)
            .then(|| Fault::machine("it needs the network, and --offline was given"))
    }

    pub(super) fn conclude_script(
        &mut self,
        id: NodeId,
        spec: &ScriptSpec,
        ended: &[(Arc<Task>, Outcome)],
    ) -> Settled {
        let shards: Vec<Settled> =
            ended.iter().map(|(task, outcome)| self.judge(spec, task, outcome)).collect();
        let mut settled = match <[Settled; 1]>::try_from(shards) {
            Ok([only]) => only,
            Err(shards) => self.join(shards).unwrap_or_else(Settled::failed),
        };
        let reports: Vec<Report> =
            ended.iter().filter_map(|(_, outcome)| Some(outcome.report()?.clone())).collect();
        if !reports.is_empty() {
            settled.tests = Some(judge_report(&Report::join(reports), &spec.xfail));
        }
        if let Work::Script(script) = &self.graph()[id].work {
            settled.revision =
                script.revision.and_then(|source| self.result(source)?.revision.clone());
        }
        if settled.status == Status::Pending {
            settled.needs = self.lacks(id);
            if !settled.needs.is_empty() {
                settled.status = Status::Unplaced;
            } else if let Some(fault) = self.refusal(id).filter(|_| self.may_run(id)) {
                return Settled { key: settled.key, ..Settled::failed(fault) };
            }
        }
        settled
    }

    /// Records hold raw results, and equal cells may expect different failures: each judges for itself.
    fn judge(&mut self, spec: &ScriptSpec, task: &Task, outcome: &Outcome) -> Settled {
        let mut settled = outcome.settled(task);
        let Some(report) = outcome.report() else { return settled };
        let judged = judge_report(report, &spec.xfail);
        match outcome {
            Outcome::Done(_) => {
                if let Some(why) = judged.failure(0) {
                    (settled.status, settled.fault) = (Status::Failed, Some(Fault::step(why)));
                }
            }
            Outcome::Failed(failed) => {
                match (failed.status.map(|status| judged.failure(status)), &failed.record) {
                    (Some(Some(why)), _) => settled.fault = Some(Fault::step(why)),
                    (Some(None), Some(record)) => match self.cx.store.add_record(record, None) {
                        Ok(hit) => {
                            settled = Settled {
                                tainted: settled.tainted,
                                ..Settled::of(Status::Cached, hit)
                            }
                        }
                        Err(error) => settled.fault = Some(error.into()),
                    },
                    _ => {}
                }
            }
            _ => {}
        }
        settled
    }

    /// A test's shards as one result, with a folder for each in its output.
    fn join(&self, shards: Vec<Settled>) -> Result<Settled, Fault> {
        let order =
            [Status::Failed, Status::Skipped, Status::Pending, Status::Ran, Status::Fetched];
        let status =
            order.into_iter().find(|status| shards.iter().any(|shard| shard.status == *status));
        let keys: Vec<String> =
            shards.iter().filter_map(|shard| Some(shard.key?.to_string())).collect();
        let names: Vec<[Name; 1]> =
            (0..shards.len()).map(|index| [Name::fixed(&index.to_string())]).collect();
        let outputs = shards
            .iter()
            .zip(&names)
            .map(|(shard, name)| Some((&name[..], Node::Dir(shard.output?))));
        let output = outputs.collect::<Option<_>>().map(|outputs| gather(self.cx.store, outputs));
        Ok(Settled {
            key: Some(Derivation::Builtin(Builtin::new("shards", 1).with("keys", keys)).key()),
            output: output.transpose()?,
            seconds: shards.iter().map(|shard| shard.seconds).sum(),
            span: shards
                .iter()
                .filter_map(|shard| shard.span)
                .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))),
            fault: shards.iter().enumerate().find_map(|(index, shard)| {
                let fault = shard.fault.clone()?;
                Some(Fault {
                    message: format!("shard {} of {}: {fault}", index + 1, shards.len()),
                    ..fault
                })
            }),
            tainted: shards.iter().any(|shard| shard.tainted),
            hits: shards.into_iter().flat_map(|shard| shard.hits).collect(),
            ..Settled::new(status.unwrap_or(Status::Cached))
        })
    }
}

pub(super) fn edges(script: &plan::Script) -> impl Iterator<Item = &plan::Edge> {
    script.root.iter().chain(script.inputs.values()).flat_map(plan::Input::edges)
}

/// These names come from a recipe, which is UTF-8.
fn text_of(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
