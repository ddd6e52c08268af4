//! Folder listings, by digest.

use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use rusqlite::{Connection, OptionalExtension};

use super::Result;
use super::database::Database;
use crate::model::digest::Digest;
use crate::model::tree::Dir;
use crate::sync::locked;

/// A listing that this process has added or read.
enum Known {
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

    fn dir(&self) -> Result<Arc<Dir>> {
        Ok(match self {
            Self::Decoded(dir) => dir.clone(),
            Self::Encoded(bytes) => Arc::new(Dir::decode(bytes)?),
        })
    }
}

pub(super) struct Listings {
    db: Arc<Database>,
    known: Mutex<HashMap<Digest, Known>>,
}

impl Listings {
    pub(super) fn new(db: &Arc<Database>) -> Self {
        Self { db: db.clone(), known: Mutex::default() }
    }

    pub(super) fn add(&self, mut dirs: Vec<(Digest, Arc<Dir>)>) -> Result<()> {
        self.db.session.pin(dirs.iter().map(|(digest, _)| *digest))?;
        // Held to the end, so that no thread can queue a record for these ahead of them.
        let mut known = locked(&self.known);
        dirs.retain(|(digest, dir)| remember(&mut known, *digest, dir));
        if !dirs.is_empty() {
            self.db.committer.change(move |index| {
                let mut insert =
                    index.prepare_cached("INSERT OR REPLACE INTO dirs VALUES (?, ?)")?;
                dirs.iter()
                    .try_for_each(|(digest, dir)| insert.execute((digest, dir.encode())).map(drop))
            });
        }
        Ok(())
    }

    /// Like `get`, but neither pins the listing nor remembers it.
    pub(super) fn peek(&self, digest: Digest) -> Result<Option<Arc<Dir>>> {
        if let Some(known) = locked(&self.known).get(&digest) {
            return known.dir().map(Some);
        }
        Ok(read_dir(&locked(&self.db.index), digest)?.map(Arc::new))
    }

    pub(super) fn get(&self, digest: Digest) -> Result<Option<Arc<Dir>>> {
        if let Some(known) = locked(&self.known).get(&digest) {
            return known.dir().map(Some);
        }
        self.db.session.pin([digest])?;
        let dir = read_dir(&locked(&self.db.index), digest)?.map(Arc::new);
        if let Some(dir) = &dir {
            remember(&mut locked(&self.known), digest, dir);
        }
        Ok(dir)
    }
}

/// Returns true if it is new.
fn remember(known: &mut HashMap<Digest, Known>, digest: Digest, dir: &Arc<Dir>) -> bool {
    known.insert(digest, Known::of(dir, known.len())).is_none()
}

/// A listing that does not match its digest counts as absent, so it is fetched or made again.
pub(super) fn read_dir(index: &Connection, digest: Digest) -> Result<Option<Dir>> {
    let listing: Option<Vec<u8>> = index
        .prepare_cached("SELECT listing FROM dirs WHERE digest = ?")?
        .query_row([digest], |row| row.get(0))
        .optional()?;
    let intact = listing.filter(|listing| Digest::of(listing) == digest);
    Ok(intact.and_then(|listing| Dir::decode(&listing).ok()))
}
