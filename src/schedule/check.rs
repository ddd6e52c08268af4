//! `--check`: a build that has its record is built once more, and the two are compared.

use std::sync::Arc;

use super::tasks::{Action, Done, Failed, Outcome, Task};
use super::{Context, Scheduler, Settled};
use crate::exec::{Verdict, describe_differences};
use crate::model::derivation::{Builtin, Derivation};
use crate::model::event::Status;
use crate::model::fault::Fault;
use crate::model::record::Record;
use crate::model::tree::Node;
use crate::plan::NodeId;
use crate::recipe::Kind;
use crate::store::Hit;

impl Scheduler<'_> {
    /// The second build, if the cell is due one. Its key names no record, and it writes none.
    pub(super) fn second_build(&self, id: NodeId, first: &Task, settled: &Settled) -> Option<Task> {
        let is_due = self.cx.options.check
            && self.cells[id.index()].selected
            && self.graph()[id].kind == Kind::Build;
        let (Action::Script { spec, attached }, true) =
            (&first.action, is_due && first.checks.is_none())
        else {
            return None;
        };
        let hit = settled.hits.first().filter(|_| settled.usable().is_some())?;
        Some(Task {
            node: id,
            label: format!("{} (check)", first.label),
            key: Derivation::Builtin(Builtin::new("check", 1).with("of", first.key.to_string()))
                .key(),
            derivation: first.derivation.clone(),
            action: Action::Script { spec: spec.clone(), attached: attached.clone() },
            edges: first.edges.clone(),
            eager: first.eager,
            fresh: true,
            held_back: first.held_back,
            barred: !self.lacks(id).is_empty() || self.refusal(id).is_some(),
            shared: false,
            checks: Some(hit.clone()),
        })
    }
}

pub(super) fn compare(
    cx: &Context,
    task: &Task,
    recorded: &Hit,
    rebuilt: Verdict,
    span: Option<(f64, f64)>,
) -> Result<Outcome, Fault> {
    let Verdict { output, notes, seconds, fault, .. } = rebuilt;
    let fault = match fault {
        Some(fault) => {
            Fault { message: format!("it has a record, but built again it {fault}"), ..fault }
        }
        None if output == recorded.output => {
            cx.events.note(format!("{} gave the same bytes as its record", task.label));
            return Ok(Outcome::Done(Done {
                status: Status::Ran,
                hit: Hit { seconds, builder: cx.host.name.clone(), ..recorded.clone() },
                report: None,
                span,
            }));
        }
        None => {
            let obtain = |file| {
                let part = Node::File(file);
                cx.store.holds(&part).is_ok_and(|held| held)
                    || cx.caches.fetch(recorded, &part, &task.label).is_ok_and(|got| got)
            };
            Fault::step(describe_differences(cx.store, recorded.output, output, obtain)?)
        }
    };
    let record = Some(Record::new(&task.derivation, output, notes, &cx.host.name, seconds));
    Ok(Outcome::Failed(Arc::new(Failed { fault, record, report: None, status: None, span })))
}
