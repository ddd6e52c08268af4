//! Cells of diff steps, in two stages: a task for each partition and head, then one that merges them.

use std::sync::Arc;

use super::tasks::{Action, Eager, Outcome, Task};
use super::{Scheduler, Settled};
use crate::exec::{Compare, Measured, Merge, Part, read_summary};
use crate::model::derivation::{Builtin, Derivation};
use crate::model::digest::Digest;
use crate::model::event::Status;
use crate::model::fault::{Blame, Fault};
use crate::model::tree::TreePath;
use crate::plan::{self, Edge, NodeId};
use crate::recipe::{Cell, DiffSpec};
use crate::results::diff::{Subject, Summary, gate};
use crate::store::Store;

/// What a diff's cell remembers while its tasks are out.
pub(super) enum Stage {
    Comparing {
        pairs: Vec<Pair>,
        notes: Vec<String>,
    },
    /// With how each comparison ended.
    Merging(Vec<Settled>),
}

/// A partition and a head.
pub(super) struct Pair {
    cell: Cell,
    head: String,
    /// If a side has no result, the pair has no task.
    fault: Option<Fault>,
}

impl Scheduler<'_> {
    pub(super) fn start_diff(&mut self, id: NodeId, diff: &plan::Diff) {
        let sides = self.graph()[id].dependencies();
        let is_pending =
            |side: &NodeId| self.result(*side).is_some_and(|it| it.status == Status::Pending);
        if let Some(side) = sides.iter().copied().find(is_pending) {
            return self
                .settle(id, Settled { because: Some(side), ..Settled::new(Status::Pending) });
        }
        let (mut pairs, mut tasks) = (Vec::new(), Vec::new());
        for partition in &diff.partitions {
            for (head, &head_node) in diff.spec.heads.iter().zip(&partition.heads) {
                if partition.base.is_none() && head_node.is_none() {
                    continue;
                }
                let task = self.compare_task(id, partition.base, head_node);
                let fault = task.as_ref().err().cloned();
                tasks.extend(task.map(|task| {
                    let label = format!("{} ({})", task.label, partition.cell.label(head));
                    Task { label, ..task }
                }));
                pairs.push(Pair { cell: partition.cell.clone(), head: head.clone(), fault });
            }
        }
        self.diffs.insert(id, Stage::Comparing { pairs, notes: self.bench_notes(&sides) });
        if tasks.is_empty() { self.conclude(id, Vec::new()) } else { self.work_on(id, tasks) }
    }

    fn compare_task(
        &self,
        id: NodeId,
        base: Option<NodeId>,
        head: Option<NodeId>,
    ) -> Result<Task, Fault> {
        let measured = |side: NodeId| match self.result(side).and_then(Settled::usable) {
            Some(output) => Ok(Measured::new(&self.graph()[side], output)),
            None => Err(self.why_no_result(side)),
        };
        let compare = Compare {
            base: base.map(measured).transpose()?,
            head: head.map(measured).transpose()?,
        };
        let tainted =
            base.iter().chain(&head).any(|side| self.result(*side).is_some_and(|it| it.tainted));
        let mut task =
            self.diff_task(id, compare.derivation(), tainted, move |store| compare.run(store));
        let whole = |node| Edge { node, sub_path: TreePath::default() };
        task.edges = base.into_iter().chain(head).map(whole).collect();
        Ok(task)
    }

    fn diff_task(
        &self,
        id: NodeId,
        mut builtin: Builtin,
        tainted: bool,
        work: impl Fn(&Store) -> Result<Digest, Fault> + Send + Sync + 'static,
    ) -> Task {
        builtin.tainted = tainted;
        let mut task = self.task(id, Derivation::Builtin(builtin), Action::Builtin(Box::new(work)));
        task.eager = Eager::Output;
        task.fresh |= self.cx.options.rerun && self.cells[id.index()].selected;
        task
    }

    /// Names the cell where the trouble began.
    fn why_no_result(&self, mut id: NodeId) -> Fault {
        while let Some(input) =
            self.result(id).filter(|it| it.needs.is_empty()).and_then(|it| it.because)
        {
            id = input;
        }
        let label = self.graph()[id].label();
        match self.result(id) {
            Some(Settled { fault: Some(fault), .. }) => {
                Fault::new(fault.blame, format!("`{label}` failed: {fault}"))
            }
            Some(Settled { needs, .. }) if !needs.is_empty() => {
                Fault::machine(format!("`{label}` needs {}", needs.join(", ")))
            }
            _ => Fault::machine(format!("`{label}` did not run")),
        }
    }

    /// Nothing if the cell has gone on to its second stage.
    pub(super) fn conclude_diff(
        &mut self,
        id: NodeId,
        spec: &DiffSpec,
        ended: &[(Arc<Task>, Outcome)],
    ) -> Option<Settled> {
        let mut ended: Vec<Settled> =
            ended.iter().map(|(task, outcome)| outcome.settled(task)).collect();
        if let Some(unfinished) =
            ended.iter().find(|it| matches!(it.status, Status::Pending | Status::Skipped))
        {
            return Some(Settled::new(unfinished.status));
        }
        match self.diffs.remove(&id)? {
            Stage::Comparing { pairs, notes } => {
                self.start_merge(id, spec, pairs, notes, ended).err().map(Settled::failed)
            }
            Stage::Merging(compared) => Some(self.judge_diff(spec, ended.pop()?, &compared)),
        }
    }

    fn start_merge(
        &mut self,
        id: NodeId,
        spec: &DiffSpec,
        pairs: Vec<Pair>,
        notes: Vec<String>,
        ended: Vec<Settled>,
    ) -> Result<(), Fault> {
        let mut ended = ended.into_iter();
        let (mut parts, mut compared) = (Vec::new(), Vec::new());
        for Pair { cell, head, fault } in pairs {
            let Some(settled) = fault.map(Settled::failed).or_else(|| ended.next()) else { break };
            let reason = || settled.fault.as_ref().map(Fault::to_string).unwrap_or_default();
            let cell =
                cell.iter().map(|(axis, value)| (axis.to_owned(), value.to_owned())).collect();
            parts.push(Part { cell, head, compared: settled.usable().ok_or_else(reason) });
            compared.push(settled);
        }
        let DiffSpec { axis, base, heads, group, .. } = spec.clone();
        let merge = Merge { subject: Subject { axis, base, heads, group, notes }, parts };
        let tainted = compared.iter().any(|settled| settled.tainted);
        let mut task =
            self.diff_task(id, merge.derivation()?, tainted, move |store| merge.run(store));
        task.shared &= compared.iter().all(|settled| settled.fault.is_none());
        self.diffs.insert(id, Stage::Merging(compared));
        self.work_on(id, vec![task]);
        Ok(())
    }

    /// A failed partition fails the cell. A tripped gate only gives it a fault, so it stays usable.
    fn judge_diff(&self, spec: &DiffSpec, mut merged: Settled, compared: &[Settled]) -> Settled {
        let Some(output) = merged.usable() else { return merged };
        let summary = match read_summary(self.cx.store, output) {
            Ok(summary) => summary,
            Err(fault) => return Settled::failed(fault),
        };
        merged.seconds += compared.iter().map(|it| it.seconds).sum::<f64>();
        let spans = compared.iter().chain([&merged]).filter_map(|it| it.span);
        merged.span = spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        if let Some(fault) = failed_partitions(&summary, compared) {
            (merged.status, merged.fault) = (Status::Failed, Some(fault));
        } else {
            let tripped: Vec<String> =
                gate(&summary, &spec.fail_above).iter().map(ToString::to_string).collect();
            merged.fault = (!tripped.is_empty()).then(|| Fault::step(tripped.join("; ")));
        }
        Settled { summary: Some(Arc::new(summary)), ..merged }
    }
}

fn failed_partitions(summary: &Summary, compared: &[Settled]) -> Option<Fault> {
    let first = summary.failed.first()?;
    let faults = || compared.iter().filter_map(|settled| settled.fault.as_ref());
    let blame = faults().map(|fault| fault.blame).max().unwrap_or(Blame::Step);
    let message = match (summary.failed.len(), compared.len()) {
        (_, 1) => first.reason.clone(),
        (1, all) => format!("1 of {all} partitions failed: {}", first.reason),
        (failed, all) => {
            format!("{failed} of {all} partitions failed; the first: {}", first.reason)
        }
    };
    Some(Fault { blame, message, help: faults().next().and_then(|fault| fault.help.clone()) })
}
