//! The states of a run's cells, and which of them wait for which.
//!
//! ```text
//! Unwanted -> Waiting -> Working -> Finished
//!                ^          |          |
//!                +----------+----------+
//! ```
//!
//! A cell goes back to `Waiting` if an input changes under it, if more is demanded of it than a
//! look-up, or if the bytes of its output prove to be lost.

use std::collections::VecDeque;

use super::CellResult;
use crate::model::event::Status;
use crate::plan::NodeId;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Demand {
    #[default]
    None,
    /// Only a cell that cannot run here needs it, so it is worth a look-up but not a build.
    Lookup,
    Build,
}

#[derive(Default)]
enum State {
    /// Nothing in this run needs it.
    #[default]
    Unwanted,
    /// So many of its inputs have not finished. With none, it is in `Cells::ready`.
    Waiting(usize),
    /// Its tasks are out, or a thread is finding out what they are.
    Working,
    /// It has its result, good or bad.
    Finished(Box<CellResult>),
}

#[derive(Default)]
pub(super) struct Cell {
    state: State,
    waiters: Vec<NodeId>,
    pub(super) demand: Demand,
    pub(super) selected: bool,
    /// No plain result was found, so it runs emulated or incrementally.
    pub(super) falls_back: bool,
    /// How often its output has been made again.
    pub(super) generation: u8,
}

#[derive(Default)]
pub(super) struct Cells {
    cells: Vec<Cell>,
    pub(super) ready: VecDeque<NodeId>,
    pub(super) wanted: usize,
    pub(super) finished: usize,
}

impl Cells {
    pub(super) fn grow_to(&mut self, count: usize) {
        self.cells.resize_with(count, Cell::default);
    }

    pub(super) fn result(&self, id: NodeId) -> Option<&CellResult> {
        match &self[id].state {
            State::Finished(result) => Some(result),
            _ => None,
        }
    }

    /// Raises the demand for cells and for all that they need. `inputs_of` gives a cell's inputs.
    pub(super) fn want(
        &mut self,
        mut ahead: Vec<(NodeId, Demand)>,
        inputs_of: impl Fn(&Self, NodeId) -> Vec<NodeId>,
    ) {
        while let Some((id, demand)) = ahead.pop() {
            if self[id].demand >= demand {
                continue;
            }
            self[id].demand = demand;
            match &self[id].state {
                State::Unwanted => {
                    self.wanted += 1;
                    self.restart(id);
                }
                // It was only looked up.
                State::Finished(result) if result.is_blank() => self.restart(id),
                _ => {}
            }
            ahead.extend(inputs_of(self, id).into_iter().map(|input| (input, demand)));
        }
        // In the order of the graph, in which inputs come first.
        self.ready.make_contiguous().sort_unstable();
    }

    /// Makes a ready cell `Working`, or has it wait for those of `inputs` that have not finished.
    pub(super) fn start(&mut self, id: NodeId, inputs: Vec<NodeId>) -> bool {
        let mut open = 0;
        for input in inputs {
            if self.result(input).is_none() {
                self[input].waiters.push(id);
                open += 1;
            }
        }
        self[id].state = if open == 0 { State::Working } else { State::Waiting(open) };
        open == 0
    }

    pub(super) fn finish(&mut self, id: NodeId, result: CellResult) {
        self.finished += usize::from(self.result(id).is_none());
        self[id].state = State::Finished(Box::new(result));
        for waiter in std::mem::take(&mut self[id].waiters) {
            if let State::Waiting(open) = &mut self[waiter].state {
                *open -= 1;
                if *open == 0 {
                    self.ready.push_back(waiter);
                }
            }
        }
    }

    /// Has a cell start again, whatever it had come to.
    pub(super) fn restart(&mut self, id: NodeId) {
        self.finished -= usize::from(self.result(id).is_some());
        self[id].state = State::Waiting(0);
        self.ready.push_back(id);
    }

    /// By node; `None` for a cell that the run had no need of.
    pub(super) fn into_results(self) -> Vec<Option<Box<CellResult>>> {
        let result = |Cell { state, demand, selected, .. }| match state {
            State::Finished(it) if demand == Demand::Lookup && !selected && it.is_blank() => None,
            State::Finished(result) => Some(result),
            State::Unwanted => None,
            _ => Some(Box::new(CellResult::new(Status::Skipped))),
        };
        self.cells.into_iter().map(result).collect()
    }
}

impl std::ops::Index<NodeId> for Cells {
    type Output = Cell;

    fn index(&self, id: NodeId) -> &Cell {
        &self.cells[id.index()]
    }
}

impl std::ops::IndexMut<NodeId> for Cells {
    fn index_mut(&mut self, id: NodeId) -> &mut Cell {
        &mut self.cells[id.index()]
    }
}
