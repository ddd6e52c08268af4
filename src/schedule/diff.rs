//! Cells of diff steps, in two phases: a task for each partition and head, then one that merges them.

use std::sync::Arc;
use std::time::Instant;

use super::script::path_text;
use super::task::{Ended, SharedExecutor, Task};
use super::view::View;
use super::{CellResult, bench};
use crate::exec::{Compare, DEFAULT_METRICS, InProcess, Measured, Merge, Part, read_summary};
use crate::farm::WorkerFilter;
use crate::model::derivation::{Builtin, Derivation};
use crate::model::digest::Digest;
use crate::model::event::Status;
use crate::model::fault::{Blame, Fault, Result};
use crate::model::recipe_format::RecipeFormat;
use crate::model::text::shell_word;
use crate::plan::{self, NodeId, Work};
use crate::realize::{Reads, Sharing};
use crate::recipe::{Cell, DiffSpec, Kind};
use crate::results::diff::{Gates, Subject, Summary};

/// For a gated diff, from recipe format 2.
const DEFAULT_MAX_MISSING: f64 = 0.01;

/// What a diff's cell remembers while its tasks are out.
pub(super) enum Phase {
    Comparing(Vec<Pair>),
    /// With how each comparison ended.
    Merging(Vec<CellResult>),
}

/// A partition and a head.
pub(super) struct Pair {
    cell: Cell,
    head: String,
    /// If a side has no result, the pair has no task.
    fault: Option<Fault>,
    replay: Option<String>,
}

pub(super) enum Next<'a> {
    Tasks(Phase, Vec<Task<'a>>),
    Finished(Box<CellResult>),
}

/// Where the metrics are in a cell's output.
pub(crate) fn measured(cell: &plan::Node, output: Digest) -> Measured {
    let spec = if let Work::Script(script) = &cell.work { Some(&script.spec) } else { None };
    let rounds = spec.filter(|_| cell.kind == Kind::Bench).map(|spec| spec.rounds);
    let metrics = spec.and_then(|it| it.metrics.as_ref()).map_or(DEFAULT_METRICS.into(), path_text);
    Measured { label: cell.label(), output, metrics, rounds }
}

pub(super) fn start<'a>(view: View<'_, 'a>, id: NodeId, diff: &plan::Diff) -> Next<'a> {
    let is_pending =
        |side: &NodeId| view.result(*side).is_some_and(|it| it.status == Status::Pending);
    if let because @ Some(_) = view.graph[id].dependencies().into_iter().find(is_pending) {
        return Next::Finished(CellResult { because, ..CellResult::new(Status::Pending) }.into());
    }
    let (mut pairs, mut tasks) = (Vec::new(), Vec::new());
    for partition in &diff.partitions {
        for (head, &head_node) in diff.spec.heads.iter().zip(&partition.heads) {
            if partition.base.is_none() && head_node.is_none() {
                continue;
            }
            let fault =
                compare_task(view, id, &diff.spec, [partition.base, head_node]).map(|mut task| {
                    task.request.job.label += &format!(" ({})", partition.cell.label(head));
                    tasks.push(task);
                });
            pairs.push(Pair {
                cell: partition.cell.clone(),
                head: head.clone(),
                fault: fault.err(),
                replay: head_node.and_then(|head| replay_command(view, &diff.spec, head)),
            });
        }
    }
    Next::Tasks(Phase::Comparing(pairs), tasks)
}

/// A row's name and tags follow it.
fn replay_command(view: View, spec: &DiffSpec, head: NodeId) -> Option<String> {
    let sets =
        view.cx.project.sets.iter().flat_map(|(name, it)| ["--set".into(), format!("{name}={it}")]);
    let words = [view.graph[head].label()].into_iter().chain(sets).chain(["--".into()]);
    let words = Vec::from_iter(words.chain(spec.replay.clone()).map(|word| shell_word(&word)));
    (!spec.replay.is_empty()).then(|| format!("frit shell {}", words.join(" ")))
}

/// On a farm any worker can compare.
fn compare_task<'a>(
    view: View<'_, 'a>,
    id: NodeId,
    spec: &DiffSpec,
    sides: [Option<NodeId>; 2],
) -> Result<Task<'a>> {
    let side = |side: NodeId| match view.result(side).and_then(CellResult::usable) {
        Some(output) => Ok(measured(&view.graph[side], output)),
        None => Err(why_no_result(view, side)),
    };
    let [base, head] = sides.map(|it| it.map(side).transpose());
    let (format, store) = (view.cx.project.format_of(&view.graph[id].name), view.cx.store);
    let sides = sides.into_iter().flatten();
    // In format 1 a diff keeps its keys, until it asks for what only a detailed comparison knows.
    let needs_details =
        spec.max_differing.is_some() || !spec.geomeans.is_empty() || !spec.replay.is_empty();
    let is_detailed = (format >= RecipeFormat::Two || needs_details)
        && sides.clone().all(|side| view.graph[side].kind != Kind::Bench);
    let compare = Compare { base: base?, head: head?, format, is_detailed };
    let tainted = sides.clone().any(|side| view.result(side).is_some_and(|it| it.tainted));
    let builtin = Builtin { tainted, ..compare.derivation() };
    let executor = match view.cx.farm {
        Some(farm) => view.farm_executor(farm, WorkerFilter::default()),
        None => Arc::new(InProcess(store, move || compare.run(store).map(Some))),
    };
    Ok(Task { origins: sides.map(|side| (side, 0)).collect(), ..task(view, id, builtin, executor) })
}

fn task<'a>(
    view: View<'_, 'a>,
    id: NodeId,
    builtin: Builtin,
    executor: SharedExecutor<'a>,
) -> Task<'a> {
    let mut task = view.task(id, Derivation::Builtin(builtin), executor);
    task.request.reads = Reads::Output;
    task
}

/// Names the cell where the trouble began.
fn why_no_result(view: View, mut id: NodeId) -> Fault {
    while let Some(input) =
        view.result(id).filter(|it| it.needs.is_empty()).and_then(|it| it.because)
    {
        id = input;
    }
    let label = view.graph[id].label();
    match view.result(id) {
        Some(CellResult { fault: Some(fault), .. }) => {
            Fault::new(fault.blame, format!("`{label}` failed: {fault}"))
        }
        Some(CellResult { needs, .. }) if !needs.is_empty() => {
            Fault::machine(format!("`{label}` needs {}", needs.join(", ")))
        }
        _ => Fault::machine(format!("`{label}` did not run")),
    }
}

pub(super) fn conclude<'a>(
    view: View<'_, 'a>,
    id: NodeId,
    spec: &DiffSpec,
    phase: Phase,
    ended: &[Ended],
    began: Instant,
) -> Next<'a> {
    let mut results = Vec::from_iter(ended.iter().map(|one| CellResult::of_task(one, began)));
    let result = match (results.iter().find(|it| it.is_blank()).map(|it| it.status), phase) {
        (Some(Status::Pending), _) if view.may_run(id) => {
            CellResult::failed(Fault::machine("no worker can run all of its comparison"))
        }
        (Some(status), _) => CellResult::new(status),
        (None, Phase::Comparing(pairs)) => match merge(view, id, spec, pairs, results) {
            Ok(next) => return next,
            Err(fault) => CellResult::failed(fault),
        },
        (None, Phase::Merging(compared)) => {
            judge(view, id, spec, results.swap_remove(0), &compared)
        }
    };
    Next::Finished(result.into())
}

/// The client merges, also on a farm: it reads the comparisons anyway.
fn merge<'a>(
    view: View<'_, 'a>,
    id: NodeId,
    spec: &DiffSpec,
    pairs: Vec<Pair>,
    results: Vec<CellResult>,
) -> Result<Next<'a>> {
    let mut results = results.into_iter();
    let (mut parts, mut compared) = (Vec::new(), Vec::new());
    for Pair { cell, head, fault, replay } in pairs {
        let Some(result) = fault.map(CellResult::failed).or_else(|| results.next()) else { break };
        let reason = || result.fault.as_ref().map(Fault::to_string).unwrap_or_default();
        let cell = cell.iter().map(|(axis, value)| (axis.to_owned(), value.to_owned())).collect();
        parts.push(Part { cell, head, compared: result.usable().ok_or_else(reason), replay });
        compared.push(result);
    }
    let DiffSpec { axis, base, heads, group, geomeans, .. } = spec.clone();
    let (notes, store) = (bench::notes(view, &view.graph[id].dependencies()), view.cx.store);
    let merge = Merge { subject: Subject { axis, base, heads, group, notes, geomeans }, parts };
    let builtin = Builtin { tainted: compared.iter().any(|it| it.tainted), ..merge.derivation()? };
    let executor = Arc::new(InProcess(store, move || merge.run(store).map(Some)));
    let mut task = task(view, id, builtin, executor);
    if compared.iter().any(|result| result.fault.is_some()) {
        task.request.sharing = Sharing::None;
    }
    Ok(Next::Tasks(Phase::Merging(compared), vec![task]))
}

/// A failed partition fails the cell. A tripped gate only gives it a fault, so it stays usable.
fn judge(
    view: View,
    id: NodeId,
    spec: &DiffSpec,
    mut merged: CellResult,
    compared: &[CellResult],
) -> CellResult {
    let Some(output) = merged.usable() else { return merged };
    let summary = match read_summary(view.cx.store, output) {
        Ok(summary) => summary,
        Err(fault) => return CellResult::failed(fault),
    };
    summary.warnings.iter().for_each(|warning| view.cx.events.warn(warning));
    for metric in spec
        .geomeans
        .iter()
        .filter(|it| summary.failed.is_empty() && !summary.totals.contains_key(*it))
    {
        view.cx.events.warn(format!("`aggregate` names `{metric}`, and no row has that metric"));
    }
    merged.add_time_of(compared);
    if let Some(fault) = failed_partitions(&summary, compared) {
        (merged.status, merged.fault) = (Status::Failed, Some(fault));
    } else {
        let tripped = gates(view, id, spec).tripped(&summary);
        merged.fault = (!tripped.is_empty()).then(|| Fault::step(tripped.join("; ")));
    }
    CellResult { summary: Some(Arc::new(summary)), ..merged }
}

fn gates<'s>(view: View, id: NodeId, spec: &'s DiffSpec) -> Gates<'s> {
    let is_strict =
        spec.is_gated() && view.cx.project.format_of(&view.graph[id].name) >= RecipeFormat::Two;
    Gates {
        fail_above: &spec.fail_above,
        fail_row_above: &spec.fail_row_above,
        max_differing: spec.max_differing,
        max_missing: spec.max_missing.or(is_strict.then_some(DEFAULT_MAX_MISSING)),
        is_strict,
    }
}

fn failed_partitions(summary: &Summary, compared: &[CellResult]) -> Option<Fault> {
    let first = summary.failed.first()?;
    let faults = || compared.iter().filter_map(|result| result.fault.as_ref());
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
