//! Takes tasks through the stages of `realize`, each key once however many cells ask for it.
//!
//! A batch that has begun is in one of three places: on a thread of the pool, in line for cores, or
//! parked until a lock or a lease is free. Only the first costs a thread. It leaves the line only
//! when its cores, memory, devices and locks are all free, and takes them together.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;
use indexmap::IndexMap;

use super::admission::Admission;
use super::message::Message;
use super::pool::{Lane, Pool};
use super::task::{BatchId, Ended, Task};
use crate::exec::{Limits, Policy, Resources};
use crate::model::digest::Digest;
use crate::model::event::Status;
use crate::model::fault::Fault;
use crate::plan::NodeId;
use crate::realize::{Busy, Pass, Realized, Realizer, Stage, Wait};
use crate::store::Finder;

/// A key's check has a slot of its own.
type SlotId = (Digest, bool);

enum Slot<'a> {
    /// A task is being worked on, and these equal ones wait for it.
    Open(Vec<Arc<Task<'a>>>),
    Ended(Box<Earlier>),
}

/// What is kept of a task that has ended, for equal ones.
struct Earlier {
    node: NodeId,
    limits: Limits,
    realized: Realized,
}

struct Batch<'a> {
    tasks: Arc<[Arc<Task<'a>>]>,
    share: Option<Resources>,
}

/// The batches that wait for one thing. One at a time looks whether that is free.
struct Parked {
    line: VecDeque<(BatchId, Wait)>,
    looking: Option<BatchId>,
    next_look: Instant,
}

pub(super) struct Dispatcher<'a> {
    realizer: &'a Realizer<'a>,
    pub(super) pool: Pool<'a>,
    finder: Finder<'a>,
    /// The caller will read the whole records of the hits.
    reads_records: bool,
    slots: HashMap<SlotId, Slot<'a>>,
    batches: HashMap<BatchId, Batch<'a>>,
    begun: usize,
    admission: Admission<BatchId>,
    parked: IndexMap<Busy, Parked>,
    is_stopped: bool,
    /// Tasks that have ended, for the scheduler to take.
    pub(super) ended: VecDeque<Ended<'a>>,
}

impl<'a> Dispatcher<'a> {
    pub(super) fn new(
        realizer: &'a Realizer<'a>,
        pool: Pool<'a>,
        finder: Finder<'a>,
        reads_records: bool,
        total: Resources,
    ) -> Self {
        let (slots, batches, begun, parked, is_stopped, ended) = Default::default();
        let admission = Admission::new(total);
        Self {
            realizer,
            pool,
            finder,
            reads_records,
            slots,
            batches,
            begun,
            admission,
            parked,
            is_stopped,
            ended,
        }
    }

    /// The fast path: the store's answer, on this thread. `None` if an equal task has come first.
    pub(super) fn look_up(&self, task: &Task) -> Option<Stage> {
        (!self.slots.contains_key(&slot_of(task))).then(|| self.look_in_store(task))
    }

    fn look_in_store(&self, task: &Task) -> Stage {
        self.realizer.look_up(&task.request, Some(&self.finder), self.reads_records)
    }

    /// Lets later look-ups see what has been committed since the last ones.
    pub(super) fn refresh(&self) {
        self.finder.refresh();
    }

    /// `stage` is what `look_up` gave, if it was asked.
    pub(super) fn submit(&mut self, task: Arc<Task<'a>>, mut stage: Option<Stage>) {
        match self.slots.get_mut(&slot_of(&task)) {
            Some(Slot::Open(waiting)) => return waiting.push(task),
            Some(Slot::Ended(earlier)) => {
                if let Realized::Failed(failure) = &earlier.realized {
                    stage = self.realizer.excuse(&task.request, failure);
                }
                if stage.is_none()
                    && let Some(answer) = earlier.answer(&task)
                {
                    return self.ended.push_back((task, answer));
                }
            }
            None => {}
        }
        self.slots.insert(slot_of(&task), Slot::Open(Vec::new()));
        let stage = stage.unwrap_or_else(|| self.look_in_store(&task));
        self.begin([task].into(), stage);
    }

    /// Starts a batch at `stage`. Benches come here directly: equal ones are all measured.
    pub(super) fn begin(&mut self, tasks: Arc<[Arc<Task<'a>>]>, stage: Stage) {
        self.begun += 1;
        self.batches.insert(BatchId(self.begun), Batch { tasks, share: None });
        self.advanced(BatchId(self.begun), stage);
    }

    /// Finds the place for a batch that has reached `stage`.
    pub(super) fn advanced(&mut self, id: BatchId, stage: Stage) {
        let batch = self.batches.get_mut(&id).expect("a batch lasts until it is done");
        let task = batch.tasks[0].clone();
        batch.share.take().into_iter().for_each(|share| self.admission.give_back(share));
        let stage = match stage {
            Stage::Ready if task.held_back || task.barred => Stage::Done(vec![Realized::Absent]),
            Stage::Ready | Stage::Blocked(_) if self.is_stopped => {
                Stage::Done(vec![Fault::interrupted().into(); batch.tasks.len()])
            }
            stage => stage,
        };
        if let Some(index) = self.parked.values().position(|it| it.looking == Some(id)) {
            if let Stage::Blocked(wait) = stage {
                let parked = &mut self.parked[index];
                (parked.looking, parked.next_look) = (None, Instant::now() + wait.pause());
                return parked.line.push_front((id, wait));
            }
            self.unpark(index);
        }
        let job = &task.request.job;
        match stage {
            Stage::Fetch(_) | Stage::Push(..) => self.spawn(Lane::Network, id, stage),
            Stage::Ready if task.executor.is_remote() => self.spawn(Lane::Farm, id, stage),
            // Sources mostly wait for the network, and take no cores.
            Stage::Ready if job.limits.cores == 0 => self.spawn(Lane::Sources, id, stage),
            Stage::Ready => self.admission.join(id, task.priority, job.limits.resources()),
            Stage::Locked(_) => self.spawn(Lane::Admitted, id, stage),
            Stage::Blocked(wait) => self.park(id, wait),
            Stage::Done(realized) => self.finish(id, realized),
        }
    }

    /// Starts all that can start: the parked batches whose time has come, and the head of the line.
    pub(super) fn start_due(&mut self) {
        let now = Instant::now();
        for index in 0..self.parked.len() {
            let parked = &mut self.parked[index];
            let is_due = parked.looking.is_none() && parked.next_look <= now;
            if let Some((id, wait)) = parked.line.pop_front_if(|_| is_due) {
                parked.looking = Some(id);
                self.spawn(Lane::Network, id, Stage::Blocked(wait));
            }
        }
        while let Some((id, share)) = self.admission.admit() {
            match advance(self.realizer, &self.batches[&id].tasks, Stage::Ready) {
                stage @ Stage::Locked(_) => {
                    self.batches.entry(id).and_modify(|batch| batch.share = Some(share));
                    self.spawn(Lane::Admitted, id, stage);
                }
                stage => {
                    self.admission.give_back(share);
                    self.advanced(id, stage);
                }
            }
        }
    }

    /// When `start_due` has something to do even if no message comes.
    pub(super) fn deadline(&self) -> Option<Instant> {
        self.parked.values().filter(|it| it.looking.is_none()).map(|it| it.next_look).min()
    }

    pub(super) fn is_idle(&self) -> bool {
        self.batches.is_empty() && self.pool.is_idle()
    }

    /// Ends all that waits as interrupted. What is on a thread ends by the run's token.
    pub(super) fn stop(&mut self) {
        self.is_stopped = true;
        let parked = std::mem::take(&mut self.parked).into_values().flat_map(|it| it.line);
        for id in self.admission.clear().chain(parked.map(|(id, _)| id)) {
            self.advanced(id, Stage::Ready);
        }
    }

    /// Forgets what `key` came to in this run, unless `only_if_old` and it has been made again.
    pub(super) fn forget(&mut self, key: Digest, only_if_old: bool) {
        let Some(Slot::Ended(earlier)) = self.slots.get(&(key, false)) else { return };
        if !only_if_old
            || !matches!(earlier.realized, Realized::Passed(Pass { status: Status::Ran, .. }))
        {
            self.slots.remove(&(key, false));
        }
    }

    fn spawn(&mut self, lane: Lane, id: BatchId, stage: Stage) {
        let (realizer, tasks) = (self.realizer, self.batches[&id].tasks.clone());
        self.pool.spawn(lane, move || match advance(realizer, &tasks, stage) {
            // It must not wait for a thread while it holds locks.
            locked @ Stage::Locked(_) => Message::Advanced(id, advance(realizer, &tasks, locked)),
            stage => Message::Advanced(id, stage),
        });
    }

    fn park(&mut self, id: BatchId, wait: Wait) {
        let next_look = Instant::now() + wait.pause();
        let empty = Parked { line: VecDeque::new(), looking: None, next_look };
        self.parked.entry(wait.busy.clone()).or_insert(empty).line.push_back((id, wait));
    }

    /// The batch that looked has found it free. A device serves one at a time, so its line stays.
    fn unpark(&mut self, index: usize) {
        let (busy, mut parked) = self.parked.swap_remove_index(index).expect("it was just found");
        match (&busy, parked.line.front()) {
            (Busy::Devices(_), Some((_, wait))) => {
                (parked.looking, parked.next_look) = (None, Instant::now() + wait.pause());
                self.parked.insert(busy, parked);
            }
            _ => parked.line.into_iter().for_each(|(id, _)| self.advanced(id, Stage::Ready)),
        }
    }

    fn finish(&mut self, id: BatchId, realized: Vec<Realized>) {
        let tasks = self.batches.remove(&id).expect("a batch is done once").tasks;
        for (task, mut realized) in tasks.iter().zip(realized) {
            if let Realized::Passed(pass) = &mut realized {
                // Only a worker has a use for it, and a large run would keep one for each step.
                pass.own = None;
            }
            self.ended.push_back((task.clone(), realized.clone()));
            let Some(Slot::Open(mut equals)) = self.slots.remove(&slot_of(task)) else { continue };
            let earlier =
                Earlier { node: task.node, limits: task.request.job.limits.clone(), realized };
            // Those that it answers go first, before one of the others opens the slot again.
            equals.sort_by_key(|equal| earlier.answer(equal).is_none());
            self.slots.insert(slot_of(task), Slot::Ended(earlier.into()));
            equals.into_iter().for_each(|equal| self.submit(equal, None));
        }
    }
}

fn advance(realizer: &Realizer, tasks: &[Arc<Task>], stage: Stage) -> Stage {
    let batch = Vec::from_iter(tasks.iter().map(|task| &task.request));
    realizer.advance(&batch, &*tasks[0].executor, stage)
}

fn slot_of(task: &Task) -> SlotId {
    (task.request.key, task.request.job.policy == Policy::Check)
}

impl Earlier {
    /// What this is to `task`, which has the same key, if it is an answer at all.
    fn answer(&self, task: &Task) -> Option<Realized> {
        let job = &task.request.job;
        // Each cell judges a report by its own `xfail`.
        let effort = |limits: &Limits| Limits { xfail: Vec::new(), ..limits.clone() };
        let is_answer = match &self.realized {
            Realized::Passed(pass) if pass.status == Status::Ran && self.node != task.node => {
                let pass = Pass { status: Status::Cached, span: None, ..pass.clone() };
                return Some(Realized::Passed(pass));
            }
            Realized::Passed(pass) => job.policy == Policy::Cached || pass.status == Status::Ran,
            // With more time, memory or tries it might pass.
            Realized::Failed(_) => effort(&self.limits) == effort(&job.limits),
            Realized::Absent => task.held_back || task.barred,
            Realized::InputLost(_) | Realized::SourceChanged => false,
        };
        is_answer.then(|| self.realized.clone())
    }
}
