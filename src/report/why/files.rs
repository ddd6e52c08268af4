//! Names the files that differ between two outputs, with the lines that changed.

use std::time::Duration;

use super::{About, Explainer, Reason};
use crate::model::digest::Digest;
use crate::model::fault::Fault;
use crate::model::tree::{Change, File, Node, Tree, TreePath};
use crate::plan::Edge;
use crate::recipe::Kind;
use crate::schedule::listings;
use crate::store::Store;

/// Only the first few files get a diff, and only small ones.
const MOST_DIFFS: usize = 3;
const MOST_BYTES: u64 = 4 << 20;

const NOT_KNOWN: &str = "which files differ is not known: the earlier tree is gone";

impl Explainer<'_> {
    /// `old` and `new` are what `edge` named then and names now.
    pub(super) fn files(&self, edge: &Edge, old: &Node, new: &Node) -> Result<Vec<Reason>, Fault> {
        let store = self.cx.store;
        let changes = match (old, new) {
            (Node::Dir(old), Node::Dir(new)) => match self.earlier_tree(edge, *old)? {
                Some(old) => old.changes_to(&store.tree(*new)?),
                None => return Ok(vec![Reason::note(NOT_KNOWN)]),
            },
            _ => {
                let (old, new) = (Some(old.clone()), Some(new.clone()));
                vec![Change { path: TreePath::default(), old, new }]
            }
        };
        let describe = |(index, change): (usize, Change)| {
            let path: TreePath =
                edge.sub_path.names().iter().chain(change.path.names()).cloned().collect();
            let mut reason = Reason::new(About::File, &path, format!("{path}{}", how(&change)));
            if let (Some(Node::File(old)), Some(Node::File(new)), ..MOST_DIFFS) =
                (&change.old, &change.new, index)
                && let Some((old, new)) = text_of(store, old).zip(text_of(store, new))
            {
                reason.diff = line_diff(&old, &new);
            }
            reason
        };
        Ok(changes.into_iter().enumerate().map(describe).collect())
    }

    /// Nothing if neither the store nor a cache has its listings.
    fn earlier_tree(&self, edge: &Edge, old: Digest) -> Result<Option<Tree>, Fault> {
        let node = &self.run.graph[edge.node];
        match self.cx.store.tree(old) {
            Err(error) if error.is_missing() && node.kind == Kind::Source => {
                listings::fetch(self.cx, &node.label(), old)
            }
            Err(error) if error.is_missing() => Ok(None),
            tree => Ok(Some(tree?)),
        }
    }
}

fn how(change: &Change) -> String {
    match (&change.old, &change.new) {
        (None, Some(Node::Dir(_))) => "/ is new".into(),
        (Some(Node::Dir(_)), None) => "/ is gone".into(),
        (None, _) => " is new".into(),
        (_, None) => " is gone".into(),
        (Some(Node::File(old)), Some(Node::File(new))) if old.digest == new.digest => {
            format!(" is {} executable", if new.executable { "now" } else { "no longer" })
        }
        (Some(Node::Link(old)), Some(Node::Link(new))) => {
            format!(" led to {old}, and now leads to {new}")
        }
        _ => " changed".into(),
    }
}

/// Nothing is downloaded for a diff.
fn text_of(store: &Store, file: &File) -> Option<String> {
    let bytes = (file.size <= MOST_BYTES).then(|| store.read_file(file).ok())??;
    String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'))
}

pub(super) fn line_diff(old: &str, new: &str) -> Vec<String> {
    let diff = similar::TextDiff::configure().timeout(Duration::from_secs(2)).diff_lines(old, new);
    let diff = diff.unified_diff().context_radius(0).missing_newline_hint(false).to_string();
    diff.lines().map(|line| format!("{line:.200}")).collect()
}
