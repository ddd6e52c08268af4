//! Finds the listings that rows name, in the stored outputs of a diff's two sides.
//!
//! A tree has each file's digest, so a million listings are compared without reading one.

use std::sync::Arc;

use foldhash::HashMap;

use crate::model::digest::Digest;
use crate::model::fault::{Fault, Result};
use crate::model::tree::{Dir, File, Name, Node, TreePath};
use crate::results::diff::{Listings, Side};
use crate::store::{self, Store};

/// Larger files are refused before they are read.
const MAX_LISTING: u64 = 256 << 20;

/// By their paths; `None` for one that leads to no folder, or through a link.
type Folders = HashMap<String, Option<Arc<Dir>>>;

pub(super) struct StoredListings<'a> {
    store: &'a Store,
    /// The base and the head: each one's output, if it has one, and the folders seen so far.
    sides: [(Option<Digest>, Folders); 2],
}

impl<'a> StoredListings<'a> {
    pub(super) fn new(store: &'a Store, outputs: [Option<Digest>; 2]) -> Self {
        Self { store, sides: outputs.map(|output| (output, Folders::default())) }
    }
}

impl Listings for StoredListings<'_> {
    type Error = Fault;

    fn find(&mut self, side: Side, path: &str) -> Result<Option<File>> {
        let (Some(output), folders) = &mut self.sides[side as usize] else { return Ok(None) };
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
        let look_in = |dir: &Option<Arc<Dir>>| match dir.as_ref()?.0.get(&Name::new(name).ok()?)? {
            Node::File(file) => Some(*file),
            _ => None,
        };
        if let Some(dir) = folders.get(folder) {
            return Ok(look_in(dir));
        }
        let dir = folder_at(self.store, *output, folder)?;
        Ok(look_in(folders.entry(folder.to_owned()).or_insert(dir)))
    }

    fn read(&mut self, side: Side, path: &str) -> Result<Option<Vec<u8>>> {
        let file = self.find(side, path)?.filter(|file| file.size <= MAX_LISTING);
        Ok(file.map(|file| self.store.read_file(&file)).transpose()?)
    }
}

fn folder_at(store: &Store, output: Digest, path: &str) -> Result<Option<Arc<Dir>>> {
    let Ok(path) = TreePath::parse(path) else { return Ok(None) };
    match store.node_at(output, &path) {
        Ok(Node::Dir(digest)) => Ok(Some(store.dir(digest)?.ok_or(store::Error::Missing(digest))?)),
        Err(error) if error.is_missing() => Err(error.into()),
        Ok(_) | Err(store::Error::Tree(_)) => Ok(None),
        Err(error) => Err(error.into()),
    }
}
