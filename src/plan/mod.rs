//! From recipes to a graph of cells.
//!
//! Planning follows demand: only the cells that the targets need become nodes. It does no I/O.
//! Where an axis is listed by a step's output, the [`Planner`] asks its caller for that output
//! and goes on from there.

mod bind;
mod check;
mod digest;
mod expand;
mod graph;
mod node;
mod planner;
mod published;
mod select;
mod target;
#[cfg(test)]
mod tests;

pub(crate) use digest::recipe_digest;
pub(crate) use graph::{Diff, Edge, Graph, Input, Node, NodeId, Partition, Script, Work};
pub(crate) use node::folder_name;
pub(crate) use planner::Planner;
pub(crate) use published::Published;
pub(crate) use target::{Blocked, Listing, Progress, Selected, Target};
