//! How each cell ended in the project's last run. It orders the work, and never decides a hit.

use foldhash::HashMap;

use super::Context;
use super::admission::{Priority, priorities};
use super::task::Ended;
use crate::exec::Policy;
use crate::plan::{Graph, NodeId};
use crate::realize::Realized;
use crate::store::{self, LastResult};

#[derive(Default)]
pub(super) struct Past {
    by_label: HashMap<String, LastResult>,
    /// By node. Worked out only when something has to run.
    priorities: Vec<Priority>,
}

impl Past {
    pub(super) fn read(cx: &Context) -> store::Result<Self> {
        Ok(Self { by_label: cx.store.last_results(&cx.project.dir)?, priorities: Vec::new() })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.by_label.is_empty()
    }

    pub(super) fn seconds(&self, label: &str) -> Option<f64> {
        self.by_label.get(label).map(|last| last.seconds)
    }

    pub(super) fn priority(&mut self, graph: &Graph, id: NodeId) -> Priority {
        if self.priorities.len() < graph.nodes.len() {
            self.priorities = priorities(graph, |label| self.seconds(label));
        }
        self.priorities[id.index()]
    }

    /// Stores a task's newest key, for `gc`, `why` and the order of the next run.
    pub(super) fn note(&self, cx: &Context, (task, realized): &Ended) {
        let job = &task.request.job;
        let old = self.by_label.get(&job.label).copied();
        let (key, output, seconds) = match (realized, old) {
            // Neither a check nor a bisection's trial is the project's state.
            _ if job.policy == Policy::Check || !cx.options.revisions.is_empty() => return,
            (Realized::Passed(pass), _) => (pass.hit.key, Some(pass.hit.output), pass.hit.seconds),
            (Realized::Failed(failure), _) => match (&failure.record, old) {
                (None, _) => return,
                (Some(record), Some(old)) => (record.key, old.output, old.seconds),
                (Some(record), None) => (record.key, None, record.seconds),
            },
            _ => return,
        };
        let previous =
            old.and_then(|old| if old.key == key { old.previous } else { Some(old.key) });
        let new = LastResult { key, previous, output, seconds };
        if old != Some(new) {
            cx.store.set_last_result(&cx.project.dir, &job.label, new);
        }
    }
}
