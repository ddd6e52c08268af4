//! Names the files that differ between two outputs, with the lines that changed.

use std::time::Duration;

use super::explanation::{About, Reason};
use crate::model::fault::Result;
use crate::model::tree::{Change, File, Node, TreePath};
use crate::plan::{Edge, Graph};
use crate::recipe::Kind;
use crate::schedule::{Context, listings};
use crate::store::Store;

/// Only the first few files get a diff, and only small ones.
const MOST_DIFFS: usize = 3;
const MOST_BYTES: u64 = 4 << 20;

const NOT_KNOWN: &str = "which files differ is not known: the earlier tree is gone";

/// `old` and `new` are what `edge` named then and names now.
pub(super) fn differences(
    cx: &Context,
    graph: &Graph,
    edge: &Edge,
    old: &Node,
    new: &Node,
) -> Result<Vec<Reason>> {
    let (store, node) = (cx.store, &graph[edge.node]);
    let changes = match (old, new) {
        (Node::Dir(old), Node::Dir(new)) => {
            let old = match store.tree(*old) {
                Err(error) if error.is_missing() && node.kind == Kind::Source => {
                    listings::fetch(cx, &node.label(), *old)?
                }
                Err(error) if error.is_missing() => None,
                tree => Some(tree?),
            };
            let Some(old) = old else { return Ok(vec![Reason::note(NOT_KNOWN)]) };
            old.changes_to(&store.tree(*new)?)
        }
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

/// A small text file's contents, if the store has them. Nothing is downloaded.
fn text_of(store: &Store, file: &File) -> Option<String> {
    let bytes = (file.size <= MOST_BYTES).then(|| store.read_file(file).ok())??;
    String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'))
}

pub(super) fn line_diff(old: &str, new: &str) -> Vec<String> {
    let diff = similar::TextDiff::configure().timeout(Duration::from_secs(2)).diff_lines(old, new);
    let diff = diff.unified_diff().context_radius(0).missing_newline_hint(false).to_string();
    diff.lines().map(|line| format!("{line:.200}")).collect()
}
