//! The life of a key within a run: looked up, run, pushed, each at most once however many cells ask.

use std::sync::Arc;

use super::pool::Lane;
use super::queue::{Seat, Share};
use super::{Goal, Scheduler, Settled, work};
use crate::exec::Attached;
use crate::model::derivation::Derivation;
use crate::model::digest::Digest;
use crate::model::event::Status;
use crate::model::fault::Fault;
use crate::model::record::Record;
use crate::plan::{Edge, NodeId};
use crate::recipe::{Kind, ScriptSpec};
use crate::results::Report;
use crate::source::Resolved;
use crate::store::{Hit, LastResult, Store};

pub(super) struct Task {
    pub(super) node: NodeId,
    /// The cell's reference, with a suffix if the cell has several tasks.
    pub(super) label: String,
    pub(super) key: Digest,
    pub(super) derivation: Arc<Derivation>,
    pub(super) action: Action,
    /// The outputs whose bytes the action reads.
    pub(super) edges: Vec<Edge>,
    pub(super) eager: Eager,
    /// No record will do: it must run.
    pub(super) fresh: bool,
    /// The run's goal does not let it run, for now.
    pub(super) held_back: bool,
    /// It cannot or may not run here at all.
    pub(super) barred: bool,
    /// Caches may have it, and may be given it.
    pub(super) shared: bool,
    /// For `--check`: the record that its output is compared with, in place of getting its own.
    pub(super) checks: Option<Hit>,
}

pub(super) enum Action {
    Script {
        spec: Arc<ScriptSpec>,
        attached: Arc<Attached>,
    },
    Source(Box<Resolved>),
    /// Work on one core that returns its output.
    Builtin(Box<BuiltinWork>),
}

type BuiltinWork = dyn Fn(&Store) -> Result<Digest, Fault> + Send + Sync;

/// What the cell itself reads of the result. A record counts only once this is in the store.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Eager {
    Nothing,
    Report,
    Output,
}

#[derive(Clone)]
pub(super) enum Outcome {
    Done(Done),
    Failed(Arc<Failed>),
    /// No record was found, and it was not to run.
    Absent,
    /// The bytes of this output of an input are nowhere to be had.
    Lost(NodeId, Digest),
    /// What it was derived from has changed since.
    Stale,
}

#[derive(Clone)]
pub(super) struct Done {
    pub(super) status: Status,
    pub(super) hit: Hit,
    pub(super) report: Option<Arc<Report>>,
    pub(super) span: Option<(f64, f64)>,
}

pub(super) struct Failed {
    pub(super) fault: Fault,
    /// The log and the leavings, if it got as far as running.
    pub(super) record: Option<Record>,
    pub(super) report: Option<Arc<Report>>,
    /// The exit status, if the report alone decides whether that is a failure.
    pub(super) status: Option<i32>,
    pub(super) span: Option<(f64, f64)>,
}

impl From<Fault> for Outcome {
    fn from(fault: Fault) -> Self {
        Self::Failed(Arc::new(Failed {
            fault,
            record: None,
            report: None,
            status: None,
            span: None,
        }))
    }
}

impl Outcome {
    pub(super) fn report(&self) -> Option<&Report> {
        match self {
            Self::Done(done) => done.report.as_deref(),
            Self::Failed(failed) => failed.report.as_deref(),
            _ => None,
        }
    }

    /// The result of a cell that has this one task.
    pub(super) fn settled(&self, task: &Task) -> Settled {
        let settled = match self {
            Self::Done(done) => {
                Settled { span: done.span, ..Settled::of(done.status, done.hit.clone()) }
            }
            Self::Failed(failed) => match &failed.record {
                Some(record) => {
                    let left = Settled::of(Status::Failed, Hit::of(record, None));
                    Settled { fault: Some(failed.fault.clone()), span: failed.span, ..left }
                }
                None => Settled::failed(failed.fault.clone()),
            },
            _ => Settled::new(Status::Pending),
        };
        // On a farm, the key of a result may hold facts of the worker that the task's own lacks.
        let key = task.checks.as_ref().map_or(settled.key.unwrap_or(task.key), |it| it.key);
        Settled { key: Some(key), tainted: task.derivation.is_tainted(), ..settled }
    }

    /// Whether an outcome that an equal task came to is an answer for `task` too.
    fn answers(&self, task: &Task) -> bool {
        match self {
            Self::Done(done) => !task.fresh || done.status == Status::Ran,
            Self::Failed(_) => true,
            Self::Absent => task.held_back || task.barred,
            Self::Lost(..) | Self::Stale => false,
        }
    }
}

pub(super) enum Slot {
    /// The tasks that wait, each with its place in its cell. The first is the one being worked on.
    Open(Vec<(usize, Arc<Task>)>),
    /// With the cell that it was worked on for.
    Ended(NodeId, Box<Outcome>),
}

impl<'a> Scheduler<'a> {
    pub(super) fn task(&self, node: NodeId, derivation: Derivation, action: Action) -> Task {
        let key = derivation.key();
        Task {
            node,
            label: self.graph()[node].label(),
            key,
            action,
            edges: Vec::new(),
            eager: Eager::Nothing,
            fresh: self.lost.contains(&key),
            held_back: !self.may_run(node),
            barred: false,
            checks: None,
            shared: !derivation.is_tainted(),
            derivation: Arc::new(derivation),
        }
    }

    pub(super) fn submit(&mut self, index: usize, task: Arc<Task>) {
        if self.graph()[task.node].kind == Kind::Bench {
            return self.submit_bench(task);
        }
        match self.tasks.get_mut(&task.key) {
            Some(Slot::Open(waiting)) => return waiting.push((index, task)),
            Some(Slot::Ended(first, outcome)) if outcome.answers(&task) => {
                let mut outcome = Outcome::clone(outcome);
                if let Outcome::Done(done @ Done { status: Status::Ran, .. }) = &mut outcome
                    && *first != task.node
                {
                    (done.status, done.span) = (Status::Cached, None);
                }
                return self.task_ended(index, task, outcome);
            }
            _ => {}
        }
        let local = if task.fresh { Ok(work::Local::None) } else { self.look_here(&task) };
        if let Ok(work::Local::Whole(done)) = &local
            && !self.pushes(&task)
        {
            return self.task_ended(index, task, Outcome::Done(done.clone()));
        }
        self.tasks.insert(task.key, Slot::Open(vec![(index, task.clone())]));
        let cx = self.cx;
        let partial = match local {
            Err(fault) => return self.end(&task, fault.into()),
            Ok(work::Local::Whole(done)) => return self.publish(task, Outcome::Done(done)),
            Ok(work::Local::Partial(hit)) => Some(hit),
            Ok(work::Local::None) if task.fresh || !task.shared || cx.caches.is_empty() => {
                return self.enqueue(task);
            }
            Ok(work::Local::None) => None,
        };
        let look = move || (work::look_in_caches(cx, &task, partial), task);
        self.pool.spawn(Lane::Network, look, |scheduler, (found, task)| match found {
            Ok(Some(done)) => scheduler.publish(task, Outcome::Done(done)),
            Ok(None) => scheduler.enqueue(task),
            Err(fault) => scheduler.end(&task, fault.into()),
        });
    }

    /// A miss may be out of date; a job looks again once it holds the key's lock.
    fn look_here(&mut self, task: &Task) -> Result<work::Local, Fault> {
        let keys = self.cx.keys;
        let trusts = |signer: &str| keys.trusts(signer);
        // A push reads the record later.
        let found = match self.pushes(task) || self.cx.options.reads_records {
            true => self.cx.store.find_to_read(task.key, &trusts)?,
            false => self.finder.find(task.key, &trusts)?,
        };
        work::weigh(self.cx, task, found)
    }

    fn enqueue(&mut self, task: Arc<Task>) {
        if task.held_back || task.barred {
            return self.end(&task, Outcome::Absent);
        }
        let Some(task) = self.send_to_farm(task) else { return };
        let share = match &task.action {
            Action::Source(_) => return self.launch(task, Share { cores: 0, memory: 0 }),
            Action::Builtin(_) => self.queue.share(1, 0),
            Action::Script { spec, .. } => {
                let cores = spec.cores.of(self.cx.options.cores);
                self.queue.share(cores, spec.memory.map_or(0, |memory| memory.0))
            }
        };
        self.when_granted(
            task.node,
            share,
            Box::new(move |scheduler| scheduler.launch(task, share)),
        );
    }

    fn launch(&mut self, task: Arc<Task>, share: Share) {
        let needs = task.edges.iter().map(|edge| self.need(edge).ok()).collect::<Option<Vec<_>>>();
        let needs = needs.filter(|_| self.lost.is_empty() || self.is_current(&task));
        let (Some(needs), false) = (needs, self.stopping) else {
            self.queue.give_back(share);
            let outcome = if self.stopping { Fault::interrupted().into() } else { Outcome::Stale };
            return self.end(&task, outcome);
        };
        self.queue.launches += 1;
        let job = work::Job {
            cx: self.cx,
            id: self.queue.launches,
            seat: Seat::new(task.node, share, self.pool.mailbox()),
            leaves_early: self.may_leave_early(task.node),
            held: self.held.clone(),
            expected_seconds: self.last.get(&task.label).map(|last| last.seconds),
            began: self.began,
            needs,
            task,
        };
        let lane = if share.cores == 0 { Lane::Sources } else { Lane::Granted };
        let run = move || (job.run(), job.seat.take(), job.task);
        self.pool.spawn(lane, run, |scheduler, ((outcome, lease), share, task)| {
            share.into_iter().for_each(|share| scheduler.queue.give_back(share));
            scheduler.publish_holding(task, outcome, lease);
        });
    }

    /// A cell that waits for this one must get its chance at the cores first, and jobs that are
    /// slow to store must not pile up.
    fn may_leave_early(&self, node: NodeId) -> bool {
        let options = self.cx.options;
        !self.cells[node.index()].is_awaited()
            && !options.fail_fast
            && self.pool.running(Lane::Granted) < 2 * options.cores as usize
    }

    /// False if an input was made again, with other bytes, while the task waited.
    pub(super) fn is_current(&self, task: &Task) -> bool {
        if let Derivation::Builtin(builtin) = &*task.derivation {
            let is_input = |node| builtin.inputs.values().any(|input| *input == node);
            return task.edges.iter().all(|edge| self.resolve_edge(edge).is_ok_and(is_input));
        }
        let (crate::plan::Work::Script(script), Derivation::Script(then)) =
            (&self.graph()[task.node].work, &*task.derivation)
        else {
            return true;
        };
        self.derive(task.node, script)
            .is_ok_and(|(now, _)| now.root == then.root && now.inputs == then.inputs)
    }

    fn pushes(&self, task: &Task) -> bool {
        self.cx.options.push && task.shared && !matches!(self.goal, Goal::Look)
    }

    pub(super) fn publish(&mut self, task: Arc<Task>, outcome: Outcome) {
        self.publish_holding(task, outcome, None);
    }

    /// Dependants wait for the push, since the loser of a race must build on the winner's output.
    fn publish_holding(
        &mut self,
        task: Arc<Task>,
        outcome: Outcome,
        lease: Option<crate::cache::Lease>,
    ) {
        let done = match outcome {
            Outcome::Done(done) if self.pushes(&task) && !self.cx.events.is_interrupted() => done,
            outcome => return self.end(&task, outcome),
        };
        let cx = self.cx;
        let push = move || {
            let pushed = work::push(cx, &task, &done);
            drop(lease);
            (task, done, pushed)
        };
        self.pool.spawn(Lane::Network, push, |scheduler, (task, done, pushed)| {
            let done = pushed.unwrap_or_else(|fault| {
                if !scheduler.faults.contains(&fault) {
                    scheduler.faults.push(fault);
                }
                done
            });
            scheduler.end(&task, Outcome::Done(done));
        });
    }

    fn end(&mut self, task: &Task, outcome: Outcome) {
        let slot = self.tasks.insert(task.key, Slot::Ended(task.node, outcome.clone().into()));
        let Some(Slot::Open(waiting)) = slot else { return };
        let mut waiting = waiting.into_iter();
        if let Some((index, first)) = waiting.next() {
            self.task_ended(index, first, outcome);
        }
        for (index, equal) in waiting {
            self.submit(index, equal);
        }
    }

    /// From now on, no record of `key` is believed.
    pub(super) fn forget_task(&mut self, key: Digest) {
        let first_loss = self.lost.insert(key);
        let Some(Slot::Ended(_, outcome)) = self.tasks.get(&key) else { return };
        let remade = matches!(**outcome, Outcome::Done(Done { status: Status::Ran, .. }));
        // An equal cell may have lost it first, and made it again already.
        if first_loss || !remade {
            self.tasks.remove(&key);
        }
    }

    /// Notes the cell's newest key, for `gc`, `why` and the order of the next run.
    pub(super) fn remember(&self, task: &Task, outcome: &Outcome) {
        let old = self.last.get(&task.label).copied();
        let (key, output, seconds) = match outcome {
            _ if matches!(self.goal, Goal::Look) || task.checks.is_some() => return,
            // A bisection's trials are not the project's state.
            _ if !self.cx.options.revisions.is_empty() => return,
            Outcome::Done(done) => (done.hit.key, Some(done.hit.output), done.hit.seconds),
            Outcome::Failed(failed) => match (&failed.record, old) {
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
            self.cx.store.set_last_result(&self.cx.project.dir, &task.label, new);
        }
    }
}
