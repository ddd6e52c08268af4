//! Folder listings. The store may hold a tree's listings without its files.

use std::sync::Arc;

use foldhash::HashMap;
use rusqlite::{Connection, OptionalExtension};

use super::{Error, Store, locked};
use crate::model::digest::Digest;
use crate::model::tree::{self, Dir, File, Node, Tree, TreePath};

/// A listing that this process has added or read.
pub(super) enum Known {
    Decoded(Arc<Dir>),
    /// Decoded, even one entry takes most of a kilobyte, and a run may have 100,000 such outputs.
    Encoded(Box<[u8]>),
}

impl Known {
    /// The first so many are kept ready for use, whatever they cost.
    const READY: usize = 4096;

    fn of(dir: &Arc<Dir>, others: usize) -> Self {
        match dir.0.len() {
            ..4 if others > Self::READY => Self::Encoded(dir.encode().into()),
            _ => Self::Decoded(dir.clone()),
        }
    }

    fn dir(&self) -> Result<Arc<Dir>, Error> {
        Ok(match self {
            Self::Decoded(dir) => dir.clone(),
            Self::Encoded(bytes) => Arc::new(Dir::decode(bytes)?),
        })
    }
}

impl Store {
    pub(crate) fn add_tree(&self, tree: &Tree) -> Result<Digest, Error> {
        self.add_dirs(tree.dirs().map(|(digest, dir)| (digest, dir.clone())).collect())?;
        Ok(tree.digest())
    }

    /// Adds one listing, whose folders are stored already.
    pub(crate) fn add_dir(&self, dir: Dir) -> Result<Digest, Error> {
        let digest = dir.digest();
        if self.dir(digest)?.is_none() {
            self.add_dirs(vec![(digest, Arc::new(dir))])?;
        }
        Ok(digest)
    }

    pub(crate) fn add_dirs(&self, mut dirs: Vec<(Digest, Arc<Dir>)>) -> Result<(), Error> {
        self.session.pin(dirs.iter().map(|(digest, _)| *digest))?;
        // Held to the end, so that no thread can queue a record for these ahead of them.
        let mut known = locked(&self.dirs);
        dirs.retain(|(digest, dir)| remember(&mut known, *digest, dir));
        if !dirs.is_empty() {
            self.committer.change(move |index| {
                let mut insert =
                    index.prepare_cached("INSERT OR REPLACE INTO dirs VALUES (?, ?)")?;
                dirs.iter()
                    .try_for_each(|(digest, dir)| insert.execute((digest, dir.encode())).map(drop))
            });
        }
        Ok(())
    }

    pub(crate) fn dir(&self, digest: Digest) -> Result<Option<Arc<Dir>>, Error> {
        if let Some(known) = locked(&self.dirs).get(&digest) {
            return known.dir().map(Some);
        }
        self.session.pin([digest])?;
        let dir = read_dir(&locked(&self.index), digest)?.map(Arc::new);
        if let Some(dir) = &dir {
            remember(&mut locked(&self.dirs), digest, dir);
        }
        Ok(dir)
    }

    /// Fails with an error that `is_missing` if any listing is absent.
    pub(crate) fn tree(&self, digest: Digest) -> Result<Tree, Error> {
        Tree::load(digest, |digest| self.dir(digest))
    }

    pub(crate) fn node_at(&self, root: Digest, path: &TreePath) -> Result<Node, Error> {
        tree::descend(root, path, |digest| self.dir(digest))
    }

    /// The distinct files of a node, in path order.
    pub(crate) fn files_of(&self, node: &Node) -> Result<Vec<File>, Error> {
        Ok(match node {
            Node::File(file) => vec![*file],
            Node::Dir(digest) => self.tree(*digest)?.files(),
            Node::Link(_) => Vec::new(),
        })
    }
}

/// True if it is new.
fn remember(known: &mut HashMap<Digest, Known>, digest: Digest, dir: &Arc<Dir>) -> bool {
    known.insert(digest, Known::of(dir, known.len())).is_none()
}

/// A listing that does not match its digest counts as absent, so it is fetched or made again.
pub(super) fn read_dir(index: &Connection, digest: Digest) -> Result<Option<Dir>, Error> {
    let listing: Option<Vec<u8>> = index
        .prepare_cached("SELECT listing FROM dirs WHERE digest = ?")?
        .query_row([digest], |row| row.get(0))
        .optional()?;
    let intact = listing.filter(|listing| Digest::of(listing) == digest);
    Ok(intact.and_then(|listing| Dir::decode(&listing).ok()))
}
