//! Cells of steps that have a script: their derivations, and what they make of their tasks' results.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use super::CellResult;
use super::inputs::{Unresolved, resolve_input, resolve_layer};
use super::result::{gather, root_env};
use super::task::{Ended, Task, limits, requirements};
use super::verdict;
use super::view::View;
use crate::exec::{Attached, EMULATOR, Persistence, Policy};
use crate::model::derivation::{Builtin, Derivation, Script, ScriptKind, Shard};
use crate::model::digest::Digest;
use crate::model::event::Status;
use crate::model::fault::{Fault, Result};
use crate::model::tree::{Name, Node, TreePath};
use crate::plan::{self, NodeId};
use crate::realize::{Reads, Realized, Sharing};
use crate::recipe::{Kind, ScriptSpec};
use crate::results::CaseFilter;
use crate::store::Store;

/// In an outlined derivation, stands for an input that has no result yet.
pub(crate) const UNKNOWN: Digest = Digest::from_bytes([0; 32]);

/// Follows the cell's reference in the label of a partial run. So its last result, its log and its
/// failed `/build` replace none of the whole run's.
pub(crate) const PARTIAL: &str = " (partial)";

/// Follows the cell's reference in the label of a shard.
pub(crate) fn shard_suffix(Shard { index, of }: Shard) -> String {
    format!(" (shard {} of {of})", index + 1)
}

/// A task for each shard. With `is_outline`, an input that has no result is [`UNKNOWN`].
pub(super) fn tasks<'a>(
    view: View<'_, 'a>,
    id: NodeId,
    script: &plan::Script,
    is_outline: bool,
) -> Result<Vec<Task<'a>>, Unresolved> {
    let (cx, spec, node) = (view.cx, &script.spec, &view.graph[id]);
    let (mut whole, attached) = derive(view, id, script, is_outline)?;
    // An emulated or incremental result has a key of its own, and is second best: the plain key is
    // looked up first.
    let seeks_plain = has_fallback(view, spec, &attached) && !view.cells[id].falls_back;
    match seeks_plain {
        _ if is_outline => {}
        true => drop(whole.host.remove(EMULATOR)),
        false => whole.tainted |= cx.options.incremental && spec.incremental,
    }
    let (executor, is_unplaced) = match view.on_farm(id) {
        // A farm may yet get the worker that it lacks.
        Some((farm, filter)) => (view.farm_executor(farm, filter), false),
        None => (cx.executor.clone(), !view.lacks(id).is_empty()),
    };
    let barred = seeks_plain || is_unplaced || view.refusal(id).is_some();
    let task = |derivation: Script| {
        let (shard, is_pinned) =
            (derivation.shard, node.kind == Kind::Fetch && !derivation.tainted);
        let mut task = view.task(id, Derivation::Script(Box::new(derivation)), executor.clone());
        let request = &mut task.request;
        if request.job.filter().is_partial() {
            request.job.label += PARTIAL;
            request.sharing = Sharing::None;
        }
        request.job.label.extend(shard.map(shard_suffix));
        if node.kind == Kind::Fetch && cx.sources.lock().is_updating(&node.name) {
            request.job.policy = Policy::Rerun;
        }
        request.job.attached = attached.clone();
        request.reads = if spec.results.is_empty() { Reads::Nothing } else { Reads::Report };
        request.pins = is_pinned.then_some(cx.sources.lock());
        Task { barred, ..task }
    };
    let shard = |index| Script { shard: Some(Shard { index, of: spec.shards }), ..whole.clone() };
    Ok(if spec.shards > 1 {
        (0..spec.shards).map(shard).map(task).collect()
    } else {
        vec![task(whole)]
    })
}

/// Gives a task what it needs only to run.
pub(super) fn equip(view: View, spec: &ScriptSpec, task: &mut Task) {
    let (cx, job) = (view.cx, &mut task.request.job);
    let cores = if task.executor.is_remote() { u32::MAX } else { cx.options.cores };
    job.limits = limits(spec, cores, cx.options.series.as_ref());
    job.persistence = match cx.cell_id(&job.label) {
        _ if job.policy == Policy::Check => Persistence::Nothing,
        _ if view.graph[task.node].kind == Kind::Bench => Persistence::Caches,
        cell if cx.options.incremental && spec.incremental => Persistence::Incremental(cell),
        cell => Persistence::FailedBuild(cell),
    };
}

fn has_fallback(view: View, spec: &ScriptSpec, attached: &Attached) -> bool {
    attached.facts.contains_key(EMULATOR) || (view.cx.options.incremental && spec.incremental)
}

/// Whether the plain key had no record, so that the cell is now to run emulated or incrementally.
pub(super) fn should_fall_back(view: View, id: NodeId, spec: &ScriptSpec, ended: &[Ended]) -> bool {
    let is_miss = |(task, realized): &Ended| {
        let job = &task.request.job;
        matches!(realized, Realized::Absent)
            && job.policy != Policy::Check
            && has_fallback(view, spec, &job.attached)
    };
    !view.cells[id].falls_back && ended.iter().any(is_miss)
}

fn derive(
    view: View,
    id: NodeId,
    script: &plan::Script,
    is_outline: bool,
) -> Result<(Script, Arc<Attached>), Unresolved> {
    let (spec, kind) = (&script.spec, view.graph[id].kind);
    let resolve = |layers: &[plan::Input]| {
        let unknown = |why| is_outline.then_some(UNKNOWN).ok_or(why);
        let each = layers.iter().map(|layer| resolve_layer(view, layer).or_else(unknown));
        each.collect::<Result<Vec<_>, _>>()
    };
    let root = resolve(&script.root)?;
    let mut inputs = BTreeMap::new();
    for (name, input) in &script.inputs {
        let unknown = |why| is_outline.then_some(Node::Dir(UNKNOWN)).ok_or(why);
        inputs.insert(text_of(name), resolve_input(view, input).or_else(unknown)?);
    }
    let wanted = requirements(kind, spec);
    let (mut host, attached) = match view.on_farm(id) {
        Some(_) => (wanted.blank_facts(), Attached::nothing()),
        None => view.cx.host.attach(&wanted).map(|it| (it.facts.clone(), it))?,
    };
    let is_under_wine = view.is_under_wine(id);
    if is_under_wine {
        host.insert(EMULATOR.into(), serde_json::json!(resolve(&script.emulator)?));
    }
    let mut env = root_env(&script.root, |layer| view.result(layer));
    env.extend(spec.env.clone());
    let is_chosen = kind == Kind::Test && view.cells[id].selected;
    let cases = if is_chosen { view.cx.options.cases.of(&view.graph[id]) } else { Vec::new() };
    let mut derivation = Script {
        kind: match kind {
            Kind::Fetch => ScriptKind::Fetch,
            Kind::Test => ScriptKind::Test,
            Kind::Bench => ScriptKind::Bench,
            _ => ScriptKind::Build,
        },
        sandbox: view.cx.project.format_of(&view.graph[id].name).sandbox_version(),
        system: spec.system.clone(),
        run: spec.run.clone(),
        shell: spec.shell.clone().unwrap_or_default(),
        root,
        inputs,
        workdir: spec.workdir.as_ref().map(text_of),
        env,
        requires: spec.requires.iter().filter(|_| kind != Kind::Build).cloned().collect(),
        results: spec.results.iter().map(path_text).collect(),
        metrics: spec.metrics.as_ref().map(path_text),
        shard: None,
        rounds: (kind == Kind::Bench).then_some(spec.rounds),
        host,
        incremental: spec.incremental,
        tainted: script
            .edges(is_under_wine)
            .any(|edge| view.result(edge.node).is_some_and(|it| it.tainted)),
        cases,
    };
    derivation.env.extend(CaseFilter(&derivation.cases).variables().into_iter().flatten());
    Ok((derivation, attached))
}

/// `--check`: the second build of a selected cell that has its record.
pub(super) fn second_build<'a>(
    view: View<'_, 'a>,
    first: &Task<'a>,
    result: &CellResult,
) -> Option<Task<'a>> {
    let id = first.node;
    let is_due = view.cx.options.check
        && view.cells[id].selected
        && matches!(view.graph[id].kind, Kind::Build | Kind::Packages)
        && first.request.job.policy != Policy::Check;
    let recorded = result.hits.first().filter(|_| is_due && result.usable().is_some())?;
    let mut task = first.clone();
    task.barred = !view.lacks(id).is_empty() || view.refusal(id).is_some();
    task.request.job.label += " (check)";
    task.request.job.policy = Policy::Check;
    (task.request.recorded, task.request.sharing) = (Some(recorded.clone()), Sharing::None);
    Some(task)
}

pub(super) fn conclude(
    view: View,
    id: NodeId,
    script: &plan::Script,
    ended: &[Ended],
    began: Instant,
) -> CellResult {
    let mut shards = Vec::from_iter(ended.iter().map(|one| CellResult::of_task(one, began)));
    let is_test = view.graph[id].kind == Kind::Test;
    let tests = is_test.then(|| verdict::of_test(view, id, &script.spec, ended, &mut shards));
    let mut result = match <[_; 1]>::try_from(shards) {
        Ok([only]) => only,
        Err(shards) => join(view.cx.store, shards).unwrap_or_else(CellResult::failed),
    };
    if let Some(tests) = tests.flatten() {
        if (result.usable().is_some() || tests.lacks_match) && tests.fault.is_some() {
            (result.status, result.fault) = (Status::Failed, tests.fault.clone());
        }
        result.lacks_match = tests.lacks_match;
        result.tests = Some(tests).filter(|tests| !tests.cases.is_empty());
    }
    result.partial = ended[0].0.request.job.filter().0.into();
    result.revision = script.revision.and_then(|source| view.result(source)?.revision.clone());
    if result.status == Status::Pending {
        result.needs = view.lacks(id);
        if !result.needs.is_empty() {
            result.status = Status::Unplaced;
        } else if view.may_run(id) {
            // A farm can have a worker for each side of a comparison, and none for all of them.
            let no_worker = || Fault::machine("no worker can run all of its comparison");
            return CellResult {
                key: result.key,
                ..CellResult::failed(view.refusal(id).unwrap_or_else(no_worker))
            };
        }
    }
    result
}

/// A test's shards as one result, with a folder for each in its output.
fn join(store: &Store, shards: Vec<CellResult>) -> Result<CellResult> {
    let order = [Status::Failed, Status::Skipped, Status::Pending, Status::Ran, Status::Fetched];
    let status = order.into_iter().find(|status| shards.iter().any(|it| it.status == *status));
    let keys: Vec<String> = shards.iter().filter_map(|it| Some(it.key?.to_string())).collect();
    let names: Vec<[Name; 1]> =
        (0..shards.len()).map(|index| [Name::fixed(&index.to_string())]).collect();
    let outputs =
        shards.iter().zip(&names).map(|(it, name)| Some((&name[..], Node::Dir(it.output?))));
    let output = outputs.collect::<Option<_>>().map(|outputs| gather(store, outputs));
    let mut whole = CellResult {
        key: Some(Derivation::Builtin(Builtin::new("shards", 1).with("keys", keys)).key()),
        output: output.transpose()?,
        fault: shards.iter().enumerate().find_map(|(index, shard)| {
            let fault = shard.fault.clone()?;
            let message = format!("shard {} of {}: {fault}", index + 1, shards.len());
            Some(Fault { message, ..fault })
        }),
        tainted: shards.iter().any(|shard| shard.tainted),
        ..CellResult::new(status.unwrap_or(Status::Cached))
    };
    whole.add_time_of(&shards);
    Ok(CellResult { hits: shards.into_iter().flat_map(|shard| shard.hits).collect(), ..whole })
}

/// These names come from a recipe, which is UTF-8.
fn text_of(name: &Name) -> String {
    String::from_utf8_lossy(name.as_bytes()).into_owned()
}

pub(super) fn path_text(path: &TreePath) -> String {
    Vec::from_iter(path.names().iter().map(text_of)).join("/")
}
