//! Growing the graph towards a set of targets.

use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};

use super::bind::{Binding, lists_itself};
use super::expand::Expansion;
use super::graph::{Edge, Graph, NodeId};
use super::published::{Published, identity};
use super::select::{Awaited, Instance, List, ListId, Lists, Selection, Selector, State};
use super::target::{Blocked, Listing, Progress, Selected, Target};
use super::{check, node};
use crate::model::diagnostic::{Diagnostic, Result};
use crate::model::tree::TreePath;
use crate::recipe::{Cell, MAX_CELLS, Project, Step, StepId, too_many_cells};

/// A thousand cells that each gather a million would otherwise take all memory.
const MAX_EDGES: usize = 10_000_000;

pub(crate) struct Planner<'p> {
    project: &'p Project,
    graph: Graph,
    states: HashMap<Instance, State>,
    lists: Lists,
    edges: usize,
    /// The nodes that channels supply, by their [`identity`].
    published: HashMap<String, NodeId>,
}

/// What one pass over the targets found.
#[derive(Default)]
struct Pass {
    /// Whether each was named in full.
    selected: IndexMap<(NodeId, TreePath), bool, RandomState>,
    blocked: IndexMap<(StepId, Cell), ListId>,
}

impl<'p> Planner<'p> {
    /// Checks every step of the project, whether or not a target will need it.
    pub(crate) fn new(project: &'p Project) -> Result<Self> {
        Self::with_published(project, &[])
    }

    /// Like `new`, but takes the `published` cells as they are, and leaves their steps unchecked.
    pub(crate) fn with_published(project: &'p Project, published: &[Published]) -> Result<Self> {
        // Steps that name each other need not be a cycle: stage 2 of a compiler names stage 1. Only their cells show it.
        let mut trial = Self::unchecked(project, published);
        for step in check::check(project, published)? {
            for instance in trial.selector().select(&Binding::all(project, step))?.cells {
                let _planned_or_blocked = trial.plan(&instance)?;
            }
        }
        trial.plan_lacking_lists()?;
        Ok(Self::unchecked(project, published))
    }

    pub(super) fn unchecked(project: &'p Project, published: &[Published]) -> Self {
        let identities = published.iter().map(|one| identity(&one.name, &one.cell));
        Self {
            project,
            graph: Graph { nodes: published.iter().map(Published::node).collect() },
            states: HashMap::default(),
            lists: Lists::default(),
            edges: 0,
            published: identities.zip((0..).map(NodeId)).collect(),
        }
    }

    pub(super) fn selector(&mut self) -> Selector<'_> {
        let Self { project, graph, states, lists, .. } = self;
        Selector { project, graph, states, lists, nesting: 0 }
    }

    pub(crate) fn into_graph(self) -> Graph {
        self.graph
    }

    pub(crate) fn graph(&self) -> &Graph {
        &self.graph
    }

    /// Answers for an edge of [`Progress::waiting_for`].
    pub(crate) fn supply(&mut self, edge: &Edge, listing: Listing) {
        self.lists.supplied.insert(edge.clone(), listing);
    }

    /// Plans all of the targets that the listings supplied so far allow.
    pub(crate) fn advance(&mut self, targets: &[Target]) -> Result<Progress> {
        self.states.retain(|_, state| matches!(state, State::Planned(_)));
        self.lists.lacking.clear();
        let mut pass = Pass::default();
        for target in targets {
            self.plan_target(target, &mut pass)?;
        }
        let causes = self.plan_lacking_lists()?;
        let waiting_for: IndexSet<&Edge> =
            causes.values().filter(|edge| !self.lists.supplied.contains_key(edge)).collect();
        let selected = |((node, sub_path), fully_named)| Selected { node, sub_path, fully_named };
        let blocked = |((step, cell), list): (_, ListId)| {
            let Step { name, kind, .. } = self.project.step(step);
            Blocked { name: Arc::clone(name), cell, kind: *kind, on: causes[&list].clone() }
        };
        Ok(Progress {
            selected: pass.selected.into_iter().map(selected).collect(),
            blocked: pass.blocked.into_iter().map(blocked).collect(),
            waiting_for: waiting_for.into_iter().cloned().collect(),
        })
    }

    fn plan_target(&mut self, target: &Target, pass: &mut Pass) -> Result<()> {
        let project = self.project;
        match target {
            Target::Kind(kind) => {
                project.steps().filter(|(_, step)| step.kind == *kind).try_for_each(|(id, _)| {
                    let binding = Binding::all(project, id);
                    let selection = self.selector().select(&binding)?;
                    self.plan_selection(&binding, selection, (&TreePath::default(), false), pass)
                })
            }
            Target::Reference(reference) => {
                let binding = Binding::of_target(project, reference)?;
                let selection = self.selector().select_some(&binding)?;
                let named = (&reference.sub_path, binding.is_single());
                self.plan_selection(&binding, selection, named, pass)
            }
        }
    }

    fn plan_selection(
        &mut self,
        binding: &Binding,
        selection: Selection,
        (sub_path, fully_named): (&TreePath, bool),
        pass: &mut Pass,
    ) -> Result<()> {
        for instance in &selection.cells {
            match self.plan(instance)? {
                Ok(node) => {
                    *pass.selected.entry((node, sub_path.clone())).or_default() |= fully_named
                }
                Err(list) => {
                    pass.blocked.insert((binding.step, instance.cell(self.project)), list);
                }
            }
        }
        for (first, list) in selection.blocked {
            pass.blocked.insert((binding.step, binding.cell(self.project, &first)), list);
        }
        Ok(())
    }

    /// Plans the cells that write the lacking lists, and tells for each list which output it waits for:
    /// its own, or that of a list which its cell lacks in turn.
    fn plan_lacking_lists(&mut self) -> Result<IndexMap<ListId, Edge>> {
        let mut outcomes = IndexMap::new();
        while let Some(&id) = self.lists.lacking.get_index(outcomes.len()) {
            let List { instance, sub_path, .. } = self.lists.get(id).clone();
            outcomes.insert(id, self.plan(&instance)?.map(|node| Edge { node, sub_path }));
        }
        let cause = |mut id: ListId| {
            for _ in 0..outcomes.len() {
                match &outcomes[&id] {
                    Ok(edge) => return Ok(edge.clone()),
                    Err(next) => id = *next,
                }
            }
            Err(lists_itself(&self.lists.get(id).axis))
        };
        outcomes.keys().map(|&id| Ok((id, cause(id)?))).collect()
    }

    /// The node of a cell, or the list that it waits for. Depth first, on a stack of its own: a chain can be long.
    fn plan(&mut self, instance: &Instance) -> Result<Awaited<NodeId>> {
        let mut stack: Vec<(Expansion, Vec<NodeId>)> = Vec::new();
        let mut next = instance.clone();
        loop {
            let mut outcome = match self.state_of(&next) {
                Some(State::Planned(node)) => Some(Ok(node)),
                Some(State::Blocked(list)) => Some(Err(list)),
                Some(State::Open) => return Err(self.cycle(&stack, &next)),
                None => {
                    stack.push((self.open(next)?, Vec::new()));
                    None
                }
            };
            // Hand the outcome up, closing each cell whose children are all done.
            next = loop {
                let Some((expansion, ids)) = stack.last_mut() else {
                    return Ok(outcome.expect("the stack is empty only after an outcome"));
                };
                if let Some(outcome) = outcome {
                    expansion.blocked = expansion.blocked.or(outcome.err());
                    // A blocked cell is never assembled, so any id will do to keep the count.
                    ids.push(outcome.unwrap_or(NodeId(0)));
                }
                if let Some(child) = expansion.children.get(ids.len()) {
                    break child.clone();
                }
                outcome = Some(self.close(expansion, ids)?);
                stack.pop();
            };
        }
    }

    fn state_of(&self, instance: &Instance) -> Option<State> {
        let published = (!self.published.is_empty()).then(|| {
            let name = &self.project.step(instance.step).name;
            self.published.get(&identity(name, &instance.cell(self.project))).copied()
        });
        published.flatten().map(State::Planned).or_else(|| self.states.get(instance).copied())
    }

    fn open(&mut self, instance: Instance) -> Result<Expansion> {
        if self.states.len() >= MAX_CELLS {
            return Err(too_many_cells().at(self.project.step(instance.step).span_of("matrix")));
        }
        let expansion = Expansion::of(&mut self.selector(), &instance)?;
        self.states.insert(instance, State::Open);
        Ok(expansion)
    }

    fn close(&mut self, expansion: &Expansion, ids: &[NodeId]) -> Result<Awaited<NodeId>> {
        let outcome = match expansion.blocked {
            Some(list) => Err(list),
            None => Ok(self.add_node(expansion, ids)?),
        };
        let state = outcome.map_or_else(State::Blocked, State::Planned);
        self.states.insert(expansion.instance.clone(), state);
        Ok(outcome)
    }

    fn add_node(&mut self, expansion: &Expansion, ids: &[NodeId]) -> Result<NodeId> {
        self.edges += ids.iter().map(|&id| 1 + self.graph[id].runtime().len()).sum::<usize>();
        if self.edges > MAX_EDGES {
            let error = "the cells of this project name each other more than 10,000,000 times";
            let help = "gather the cells once, in a step of their own, and name that step";
            let step = self.project.step(expansion.instance.step);
            return Err(step.span.error(error).help(help));
        }
        let node = node::assemble(self.project, &self.graph, expansion, ids)?;
        self.graph.nodes.push(node);
        Ok(NodeId(self.graph.nodes.len() as u32 - 1))
    }

    fn cycle(&self, stack: &[(Expansion, Vec<NodeId>)], again: &Instance) -> Diagnostic {
        const SHOWN: usize = 20;
        let start =
            stack.iter().position(|(expansion, _)| expansion.instance == *again).unwrap_or(0);
        let members = &stack[start..];
        let name = again.label(self.project);
        let label = |(expansion, _): &(Expansion, _)| expansion.instance.label(self.project);
        let mut path: Vec<String> = members.iter().take(SHOWN).map(label).collect();
        path.extend((members.len() > SHOWN).then(|| format!("({} more)", members.len() - SHOWN)));
        let error = Diagnostic::new(format!("`{name}` depends on itself"))
            .note(format!("the cycle is {} -> {name}", path.join(" -> ")));
        match stack.last() {
            Some((last, ids)) => error.at(&last.link_to(ids.len()).span),
            None => error,
        }
    }
}
