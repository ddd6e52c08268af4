//! Builds the cells to publish, and describes them as an entry of a channel.

use std::collections::BTreeSet;

use crate::cache::{ChannelCell, LayerPart, Publication};
use crate::model::error::Result;
use crate::model::fault::Fault;
use crate::model::tree::TreePath;
use crate::plan::{self, Edge, Input, NodeId, Target, Work};
use crate::recipe::{Kind, Origin};
use crate::schedule::{CellResult, Context, Goal, Run};
use crate::source;

/// Builds the targets and their runtimes. The first pass only looks, so that uncommitted sources
/// are refused before anything is built from them.
pub(crate) fn build(
    cx: &Context,
    mut targets: Vec<Target>,
    schedule: impl Fn(&[Target], Goal) -> Result<Run>,
) -> Result<Run> {
    let mut added = BTreeSet::new();
    let mut goal = Goal::Look;
    loop {
        let mut run = schedule(&targets, goal)?;
        refuse_uncommitted(cx, &run)?;
        let before = targets.len();
        for id in runtimes(&run) {
            if added.insert(run.graph[id].label()) {
                targets.push(Target::parse(&run.graph[id].label())?);
            }
        }
        if matches!(goal, Goal::Results) && (targets.len() == before || run.blame().is_some()) {
            run.faults.extend(untested(&run).filter(|_| run.blame().is_none()));
            return Ok(run);
        }
        goal = Goal::Results;
    }
}

/// A test, bench or diff must pass before the channel moves, so it must have run on some host.
fn untested(run: &Run) -> Option<Fault> {
    run.selected.iter().find_map(|one| {
        let (node, result) = (&run.graph[one.node], run.cell(one.node)?);
        (is_check(node.kind) && result.usable().is_none()).then(|| {
            let (label, needs) = (node.label(), result.needs.join(", "));
            Fault::machine(format!(
                "`{label}` must pass first, and no host has run it: it needs {needs}"
            ))
            .help("run it with `--push` on a host that has that, or name only the other cells")
        })
    })
}

fn is_check(kind: Kind) -> bool {
    matches!(kind, Kind::Test | Kind::Bench | Kind::Diff)
}

/// The cells in the runtimes of the selected ones. A selected cell that no host can make adds none.
fn runtimes(run: &Run) -> BTreeSet<NodeId> {
    let placed = |id: &NodeId| {
        run.cell(*id).is_some_and(|cell| cell.needs.is_empty() || cell.usable().is_some())
    };
    let selected = run.selected.iter().map(|selected| selected.node).filter(placed);
    let layers = selected.flat_map(|id| run.graph[id].runtime());
    layers.flat_map(Input::edges).map(|edge| edge.node).collect()
}

fn refuse_uncommitted(cx: &Context, run: &Run) -> Result {
    for (_, node, result) in run.results() {
        let Work::Source(source) = &node.work else { continue };
        let what = match (&source.origin, result.usable()) {
            _ if result.revision.as_ref().is_some_and(|revision| revision.dirty) => {
                "changes".into()
            }
            (Origin::Path(path), Some(output)) if source.included.is_none() => {
                let path = path.join(source.subdir.to_path_buf());
                let is_taken = |name: &TreePath| cx.store.node_at(output, name).is_ok();
                let changed = source::uncommitted(&path, cx.events)?;
                // A changed file counts if the source takes it, and a deleted one might have been taken.
                let counts =
                    |name: &&TreePath| is_taken(name) || !path.join(name.to_path_buf()).exists();
                match changed.iter().find(counts) {
                    Some(name) if name.is_empty() => "changes".into(),
                    Some(name) => format!("changes, such as to `{name}`"),
                    None => continue,
                }
            }
            _ => continue,
        };
        let fault = Fault::user(format!("the source `{}` has uncommitted {what}", node.label()));
        let help = "a channel names builds that anyone can make again; commit first";
        return Err(fault.help(help).into());
    }
    Ok(())
}

pub(crate) fn publication(cx: &Context, run: &Run) -> Result<Publication> {
    let is_product = |id: &NodeId| {
        !is_check(run.graph[*id].kind)
            && run.cell(*id).is_some_and(|result| result.usable().is_some())
    };
    // In the order of the graph, so that a runtime comes before the cell that names it.
    let ids: BTreeSet<NodeId> =
        run.selected.iter().map(|selected| selected.node).filter(is_product).collect();
    if ids.is_empty() {
        return Err(Fault::user("there is nothing to publish: name at least one build").into());
    }
    let ids = Vec::from_iter(ids);
    let cell = |id: &NodeId| {
        let node = &run.graph[*id];
        let piece = |at: TreePath, edge: &Edge| {
            let text = |path: &TreePath| {
                String::from_utf8_lossy(&crate::sys::slashed(&path.to_path_buf())).into_owned()
            };
            let cell = ids.binary_search(&edge.node).ok()?;
            Some(LayerPart { at: text(&at), cell, sub_path: text(&edge.sub_path) })
        };
        let layer = |layer: &Input| match layer {
            Input::One(edge) => Some(vec![piece(TreePath::default(), edge)?]),
            Input::Gather(entries) => {
                entries.iter().map(|(at, edge)| piece(at[..].into(), edge)).collect()
            }
        };
        let runtime = node.runtime().iter().map(layer).collect::<Option<_>>();
        let record = run.cell(*id).and_then(|result| result.hits.first().cloned());
        let incomplete =
            || Fault::machine(format!("`{}` or its runtime has no result here", node.label()));
        Ok(ChannelCell {
            name: node.name.to_string(),
            cell: node.cell.iter().map(|(axis, value)| (axis.into(), value.into())).collect(),
            kind: node.kind.to_string(),
            recipe: plan::recipe_digest(cx.project, &node.label()),
            runtime: runtime.ok_or_else(incomplete)?,
            record: record.ok_or_else(incomplete)?,
        })
    };
    let pin = |(_, node, result): (_, &plan::Node, &CellResult)| {
        let commit = result.revision.as_ref().map(|revision| revision.commit.clone());
        let is_pinned = matches!(node.kind, Kind::Source | Kind::Packages | Kind::Fetch);
        let tree = result.output.filter(|_| is_pinned).map(|output| output.to_string());
        Some((node.label(), commit.or(tree)?))
    };
    let pins = run.results().filter_map(pin).collect();
    Ok(Publication { cells: ids.iter().map(cell).collect::<Result<_>>()?, pins })
}
