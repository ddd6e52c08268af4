//! Evaluating one cell, and finding the cells that it names.

use std::ops::Range;
use std::sync::Arc;

use super::bind::{Binding, Comparison, Holder};
use super::select::{Instance, ListId, Selection, Selector};
use crate::model::diagnostic::{Diagnostic, Result};
use crate::recipe::{DiffSpec, Link, Spec};

/// A cell on its way into the graph.
pub(super) struct Expansion {
    pub instance: Instance,
    pub spec: Spec,
    pub links: Arc<[Link]>,
    /// The cells that it names, with any repeats.
    pub children: Vec<Instance>,
    /// One for each link; in a diff, one for each side.
    pub groups: Vec<Group>,
    /// A list that is lacking to know all that it names.
    pub blocked: Option<ListId>,
}

/// The cells that one reference means.
pub(super) struct Group {
    /// Where they are among the children.
    pub children: Range<usize>,
    /// The positions of the axes that tell them apart.
    pub varying: Vec<usize>,
}

impl Expansion {
    fn add(&mut self, selection: Selection, varying: Vec<usize>) {
        let start = self.children.len();
        self.children.extend(selection.cells);
        self.groups.push(Group { children: start..self.children.len(), varying });
        self.blocked = self.blocked.or(selection.blocked.first().map(|(_, list)| *list));
    }

    /// The link through which a child is named.
    pub(super) fn link_to(&self, child: usize) -> &Link {
        let group = self.groups.iter().position(|group| group.children.contains(&child));
        // All sides of a diff come from its one link.
        group.and_then(|index| self.links.get(index)).unwrap_or(&self.links[0])
    }

    pub(super) fn of(selector: &mut Selector, instance: &Instance) -> Result<Self> {
        let project = selector.project;
        let holder =
            Holder { project, step: project.step(instance.step), values: &instance.values };
        Self::in_holder(selector, holder, instance).map_err(|error| holder.context(error))
    }

    fn in_holder(selector: &mut Selector, holder: Holder, instance: &Instance) -> Result<Self> {
        let spec = holder.project.spec(holder.step, holder.values)?;
        let links = holder.project.links(holder.step, holder.values)?;
        let mut expansion = Self {
            instance: instance.clone(),
            spec: spec.clone(),
            links: Arc::clone(&links),
            children: Vec::new(),
            groups: Vec::new(),
            blocked: None,
        };
        for link in links.iter() {
            let at_link = |error: Diagnostic| error.at(&link.span);
            if let Spec::Diff(diff) = &spec {
                let comparison = holder.compare(link, diff, &instance.partitions)?;
                expansion.add_sides(selector, &comparison, diff).map_err(at_link)?;
            } else {
                let binding = holder.bind(link)?;
                expansion.add(selector.select_some(&binding).map_err(at_link)?, gathered(&binding));
            }
        }
        Ok(expansion)
    }

    /// A side may lack some partitions. One that lacks all is a mistake, unless a few partitions were asked for.
    fn add_sides(
        &mut self,
        selector: &mut Selector,
        comparison: &Comparison,
        diff: &DiffSpec,
    ) -> Result<()> {
        let mut first_lack = None;
        for side in &comparison.sides {
            let selection = selector.select(side)?;
            if selection.is_empty() && first_lack.is_none() {
                first_lack = Some(selection.why_empty(side, selector.project));
            }
            self.add(selection, comparison.shown.clone());
        }
        let has_some = !self.children.is_empty() || self.blocked.is_some();
        match first_lack {
            Some(error) if !has_some || self.instance.partitions.is_empty() => {
                Err(error.note(format!("the diff has nothing to compare along `{}`", diff.axis)))
            }
            _ => Ok(()),
        }
    }
}

fn gathered(binding: &Binding) -> Vec<usize> {
    (0..binding.picks.len()).filter(|&position| binding.value_at(position).is_none()).collect()
}
