//! Shares the folder listings of local sources, so that `frit why` on another machine can name the
//! files that differ.
//!
//! The files themselves stay here. A tree's listings travel as the one file of a record of their
//! own, which a cache verifies and collects like any other.

use std::sync::Arc;

use foldhash::HashMap;

use super::view::View;
use super::{CellResult, Context, Goal};
use crate::model::derivation::{Builtin, Derivation};
use crate::model::digest::Digest;
use crate::model::fault::Result;
use crate::model::tree::{self, Dir, Name, Node, Tree};
use crate::plan::{NodeId, Work};
use crate::recipe::Origin;
use crate::source::Memo;
use crate::store::Hit;

/// Each listing after its length in four bytes, in the order of their digests.
const FILE: &str = "listings";

fn builtin(tree: Digest) -> Builtin {
    Builtin::new("listings", 1).with("tree", tree.to_string())
}

fn label(source: &str) -> String {
    format!("{source} (listings)")
}

/// The work of pushing a finished cell's listings, if it is a source that `--push` leaves out.
pub(super) fn to_push<'a>(
    view: View<'_, 'a>,
    id: NodeId,
    result: &CellResult,
) -> Option<impl FnOnce() + Send + use<'a>> {
    let (cx, node) = (view.cx, &view.graph[id]);
    let Work::Source(source) = &node.work else { return None };
    let is_local = matches!(source.origin, Origin::Path(_))
        || result.revision.as_ref().is_some_and(|revision| revision.dirty);
    let pushes = cx.options.push && cx.farm.is_none() && !matches!(view.goal, Goal::Look);
    let tree = result.usable().filter(|_| is_local && pushes && !cx.stop.is_cancelled())?;
    let label = label(&node.label());
    let push = move || -> Result<()> {
        let store = cx.store;
        let output = cx.realizer.once(builtin(tree), &|| {
            let file = store.add_bytes(&encode(&store.tree(tree)?), false)?;
            Ok(store.add_dir(Dir([(Name::fixed(FILE), Node::File(file))].into()))?)
        })?;
        let trees = [output, store.add_dir(Dir::default())?];
        cx.realizer.push_trees(&label, &Derivation::Builtin(builtin(tree)), trees, 0.0)
    };
    // No result depends on them, and a cache that refuses pushes is reported for the steps.
    Some(move || drop(push()))
}

/// The listings of `folder`, which was the cell `source` or a part of it, if a cache has them.
pub(crate) fn fetch(cx: &Context, source: &str, folder: Digest) -> Result<Option<Tree>> {
    let label = label(source);
    let look_in = |key| -> Result<Option<Tree>> {
        let Some(hit) = cx.caches.lookup(key)? else { return Ok(None) };
        let dirs = read(cx, &hit, &label)?.and_then(|bytes| decode(&bytes)).unwrap_or_default();
        Ok(Tree::load(folder, |digest| Ok::<_, tree::Error>(dirs.get(&digest).cloned())).ok())
    };
    if let Some(whole) = look_in(Derivation::Builtin(builtin(folder)).key())? {
        return Ok(Some(whole));
    }
    // A step that took a sub-path does not say what the whole source was.
    let recent = cx.caches.recent(&label)?;
    recent.iter().find_map(|record| look_in(record.key).transpose()).transpose()
}

fn read(cx: &Context, hit: &Hit, label: &str) -> Result<Option<Vec<u8>>> {
    let output = cx.store.dir(hit.output)?.unwrap_or_default();
    match output.get(&Name::fixed(FILE)) {
        Some(part @ Node::File(file)) if cx.caches.fetch(hit, part, label)? => {
            Ok(Some(cx.store.read_file(file)?))
        }
        _ => Ok(None),
    }
}

fn encode(tree: &Tree) -> Vec<u8> {
    let mut dirs: Vec<_> = tree.dirs().collect();
    dirs.sort_unstable_by_key(|(digest, _)| *digest);
    let mut bytes = Vec::new();
    for listing in dirs.iter().map(|(_, dir)| dir.encode()) {
        bytes.extend((listing.len() as u32).to_be_bytes());
        bytes.extend(listing);
    }
    bytes
}

/// Each listing is known by the digest of its own bytes, so a wrong one is never taken for another.
fn decode(mut bytes: &[u8]) -> Option<HashMap<Digest, Arc<Dir>>> {
    let mut dirs = HashMap::default();
    while let Some((length, rest)) = bytes.split_first_chunk() {
        let (listing, rest) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
        dirs.insert(Digest::of(listing), Arc::new(Dir::decode(listing).ok()?));
        bytes = rest;
    }
    Some(dirs)
}
