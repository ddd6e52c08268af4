//! Brings outputs into the store for someone other than a step: the caller, or the planner.

use foldhash::HashSet;

use super::inputs::Unresolved;
use super::pool::Lane;
use super::{Goal, Scheduler, script};
use crate::model::fault::Fault;
use crate::model::size::ByteSize;
use crate::model::tree::Node;
use crate::plan::{Edge, Input, Listing, NodeId, Progress, Work};
use crate::recipe::MAX_LISTING_BYTES;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum For {
    Caller,
    Planner,
}

#[derive(Default)]
pub(super) struct Deliveries {
    ordered: HashSet<(Edge, For)>,
    /// By node.
    waiting: Vec<Vec<(Edge, For)>>,
    due: Vec<(Edge, For)>,
    /// The cells that have settled since the last round.
    settled: Vec<NodeId>,
    must_plan: bool,
}

impl Deliveries {
    pub(super) fn wake(&mut self, id: NodeId) {
        self.settled.push(id);
        self.due.extend(self.waiting.get_mut(id.index()).map(std::mem::take).unwrap_or_default());
    }
}

impl Scheduler<'_> {
    /// Returns the cells that must be built for these, beyond the selected ones.
    pub(super) fn order_deliveries(&mut self, planned: &Progress) -> Vec<NodeId> {
        let mut orders: Vec<(Edge, For)> =
            planned.waiting_for.iter().map(|edge| (edge.clone(), For::Planner)).collect();
        let mut own = Vec::with_capacity(planned.selected.len());
        for selected in &planned.selected {
            let node = &self.graph()[selected.node];
            let more: Vec<&Edge> = match (self.goal, &node.work) {
                (Goal::Runnable, Work::Script(script)) if script.runtime.is_empty() => {
                    script.root.iter().flat_map(Input::edges).collect()
                }
                (Goal::Runnable, _) => node.runtime().iter().flat_map(Input::edges).collect(),
                (Goal::Inputs, Work::Script(script)) => script::edges(script).collect(),
                _ => Vec::new(),
            };
            orders.extend(more.into_iter().map(|edge| (edge.clone(), For::Caller)));
            if matches!(self.goal, Goal::Bytes(_) | Goal::Runnable) {
                own.push((
                    Edge { node: selected.node, sub_path: selected.sub_path.clone() },
                    For::Caller,
                ));
            }
        }
        let needed = orders.iter().map(|(edge, _)| edge.node).collect();
        self.deliveries.ordered.reserve(own.len());
        self.deliveries.waiting.resize_with(self.cells.len(), Vec::new);
        self.deliveries.due.reserve(own.len());
        for order in orders.into_iter().chain(own) {
            if self.deliveries.ordered.insert(order.clone()) {
                self.deliveries.due.push(order);
            }
        }
        needed
    }

    /// True if it did anything.
    pub(super) fn deliver(&mut self) -> bool {
        for id in std::mem::take(&mut self.deliveries.settled) {
            self.share_listings(id);
        }
        let due = std::mem::take(&mut self.deliveries.due);
        let busy = !due.is_empty() || self.deliveries.must_plan;
        for (edge, purpose) in due {
            if let Err(fault) = self.try_delivery(&edge, purpose) {
                self.fail_delivery(&edge, purpose, fault);
            }
        }
        if std::mem::take(&mut self.deliveries.must_plan) && !self.stopping {
            self.plan();
        }
        busy
    }

    fn try_delivery(&mut self, edge: &Edge, purpose: For) -> Result<(), Fault> {
        if self.result(edge.node).is_none() {
            let waiting = &mut self.deliveries.waiting[edge.node.index()];
            waiting.reserve_exact(usize::from(waiting.is_empty()));
            waiting.push((edge.clone(), purpose));
            return Ok(());
        }
        let part = match self.resolve_edge(edge) {
            Ok(part) => part,
            Err(why) => return self.undelivered(edge, purpose, why),
        };
        let wants_bytes = match (purpose, self.goal) {
            (For::Planner, _) => matches!(part, Node::File(_)),
            (For::Caller, Goal::Bytes(wanted)) => {
                wanted(&self.graph()[edge.node], &edge.sub_path, &part)
            }
            (For::Caller, _) => true,
        };
        if !wants_bytes || self.cx.store.holds(&part)? {
            return self.hand_over(edge, purpose, &part);
        }
        let need = match self.need(edge) {
            Ok(need) => need,
            Err(why) => return self.undelivered(edge, purpose, why),
        };
        let (cx, held, edge) = (self.cx, self.held.clone(), edge.clone());
        self.pool.spawn(
            Lane::Network,
            move || (held.obtain(cx, &need), need.output),
            move |scheduler, (got, output)| {
                let handed = got.and_then(|got| match got {
                    true => scheduler.hand_over(&edge, purpose, &part),
                    false => {
                        scheduler.undelivered(&edge, purpose, Unresolved::Lost(edge.node, output))
                    }
                });
                if let Err(fault) = handed {
                    scheduler.fail_delivery(&edge, purpose, fault);
                }
            },
        );
        Ok(())
    }

    fn hand_over(&mut self, edge: &Edge, purpose: For, part: &Node) -> Result<(), Fault> {
        let listing = match part {
            _ if purpose == For::Caller => return Ok(()),
            Node::Dir(digest) => match self.cx.store.dir(*digest)? {
                Some(dir) => Listing::Entries(dir.0.keys().cloned().collect()),
                None => return Err(crate::store::Error::Missing(*digest).into()),
            },
            Node::File(file) if file.size <= MAX_LISTING_BYTES => {
                Listing::Json(self.cx.store.read_file(file)?)
            }
            _ => {
                return Err(Fault::user(format!(
                    "`{}` lists an axis, and is over the limit of {}",
                    self.graph().label(edge),
                    ByteSize(MAX_LISTING_BYTES)
                )));
            }
        };
        self.supply(edge, listing);
        Ok(())
    }

    fn undelivered(&mut self, edge: &Edge, purpose: For, why: Unresolved) -> Result<(), Fault> {
        match why {
            Unresolved::Fault(fault) => return Err(fault),
            Unresolved::Without(_) if purpose == For::Planner => {
                self.supply(edge, Listing::Unavailable)
            }
            Unresolved::Without(_) => {}
            Unresolved::Lost(id, output) => {
                self.reopen(id, output);
                self.deliveries.due.push((edge.clone(), purpose));
            }
        }
        Ok(())
    }

    fn fail_delivery(&mut self, edge: &Edge, purpose: For, fault: Fault) {
        if !self.faults.contains(&fault) {
            self.faults.push(fault);
        }
        if purpose == For::Planner {
            self.supply(edge, Listing::Unavailable);
        }
    }

    fn supply(&mut self, edge: &Edge, listing: Listing) {
        self.planner.supply(edge, listing);
        self.deliveries.must_plan = true;
    }
}
