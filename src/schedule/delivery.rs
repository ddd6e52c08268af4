//! Outputs whose bytes someone other than a step needs in the store: the caller, or the planner.

use foldhash::HashSet;

use super::Goal;
use super::inputs::{Unresolved, input_refs, resolve_edge};
use super::view::View;
use crate::exec::InputRef;
use crate::model::fault::Fault;
use crate::model::size::ByteSize;
use crate::model::tree::Node;
use crate::plan::{Edge, Input, Listing, NodeId, Progress, Work};
use crate::recipe::MAX_LISTING_BYTES;
use crate::store;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Delivery {
    pub(super) edge: Edge,
    /// It lists the values of an axis. If not, it is the caller's.
    pub(super) is_for_planner: bool,
}

/// What a delivery needs once its cell has finished.
pub(super) enum Progression {
    /// Nothing more, but that the planner gets its listing.
    Delivered(Option<Listing>),
    Download(Vec<InputRef>),
}

#[derive(Default)]
pub(super) struct Deliveries {
    ordered: HashSet<Delivery>,
    /// Those whose cells have not finished, by node.
    waiting: Vec<Vec<Delivery>>,
    pub(super) due: Vec<Delivery>,
    /// Those that have had a download, by its number, with their cell's generation at the time.
    pub(super) downloads: Vec<(Delivery, u8)>,
}

impl Deliveries {
    /// Adds what `planned` and the goal call for. Returns the cells that must be built for that,
    /// beyond the selected ones.
    pub(super) fn order(&mut self, view: View, planned: &Progress) -> Vec<NodeId> {
        let for_caller = |edge| Delivery { edge, is_for_planner: false };
        let listings = planned.waiting_for.iter().cloned();
        let mut all = Vec::from_iter(listings.map(|edge| Delivery { edge, is_for_planner: true }));
        for (id, node) in planned.selected.iter().map(|it| (it.node, &view.graph[it.node])) {
            let more: Vec<&Edge> = match (view.goal, &node.work) {
                (Goal::Runnable, Work::Script(script)) if script.runtime.is_empty() => {
                    script.root.iter().flat_map(Input::edges).collect()
                }
                (Goal::Runnable, _) => node.runtime().iter().flat_map(Input::edges).collect(),
                (Goal::Inputs, Work::Script(script)) => {
                    script.edges(view.is_under_wine(id)).collect()
                }
                _ => Vec::new(),
            };
            all.extend(more.into_iter().cloned().map(for_caller));
        }
        let needed = all.iter().map(|delivery| delivery.edge.node).collect();
        if matches!(view.goal, Goal::Bytes(_) | Goal::Runnable) {
            let own = planned.selected.iter();
            all.extend(
                own.map(|it| for_caller(Edge { node: it.node, sub_path: it.sub_path.clone() })),
            );
        }
        self.ordered.reserve(all.len());
        self.waiting.resize_with(view.graph.nodes.len(), Vec::new);
        self.due.extend(all.into_iter().filter(|delivery| self.ordered.insert(delivery.clone())));
        needed
    }

    /// Puts a delivery aside until its cell has finished.
    pub(super) fn postpone(&mut self, delivery: Delivery) {
        self.waiting[delivery.edge.node.index()].push(delivery);
    }

    pub(super) fn wake(&mut self, id: NodeId) {
        self.due.append(&mut self.waiting[id.index()]);
    }
}

impl Delivery {
    pub(super) fn progress(&self, view: View) -> Result<Progression, Unresolved> {
        let (store, edge) = (view.cx.store, &self.edge);
        let part = resolve_edge(view, edge)?;
        let wants_bytes = match view.goal {
            _ if self.is_for_planner => matches!(part, Node::File(_)),
            Goal::Bytes(wanted) => wanted(&view.graph[edge.node], &edge.sub_path, &part),
            _ => true,
        };
        if wants_bytes && !store.holds(&part)? {
            return Ok(Progression::Download(input_refs(view, edge)?));
        }
        Ok(Progression::Delivered(match part {
            _ if !self.is_for_planner => None,
            Node::Dir(digest) => {
                let dir = store.dir(digest)?.ok_or(store::Error::Missing(digest))?;
                Some(Listing::Entries(dir.0.keys().cloned().collect()))
            }
            Node::File(file) if file.size <= MAX_LISTING_BYTES => {
                Some(Listing::Json(store.read_file(&file)?))
            }
            _ => {
                let (label, limit) = (view.graph.label(edge), ByteSize(MAX_LISTING_BYTES));
                let problem = format!("`{label}` lists an axis, and is over the limit of {limit}");
                return Err(Fault::user(problem).into());
            }
        }))
    }
}
