//! Listing the cells that a binding means, as far as the values of their axes are known.

use std::sync::Arc;

use super::bind::{Binding, Holder, lists_itself};
use super::graph::Edge;
use super::planner::{Instance, Planner, State};
use super::target::Listing;
use crate::model::diagnostic::Diagnostic;
use crate::model::tree::TreePath;
use crate::recipe::{Axis, AxisValue, AxisValues, Domain, MAX_CELLS, too_many_cells};

/// A listed axis may come from a step that has one itself, to this depth.
const MAX_NESTING: usize = 16;

/// The part of a cell's output that lists the values of an axis.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct List {
    pub instance: Instance,
    pub sub_path: TreePath,
    pub axis: Arc<Axis>,
}

/// A position in [`Planner::lists`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct ListId(pub usize);

/// Something, or the list that it waits for.
pub(super) type Awaited<T> = Result<T, ListId>;

#[derive(Default)]
pub(super) struct Selection {
    /// In matrix order.
    pub cells: Vec<Instance>,
    /// Where the next axis is not known yet: the values before it, and the list that is lacking.
    pub blocked: Vec<(Vec<Arc<AxisValue>>, ListId)>,
    /// A value that was asked for and that a list does not have. Another list of that axis may.
    missing: Option<(Arc<Axis>, String, Arc<AxisValues>)>,
    /// One less than the combinations that have been started on.
    forks: usize,
}

impl Selection {
    pub(super) fn is_empty(&self) -> bool {
        self.cells.is_empty() && self.blocked.is_empty()
    }

    /// The error for a value that was asked for in vain.
    pub(super) fn missing(&self) -> Option<Diagnostic> {
        self.missing.as_ref().map(|(axis, wrong, values)| axis.no_such_value(wrong, values))
    }
}

impl Planner<'_> {
    /// Like [`Self::select`], for a reference that must mean something.
    pub(super) fn select_some(&mut self, binding: &Binding) -> Result<Selection, Diagnostic> {
        let selection = self.select(binding)?;
        if selection.is_empty() {
            return Err(selection.missing().unwrap_or_else(|| binding.excluded(self.project)));
        }
        Ok(selection)
    }

    pub(super) fn select(&mut self, binding: &Binding) -> Result<Selection, Diagnostic> {
        let mut selection = Selection::default();
        self.extend(binding, &mut Vec::with_capacity(binding.picks.len()), &mut selection)?;
        Ok(selection)
    }

    /// Adds the cells that start with `values`.
    fn extend(
        &mut self,
        binding: &Binding,
        values: &mut Vec<Arc<AxisValue>>,
        selection: &mut Selection,
    ) -> Result<(), Diagnostic> {
        let step = self.project.step(binding.step);
        // Asked at every level, so that nothing is run to list the values of excluded cells.
        if step.excludes(|position| {
            values.get(position).map(|value| &*value.name).or(binding.value_at(position))
        }) {
            return Ok(());
        }
        let Some(axis) = step.axes.get(values.len()) else {
            selection.cells.push(Instance {
                step: binding.step,
                values: values.as_slice().into(),
                partitions: binding.partitions.clone(),
            });
            return Ok(());
        };
        let domain = match self.domain(Holder { project: self.project, step, values }, axis)? {
            Ok(domain) => domain,
            Err(list) => {
                selection.blocked.push((values.clone(), list));
                return Ok(());
            }
        };
        let range = match binding
            .value_at(values.len())
            .map(|wanted| (wanted, domain.get_index_of(wanted)))
        {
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
    fn domain(
        &mut self,
        holder: Holder<'_>,
        axis: &Arc<Axis>,
    ) -> Result<Awaited<Arc<AxisValues>>, Diagnostic> {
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
        let entry = self.lists.entry(List { instance, sub_path, axis: Arc::clone(axis) });
        let id = ListId(entry.index());
        entry.or_default();
        let values = self.list_values(id).map_err(|error| error.at(&written.span))?;
        if values.is_none() {
            self.lacking.insert(id);
        }
        Ok(values.ok_or(id))
    }

    pub(super) fn list(&self, id: ListId) -> &List {
        self.lists.get_index(id.0).expect("lists are never removed").0
    }

    /// The edge to a list, if the cell that writes it is in the graph.
    pub(super) fn list_edge(&self, id: ListId) -> Option<Edge> {
        let List { instance, sub_path, .. } = self.list(id);
        match self.states.get(instance)? {
            State::Planned(node) => Some(Edge { node: *node, sub_path: sub_path.clone() }),
            State::Open | State::Blocked(_) => None,
        }
    }

    fn list_values(&mut self, id: ListId) -> Result<Option<Arc<AxisValues>>, Diagnostic> {
        if let Some(known) = &self.lists[id.0] {
            return Ok(Some(Arc::clone(known)));
        }
        let Some(edge) = self.list_edge(id) else { return Ok(None) };
        let axis = &self.list(id).axis;
        let values = match self.supplied.get(&edge) {
            Some(Listing::Entries(entries)) => axis.values_from_entries(entries),
            Some(Listing::Json(bytes)) => axis.values_from_json(bytes),
            Some(Listing::Unavailable) | None => return Ok(None),
        };
        let values = values
            .map_err(|error| error.note(format!("the list is `{}`", self.graph.label(&edge))))?;
        Ok(Some(Arc::clone(self.lists[id.0].insert(Arc::new(values)))))
    }
}
