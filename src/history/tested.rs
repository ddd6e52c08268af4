//! What a result was made from, in the terms by which people look for a change.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::recipe::Cell;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Tested {
    /// The git sources, also those behind the cells of a channel.
    pub(crate) sources: BTreeSet<SourceCommit>,
    /// Entries, as `NAME@N`.
    pub(crate) channels: BTreeSet<String>,
    /// The values of `--set`.
    pub(crate) set: BTreeMap<String, String>,
    /// For what is made from a `path` source, the commit of the project's own repository.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) project: Option<CommitState>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct SourceCommit {
    pub(crate) name: String,
    pub(crate) cell: Cell,
    #[serde(flatten)]
    pub(crate) state: CommitState,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct CommitState {
    pub(crate) commit: String,
    /// The files differ from the commit's.
    pub(crate) dirty: bool,
}

impl Tested {
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.sources.extend(other.sources.iter().cloned());
        self.channels.extend(other.channels.iter().cloned());
        self.set.extend(other.set.clone());
        self.project = other.project.clone().or(self.project.take());
    }

    /// Each source by its reference, and then the project's repository, which has none.
    pub(crate) fn commits(&self) -> impl Iterator<Item = (Option<String>, &CommitState)> {
        let sources = self.sources.iter().map(|it| (Some(it.cell.label(&it.name)), &it.state));
        sources.chain(self.project.iter().map(|state| (None, state)))
    }
}
