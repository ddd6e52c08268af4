//! Which inputs are known to be whole in the store, so that a thousand jobs check a root once.

use std::sync::{Arc, Mutex};

use foldhash::HashMap;

use crate::exec::InputRef;
use crate::model::fault::Result;
use crate::model::tree::Node;
use crate::store::Store;
use crate::sync::locked;

#[derive(Default)]
pub(super) struct WholeInputs(Mutex<HashMap<Node, Arc<Mutex<bool>>>>);

impl WholeInputs {
    /// Calls `get` unless `part` is known to be whole. Jobs that need one part take turns.
    pub(super) fn ensure(&self, part: &Node, get: impl FnOnce() -> Result<bool>) -> Result<bool> {
        let turn = locked(&self.0).entry(part.clone()).or_default().clone();
        let mut is_whole = locked(&turn);
        *is_whole = *is_whole || get()?;
        Ok(*is_whole)
    }

    /// Asks the store again, which may since have found that a file has vanished. True if an input
    /// is no longer whole; `ensure` will then get it anew.
    pub(super) fn forget_vanished<'i>(
        &self,
        store: &Store,
        inputs: impl Iterator<Item = &'i InputRef>,
    ) -> bool {
        let mut has_vanished = false;
        for input in inputs.filter(|input| matches!(store.holds(&input.part), Ok(false))) {
            locked(&self.0).remove(&input.part);
            has_vanished = true;
        }
        has_vanished
    }
}
