//! Shares out cores and memory.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::exec::Resources;
use crate::plan::Graph;
use crate::recipe::Kind;

/// A step that has never run is taken to last this long.
const UNKNOWN_SECONDS: f64 = 1.0;

/// The greater goes first.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Priority {
    /// Finishing a test gives the user a result, and beginning another build does not.
    is_result: bool,
    /// From its start to the end of all that waits for it, by the durations of the last run.
    milliseconds: u64,
}

/// The priority of each node. `seconds` says how long a cell took last time.
pub(super) fn priorities(graph: &Graph, seconds: impl Fn(&str) -> Option<f64>) -> Vec<Priority> {
    let mut all = vec![Priority::default(); graph.nodes.len()];
    for (index, node) in graph.nodes.iter().enumerate().rev() {
        let own = 1 + (seconds(&node.label()).unwrap_or(UNKNOWN_SECONDS) * 1000.0) as u64;
        let milliseconds = all[index].milliseconds + own;
        all[index] =
            Priority { is_result: matches!(node.kind, Kind::Test | Kind::Diff), milliseconds };
        for input in node.dependencies() {
            all[input.index()].milliseconds = all[input.index()].milliseconds.max(milliseconds);
        }
    }
    all
}

/// A line for cores and memory, by priority and then by `T`.
pub(super) struct Admission<T> {
    total: Resources,
    free: Resources,
    line: BTreeMap<(Reverse<Priority>, T), Resources>,
}

impl<T: Ord> Admission<T> {
    pub(super) fn new(total: Resources) -> Self {
        Self { total, free: total, line: BTreeMap::new() }
    }

    pub(super) fn join(&mut self, who: T, priority: Priority, wanted: Resources) {
        self.line.insert((Reverse(priority), who), wanted.at_most(self.total));
    }

    /// The first in line and its share, if that is free. Nothing overtakes the first, or a step
    /// that needs all cores might never start.
    pub(super) fn admit(&mut self) -> Option<(T, Resources)> {
        let first = self.line.first_entry().filter(|first| first.get().fit_in(self.free))?;
        let ((_, who), share) = first.remove_entry();
        self.free -= share;
        Some((who, share))
    }

    pub(super) fn give_back(&mut self, share: Resources) {
        self.free += share;
    }

    pub(super) fn clear(&mut self) -> impl Iterator<Item = T> + use<T> {
        std::mem::take(&mut self.line).into_keys().map(|(_, who)| who)
    }
}
