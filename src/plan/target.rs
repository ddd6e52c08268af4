//! What a caller asks of the planner, and what it is told.

use std::sync::Arc;

use super::graph::{Edge, NodeId};
use crate::model::diagnostic::Result;
use crate::model::tree::{Name, TreePath};
use crate::recipe::{Cell, Kind, Reference};

#[derive(Clone, Debug)]
pub(crate) enum Target {
    /// Every cell of every step of a kind.
    Kind(Kind),
    /// As on the command line: an axis that is not named means all its values.
    Reference(Reference),
}

impl Target {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        Reference::parse(text)
            .map(Self::Reference)
            .map_err(|error| error.note(format!("in the reference `{text}`")))
    }

    /// Removes the sub-path and returns it, so that the target names whole outputs.
    pub(crate) fn take_sub_path(&mut self) -> TreePath {
        match self {
            Self::Kind(_) => TreePath::default(),
            Self::Reference(reference) => std::mem::take(&mut reference.sub_path),
        }
    }
}

/// How far the targets could be planned.
#[derive(Debug, Default)]
pub(crate) struct Progress {
    /// The targets' cells that are in the graph, in the order asked for, each once.
    pub selected: Vec<Selected>,
    /// The outputs that list the values of axes. Each needs a [`Listing`] before planning can go on.
    pub waiting_for: Vec<Edge>,
    /// The targets' cells that are not in the graph. Once nothing is awaited, they never will be.
    pub blocked: Vec<Blocked>,
}

#[derive(Clone, Debug)]
pub(crate) struct Selected {
    pub node: NodeId,
    pub sub_path: TreePath,
    /// Whether a reference named this very cell, with a value for every axis.
    pub fully_named: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Blocked {
    pub name: Arc<str>,
    /// As many values as are known.
    pub cell: Cell,
    pub kind: Kind,
    /// The output whose listing is lacking.
    pub on: Edge,
}

impl Blocked {
    /// A reference to the cells.
    pub(crate) fn label(&self) -> String {
        self.cell.label(&self.name)
    }
}

/// What an output that lists an axis turned out to be.
#[derive(Debug)]
pub(crate) enum Listing {
    /// A folder, with these entries.
    Entries(Vec<Name>),
    /// A file, with these bytes.
    Json(Vec<u8>),
    /// Its step failed, or is not going to run.
    Unavailable,
}
