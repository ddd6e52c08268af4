//! The graph of cells that a run works on.

use std::collections::BTreeMap;
use std::ops::Index;
use std::sync::Arc;

use crate::model::tree::{Name, TreePath};
use crate::recipe::{Cell, DiffSpec, Kind, Packages, ScriptSpec, Source};

/// A position in [`Graph::nodes`]. Whatever a node names has a lower id than the node itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct NodeId(pub u32);

impl NodeId {
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

/// Every cell planned so far. It only grows.
#[derive(Debug, Default)]
pub(crate) struct Graph {
    pub nodes: Vec<Node>,
}

impl Graph {
    /// The reference that names an edge.
    pub(crate) fn label(&self, edge: &Edge) -> String {
        let node = self[edge.node].label();
        if edge.sub_path.is_empty() { node } else { format!("{node}/{}", edge.sub_path) }
    }

    /// The `roots` and everything that must be done before them, in an order fit for running.
    pub(crate) fn closure(&self, roots: impl IntoIterator<Item = NodeId>) -> Vec<NodeId> {
        let mut needed = vec![false; self.nodes.len()];
        let mut pending: Vec<NodeId> = roots.into_iter().collect();
        while let Some(id) = pending.pop() {
            if !std::mem::replace(&mut needed[id.index()], true) {
                pending.extend(self[id].dependencies());
            }
        }
        (0..).map(NodeId).zip(needed).filter_map(|(id, needed)| needed.then_some(id)).collect()
    }
}

impl Index<NodeId> for Graph {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.index()]
    }
}

/// One cell of one step.
#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub name: Arc<str>,
    /// For a diff, the partitions that were selected follow its own axes.
    pub cell: Cell,
    pub kind: Kind,
    pub work: Work,
}

impl Node {
    pub(crate) fn has_shared_caches(&self) -> bool {
        matches!(&self.work, Work::Script(script) if !script.spec.shared_caches.is_empty())
    }

    /// The reference that names this node.
    pub(crate) fn label(&self) -> String {
        self.cell.label(&self.name)
    }

    /// What must be done first: sorted, each once. A build's own `runtime` is not among it.
    pub(crate) fn dependencies(&self) -> Vec<NodeId> {
        self.dependencies_if(true)
    }

    /// Like `dependencies`, with its emulator only if it `is_emulated`.
    pub(crate) fn dependencies_if(&self, is_emulated: bool) -> Vec<NodeId> {
        let mut ids: Vec<NodeId> = match &self.work {
            Work::Source(_) | Work::Packages(_) => Vec::new(),
            Work::Script(script) => {
                script.edges(is_emulated).map(|edge| edge.node).chain(script.revision).collect()
            }
            Work::Diff(diff) => diff.partitions.iter().flat_map(Partition::sides).collect(),
        };
        ids.sort_unstable();
        ids.dedup();
        ids
    }

    /// The layers that join every root that holds this node, bottom to top, transitively.
    pub(crate) fn runtime(&self) -> &[Input] {
        match &self.work {
            Work::Script(script) => &script.runtime,
            _ => &[],
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Work {
    Source(Arc<Source>),
    Packages(Arc<Packages>),
    Script(Arc<Script>),
    Diff(Arc<Diff>),
}

/// The output of a node, or a part of it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Edge {
    pub node: NodeId,
    /// Empty for the whole output.
    pub sub_path: TreePath,
}

/// A tree that a script is given.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Input {
    One(Edge),
    /// A tree to assemble: each edge goes at its path, which has a name for each gathered axis.
    /// There is at least one, and the paths are distinct and equally long.
    Gather(Arc<[(Vec<Name>, Edge)]>),
}

impl Input {
    pub(crate) fn edges(&self) -> impl Iterator<Item = &Edge> {
        let (one, gathered) = match self {
            Self::One(edge) => (Some(edge), &[][..]),
            Self::Gather(entries) => (None, &entries[..]),
        };
        one.into_iter().chain(gathered.iter().map(|(_, edge)| edge))
    }
}

/// A cell of a `fetch`, `build`, `test` or `bench` step.
#[derive(Debug, Default)]
pub(crate) struct Script {
    pub spec: Arc<ScriptSpec>,
    /// Bottom to top, each once, with every `runtime` list in place beneath its holder.
    pub root: Vec<Input>,
    pub inputs: BTreeMap<Name, Input>,
    /// See [`Node::runtime`].
    pub runtime: Vec<Input>,
    /// The layers of the Linux root in which `--emulate` runs it, if it is a step of Windows.
    pub emulator: Vec<Input>,
    /// The source whose commit a bench's measurements are filed under.
    pub revision: Option<NodeId>,
}

impl Script {
    /// All whose bytes it reads.
    pub(crate) fn edges(&self, is_emulated: bool) -> impl Iterator<Item = &Edge> {
        let emulator = self.emulator.iter().filter(move |_| is_emulated);
        self.root.iter().chain(self.inputs.values()).chain(emulator).flat_map(Input::edges)
    }
}

/// A cell of a `diff` step.
#[derive(Debug)]
pub(crate) struct Diff {
    pub spec: Arc<DiffSpec>,
    /// At least one.
    pub partitions: Vec<Partition>,
}

/// The cells that differ only along the compared axis.
/// A side is `None` if `exclude` or a listed axis left it no such cell.
#[derive(Debug)]
pub(crate) struct Partition {
    /// The axes that tell partitions apart, and those that `group` names.
    pub cell: Cell,
    pub base: Option<NodeId>,
    /// In the order of [`DiffSpec::heads`].
    pub heads: Vec<Option<NodeId>>,
}

impl Partition {
    /// The nodes of the base and the heads.
    pub(crate) fn sides(&self) -> impl Iterator<Item = NodeId> {
        self.base.into_iter().chain(self.heads.iter().flatten().copied())
    }
}
