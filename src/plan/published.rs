//! Cells that a channel supplies. Their recipes are not evaluated, so they may differ or be broken.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::graph::{Input, Node, Script, Work};
use crate::recipe::{Cell, Kind};

/// These become the first nodes of the graph, in order, and their runtimes use those ids.
#[derive(Clone, Debug)]
pub(crate) struct Published {
    pub name: Arc<str>,
    pub cell: Cell,
    pub kind: Kind,
    pub runtime: Vec<Input>,
    /// The channel's entry, as `NAME@N`.
    pub entry: String,
    /// The commit or tree of each source that the entry was built from.
    pub pins: BTreeMap<String, String>,
}

impl Published {
    /// It has no inputs, and its empty script never runs: the scheduler is given its result.
    pub(super) fn node(&self) -> Node {
        let script = Script { runtime: self.runtime.clone(), ..Script::default() };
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
