//! Folder listings. The store may hold a tree's listings without its files.

use std::sync::Arc;

use rusqlite::{Connection, OptionalExtension};

use super::{Error, Store, locked};
use crate::digest::Digest;
use crate::tree::{self, Dir, File, Node, Tree, TreePath};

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

    pub(super) fn add_dirs(&self, mut dirs: Vec<(Digest, Arc<Dir>)>) -> Result<(), Error> {
        self.session.pin(dirs.iter().map(|(digest, _)| *digest))?;
        // Held to the end, so that no thread can queue a record for these ahead of them.
        let mut known = locked(&self.dirs);
        dirs.retain(|(digest, dir)| known.insert(*digest, dir.clone()).is_none());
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
        if let Some(dir) = locked(&self.dirs).get(&digest) {
            return Ok(Some(dir.clone()));
        }
        self.session.pin([digest])?;
        let dir = read_dir(&locked(&self.index), digest)?.map(Arc::new);
        if let Some(dir) = &dir {
            locked(&self.dirs).insert(digest, dir.clone());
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

    /// Whether every listing and every file of `node` is here.
    pub(crate) fn holds(&self, node: &Node) -> Result<bool, Error> {
        if matches!(node, Node::Dir(digest) if self.is_checked_out(*digest)?) {
            return Ok(true);
        }
        match self.files_of(node) {
            Err(error) if error.is_missing() => Ok(false),
            files => {
                let files = files?;
                // Most trees that are not whole lack their first file already.
                let (first, rest) = files.split_at(files.len().min(1));
                Ok(self.missing_files(first)?.is_empty() && self.missing_files(rest)?.is_empty())
            }
        }
    }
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
