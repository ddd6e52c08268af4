//! Cells of `source` and `packages` steps.

use std::sync::Arc;

use super::pool::Lane;
use super::tasks::{Action, Outcome, Task};
use super::{Scheduler, Settled};
use crate::model::event::Event;
use crate::model::fault::Fault;
use crate::plan::{NodeId, Work};
use crate::recipe::{Kind, Origin, Source};

impl Scheduler<'_> {
    pub(super) fn start_source(&mut self, id: NodeId) {
        let (cx, node) = (self.cx, self.graph()[id].clone());
        let resolve = move || {
            // Jobs are told apart by their tasks' numbers, which count up from the other end.
            let job = usize::MAX - id.index();
            cx.events.send(Event::Working {
                id: job,
                label: &node.label(),
                phase: "resolving",
                expected_seconds: None,
            });
            let resolved = match &node.work {
                _ if cx.events.is_interrupted() => Err(Fault::interrupted()),
                Work::Source(source) => {
                    let mut source = Source::clone(source);
                    if let Origin::Git { reference, .. } = &mut source.origin
                        && let Some(commit) = cx.options.revisions.get(&node.label())
                    {
                        reference.clone_from(commit);
                    }
                    cx.sources.resolve_source(&node.name, &source).map_err(Fault::from)
                }
                Work::Packages(packages) => {
                    cx.sources.resolve_packages(&node.name, packages).map_err(Fault::from)
                }
                Work::Script(_) | Work::Diff(_) => unreachable!("only sources are resolved"),
            };
            cx.events.send(Event::Ended { id: job });
            resolved
        };
        self.pool.spawn(Lane::Sources, resolve, move |scheduler, resolved| match resolved {
            Err(fault) => scheduler.settle(id, Settled::failed(fault)),
            Ok(resolved) => {
                let (derivation, local) = (resolved.derivation.clone(), resolved.local);
                let mut task = scheduler.task(id, derivation, Action::Source(Box::new(resolved)));
                // A local source is at hand, so even a run that only looks can know its output.
                task.held_back &= !local && !scheduler.is_compared(&task);
                // Only a farm's workers have a use for it in a cache.
                task.shared &= !local || scheduler.cx.farm.is_some();
                scheduler.work_on(id, vec![task]);
            }
        });
    }

    /// Whether `frit why` may have an earlier tree to hold this source's files against.
    fn is_compared(&self, task: &Task) -> bool {
        self.cx.options.explain
            && self.graph()[task.node].kind == Kind::Source
            && !(self.last.is_empty() && self.cx.caches.is_empty())
    }
}

pub(super) fn conclude(ended: &[(Arc<Task>, Outcome)]) -> Settled {
    let (task, outcome) = &ended[0];
    let revision = match &task.action {
        Action::Source(resolved) => resolved.revision.clone(),
        _ => None,
    };
    Settled { revision, ..outcome.settled(task) }
}
