//! The bytes that a job must have in the store before it can start.

use std::sync::{Arc, Mutex};

use foldhash::HashMap;

use super::Context;
use super::tasks::Outcome;
use crate::model::digest::Digest;
use crate::model::fault::Fault;
use crate::model::tree::Node;
use crate::plan::NodeId;
use crate::store::Hit;
use crate::sync::locked;

/// A part of a cell's output whose bytes are wanted in the store.
pub(super) struct Need {
    pub(super) node: NodeId,
    pub(super) output: Digest,
    pub(super) hits: Vec<Hit>,
    pub(super) part: Node,
    pub(super) label: String,
}

/// The parts that are known to be whole in the store. Jobs that need one part take turns.
#[derive(Default)]
pub(super) struct Held(Mutex<HashMap<Node, Arc<Mutex<bool>>>>);

impl Held {
    /// False if the bytes are nowhere to be had.
    pub(super) fn obtain(&self, cx: &Context, need: &Need) -> Result<bool, Fault> {
        let turn = locked(&self.0).entry(need.part.clone()).or_default().clone();
        let mut held = locked(&turn);
        if *held || cx.store.holds(&need.part)? {
            *held = true;
            return Ok(true);
        }
        if let [hit] = &need.hits[..] {
            *held = cx.caches.fetch(hit, &need.part, &need.label)?;
            return Ok(*held);
        }
        for shard in &need.hits {
            cx.caches.fetch(shard, &Node::Dir(shard.output), &need.label)?;
        }
        *held = cx.store.holds(&need.part)?;
        Ok(*held)
    }

    /// The job's outcome, if one of its needs cannot be met.
    pub(super) fn obtain_all(
        &self,
        cx: &Context,
        needs: &[Need],
    ) -> Result<Option<Outcome>, Fault> {
        for need in needs {
            if !self.obtain(cx, need)? {
                return Ok(Some(Outcome::Lost(need.node, need.output)));
            }
        }
        Ok(None)
    }

    /// Asks the store again, which may since have found that a file has vanished. What is no longer
    /// whole will be obtained anew.
    pub(super) fn confirm(&self, cx: &Context, needs: &[Need]) -> bool {
        let mut all_there = true;
        for need in needs.iter().filter(|need| matches!(cx.store.holds(&need.part), Ok(false))) {
            locked(&self.0).remove(&need.part);
            all_there = false;
        }
        all_there
    }
}
