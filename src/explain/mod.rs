//! Says why a cell would run, or ran, by comparing its derivation with that of an earlier result.

mod causes;
mod earlier;
mod entries;
mod explanation;
mod fields;
mod files;

use causes::Causes;
use earlier::{EarlierResults, Past};
pub(crate) use explanation::Location;
use explanation::{Against, Explanation, Reason};

use crate::history::timestamp;
use crate::model::event::Status;
use crate::model::fault::{Fault, Result};
use crate::model::included::CommitCopy;
use crate::model::tree::Node;
use crate::plan::{Edge, NodeId};
use crate::recipe::Kind;
use crate::schedule::{CellResult, Context, Run};

/// Explains the selected cells of `run`, which is a look with `Options::explain`.
/// With `only`, earlier results are taken from there alone.
pub(crate) fn explain(cx: &Context, run: &Run, only: Option<Location>) -> Result<Vec<Explanation>> {
    // Cells over an axis that is yet to be listed are unknown, so its step answers for them.
    let mut cells: indexmap::IndexSet<_> = run.selected.iter().map(|one| one.node).collect();
    for blocked in &run.blocked {
        let lister = run.graph.label(&blocked.on);
        cx.events.note(format!("the cells of `{}` wait for `{lister}`", blocked.label()));
        cells.insert(blocked.on.node);
    }
    let (earlier, unknown) =
        (&mut EarlierResults::new(cx, only)?, CellResult::new(Status::Skipped));
    let explain_cell = |id: NodeId| {
        let (node, result) = (&run.graph[id], run.cell(id).unwrap_or(&unknown));
        let mut causes = Causes { cx, run, earlier, followed: Default::default() };
        let (past, mut reasons) = causes.since_last(id)?;
        if let (Kind::Source, Some(past), Some(output)) = (node.kind, &past, result.usable()) {
            let whole = Edge { node: id, sub_path: Default::default() };
            let (old, new) = (Node::Dir(past.record.output), Node::Dir(output));
            reasons.extend(files::differences(cx, &run.graph, &whole, &old, &new)?);
        }
        reasons.splice(..0, included_commits(cx, run, id));
        let against = past.map(|Past { record, location, .. }| {
            let finished = timestamp(record.finished);
            Against { key: record.key, host: record.builder, finished, place: location }
        });
        let published = cx.options.published.get(id.index());
        let taken = published.map(|cell| format!("is taken from {}", cell.entry));
        let (step, summary) = (node.label(), taken.unwrap_or_else(|| summary(run, id, result)));
        Ok(Explanation { step, status: result.status, key: result.key, summary, against, reasons })
    };
    cells.into_iter().map(explain_cell).collect()
}

/// A note for each included commit that has the recipe of the cell, or of one of its inputs.
fn included_commits(cx: &Context, run: &Run, id: NodeId) -> Vec<Reason> {
    if cx.project.included.is_empty() {
        return Vec::new();
    }
    let steps = run.graph.closure([id]).into_iter().map(|id| &*run.graph[id].name);
    let note = |CommitCopy { shown_url, reference, commit, .. }: &CommitCopy| {
        Reason::note(format!(
            "it uses recipes of {shown_url}, whose `{reference}` is pinned at {commit}"
        ))
    };
    cx.project.commits_behind(steps).into_iter().map(note).collect()
}

fn summary(run: &Run, id: NodeId, result: &CellResult) -> String {
    let because = result.because.map(|input| run.graph[input].label());
    match (result.status, because, &result.fault) {
        (Status::Cached | Status::Ran, ..) => "is up to date".into(),
        (Status::Fetched, ..) => "is up to date in a cache".into(),
        (Status::Unplaced, ..) => format!("needs {}", result.needs.join(", ")),
        (_, _, Some(fault)) => format!("fails: {fault}"),
        _ if run.graph[id].kind == Kind::Bench => "will run: a bench is never cached".into(),
        (Status::Pending, Some(input), _) => format!("may run, after `{input}`"),
        (Status::Pending, None, _) => "will run".into(),
        (_, Some(input), _) => match first_fault(run, id) {
            Some((label, fault)) => format!("cannot run: `{label}` fails: {fault}"),
            None => format!("cannot run without `{input}`"),
        },
        _ => "cannot run".into(),
    }
}

/// Follows the inputs that have no result back to the one that failed.
fn first_fault(run: &Run, id: NodeId) -> Option<(String, &Fault)> {
    let last = std::iter::successors(Some(id), |id| run.cell(*id)?.because).last()?;
    Some((run.graph[last].label(), run.cell(last)?.fault.as_ref()?))
}
