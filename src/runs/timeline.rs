//! When each step of a run was at work, and which of them decided how long the run took.

use serde::{Deserialize, Serialize};

use crate::history::Time;
use crate::model::event::Status;
use crate::plan::NodeId;
use crate::recipe::Kind;
use crate::schedule::Run;

#[derive(Serialize, Deserialize)]
pub(crate) struct Timeline {
    pub(crate) ended: Time,
    pub(crate) seconds: f64,
    /// In the order of their starts.
    pub(crate) spans: Vec<Span>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Span {
    pub(crate) label: String,
    pub(crate) kind: Kind,
    pub(crate) status: Status,
    pub(crate) host: Option<String>,
    /// In seconds from the run's start.
    pub(crate) start: f64,
    pub(crate) end: f64,
    /// The spans of one lane do not overlap.
    pub(crate) lane: usize,
    pub(crate) critical: bool,
}

impl Timeline {
    /// Returns `None` if nothing ran.
    pub(super) fn of(run: &Run) -> Option<Self> {
        run.results().find_map(|(_, _, result)| result.span)?;
        let path = critical_path(run);
        let spans = run.results().filter_map(|(id, node, result)| {
            let (start, end) = result.span?;
            Some(Span {
                label: node.label(),
                kind: node.kind,
                status: result.status,
                host: result.host().map(str::to_owned),
                start,
                end,
                lane: 0,
                critical: path.contains(&id),
            })
        });
        let mut spans: Vec<Span> = spans.collect();
        spans.sort_by(|a, b| a.start.total_cmp(&b.start));
        assign_lanes(&mut spans);
        Some(Self { ended: Time::now(), seconds: run.seconds, spans })
    }
}

/// The step that ended last, the input of it that ended last, and so on.
fn critical_path(run: &Run) -> foldhash::HashSet<NodeId> {
    let end = |id: NodeId| Some(run.cell(id)?.span?.1);
    let by_end = |a: &NodeId, b: &NodeId| end(*a).unwrap_or(0.0).total_cmp(&end(*b).unwrap_or(0.0));
    // For each node, the last step to end that it waited for, looking through those that were cached.
    let mut awaited: Vec<Option<NodeId>> = vec![None; run.graph.nodes.len()];
    for (id, node, _) in run.results() {
        let worker = |input: NodeId| end(input).map(|_| input).or(awaited[input.index()]);
        awaited[id.index()] = node.dependencies().into_iter().filter_map(worker).max_by(by_end);
    }
    let last = run.results().filter_map(|(id, _, it)| it.span.map(|_| id)).max_by(by_end);
    std::iter::successors(last, |id| awaited[id.index()]).collect()
}

fn assign_lanes(spans: &mut [Span]) {
    let mut busy_until: Vec<f64> = Vec::new();
    for span in spans {
        span.lane = busy_until.iter().position(|&end| end <= span.start).unwrap_or_else(|| {
            busy_until.push(0.0);
            busy_until.len() - 1
        });
        busy_until[span.lane] = span.end;
    }
}
