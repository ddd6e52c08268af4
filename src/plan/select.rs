//! Listing the cells that a binding means, as far as the values of their axes are known.

use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};

use super::bind::{Binding, Holder, lists_itself};
use super::graph::{Edge, Graph, NodeId};
use super::target::Listing;
use crate::model::diagnostic::{Diagnostic, Result};
use crate::model::tree::TreePath;
use crate::recipe::{
    Axis, AxisValue, AxisValues, Cell, Domain, MAX_CELLS, Project, StepId, too_many_cells,
};

/// A listed axis may come from a step that has one itself, to this depth.
const MAX_NESTING: usize = 16;

/// One cell of one step, before it is a node.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Instance {
    pub step: StepId,
    pub values: Arc<[Arc<AxisValue>]>,
    /// For a diff, the values that its partitions must have.
    pub partitions: Cell,
}

impl Instance {
    pub(super) fn cell(&self, project: &Project) -> Cell {
        let own = project.step(self.step).cell(&self.values);
        if self.partitions.is_empty() {
            return own;
        }
        own.iter().chain(self.partitions.iter()).collect()
    }

    pub(super) fn label(&self, project: &Project) -> String {
        self.cell(project).label(&project.step(self.step).name)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum State {
    /// The cells that it names are being planned; to meet it again is a cycle.
    Open,
    /// It cannot be planned in this pass, for lack of a list.
    Blocked(ListId),
    Planned(NodeId),
}

/// The part of a cell's output that lists the values of an axis.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct List {
    pub instance: Instance,
    pub sub_path: TreePath,
    pub axis: Arc<Axis>,
}

/// A position in [`Lists`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct ListId(pub usize);

/// Something, or the list that it waits for.
pub(super) type Awaited<T> = Result<T, ListId>;

/// What is known of the lists that axes have asked for.
#[derive(Default)]
pub(super) struct Lists {
    /// With their values, once those are known.
    known: IndexMap<List, Option<Arc<AxisValues>>, RandomState>,
    pub supplied: HashMap<Edge, Listing>,
    /// The lists that this pass needed and did not have.
    pub lacking: IndexSet<ListId, RandomState>,
}

impl Lists {
    pub(super) fn get(&self, id: ListId) -> &List {
        self.known.get_index(id.0).expect("lists are never removed").0
    }
}

/// Selects cells, given the graph so far. It notes in `lists` which lists it lacked.
pub(super) struct Selector<'a> {
    pub project: &'a Project,
    pub graph: &'a Graph,
    pub states: &'a HashMap<Instance, State>,
    pub lists: &'a mut Lists,
    /// How many listed axes are being looked up, one for the other.
    pub nesting: usize,
}

#[derive(Default)]
pub(super) struct Selection {
    /// In matrix order.
    pub cells: Vec<Instance>,
    /// Where the next axis is not known yet: the values before it, and the list that is lacking.
    pub blocked: Vec<(Vec<Arc<AxisValue>>, ListId)>,
    /// A value that was asked for and that a list does not have. Another list of that axis may.
    missing: Option<(Arc<Axis>, String, Arc<AxisValues>)>,
    /// How many combinations have been started, beyond the first.
    forks: usize,
}

impl Selection {
    pub(super) fn is_empty(&self) -> bool {
        self.cells.is_empty() && self.blocked.is_empty()
    }

    /// Why `binding` selected nothing.
    pub(super) fn why_empty(&self, binding: &Binding, project: &Project) -> Diagnostic {
        match &self.missing {
            Some((axis, wrong, values)) => axis.no_such_value(wrong, values),
            None => binding.excluded(project),
        }
    }
}

impl Selector<'_> {
    /// Like [`Self::select`], for a reference that must mean something.
    pub(super) fn select_some(&mut self, binding: &Binding) -> Result<Selection> {
        let selection = self.select(binding)?;
        if selection.is_empty() {
            Err(selection.why_empty(binding, self.project))
        } else {
            Ok(selection)
        }
    }

    pub(super) fn select(&mut self, binding: &Binding) -> Result<Selection> {
        let mut selection = Selection::default();
        self.extend(binding, &mut Vec::new(), &mut selection)?;
        Ok(selection)
    }

    /// Adds the cells that start with `values`.
    fn extend(
        &mut self,
        binding: &Binding,
        values: &mut Vec<Arc<AxisValue>>,
        selection: &mut Selection,
    ) -> Result<()> {
        let step = self.project.step(binding.step);
        // Asked at every level, so that nothing is run to list the values of excluded cells.
        let value_at =
            |at| values.get(at).map(|value: &Arc<AxisValue>| &*value.name).or(binding.value_at(at));
        if step.excludes(value_at) {
            return Ok(());
        }
        let Some(axis) = step.axes.get(values.len()) else {
            let (values, partitions) = (values.as_slice().into(), binding.partitions.clone());
            selection.cells.push(Instance { step: binding.step, values, partitions });
            return Ok(());
        };
        let domain = match self.domain(Holder { project: self.project, step, values }, axis)? {
            Ok(domain) => domain,
            Err(list) => {
                selection.blocked.push((values.clone(), list));
                return Ok(());
            }
        };
        let wanted = binding.value_at(values.len());
        let range = match wanted.map(|wanted| (wanted, domain.get_index_of(wanted))) {
            None => 0..domain.len(),
            Some((_, Some(index))) => index..index + 1,
            Some((wanted, None)) => {
                selection.missing = Some((Arc::clone(axis), wanted.to_owned(), domain));
                return Ok(());
            }
        };
        selection.forks += range.len() - 1;
        if selection.forks >= MAX_CELLS {
            return Err(too_many_cells().at(step.span_of("matrix")));
        }
        for index in range {
            values.push(Arc::clone(&domain[index]));
            self.extend(binding, values, selection)?;
            values.pop();
        }
        Ok(())
    }

    /// The values of the `axis` that follows those of `holder`, or the list that they wait for.
    fn domain(&mut self, holder: Holder<'_>, axis: &Arc<Axis>) -> Result<Awaited<Arc<AxisValues>>> {
        let written = match &axis.domain {
            Domain::Written(values) => return Ok(Ok(Arc::clone(values))),
            Domain::Listed(written) => written,
        };
        if self.nesting == MAX_NESTING {
            let other = format!("or listed axes are nested more than {MAX_NESTING} deep");
            return Err(lists_itself(axis).note(other));
        }
        let (binding, sub_path) =
            holder.bind_listing(written).map_err(|error| holder.context(error))?;
        self.nesting += 1;
        let selection = self.select_some(&binding);
        self.nesting -= 1;
        let mut selection = selection.map_err(|error| error.at(&written.span))?;
        let Some(instance) = selection.cells.pop() else { return Ok(Err(selection.blocked[0].1)) };
        let entry = self.lists.known.entry(List { instance, sub_path, axis: Arc::clone(axis) });
        let id = ListId(entry.index());
        entry.or_default();
        let values = self.list_values(id).map_err(|error| error.at(&written.span))?;
        if values.is_none() {
            self.lists.lacking.insert(id);
        }
        Ok(values.ok_or(id))
    }

    /// Returns `None` if the list has not been supplied.
    fn list_values(&mut self, id: ListId) -> Result<Option<Arc<AxisValues>>> {
        if let Some(known) = &self.lists.known[id.0] {
            return Ok(Some(Arc::clone(known)));
        }
        let List { instance, sub_path, axis } = self.lists.get(id);
        let Some(&State::Planned(node)) = self.states.get(instance) else { return Ok(None) };
        let edge = Edge { node, sub_path: sub_path.clone() };
        let values = match self.lists.supplied.get(&edge) {
            Some(Listing::Entries(entries)) => axis.values_from_entries(entries),
            Some(Listing::Json(bytes)) => axis.values_from_json(bytes),
            Some(Listing::Unavailable) | None => return Ok(None),
        };
        let values = values
            .map_err(|error| error.note(format!("the list is `{}`", self.graph.label(&edge))))?;
        Ok(Some(Arc::clone(self.lists.known[id.0].insert(Arc::new(values)))))
    }
}
