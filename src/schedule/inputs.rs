//! Turns a cell's references into the trees and files that they name now.

use super::CellResult;
use super::result::gather;
use super::view::View;
use crate::exec::{InputRef, InputSource};
use crate::model::digest::Digest;
use crate::model::fault::Fault;
use crate::model::tree::{self, Node};
use crate::plan::{Edge, Input, NodeId};
use crate::store::{self, Hit};

/// Why a reference names nothing.
pub(super) enum Unresolved {
    /// The cell has no usable result.
    Without(NodeId),
    /// The listings of the cell's output are gone from the store.
    Lost(NodeId),
    Fault(Fault),
}

impl<E: Into<Fault>> From<E> for Unresolved {
    fn from(error: E) -> Self {
        Self::Fault(error.into())
    }
}

pub(super) fn resolve_edge(view: View, edge: &Edge) -> Result<Node, Unresolved> {
    let output = view.result(edge.node).and_then(CellResult::usable);
    let output = output.ok_or(Unresolved::Without(edge.node))?;
    let error = match view.cx.store.node_at(output, &edge.sub_path) {
        Ok(Node::Link(_)) => tree::Error::Link(edge.sub_path.clone()),
        Ok(node) => return Ok(node),
        Err(error) if error.is_missing() => return Err(Unresolved::Lost(edge.node)),
        Err(store::Error::Tree(error)) => error,
        Err(error) => return Err(error.into()),
    };
    Err(Fault::step(format!("in the output of `{}`, {error}", view.graph[edge.node].label()))
        .into())
}

pub(super) fn resolve_input(view: View, input: &Input) -> Result<Node, Unresolved> {
    match input {
        Input::One(edge) => resolve_edge(view, edge),
        Input::Gather(entries) => {
            let entries = entries.iter().map(|(at, edge)| Ok((&at[..], resolve_edge(view, edge)?)));
            Ok(Node::Dir(gather(view.cx.store, entries.collect::<Result<_, Unresolved>>()?)?))
        }
    }
}

pub(super) fn resolve_layer(view: View, input: &Input) -> Result<Digest, Unresolved> {
    if let Node::Dir(digest) = resolve_input(view, input)? {
        return Ok(digest);
    }
    let name = |edge: &Edge| format!("{}/{}", view.graph[edge.node].label(), edge.sub_path);
    let named: String = input.edges().map(name).collect();
    Err(Fault::step(format!("`{named}` is a file, and a root is made of folders")).into())
}

/// The bytes that `edge` names: one part, or for a test with shards, the output of each.
pub(super) fn input_refs(view: View, edge: &Edge) -> Result<Vec<InputRef>, Unresolved> {
    let part = resolve_edge(view, edge)?;
    let hits = view.result(edge.node).map_or(&[][..], |result| &result.hits);
    let input = |hit: &Hit| InputRef {
        label: view.graph[edge.node].label(),
        part: if hits.len() == 1 { part.clone() } else { Node::Dir(hit.output) },
        source: InputSource::Record(hit.clone()),
    };
    Ok(hits.iter().map(input).collect())
}
