//! Cells that a channel supplies. Their recipes are not evaluated, so they may differ or be broken.

use std::sync::Arc;

use super::bind::Binding;
use super::graph::{Input, Node, Script, Work};
use super::planner::Planner;
use super::target::Target;
use crate::model::digest::Digest;
use crate::recipe::{Cell, Kind, Origin, Project, Spec};

/// These become the first nodes of the graph, in order, and their runtimes name each other so.
#[derive(Clone, Debug)]
pub(crate) struct Published {
    pub name: Arc<str>,
    pub cell: Cell,
    pub kind: Kind,
    pub runtime: Vec<Input>,
}

impl Published {
    /// It has no inputs, and its empty script never runs: the scheduler is given its result.
    pub(super) fn node(&self) -> Node {
        let script = Script {
            spec: Arc::default(),
            root: Vec::new(),
            inputs: Default::default(),
            runtime: self.runtime.clone(),
            revision: None,
        };
        let (name, cell) = (self.name.clone(), self.cell.clone());
        Node { name, cell, kind: self.kind, work: Work::Script(Arc::new(script)) }
    }
}

/// The same for a cell whatever the order of its matrix.
pub(super) fn identity(name: &str, cell: &Cell) -> String {
    let mut pairs: Vec<_> = cell.iter().collect();
    pairs.sort_unstable();
    Cell::from_iter(pairs).label(name)
}

/// A digest of what the cell's own step says, to tell whether two checkouts agree on it. Nothing if
/// the step is absent or broken, or its cells are listed by another step.
pub(crate) fn recipe_digest(project: &Project, label: &str) -> Option<Digest> {
    let Target::Reference(reference) = Target::parse(label).ok()? else { return None };
    let binding = Binding::of_target(project, &reference).ok()?;
    let cells = Planner::unchecked(project, &[]).select(&binding).ok()?.cells;
    let (step, values) = (project.step(binding.step), &cells.first()?.values);
    let said = match project.spec(step, values).ok()? {
        Spec::Script(spec) => {
            format!(
                "{:?}",
                (&spec.run, &spec.shell, &spec.env, &spec.workdir, spec.system.as_str())
            )
        }
        Spec::Packages(packages) => format!("{:?}", (&packages.suite, &packages.install)),
        // Where a source lies on disk differs from checkout to checkout.
        Spec::Source(source) => match &source.origin {
            Origin::Path(_) => String::new(),
            Origin::Url { sha256, .. } => sha256.to_string(),
            Origin::Git { written, reference, .. } => format!("{written} {reference}"),
            Origin::Debian { package, suite, .. } => format!("{package} {suite}"),
        },
        Spec::Diff(_) => String::new(),
    };
    let links = project.links(step, values).ok()?;
    let links = links.iter().map(|link| format!("\n{:?} {}", link.role, link.reference));
    Some(Digest::of((said + &links.collect::<String>()).as_bytes()))
}
