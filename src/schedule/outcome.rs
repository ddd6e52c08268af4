//! How cells and whole runs end.

use std::sync::Arc;

use super::Scheduler;
use super::cells::{Demand, State};
use crate::model::derivation::Derivation;
use crate::model::diagnostic::Diagnostic;
use crate::model::digest::Digest;
use crate::model::event::Status;
use crate::model::fault::{Blame, Fault};
use crate::model::tree::Node;
use crate::plan::{self, Blocked, Edge, Graph, Input, NodeId, Selected};
use crate::results::Judged;
use crate::results::diff::Summary;
use crate::source::Revision;
use crate::store::{Hit, Store};

/// How one cell ended.
#[derive(Clone, Debug)]
pub(crate) struct Settled {
    pub(crate) status: Status,
    pub(crate) key: Option<Digest>,
    /// A failed cell may have one too: what it left.
    pub(crate) output: Option<Digest>,
    /// Where the output and the logs are: one for each shard, failures too.
    pub(crate) hits: Vec<Hit>,
    /// How long it took whoever ran it.
    pub(crate) seconds: f64,
    /// When this run's work on it began and ended, in seconds from the run's start.
    pub(crate) span: Option<(f64, f64)>,
    pub(crate) tests: Option<Judged>,
    /// A diff has one even if some of its partitions failed.
    pub(crate) summary: Option<Arc<Summary>>,
    /// A cell with a fault can still be usable, as a diff is whose gate has tripped.
    pub(crate) fault: Option<Fault>,
    /// For an unplaced cell, what this host lacks.
    pub(crate) needs: Vec<String>,
    /// For a skipped or pending cell, the input that has no result.
    pub(crate) because: Option<NodeId>,
    pub(crate) revision: Option<Revision>,
    pub(crate) tainted: bool,
    /// Those of its tasks, with their names; kept only when the run was to look at them.
    pub(crate) derivations: Vec<(String, Arc<Derivation>)>,
}

impl Settled {
    pub(crate) fn new(status: Status) -> Self {
        Self {
            status,
            key: None,
            output: None,
            hits: Vec::new(),
            seconds: 0.0,
            span: None,
            tests: None,
            summary: None,
            fault: None,
            needs: Vec::new(),
            because: None,
            revision: None,
            tainted: false,
            derivations: Vec::new(),
        }
    }

    pub(crate) fn failed(fault: Fault) -> Self {
        match fault.blame {
            Blame::Interrupt => Self::new(Status::Skipped),
            _ => Self { fault: Some(fault), ..Self::new(Status::Failed) },
        }
    }

    pub(crate) fn of(status: Status, hit: Hit) -> Self {
        let (key, output, seconds) = (Some(hit.key), Some(hit.output), hit.seconds);
        Self { key, output, seconds, hits: vec![hit], ..Self::new(status) }
    }

    /// The output, if other steps may build on it.
    pub(crate) fn usable(&self) -> Option<Digest> {
        self.output
            .filter(|_| matches!(self.status, Status::Ran | Status::Cached | Status::Fetched))
    }

    pub(crate) fn host(&self) -> Option<&str> {
        self.hits.first().map(|hit| hit.builder.as_str())
    }
}

pub(crate) struct Run {
    pub(crate) graph: Graph,
    /// By node; nothing for a node that the run had no need of.
    pub(crate) cells: Vec<Option<Box<Settled>>>,
    pub(crate) selected: Vec<Selected>,
    /// Targets whose cells are unknown, because the step that lists an axis has no result.
    pub(crate) blocked: Vec<Blocked>,
    /// What went wrong that is no cell's result.
    pub(crate) faults: Vec<Fault>,
    /// A mistake that showed only once an axis was listed.
    pub(crate) recipe_error: Option<Diagnostic>,
    pub(crate) seconds: f64,
}

impl Run {
    pub(crate) fn cell(&self, id: NodeId) -> Option<&Settled> {
        self.cells.get(id.index())?.as_deref()
    }

    /// In an order in which inputs come first.
    pub(crate) fn settled(&self) -> impl Iterator<Item = (NodeId, &plan::Node, &Settled)> {
        let cells = (0..).map(NodeId).zip(&self.graph.nodes).zip(&self.cells);
        cells.filter_map(|((id, node), settled)| Some((id, node, settled.as_deref()?)))
    }

    /// The folder that a layer of a root came to.
    pub(crate) fn layer(&self, store: &Store, layer: &Input) -> Result<Digest, Fault> {
        let node = |edge: &Edge| {
            let output = self.cell(edge.node).and_then(Settled::usable);
            let output = output.ok_or_else(|| {
                Fault::machine(format!("`{}` has no output", self.graph.label(edge)))
            })?;
            Ok::<_, Fault>(store.node_at(output, &edge.sub_path)?)
        };
        match layer {
            Input::Gather(entries) => {
                let entries = entries.iter().map(|(path, edge)| Ok((&path[..], node(edge)?)));
                Ok(super::inputs::gather(store, entries.collect::<Result<_, Fault>>()?)?)
            }
            Input::One(edge) => match node(edge)? {
                Node::Dir(digest) => Ok(digest),
                _ => Err(Fault::step(format!("`{}` is not a folder", self.graph.label(edge)))),
            },
        }
    }

    /// The heaviest blame of all that went wrong.
    pub(crate) fn blame(&self) -> Option<Blame> {
        let of_cells = self.settled().filter_map(|(_, _, settled)| settled.fault.as_ref());
        let blames = of_cells.chain(&self.faults).map(|fault| fault.blame);
        blames.chain(self.recipe_error.as_ref().map(|_| Blame::User)).max()
    }
}

impl Scheduler<'_> {
    pub(super) fn finish(mut self) -> Run {
        if self.cx.events.is_interrupted() {
            self.faults.push(Fault::interrupted());
        }
        if !self.stopping && !matches!(self.goal, super::Goal::Look) {
            let fault = self.placement_fault();
            self.faults.extend(fault);
        }
        let cells = self.cells.into_iter().map(|cell| match cell.state {
            State::Settled(settled)
                if cell.demand == Demand::Lookup
                    && !cell.selected
                    && settled.usable().is_none()
                    && settled.fault.is_none() =>
            {
                None
            }
            State::Settled(settled) => Some(settled),
            State::Unwanted => None,
            _ => Some(Box::new(Settled::new(Status::Skipped))),
        });
        Run {
            cells: cells.collect(),
            graph: self.planner.into_graph(),
            selected: self.planned.selected,
            blocked: self.planned.blocked,
            faults: self.faults,
            recipe_error: self.recipe_error,
            seconds: self.began.elapsed().as_secs_f64(),
        }
    }

    /// Unplaced cells are normal in a matrix that spans many hosts. These are the cases that are not.
    fn placement_fault(&self) -> Option<Fault> {
        let is_unplaced =
            |id: NodeId| self.result(id).is_some_and(|settled| settled.status == Status::Unplaced);
        let selected = || self.planned.selected.iter();
        let needed = (0..self.cells.len() as u32)
            .map(NodeId)
            .find(|&id| self.cells[id.index()].demand == Demand::Build && is_unplaced(id));
        let (id, why) = if let Some(id) = needed {
            (id, "another step needs it")
        } else if let Some(one) = selected().find(|one| one.fully_named && is_unplaced(one.node)) {
            (one.node, "it was asked for by name")
        } else {
            let first = selected().find(|one| is_unplaced(one.node))?.node;
            if self.cx.options.require_all {
                (first, "--require-all was given")
            } else if selected().all(|one| is_unplaced(one.node)) {
                (first, "no other cell could run")
            } else {
                return None;
            }
        };
        let (label, needs) = (self.graph()[id].label(), self.result(id)?.needs.join(", "));
        if self.on_farm(id).is_some() {
            let fault = format!("`{label}` needs {needs}, which no worker has, and {why}");
            return Some(Fault::machine(fault).help("`frit farm status` lists the workers"));
        }
        let fault =
            Fault::machine(format!("`{label}` needs {needs}, which this host lacks, and {why}"));
        Some(fault.help("`--label` says what this host offers; `--cache` can supply what another host has built"))
    }
}
