//! Whether all of a tree is in the store. A large tree that was found whole gets a mark, and a
//! tree much like it then costs only its difference.
//!
//! Marks lie among the checkouts, so `gc` and a repair remove them before any file, and a crash of
//! the machine voids them.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use super::{Error, Store, gc, locked, remove_tree, trees};
use crate::model::digest::Digest;
use crate::model::tree::{self, Change, Dir, File, Node};

/// Below this many entries, looking at each is as quick as finding a tree to compare with.
const LARGE: usize = 1000;
/// How many of the newest marked trees are tried, and how many listings are read for each.
const CANDIDATES: usize = 16;
const LISTINGS: usize = 2048;

/// A whole tree, and what would make another of it.
pub(super) struct Kin {
    pub(super) digest: Digest,
    pub(super) changes: Vec<Change>,
}

impl Store {
    /// Whether every listing and every file of `node` is here. If so, they stay.
    pub(crate) fn holds(&self, node: &Node) -> Result<bool, Error> {
        let held = match node {
            Node::Dir(digest) => self.holds_tree(*digest),
            _ => self.has_all(&self.files_of(node)?),
        };
        held.or_else(|error| if error.is_missing() { Ok(false) } else { Err(error) })
    }

    fn holds_tree(&self, digest: Digest) -> Result<bool, Error> {
        if !self.is_large(digest)? {
            return self.has_all(&self.tree(digest)?.files());
        }
        if self.is_marked(digest)? {
            return Ok(true);
        }
        let files = match self.kin_of(digest, |_| true)? {
            Some(kin) => self.files_brought_by(&kin.changes)?,
            None => self.tree(digest)?.files(),
        };
        let is_whole = self.has_all(&files)?;
        if is_whole {
            self.mark(digest);
        }
        Ok(is_whole)
    }

    fn has_all(&self, files: &[File]) -> Result<bool, Error> {
        // Most trees that are not whole lack their first file already.
        let (first, rest) = files.split_at(files.len().min(1));
        Ok(self.missing_files(first)?.is_empty() && self.missing_files(rest)?.is_empty())
    }

    /// Fails with an error that `is_missing` unless all are here.
    pub(super) fn require(&self, files: &[File]) -> Result<(), Error> {
        let Some(file) = self.missing_files(files)?.first().copied() else { return Ok(()) };
        self.drop_marks();
        Err(Error::Missing(file.digest))
    }

    pub(super) fn files_brought_by(&self, changes: &[Change]) -> Result<Vec<File>, Error> {
        let each = changes.iter().flat_map(|change| &change.new).map(|node| self.files_of(node));
        Ok(each.collect::<Result<Vec<_>, _>>()?.concat())
    }

    /// Reads no more listings than it takes to tell.
    pub(super) fn is_large(&self, digest: Digest) -> Result<bool, Error> {
        let (mut entries, mut ahead) = (0, vec![digest]);
        while let Some(digest) = ahead.pop().filter(|_| entries < LARGE) {
            let dir = self.listing(digest)?;
            entries += dir.0.len();
            ahead.extend(dir.subdirs());
        }
        Ok(entries >= LARGE)
    }

    fn listing(&self, digest: Digest) -> Result<Arc<Dir>, Error> {
        Ok(self.dir(digest)?.ok_or(tree::Error::MissingDir(digest))?)
    }

    /// The newest marked tree that is `fit`, and has most of its entries in common with `digest`.
    pub(super) fn kin_of(
        &self,
        digest: Digest,
        fit: impl Fn(Digest) -> bool,
    ) -> Result<Option<Kin>, Error> {
        for other in self.marked().into_iter().filter(|other| fit(*other)).take(CANDIDATES) {
            if let Some(changes) = self.few_changes(other, digest)?
                && self.is_marked(other)?
            {
                return Ok(Some(Kin { digest: other, changes }));
            }
        }
        Ok(None)
    }

    fn few_changes(&self, old: Digest, new: Digest) -> Result<Option<Vec<Change>>, Error> {
        let (mut listings, mut entries) = (0, 0);
        let changes = tree::changes(old, new, |old, new| {
            listings += 2;
            // A tree that is only tried is not pinned: that would keep its checkout from others.
            let old = trees::read_dir(&locked(&self.index), old).map_err(Some)?;
            let Some(old) = old.filter(|_| listings <= LISTINGS) else { return Err(None) };
            let new = self.listing(new).map_err(Some)?;
            entries += old.0.len() + new.0.len();
            Ok([Arc::new(old), new])
        });
        match changes {
            Ok(changes) => Ok((4 * changes.len() <= entries).then_some(changes)),
            Err(None) => Ok(None),
            Err(Some(error)) => Err(error),
        }
    }

    fn marks(&self) -> PathBuf {
        self.checkouts().join("whole")
    }

    /// Newest first.
    fn marked(&self) -> Vec<Digest> {
        let read = |entry: fs::DirEntry| {
            let digest: Digest = entry.file_name().to_str()?.parse().ok()?;
            Some((entry.metadata().ok()?.modified().ok()?, digest))
        };
        let entries = fs::read_dir(self.marks()).into_iter().flatten().flatten();
        let mut marks: Vec<_> = entries.filter_map(read).collect();
        marks.sort_unstable();
        marks.into_iter().rev().map(|(_, digest)| digest).collect()
    }

    fn is_marked(&self, digest: Digest) -> Result<bool, Error> {
        self.session.pin([digest])?;
        Ok(locked(&self.whole).contains(&digest) || self.marks().join(digest.to_string()).exists())
    }

    /// `digest` must be pinned. Other processes see the mark once its files are committed.
    pub(super) fn mark(&self, digest: Digest) {
        if !locked(&self.whole).insert(digest) {
            return;
        }
        let (root, marks) = (self.root.clone(), self.marks());
        // A mark that cannot be written costs only time.
        self.committer.once_saved(move || {
            if let Ok(lock) = gc::lock_file(&root)
                && lock.lock_shared().is_ok()
                && fs::create_dir_all(&marks).is_ok()
            {
                let _ = fs::File::create(marks.join(digest.to_string()));
            }
        });
    }

    /// A file has vanished behind the store's back, and any marked tree may have had it.
    pub(super) fn drop_marks(&self) {
        locked(&self.whole).clear();
        let _ = remove_tree(&self.marks());
    }
}
