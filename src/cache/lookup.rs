//! Finding a key's record in the caches, and bringing its files into the store.

use std::io::{self, BufReader, Read};
use std::sync::{Arc, OnceLock};

use super::entry::{Blob, Entry};
use super::error::{Error, Result};
use super::layout::{self, MAX_OBJECT};
use super::manifest::Manifest;
use super::remote::Remote;
use super::{Caches, download, locked};
use crate::model::digest::Digest;
use crate::model::record::Record;
use crate::model::size::ByteSize;
use crate::model::tree::{File, Node};
use crate::store::Hit;

/// An entry whose record is trusted.
pub(super) struct Found {
    pub(super) remote: Arc<Remote>,
    pub(super) entry: Entry,
    pub(super) record: Record,
    manifest: OnceLock<Manifest>,
}

impl Caches<'_> {
    /// Asks the caches in order. The record and its listings enter the store, and no file does.
    pub(crate) fn lookup(&self, key: Digest) -> Result<Option<Hit>> {
        self.lookup_since(key, 0)
    }

    /// Like `lookup`, but passes over a record that was finished before `since`, in seconds from 1970.
    pub(crate) fn lookup_since(&self, key: Digest, since: u64) -> Result<Option<Hit>> {
        for remote in &self.remotes {
            let look = || {
                let Some(found) = self.find(remote, key)? else { return Ok(None) };
                if found.record.finished < since
                    || locked(&self.seen).refused.contains(&found.entry.signature)
                {
                    return Ok(None);
                }
                self.adopt(found).map(Some)
            };
            let what = format!("the record {}", key.short());
            if let Some(hit) = self.tolerate(remote, &what, look())?.flatten() {
                return Ok(Some(hit));
            }
        }
        Ok(None)
    }

    /// Makes `part`, which is the output or the notes of `hit` or something inside them, whole in
    /// the store. False if no cache can supply it; `lookup` then passes that record over.
    pub(crate) fn fetch(&self, hit: &Hit, part: &Node, cell: &str) -> Result<bool> {
        let turn = locked(&self.seen).turns.entry(hit.output).or_default().clone();
        let _turn = locked(&turn);
        if self.store.holds(part)? {
            return Ok(true);
        }
        let what = format!("the files of `{cell}`");
        let mut tried: Vec<Arc<Found>> = Vec::new();
        let mut supply = |found: Option<Arc<Found>>| {
            let is_new = |found: &Arc<Found>| tried.iter().all(|old| !old.is_same(found));
            let Some(found) = found.filter(is_new) else { return Ok(false) };
            tried.push(found.clone());
            let done = self.noting_damage(&found, self.fetch_from(&found, part, cell));
            Ok::<_, Error>(self.tolerate(&found.remote, &what, done)? == Some(true))
        };
        let looked_up = locked(&self.seen).entries.get(&hit.key).cloned();
        if supply(looked_up)? {
            return Ok(true);
        }
        let provenance = match self.store.record(hit) {
            Err(error) if error.is_missing() => None,
            stored => stored?.1,
        };
        let origin = provenance.as_ref().and_then(|from| self.unlisted(&from.cache));
        for remote in self.remotes.iter().chain(&origin) {
            let found = self.tolerate(remote, &what, self.find(remote, hit.key))?;
            if supply(found.flatten().map(Arc::new))? {
                return Ok(true);
            }
        }
        let ours = tried.iter().filter(|found| found.record.output == hit.output);
        let signatures = ours.map(|found| found.entry.signature.clone());
        locked(&self.seen).refused.extend(signatures.chain(provenance.map(|from| from.signature)));
        Ok(false)
    }

    /// Makes `part` whole in the store from the entry of `key`, whoever signed that. It needs no
    /// trust, since `part` is a digest and no record enters the store. False if no cache has it.
    pub(crate) fn fetch_part(&self, key: Digest, part: &Node, cell: &str) -> Result<bool> {
        if self.store.holds(part)? {
            return Ok(true);
        }
        for remote in &self.remotes {
            let fetch = || {
                let Some(fetched) = remote.get(&layout::record(key))? else { return Ok(false) };
                let entry = Entry::decode(&fetched.bytes)?;
                let (remote, record) = (remote.clone(), entry.unverified(key)?);
                let found = Found { remote, entry, record, manifest: OnceLock::new() };
                self.fetch_from(&found, part, cell)
            };
            let supplied = match fetch() {
                // Files are not lost because the cache that should have them is away.
                Err(error @ Error::Unavailable { .. }) if self.is_first(remote) => Err(error)?,
                done => self.tolerate(remote, &format!("the files of `{cell}`"), done)?,
            };
            if supplied == Some(true) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(super) fn find(&self, remote: &Arc<Remote>, key: Digest) -> Result<Option<Found>> {
        let fetched = remote.get(&layout::record(key))?;
        fetched.map(|fetched| self.verify(remote, key, &fetched.bytes)).transpose()
    }

    pub(super) fn verify(&self, remote: &Arc<Remote>, key: Digest, bytes: &[u8]) -> Result<Found> {
        if bytes.len() as u64 > MAX_OBJECT {
            return Err(Error::damaged(format!("it is larger than {}", ByteSize(MAX_OBJECT))));
        }
        let entry = Entry::decode(bytes)?;
        let record = entry.verify(key, &self.keys)?;
        Ok(Found { remote: remote.clone(), entry, record, manifest: OnceLock::new() })
    }

    /// Adds the record and its listings to the store.
    pub(super) fn adopt(&self, found: Found) -> Result<Hit> {
        let Record { key, output, notes, .. } = found.record;
        // A large manifest costs requests of its own, which can wait if the listings are here.
        let listed = || [output, notes].iter().all(|root| self.store.tree(*root).is_ok());
        if found.entry.manifest.is_empty() || !listed() {
            for tree in &self.noting_damage(&found, self.manifest(&found))?.trees {
                self.store.add_tree(tree)?;
            }
        }
        let provenance = found.entry.provenance(&found.remote.url);
        let hit = self.store.add_record(&found.record, Some(&provenance))?;
        locked(&self.seen).entries.insert(key, Arc::new(found));
        Ok(hit)
    }

    pub(super) fn manifest<'f>(&self, found: &'f Found) -> Result<&'f Manifest> {
        if let Some(manifest) = found.manifest.get() {
            return Ok(manifest);
        }
        let Found { remote, entry, record, .. } = found;
        let blobs = entry.manifest.iter();
        let mut pieces = Pieces { remote, blobs, current: io::Cursor::default(), failure: None };
        let bytes = BufReader::new(entry.inline.chain(&mut pieces));
        let decoded = Manifest::decode(bytes, [record.output, record.notes], &entry.blobs);
        let manifest = decoded.map_err(|error| pieces.failure.unwrap_or(error))?;
        if self.options.push && self.is_first(remote) {
            locked(&self.known).extend(manifest.places.clone());
        }
        Ok(found.manifest.get_or_init(|| manifest))
    }

    /// False if the entry is of another build, which lacks some of the files.
    fn fetch_from(&self, found: &Found, part: &Node, cell: &str) -> Result<bool> {
        let manifest = self.manifest(found)?;
        for tree in &manifest.trees {
            self.store.add_tree(tree)?;
        }
        let files = match self.store.files_of(part) {
            Err(error) if error.is_missing() => return Ok(false),
            files => files?,
        };
        let missing = self.store.missing_files(&files)?;
        let has_place = |file: &File| file.size == 0 || manifest.places.contains_key(&file.digest);
        if !missing.iter().all(has_place) {
            return Ok(false);
        }
        let size = ByteSize(missing.iter().map(|file| file.size).fold(0, u64::saturating_add));
        let limit = self.settings.max_unpacked();
        if size.0 > limit.0 {
            return Err(Error::TooLarge { cell: cell.to_owned(), size, limit });
        }
        download::files(self.store, &found.remote, &manifest.places, &missing, cell)?;
        Ok(true)
    }

    pub(super) fn noting_damage<T>(&self, found: &Found, result: Result<T>) -> Result<T> {
        if matches!(result, Err(Error::Damaged(_))) {
            locked(&self.seen).damaged.insert(found.identity());
        }
        result
    }

    pub(super) fn is_first(&self, remote: &Arc<Remote>) -> bool {
        self.remotes.first().is_some_and(|first| Arc::ptr_eq(first, remote))
    }

    /// The cache that a stored record came from, unless this run asks it anyway or may not.
    fn unlisted(&self, url: &str) -> Option<Arc<Remote>> {
        if self.remotes.iter().any(|remote| remote.url == url) {
            return None;
        }
        let mut seen = locked(&self.seen);
        if !seen.origins.contains_key(url) {
            let remote = Remote::open(url, &self.settings, &self.events).ok()?;
            seen.origins.insert(url.to_owned(), Arc::new(remote));
        }
        seen.origins.get(url).filter(|remote| remote.is_local() || !self.options.offline).cloned()
    }
}

impl Found {
    pub(super) fn identity(&self) -> (String, String) {
        (self.remote.url.clone(), self.entry.signature.clone())
    }

    fn is_same(&self, other: &Self) -> bool {
        self.identity() == other.identity()
            && self.entry.all_blobs().eq(other.entry.all_blobs())
            && self.entry.inline == other.entry.inline
    }
}

/// Reads a manifest's blobs one after another, each only when the reader gets that far.
struct Pieces<'a> {
    remote: &'a Remote,
    blobs: std::slice::Iter<'a, Blob>,
    current: io::Cursor<Vec<u8>>,
    /// Kept apart, so that a cache that is down is not taken for a damaged one.
    failure: Option<Error>,
}

impl Read for Pieces<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.position() == self.current.get_ref().len() as u64
            && let Some(blob) = self.blobs.next()
        {
            match self.remote.read_checked(*blob) {
                Ok(bytes) => self.current = io::Cursor::new(bytes),
                Err(error) => self.failure = Some(error),
            }
        }
        self.current.read(buffer)
    }
}
