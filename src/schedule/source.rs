//! Cells of `source` and `packages` steps.

use std::sync::Arc;

use super::pool::Lane;
use super::tasks::{Action, Outcome, Task};
use super::{Scheduler, Settled};
use crate::event::Event;
use crate::fault::Fault;
use crate::plan::{NodeId, Work};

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
                    cx.sources.resolve_source(&node.name, source).map_err(Fault::from)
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
                task.held_back &= !local;
                // Only a farm's workers have a use for it in a cache.
                task.shared &= !local || scheduler.cx.farm.is_some();
                scheduler.work_on(id, vec![task]);
            }
        });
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
