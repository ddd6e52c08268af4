//! Finding a key's record in the caches, and bringing its files into the store.

use std::sync::Arc;

use super::error::{Error, Result};
use super::found::Found;
use super::manifest::Manifest;
use super::{Caches, download};
use crate::model::digest::Digest;
use crate::model::record::Record;
use crate::model::size::ByteSize;
use crate::model::tree::{File, Node};
use crate::store::Hit;
use crate::sync::locked;

impl Caches<'_> {
    /// Asks the caches in order. The record and its listings enter the store, and no file does.
    pub(crate) fn lookup(&self, key: Digest) -> Result<Option<Hit>> {
        self.lookup_since(key, 0)
    }

    /// Like `lookup`, but passes over a record that was finished before `since`, in seconds from 1970.
    pub(crate) fn lookup_since(&self, key: Digest, since: u64) -> Result<Option<Hit>> {
        for remote in self.remotes.iter() {
            let look = || {
                let Some(found) = Found::get(remote, key, &self.keys)? else { return Ok(None) };
                if found.record.finished < since
                    || locked(&self.seen).refused.contains(&found.entry.signature)
                {
                    return Ok(None);
                }
                self.adopt(found).map(Some)
            };
            let what = format!("the record {}", key.short());
            if let Some(hit) = self.remotes.tolerate(remote, &what, look())?.flatten() {
                return Ok(Some(hit));
            }
        }
        Ok(None)
    }

    /// Makes `part`, which is the output or the notes of `hit` or something inside them, whole in
    /// the store. Returns false if no cache can supply it, and `lookup` then skips that record.
    pub(crate) fn fetch(&self, hit: &Hit, part: &Node, cell: &str) -> Result<bool> {
        let lock = locked(&self.seen).fetching.entry(hit.output).or_default().clone();
        let _fetching = locked(&lock);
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
            Ok::<_, Error>(self.remotes.tolerate(&found.remote, &what, done)? == Some(true))
        };
        let looked_up = locked(&self.seen).entries.get(&hit.key).cloned();
        if supply(looked_up)? {
            return Ok(true);
        }
        let provenance = match self.store.record(hit) {
            Err(error) if error.is_missing() => None,
            stored => stored?.1,
        };
        let origin = provenance
            .as_ref()
            .and_then(|from| self.remotes.unlisted(&from.cache, &self.settings, &self.events));
        for remote in self.remotes.iter().chain(&origin) {
            let found =
                self.remotes.tolerate(remote, &what, Found::get(remote, hit.key, &self.keys))?;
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
    /// trust, since `part` is a digest and no record enters the store. Returns false if no cache
    /// has it.
    pub(crate) fn fetch_part(&self, key: Digest, part: &Node, cell: &str) -> Result<bool> {
        if self.store.holds(part)? {
            return Ok(true);
        }
        for remote in self.remotes.iter() {
            let fetch = || {
                let Some(found) = Found::get_unverified(remote, key)? else { return Ok(false) };
                self.fetch_from(&found, part, cell)
            };
            let supplied = match fetch() {
                // Files are not lost because the cache that should have them is away.
                Err(error @ Error::Unavailable { .. }) if self.remotes.is_first(remote) => {
                    Err(error)?
                }
                done => self.remotes.tolerate(remote, &format!("the files of `{cell}`"), done)?,
            };
            if supplied == Some(true) {
                return Ok(true);
            }
        }
        Ok(false)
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

    /// Also remembers where the first cache has the files, so that a push can reuse them.
    pub(super) fn manifest<'f>(&self, found: &'f Found) -> Result<&'f Manifest> {
        let is_new = !found.has_read_manifest();
        let manifest = found.manifest()?;
        if is_new && self.options.push && self.remotes.is_first(&found.remote) {
            locked(&self.known).extend(manifest.places.clone());
        }
        Ok(manifest)
    }

    /// Returns false if the entry is of another build, which lacks some of the files.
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
}
