//! What differs between two trees.

use std::collections::BTreeSet;

use super::{Node, Tree, TreePath};
use crate::digest::Digest;

/// One path that differs. A folder that only one side has is one change, not one for each entry.
#[derive(Debug, PartialEq)]
pub(crate) struct Change {
    pub(crate) path: TreePath,
    pub(crate) old: Option<Node>,
    pub(crate) new: Option<Node>,
}

impl Tree {
    /// In path order.
    pub(crate) fn changes_to(&self, new: &Self) -> Vec<Change> {
        let mut changes = Vec::new();
        compare([(self, self.root), (new, new.root)], &TreePath::default(), &mut changes);
        changes
    }
}

fn compare(sides: [(&Tree, Digest); 2], at: &TreePath, changes: &mut Vec<Change>) {
    let [old, new] = sides.map(|(tree, digest)| tree.dir(digest));
    for name in old.0.keys().chain(new.0.keys()).collect::<BTreeSet<_>>() {
        match (old.get(name), new.get(name)) {
            (old, new) if old == new => {}
            (Some(Node::Dir(old)), Some(Node::Dir(new))) => {
                compare([(sides[0].0, *old), (sides[1].0, *new)], &at.join(name), changes);
            }
            (old, new) => {
                changes.push(Change { path: at.join(name), old: old.cloned(), new: new.cloned() })
            }
        }
    }
}
