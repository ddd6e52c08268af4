//! The life of a cell: wanted, waiting for its inputs, working, settled, and sometimes opened again.

use super::tasks::{Outcome, Task};
use super::{Goal, Scheduler, Settled};
use crate::model::event::{Event, Status};
use crate::model::fault::Fault;
use crate::plan::{Input, NodeId, Work};
use crate::recipe::Kind;

/// What this run has stored is pinned, so a cell that keeps losing its output has a sick disk.
const MAX_REOPENINGS: u8 = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Demand {
    #[default]
    None,
    /// Only a cell that cannot run here needs it, so it is worth a look-up but not a build.
    Lookup,
    Build,
}

type Ended = (std::sync::Arc<Task>, Outcome);

#[derive(Default)]
pub(super) enum State {
    #[default]
    Unwanted,
    Waiting {
        inputs: usize,
    },
    /// A job is finding out what its tasks are.
    Preparing,
    Working {
        tasks: Vec<Option<Box<Ended>>>,
        open: usize,
    },
    Settled(Box<Settled>),
}

#[derive(Default)]
pub(super) struct Cell {
    pub(super) state: State,
    pub(super) demand: Demand,
    pub(super) selected: bool,
    /// It can run here only emulated or incrementally, and no plain result was found.
    pub(super) has_no_plain_result: bool,
    waiters: Vec<NodeId>,
    reopenings: u8,
}

impl Cell {
    pub(super) fn is_awaited(&self) -> bool {
        !self.waiters.is_empty()
    }
}

impl Scheduler<'_> {
    pub(super) fn result(&self, id: NodeId) -> Option<&Settled> {
        match &self.cells[id.index()].state {
            State::Settled(settled) => Some(settled),
            _ => None,
        }
    }

    /// Takes on what the planner has added.
    pub(super) fn want_planned(&mut self) {
        self.cells.resize_with(self.graph().nodes.len(), Cell::default);
        let planned = std::mem::take(&mut self.planned);
        let mut roots = Vec::new();
        for selected in planned.selected.iter().filter(|_| !matches!(self.goal, Goal::Lists)) {
            self.cells[selected.node.index()].selected = true;
            let runs_here = self.lacks(selected.node).is_empty();
            let demand = if runs_here { Demand::Build } else { Demand::Lookup };
            roots.push((selected.node, demand));
            // A pushed output is no use to a runner without its runtime.
            let runtime =
                self.graph()[selected.node].runtime().iter().filter(|_| self.cx.options.push);
            roots.extend(runtime.flat_map(Input::edges).map(|edge| (edge.node, demand)));
        }
        roots.extend(self.order_deliveries(&planned).into_iter().map(|id| (id, Demand::Build)));
        self.planned = planned;
        self.want(roots);
    }

    pub(super) fn want(&mut self, mut ahead: Vec<(NodeId, Demand)>) {
        let mut opened = Vec::new();
        while let Some((id, demand)) = ahead.pop() {
            let cell = &mut self.cells[id.index()];
            if cell.demand >= demand {
                continue;
            }
            cell.demand = demand;
            match &cell.state {
                State::Unwanted => self.wanted += 1,
                State::Settled(settled)
                    if settled.usable().is_none() && settled.fault.is_none() =>
                {
                    self.settled -= 1
                }
                _ => {
                    ahead.extend(self.inputs_of(id).into_iter().map(|input| (input, demand)));
                    continue;
                }
            }
            cell.state = State::Preparing;
            opened.push(id);
            ahead.extend(self.inputs_of(id).into_iter().map(|input| (input, demand)));
        }
        opened.sort_unstable();
        for id in opened {
            if self.await_inputs(id) {
                self.ready.push_back(id);
            }
        }
    }

    /// None for a cell whose result cannot depend on them.
    fn inputs_of(&self, id: NodeId) -> Vec<NodeId> {
        if self.stand_in(id).is_some() || self.has_no_key_here(id) {
            return Vec::new();
        }
        self.graph()[id].dependencies()
    }

    fn stand_in(&self, id: NodeId) -> Option<&crate::store::Hit> {
        let stand_ins = &self.cx.options.stand_ins;
        if stand_ins.is_empty() { None } else { stand_ins.get(&self.graph()[id].label()) }
    }

    /// True if there is nothing to wait for.
    fn await_inputs(&mut self, id: NodeId) -> bool {
        let mut inputs = 0;
        for input in self.inputs_of(id) {
            if self.result(input).is_none() {
                self.cells[input.index()].waiters.push(id);
                inputs += 1;
            }
        }
        self.cells[id.index()].state = State::Waiting { inputs };
        inputs == 0
    }

    pub(super) fn start(&mut self, id: NodeId) {
        // An input may have been opened again since this cell became ready.
        if self.stopping || !self.await_inputs(id) {
            return;
        }
        self.cells[id.index()].state = State::Preparing;
        if let Some(hit) = self.stand_in(id) {
            return self.settle(id, Settled::of(Status::Fetched, hit.clone()));
        }
        match self.graph()[id].work.clone() {
            Work::Source(_) | Work::Packages(_) => self.start_source(id),
            Work::Script(script) => self.start_script(id, &script),
            Work::Diff(diff) => self.start_diff(id, &diff),
        }
    }

    /// Asks for tasks on the cell's behalf. `conclude` is called once all have an outcome.
    pub(super) fn work_on(&mut self, id: NodeId, tasks: Vec<Task>) {
        self.cells[id.index()].state =
            State::Working { tasks: vec![None; tasks.len()], open: tasks.len() };
        for (index, task) in tasks.into_iter().enumerate() {
            self.submit(index, task.into());
        }
    }

    pub(super) fn task_ended(
        &mut self,
        index: usize,
        task: std::sync::Arc<Task>,
        outcome: Outcome,
    ) {
        let id = task.node;
        self.remember(&task, &outcome);
        let State::Working { tasks, open } = &mut self.cells[id.index()].state else { return };
        tasks[index] = Some(Box::new((task, outcome)));
        *open -= 1;
        if *open > 0 {
            return;
        }
        let ended: Vec<_> = std::mem::take(tasks).into_iter().flatten().map(|it| *it).collect();
        // More may be demanded of the cell now than when it asked.
        let may_run = self.may_run(id);
        let mut again = false;
        for (task, outcome) in &ended {
            match outcome {
                Outcome::Lost(input, output) => self.reopen(*input, *output),
                Outcome::Stale => {}
                Outcome::Absent if may_run && task.held_back => {}
                _ => continue,
            }
            again = true;
        }
        if !again {
            return self.conclude(id, ended);
        }
        let is_source = matches!(self.graph()[id].kind, Kind::Source | Kind::Packages);
        let cell = &mut self.cells[id.index()];
        cell.reopenings += u8::from(is_source);
        if cell.reopenings > MAX_REOPENINGS {
            return self.settle(
                id,
                Settled::failed(Fault::machine("it keeps changing while it is being read")),
            );
        }
        self.start_again(id);
    }

    pub(super) fn conclude(&mut self, id: NodeId, ended: Vec<Ended>) {
        let mut settled = match self.graph()[id].work.clone() {
            Work::Source(_) | Work::Packages(_) => super::source::conclude(&ended),
            Work::Script(_) if self.sought_plain_in_vain(id, &ended) => {
                return self.start_again(id);
            }
            Work::Script(script) => {
                let settled = self.conclude_script(id, &script.spec, &ended);
                if let Some(check) = self.second_build(id, &ended[0].0, &settled) {
                    return self.work_on(id, vec![check]);
                }
                settled
            }
            Work::Diff(diff) => match self.conclude_diff(id, &diff.spec, &ended) {
                Some(settled) => settled,
                None => return,
            },
        };
        if matches!(self.goal, Goal::Look | Goal::Inputs) {
            settled.derivations = ended
                .iter()
                .map(|(task, _)| (task.label.clone(), task.derivation.clone()))
                .collect();
        }
        self.settle(id, settled);
    }

    /// Whether the run's goal lets this cell do any work.
    pub(super) fn may_run(&self, id: NodeId) -> bool {
        let cell = &self.cells[id.index()];
        match self.goal {
            Goal::Look => false,
            Goal::Inputs if cell.selected => false,
            _ => cell.demand == Demand::Build,
        }
    }

    pub(super) fn settle(&mut self, id: NodeId, settled: Settled) {
        let Some(settled) = self.unless_a_worker_joins(id, settled) else { return };
        // Of a fetched source only the record has come, and a line would read as a download.
        let is_source = matches!(self.graph()[id].kind, Kind::Source | Kind::Packages);
        if matches!(
            (settled.status, is_source),
            (Status::Ran | Status::Failed, _) | (Status::Fetched, false)
        ) && !matches!(self.goal, Goal::Look)
        {
            let tests = settled.tests.as_ref().map(|judged| judged.counts.to_string());
            let detail = settled.fault.as_ref().map(Fault::to_string).or(tests).unwrap_or_default();
            let (label, status, seconds) =
                (&self.graph()[id].label(), settled.status, settled.seconds);
            self.cx.events.send(Event::Finished { label, status, seconds, detail: &detail });
        }
        if settled.fault.is_some() && self.cx.options.fail_fast {
            self.stop();
        }
        let cell = &mut self.cells[id.index()];
        cell.state = State::Settled(Box::new(settled));
        self.settled += 1;
        for waiter in std::mem::take(&mut cell.waiters) {
            if let State::Waiting { inputs } = &mut self.cells[waiter.index()].state {
                *inputs -= 1;
                if *inputs == 0 {
                    self.ready.push_back(waiter);
                }
            }
        }
        self.deliveries.wake(id);
    }

    pub(super) fn start_again(&mut self, id: NodeId) {
        self.cells[id.index()].state = State::Waiting { inputs: 0 };
        self.ready.push_back(id);
    }

    /// Makes a cell again, because the bytes of its `output` are neither here nor in any cache.
    pub(super) fn reopen(&mut self, id: NodeId, output: crate::model::digest::Digest) {
        // Someone else may have found out first.
        let Some(settled) = self.result(id).filter(|settled| settled.usable() == Some(output))
        else {
            return;
        };
        let keys: Vec<_> = settled.hits.iter().map(|hit| hit.key).collect();
        let (label, was_fetched) =
            (self.graph()[id].label(), settled.hits.iter().any(|hit| hit.signer.is_some()));
        self.settled -= 1;
        self.cells[id.index()].reopenings += 1;
        if self.stand_in(id).is_some() || self.cells[id.index()].reopenings > MAX_REOPENINGS {
            let fault = Fault::machine("its files are neither in the store nor in a cache");
            return self.settle(id, Settled::failed(fault));
        }
        if was_fetched {
            self.cx
                .events
                .warn(format!("no cache has all the files of `{label}`, so it is made again"));
        }
        for key in keys.into_iter().chain(self.keys_sent_to_farm(id)) {
            self.forget_task(key);
        }
        self.start_again(id);
    }
}
