//! Cells of bench steps. They wait until the run has nothing else to do, and are then measured
//! together. Their records serve `frit log` and `--reuse-base`, and are never a hit.

use std::sync::Arc;

use foldhash::HashMap;
use indexmap::IndexMap;

use super::task::Task;
use super::view::View;
use crate::exec::Policy;
use crate::farm::WorkerFilter;
use crate::history::Time;
use crate::model::event::Status;
use crate::plan::{self, NodeId};
use crate::realize::{Realized, Sharing, Stage};
use crate::recipe::Kind;

/// Under `--reuse-base`, what this machine last measured for a cell that is only ever a base.
pub(super) fn earlier_measurement(view: View, task: &Task) -> Option<Realized> {
    let (cx, cell) = (view.cx, Some(task.node));
    let is_base = || view.partitions().any(|partition| partition.base == cell);
    let is_head = || view.partitions().any(|partition| partition.heads.contains(&cell));
    if !cx.options.reuse_base || !is_base() || is_head() {
        return None;
    }
    let mut request = task.request.clone();
    request.sharing = Sharing::None;
    let Stage::Done(mut found) = cx.realizer.look_up(&request, None, false) else { return None };
    found.pop().filter(|found| match found {
        Realized::Passed(pass) => pass.hit.signer.is_none() && pass.hit.builder == cx.host.name,
        _ => true,
    })
}

/// One batch for this machine, or on a farm one for each kind of worker. The sides of a comparison
/// go to a worker that suits them all.
pub(super) fn batches<'a>(view: View<'_, 'a>, mut tasks: Vec<Task<'a>>) -> Vec<Vec<Arc<Task<'a>>>> {
    // Cells that a diff compares run next to each other, where drift has the least time.
    let mut order = HashMap::default();
    for (place, side) in view.partitions().flat_map(plan::Partition::sides).enumerate() {
        order.entry(side).or_insert(place);
    }
    tasks.sort_by_key(|task| (order.get(&task.node).copied(), task.node));

    let filters = tasks.iter().filter_map(|task| Some((task.node, view.on_farm(task.node)?.1)));
    let mut filters: HashMap<NodeId, WorkerFilter> = filters.collect();
    for partition in view.partitions() {
        let sides = partition.sides().filter_map(|side| filters.get(&side));
        let labels: Vec<String> = sides.flat_map(|filter| filter.labels.clone()).collect();
        for side in partition.sides() {
            filters.entry(side).and_modify(|filter| filter.labels.extend(labels.clone()));
        }
    }
    let mut batches = IndexMap::<_, Vec<_>>::new();
    for mut task in tasks {
        let filter = filters.remove(&task.node);
        if let Some((farm, filter)) = view.cx.farm.zip(filter.clone()) {
            task.executor = view.farm_executor(farm, filter);
        }
        task.request.job.policy = Policy::Measure;
        batches.entry(filter).or_default().push(Arc::new(task));
    }
    batches.into_values().collect()
}

/// For a summary: where those of `sides` that are benches were measured, and which not now.
pub(super) fn notes(view: View, sides: &[NodeId]) -> Vec<String> {
    let (mut hosts, mut notes) = (Vec::new(), Vec::new());
    for &side in sides.iter().filter(|side| view.graph[**side].kind == Kind::Bench) {
        let Some(result) = view.result(side).filter(|it| it.usable().is_some()) else { continue };
        hosts.extend(result.host());
        if result.status != Status::Ran {
            let record = result.hits.first().and_then(|hit| view.cx.store.record(hit).ok());
            let finished = record.map(|(record, _)| Time::from_seconds(record.finished));
            let when = finished.map(|time| format!(" of {}", time.to_second()));
            notes.push(format!(
                "{} is an older measurement{}: a change in the machine since then counts as a change in the program.",
                view.graph[side].label(),
                when.unwrap_or_default(),
            ));
        }
    }
    hosts.sort_unstable();
    hosts.dedup();
    if !hosts.is_empty() {
        notes.insert(0, format!("Measured on {}.", hosts.join(" and ")));
    }
    notes
}
