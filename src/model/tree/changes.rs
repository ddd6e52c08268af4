//! What differs between two trees.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::ops::Deref;

use super::{Dir, Node, Tree, TreePath};
use crate::model::digest::Digest;

/// One path that differs. A folder that only one side has is one change, not one for each entry.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Change {
    pub(crate) path: TreePath,
    pub(crate) old: Option<Node>,
    pub(crate) new: Option<Node>,
}

impl Tree {
    /// In path order.
    pub(crate) fn changes_to(&self, new: &Self) -> Vec<Change> {
        let find = |ours, theirs| Ok::<_, Infallible>([self.dir(ours), new.dir(theirs)]);
        let Ok(changes) = changes(self.root, new.root, find);
        changes
    }
}

/// In path order. `find` is asked only for the pairs of folders that differ.
pub(crate) fn changes<D: Deref<Target = Dir>, E>(
    old: Digest,
    new: Digest,
    mut find: impl FnMut(Digest, Digest) -> Result<[D; 2], E>,
) -> Result<Vec<Change>, E> {
    let mut changes = Vec::new();
    compare(find(old, new)?, &mut find, &TreePath::default(), &mut changes)?;
    Ok(changes)
}

fn compare<D: Deref<Target = Dir>, E>(
    [old, new]: [D; 2],
    find: &mut impl FnMut(Digest, Digest) -> Result<[D; 2], E>,
    at: &TreePath,
    changes: &mut Vec<Change>,
) -> Result<(), E> {
    for name in old.0.keys().chain(new.0.keys()).collect::<BTreeSet<_>>() {
        match (old.get(name), new.get(name)) {
            (old, new) if old == new => {}
            (Some(Node::Dir(old)), Some(Node::Dir(new))) => {
                compare(find(*old, *new)?, find, &at.join(name), changes)?;
            }
            (old, new) => {
                changes.push(Change { path: at.join(name), old: old.cloned(), new: new.cloned() })
            }
        }
    }
    Ok(())
}
