//! Turns a cell's references into the trees and files that they name now.

use std::collections::BTreeMap;

use super::needs::Need;
use super::{Scheduler, Settled};
use crate::model::digest::Digest;
use crate::model::event::Status;
use crate::model::fault::Fault;
use crate::model::tree::{self, Dir, Name, Node};
use crate::plan::{Edge, Input, NodeId};
use crate::store::{self, Store};

/// Why a reference names nothing.
pub(super) enum Unresolved {
    /// The cell has no usable result.
    Without(NodeId),
    /// The listings of the cell's output are gone from the store.
    Lost(NodeId, Digest),
    Fault(Fault),
}

impl From<Fault> for Unresolved {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

impl Scheduler<'_> {
    pub(super) fn resolve_edge(&self, edge: &Edge) -> Result<Node, Unresolved> {
        let output = self
            .result(edge.node)
            .and_then(Settled::usable)
            .ok_or(Unresolved::Without(edge.node))?;
        let error = match self.cx.store.node_at(output, &edge.sub_path) {
            Ok(Node::Link(_)) => tree::Error::Link(edge.sub_path.clone()),
            Ok(node) => return Ok(node),
            Err(error) if error.is_missing() => return Err(Unresolved::Lost(edge.node, output)),
            Err(store::Error::Tree(error)) => error,
            Err(error) => return Err(Fault::from(error).into()),
        };
        Err(Fault::step(format!("in the output of `{}`, {error}", self.graph()[edge.node].label()))
            .into())
    }

    pub(super) fn resolve_input(&self, input: &Input) -> Result<Node, Unresolved> {
        match input {
            Input::One(edge) => self.resolve_edge(edge),
            Input::Gather(entries) => {
                let entries =
                    entries.iter().map(|(path, edge)| Ok((&path[..], self.resolve_edge(edge)?)));
                let entries = entries.collect::<Result<_, Unresolved>>()?;
                Ok(Node::Dir(gather(self.cx.store, entries).map_err(Fault::from)?))
            }
        }
    }

    pub(super) fn resolve_layer(&self, input: &Input) -> Result<Digest, Unresolved> {
        match (self.resolve_input(input)?, input) {
            (Node::Dir(digest), _) => Ok(digest),
            (_, input) => {
                let named = input
                    .edges()
                    .map(|edge| format!("{}/{}", self.graph()[edge.node].label(), edge.sub_path));
                Err(Fault::step(format!(
                    "`{}` is a file, and a root is made of folders",
                    named.collect::<String>()
                ))
                .into())
            }
        }
    }

    /// Settles or postpones a cell whose references did not resolve.
    pub(super) fn give_way(&mut self, id: NodeId, why: Unresolved) {
        match why {
            Unresolved::Fault(fault) => self.settle(id, Settled::failed(fault)),
            Unresolved::Lost(input, output) => {
                self.reopen(input, output);
                self.start_again(id);
            }
            Unresolved::Without(input) => {
                let needs = self.lacks(id);
                let status = match self.result(input).map(|settled| settled.status) {
                    _ if !needs.is_empty() => Status::Unplaced,
                    Some(Status::Pending) => Status::Pending,
                    _ => Status::Skipped,
                };
                self.settle(id, Settled { needs, because: Some(input), ..Settled::new(status) });
            }
        }
    }

    /// What a job must do to have the bytes that `edge` names.
    pub(super) fn need(&self, edge: &Edge) -> Result<Need, Unresolved> {
        let part = self.resolve_edge(edge)?;
        let settled = self.result(edge.node).ok_or(Unresolved::Without(edge.node))?;
        let output = settled.usable().ok_or(Unresolved::Without(edge.node))?;
        let label = self.graph()[edge.node].label();
        Ok(Need { node: edge.node, output, hits: settled.hits.clone(), part, label })
    }
}

/// The folder that has each node at its path. The paths are equally long.
pub(super) fn gather(store: &Store, entries: Vec<(&[Name], Node)>) -> Result<Digest, store::Error> {
    let mut dir = Dir::default();
    let mut deeper: BTreeMap<&Name, Vec<(&[Name], Node)>> = BTreeMap::new();
    for (path, node) in entries {
        match path {
            [] => {}
            [name] => drop(dir.0.insert(name.clone(), node)),
            [name, rest @ ..] => deeper.entry(name).or_default().push((rest, node)),
        }
    }
    for (name, entries) in deeper {
        dir.0.insert(name.clone(), Node::Dir(gather(store, entries)?));
    }
    store.add_dir(dir)
}
