//! Questions about a cell: where it can run, whether it may, and what its tasks start as.

use std::sync::Arc;

use super::cells::{Cells, Demand};
use super::task::{SharedExecutor, Task, requirements};
use super::{CellResult, Context, Goal};
use crate::exec::{Job, Policy, Requirements};
use crate::farm::{Farm, FarmExecutor, WorkerFilter};
use crate::model::derivation::Derivation;
use crate::model::event::Status;
use crate::model::fault::Fault;
use crate::plan::{self, Graph, NodeId, Selected, Work};
use crate::realize::{Request, Sharing};
use crate::recipe::Kind;
use crate::store::Hit;

/// The state of a run, to read.
#[derive(Clone, Copy)]
pub(super) struct View<'s, 'a> {
    pub(super) cx: &'a Context<'a>,
    pub(super) goal: Goal<'a>,
    pub(super) graph: &'s Graph,
    pub(super) cells: &'s Cells,
}

impl<'s, 'a> View<'s, 'a> {
    pub(super) fn result(self, id: NodeId) -> Option<&'s CellResult> {
        self.cells.result(id)
    }

    pub(super) fn script(self, id: NodeId) -> Option<&'s plan::Script> {
        if let Work::Script(script) = &self.graph[id].work { Some(script) } else { None }
    }

    /// Empty for a cell whose result cannot depend on its inputs.
    pub(super) fn inputs_of(self, id: NodeId) -> Vec<NodeId> {
        if self.stand_in(id).is_some() || self.has_no_key_here(id) {
            return Vec::new();
        }
        self.graph[id].dependencies_if(self.is_under_wine(id))
    }

    /// Whether this host runs the cell in the project's emulator.
    pub(super) fn is_under_wine(self, id: NodeId) -> bool {
        let script = self.script(id).filter(|script| script.spec.has_emulator);
        script.is_some_and(|script| script.spec.system != self.cx.host.system)
            && self.on_farm(id).is_none()
            && self.lacks(id).is_empty()
    }

    pub(super) fn stand_in(self, id: NodeId) -> Option<&'a Hit> {
        let stand_ins = &self.cx.options.stand_ins;
        if stand_ins.is_empty() { None } else { stand_ins.get(&self.graph[id].label()) }
    }

    /// The farm that runs the cell's script, and the workers that will do. `fetch` steps stay here,
    /// with the network and the lock, and so does a step that the user is about to enter.
    pub(super) fn on_farm(self, id: NodeId) -> Option<(&'a Farm<'a>, WorkerFilter)> {
        let (farm, spec, kind) = (self.cx.farm?, &self.script(id)?.spec, self.graph[id].kind);
        let is_entered = matches!(self.goal, Goal::Inputs) && self.cells[id].selected;
        let wanted = Requirements { labels: spec.requires.clone(), ..requirements(kind, spec) };
        let filter = WorkerFilter::of(&wanted, farm.options.emulate);
        (kind != Kind::Fetch && !is_entered).then_some((farm, filter))
    }

    pub(super) fn farm_executor(
        self,
        farm: &'a Farm<'a>,
        filter: WorkerFilter,
    ) -> SharedExecutor<'a> {
        Arc::new(FarmExecutor {
            farm,
            store: self.cx.store,
            project: &self.cx.project.name,
            filter,
        })
    }

    /// What this host lacks for the cell, or what the farm's workers do.
    pub(super) fn lacks(self, id: NodeId) -> Vec<String> {
        match (self.on_farm(id), self.script(id)) {
            (Some((farm, filter)), _) => farm.lacks(&filter),
            (_, Some(script)) => {
                self.cx.host.lacks(&requirements(self.graph[id].kind, &script.spec))
            }
            _ => Vec::new(),
        }
    }

    /// A key that holds facts of the host can be known only on a host that could run the step.
    pub(super) fn has_no_key_here(self, id: NodeId) -> bool {
        let Some(plan::Script { spec, .. }) = self.script(id) else { return false };
        let has_facts = spec.host_cpu
            || spec.system.is_windows()
            || !(spec.devices.is_empty() && spec.profiles.is_empty());
        (has_facts || self.graph[id].kind == Kind::Bench)
            && match self.on_farm(id) {
                // Its inputs are of use only if it is to be sent.
                Some(_) => self.cells[id].demand < Demand::Build,
                None => !self.lacks(id).is_empty(),
            }
    }

    /// Whether the run's goal lets this cell do any work.
    pub(super) fn may_run(self, id: NodeId) -> bool {
        match self.goal {
            Goal::Look => false,
            Goal::Inputs if self.cells[id].selected => false,
            _ => self.cells[id].demand == Demand::Build,
        }
    }

    /// Why the cell's script may not run in this run, though a host could run it.
    pub(super) fn refusal(self, id: NodeId) -> Option<Fault> {
        let (node, options) = (&self.graph[id], self.cx.options);
        if !options.no_build.is_empty() && options.no_build.is_match(&*node.name) {
            let fault =
                Fault::machine("no trusted cache has it, and --no-build forbids running it here");
            return Some(fault.help("check `--cache` and `--trust`; `frit why` compares its key with the last one that was built"));
        }
        (node.kind == Kind::Fetch && options.offline)
            .then(|| Fault::machine("it needs the network, and --offline was given"))
    }

    /// A task with all that a look-up needs. It gets its inputs and limits only after a miss.
    pub(super) fn task(
        self,
        id: NodeId,
        derivation: Derivation,
        executor: SharedExecutor<'a>,
    ) -> Task<'a> {
        let (options, node) = (self.cx.options, &self.graph[id]);
        let sharing = match self.goal {
            _ if derivation.is_tainted() => Sharing::None,
            Goal::Look => Sharing::Fetch,
            _ if options.push => Sharing::Push,
            _ => Sharing::Fetch,
        };
        let mut job = Job::new(node.label(), derivation);
        if options.rerun && self.cells[id].selected && !is_source(node.kind) {
            job.policy = Policy::Rerun;
        }
        let (request, held_back) = (Request::new(job, sharing), !self.may_run(id));
        let (index, origins, priority, barred) = Default::default();
        Task { node: id, index, request, executor, origins, priority, held_back, barred }
    }

    /// The partitions of the diffs that this run wants.
    pub(super) fn partitions(self) -> impl Iterator<Item = &'s plan::Partition> {
        (0..).map(NodeId).zip(&self.graph.nodes).flat_map(move |(id, node)| match &node.work {
            Work::Diff(diff) if self.cells[id].demand != Demand::None => &diff.partitions[..],
            _ => &[],
        })
    }

    /// Unplaced cells are normal in a matrix that spans many hosts. This finds one that is not.
    pub(super) fn placement_fault(self, selected: &[Selected]) -> Option<Fault> {
        let is_unplaced = |id| self.result(id).is_some_and(|it| it.status == Status::Unplaced);
        let needed = (0..self.graph.nodes.len() as u32)
            .map(NodeId)
            .find(|&id| self.cells[id].demand == Demand::Build && is_unplaced(id));
        let (id, why) = if let Some(id) = needed {
            (id, "another step needs it")
        } else if let Some(one) = selected.iter().find(|it| it.fully_named && is_unplaced(it.node))
        {
            (one.node, "it was asked for by name")
        } else {
            let first = selected.iter().find(|one| is_unplaced(one.node))?.node;
            if self.cx.options.require_all {
                (first, "--require-all was given")
            } else if selected.iter().all(|one| is_unplaced(one.node)) {
                (first, "no other cell could run")
            } else {
                return None;
            }
        };
        let (label, needs) = (self.graph[id].label(), self.result(id)?.needs.join(", "));
        if self.on_farm(id).is_some() {
            let fault = format!("`{label}` needs {needs}, which no worker has, and {why}");
            return Some(Fault::machine(fault).help("`frit farm status` lists the workers"));
        }
        let fault =
            Fault::machine(format!("`{label}` needs {needs}, which this host lacks, and {why}"));
        Some(fault.help("`--label` says what this host offers; `--cache` can supply what another host has built"))
    }
}

pub(super) fn is_source(kind: Kind) -> bool {
    matches!(kind, Kind::Source | Kind::Packages)
}
