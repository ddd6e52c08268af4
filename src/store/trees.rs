//! Whole trees: whether all of one is in the store. For a large tree that is much like a marked one,
//! only the difference is checked.

use std::sync::Arc;

use super::database::Database;
use super::files::Files;
use super::listings::{self, Listings};
use foldhash::HashSet;

use super::{Error, Result};
use crate::model::digest::Digest;
use crate::model::tree::{self, Change, Dir, File, Node, Tree};
use crate::sync::locked;

/// Below this many entries, looking at each is as quick as finding a tree to compare with.
const LARGE: usize = 1000;
/// How many of the newest marked trees are tried, and how many listings are read for each.
const CANDIDATES: usize = 16;
const LISTINGS: usize = 2048;

/// A marked tree, and the changes that turn it into the one that was asked about.
pub(super) struct SimilarTree {
    pub(super) digest: Digest,
    pub(super) changes: Vec<Change>,
}

pub(super) struct Trees {
    db: Arc<Database>,
    pub(super) files: Files,
    pub(super) listings: Listings,
}

impl Trees {
    pub(super) fn new(db: &Arc<Database>) -> Self {
        Self { db: db.clone(), files: Files::new(db), listings: Listings::new(db) }
    }

    pub(super) fn load(&self, digest: Digest) -> Result<Tree> {
        Tree::load(digest, |digest| self.listings.get(digest))
    }

    pub(super) fn files_of(&self, node: &Node) -> Result<Vec<File>> {
        Ok(match node {
            Node::File(file) => vec![*file],
            Node::Dir(digest) => self.load(*digest)?.files(),
            Node::Link(_) => Vec::new(),
        })
    }

    /// Like `files_of`, in no order. Only the top is pinned and no listing is kept in memory, which
    /// makes this the quicker way through a large tree.
    pub(super) fn distinct_files(&self, node: &Node) -> Result<HashSet<File>> {
        let Node::Dir(top) = *node else { return Ok(self.files_of(node)?.into_iter().collect()) };
        self.db.session.pin([top])?;
        let (mut files, mut seen, mut ahead) = (HashSet::default(), HashSet::default(), vec![top]);
        while let Some(digest) = ahead.pop() {
            let dir = self.listings.peek(digest)?.ok_or(tree::Error::MissingDir(digest))?;
            files.extend(dir.files());
            ahead.extend(dir.subdirs().filter(|inner| seen.insert(*inner)));
        }
        Ok(files)
    }

    /// Fails with an error that `is_missing` if a listing is absent.
    pub(super) fn holds(&self, node: &Node) -> Result<bool> {
        let Node::Dir(digest) = *node else { return self.has_all(&self.files_of(node)?) };
        if !self.is_large(digest)? {
            return self.has_all(&self.load(digest)?.files());
        }
        if self.files.marks.has(digest)? {
            return Ok(true);
        }
        let files = match self.find_similar(digest, |_| true)? {
            Some(similar) => self.files_brought_by(&similar.changes)?,
            None => self.load(digest)?.files(),
        };
        let is_whole = self.has_all(&files)?;
        if is_whole {
            self.files.marks.add(digest);
        }
        Ok(is_whole)
    }

    fn has_all(&self, files: &[File]) -> Result<bool> {
        // Most trees that are not whole lack their first file already.
        let (first, rest) = files.split_at(files.len().min(1));
        Ok(self.files.missing(first)?.is_empty() && self.files.missing(rest)?.is_empty())
    }

    /// Fails with an error that `is_missing` unless all are here.
    pub(super) fn require(&self, files: &[File]) -> Result<()> {
        let Some(file) = self.files.missing(files)?.first().copied() else { return Ok(()) };
        self.files.marks.clear();
        Err(Error::Missing(file.digest))
    }

    pub(super) fn files_brought_by(&self, changes: &[Change]) -> Result<Vec<File>> {
        let each = changes.iter().flat_map(|change| &change.new).map(|node| self.files_of(node));
        Ok(each.collect::<Result<Vec<_>, _>>()?.concat())
    }

    /// Stops reading listings as soon as it can tell.
    pub(super) fn is_large(&self, digest: Digest) -> Result<bool> {
        let (mut entries, mut ahead) = (0, vec![digest]);
        while let Some(digest) = ahead.pop().filter(|_| entries < LARGE) {
            let dir = self.listing(digest)?;
            entries += dir.0.len();
            ahead.extend(dir.subdirs());
        }
        Ok(entries >= LARGE)
    }

    fn listing(&self, digest: Digest) -> Result<Arc<Dir>> {
        Ok(self.listings.get(digest)?.ok_or(tree::Error::MissingDir(digest))?)
    }

    /// The newest marked tree that `is_usable`, and has most of its entries in common with `digest`.
    pub(super) fn find_similar(
        &self,
        digest: Digest,
        is_usable: impl Fn(Digest) -> bool,
    ) -> Result<Option<SimilarTree>> {
        for other in self
            .files
            .marks
            .newest_first()
            .into_iter()
            .filter(|other| is_usable(*other))
            .take(CANDIDATES)
        {
            if let Some(changes) = self.few_changes(other, digest)?
                && self.files.marks.has(other)?
            {
                return Ok(Some(SimilarTree { digest: other, changes }));
            }
        }
        Ok(None)
    }

    fn few_changes(&self, old: Digest, new: Digest) -> Result<Option<Vec<Change>>> {
        let (mut read, mut entries) = (0, 0);
        let changes = tree::changes(old, new, |old, new| {
            read += 2;
            // A tree that is only tried is not pinned: that would keep its checkout from others.
            let old = listings::read_dir(&locked(&self.db.index), old).map_err(Some)?;
            let Some(old) = old.filter(|_| read <= LISTINGS) else { return Err(None) };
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
}
