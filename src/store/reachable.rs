//! The files and listings that `gc` keeps, and how large they are together.

use foldhash::{HashMap, HashSet};
use rusqlite::Connection;

use super::{Result, listings};
use crate::model::digest::Digest;

/// How many entries each result may read again that were part of one which did not fit.
const READ_AGAIN: usize = 256;

pub(super) struct Reachable<'a> {
    index: &'a Connection,
    /// Of every stored file.
    pub(super) sizes: HashMap<Digest, u64>,
    /// Every stored listing, with its number of entries once it has been read.
    listings: HashMap<Digest, usize>,
    /// How many more entries all results together may read again. Without a bound, each edit of a
    /// large tree that does not fit would cost a whole walk.
    spare: usize,
    pub(super) kept: HashSet<Digest>,
    pub(super) bytes: u64,
}

impl<'a> Reachable<'a> {
    pub(super) fn new(index: &'a Connection) -> Result<Self> {
        let mut query = index.prepare("SELECT digest, sum(size) FROM files GROUP BY digest")?;
        let sizes = query.query_map([], |row| Ok((row.get(0)?, row.get::<_, i64>(1)? as u64)))?;
        let sizes: HashMap<_, _> = sizes.collect::<Result<_, _>>()?;
        let mut query = index.prepare("SELECT digest FROM dirs")?;
        let listings = query.query_map([], |row| Ok((row.get(0)?, 0)))?;
        let listings = listings.collect::<Result<_, _>>()?;
        Ok(Self {
            index,
            spare: 2 * sizes.len(),
            sizes,
            listings,
            kept: HashSet::default(),
            bytes: 0,
        })
    }

    /// Keeps `roots` with all beneath them, and `size` other bytes. Keeps none of that and returns
    /// false if the total would pass `limit`, or if they share too much with roots that did.
    pub(super) fn keep(&mut self, roots: &[Digest], size: u64, limit: Option<u64>) -> Result<bool> {
        let (mut new, mut ahead) = (Vec::new(), roots.to_vec());
        let (mut bytes, mut again) = (self.bytes + size, 0);
        let allowed = READ_AGAIN + self.spare;
        let fits = |bytes, again| limit.is_none_or(|limit| bytes <= limit && again <= allowed);
        while fits(bytes, again)
            && let Some(digest) = ahead.pop()
        {
            if !self.kept.insert(digest) {
                continue;
            }
            new.push(digest);
            bytes += self.sizes.get(&digest).unwrap_or(&0);
            let Some(entries) = self.listings.get_mut(&digest) else { continue };
            again += *entries;
            if fits(bytes, again)
                && let Some(dir) = listings::read_dir(self.index, digest)?
            {
                *entries = dir.0.len();
                ahead.extend(dir.subdirs().chain(dir.files().map(|file| file.digest)));
            }
        }
        if fits(bytes, again) {
            self.bytes = bytes;
        } else {
            self.spare = self.spare.min(allowed.saturating_sub(again));
            for digest in &new {
                self.kept.remove(digest);
            }
        }
        Ok(fits(bytes, again))
    }
}

#[cfg(test)]
mod tests {
    use rusqlite::StatementStatus;

    use super::*;
    use crate::model::tree::{Dir, Name, Node};
    use crate::store::{Store, index, paths};

    #[test]
    fn edits_of_a_tree_that_does_not_fit_are_not_each_walked() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path()).unwrap();
        let file =
            |n: usize| Node::File(store.add_bytes(format!("{n:10}").as_bytes(), false).unwrap());
        let dir = |nodes: Vec<Node>| {
            let named = |(n, node): (usize, _)| (Name::fixed(&n.to_string()), node);
            store.add_dir(Dir(nodes.into_iter().enumerate().map(named).collect())).unwrap()
        };
        let parts =
            Vec::from_iter((0..4).map(|n| dir((n * 300..n * 300 + 300).map(file).collect())));
        let edit = |n| dir(parts.iter().map(|part| Node::Dir(*part)).chain([file(n)]).collect());
        let edits = Vec::from_iter((2000..2100).map(edit));
        let small = dir(vec![file(0), file(3000)]);
        store.flush().unwrap();

        let index = index::open(&paths::root(folder.path()).unwrap()).unwrap();
        let (mut reachable, limit) = (Reachable::new(&index).unwrap(), Some(12_000));
        assert!(!reachable.keep(&edits[..1], 0, limit).unwrap());
        assert!(reachable.keep(&parts[..1], 0, limit).unwrap(), "a part of it fits");
        assert!(edits.iter().all(|edit| !reachable.keep(&[*edit], 0, limit).unwrap()));
        assert!(reachable.keep(&[small], 0, limit).unwrap());
        assert_eq!((reachable.bytes, reachable.kept.len()), (3010, 303));
        let query = index.prepare_cached("SELECT listing FROM dirs WHERE digest = ?").unwrap();
        assert!((100..130).contains(&query.get_status(StatementStatus::Run)));
    }
}
