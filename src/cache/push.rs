//! Putting a record in the first cache: its files first, itself last, and the first writer wins.

use std::convert::Infallible;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::codec::PART;
use super::entry::{Blob, Entry};
use super::error::{Error, Result};
use super::found::Found;
use super::keys::Purpose;
use super::layout::{self, MAX_OBJECT};
use super::manifest::{self, FileLocations, MAX_LISTING, Manifest};
use super::packing::Packing;
use super::remote::{self, Remote};
use super::upload::{self, Upload};
use super::{Caches, download, lease};
use crate::model::digest::Digest;
use crate::model::event::Direction;
use crate::model::record::Provenance;
use crate::model::tree::{File, Name, Node, Tree};
use crate::store::Hit;
use crate::sync::locked;

/// A manifest up to this size travels with its record, so that a look-up is one request.
const INLINE: usize = 256 << 10;
/// How often a push starts over because a rival or `gc` got in between.
const ROUNDS: usize = 20;

#[derive(Debug)]
pub(crate) enum Pushed {
    /// The cache has this output, whoever put it there.
    Ours,
    /// Another machine was first, with another output. Its record is in the store now.
    Theirs(Hit),
}

impl Caches<'_> {
    pub(crate) fn push(&self, hit: &Hit, cell: &str) -> Result<Pushed> {
        if self.came_from_first(hit) {
            return Ok(Pushed::Ours);
        }
        match self.ensure_despite_gc(hit, cell) {
            Ok(found) if found.record.output == hit.output => Ok(Pushed::Ours),
            Ok(found) => Ok(Pushed::Theirs(self.adopt(found)?)),
            // A hit is not pinned at once, so `gc` can take it; so can a rerun in another process.
            Err(Error::Store(error)) if error.is_missing() => {
                self.events.warn(format!("`{cell}` was not pushed: it has left the store"));
                Ok(Pushed::Ours)
            }
            // Nothing has needed the files, or the step would have run again.
            Err(error @ Error::Incomplete(_)) => {
                self.events.warn(error.to_string());
                Ok(Pushed::Ours)
            }
            Err(error) => Err(error),
        }
    }

    /// Removes the record of `key` from the first cache. `gc` removes its files in time.
    pub(crate) fn withdraw(&self, key: Digest) -> Result<()> {
        locked(&self.seen).entries.remove(&key);
        self.remotes.first()?.delete(&layout::record(key))
    }

    fn came_from_first(&self, hit: &Hit) -> bool {
        let seen = locked(&self.seen);
        seen.entries.get(&hit.key).is_some_and(|found| {
            self.remotes.is_first(&found.remote)
                && found.record.output == hit.output
                && !seen.damaged.contains(&found.identity())
        })
    }

    /// A `gc` that begins after the record is written sees it. One that ran before may have taken
    /// blobs that the record counts on, so they are looked at again if any did.
    fn ensure_despite_gc(&self, hit: &Hit, cell: &str) -> Result<Found> {
        let remote = self.remotes.first()?;
        let mut epoch = self.epoch(remote)?;
        for _ in 0..ROUNDS {
            let (found, sent) = self.ensure(hit, cell)?;
            if !sent {
                return Ok(found);
            }
            let now = lease::after_sweep(remote, self.lease_time)?;
            *locked(&self.sweep) = Some(now.clone());
            // To lose the record as a whole is no damage, only retention.
            if now == epoch || !remote.exists(&layout::record(hit.key))? {
                return Ok(found);
            }
            epoch = now;
        }
        Err(contested(remote, cell))
    }

    /// Makes sure that the first cache has a trusted and complete entry for the key. Returns that
    /// entry, and whether anything was sent for it.
    pub(super) fn ensure(&self, hit: &Hit, cell: &str) -> Result<(Found, bool)> {
        let (remote, name) = (self.remotes.first()?, layout::record(hit.key));
        let mut ours: Option<bytes::Bytes> = None;
        for _ in 0..ROUNDS {
            let present = remote.get(&name)?;
            if let Some(present) = &present
                && let Some(found) = self.usable_entry(remote, hit.key, &present.bytes)?
            {
                return Ok((found, ours.is_some()));
            }
            let entry = ours.take().map_or_else(|| self.send_files(remote, hit, cell), Ok)?;
            if remote.put(&name, entry.clone(), &remote::unchanged(present.as_ref()))?.is_some() {
                let found = Found::verify(remote, hit.key, &entry, &self.keys)?;
                let mut seen = locked(&self.seen);
                seen.damaged.remove(&found.identity());
                seen.refused.remove(&found.entry.signature);
                seen.entries.remove(&hit.key);
                drop(seen);
                self.note_in_index(remote, cell, hit.key);
                return Ok((found, true));
            }
            ours = Some(entry);
        }
        Err(contested(remote, cell))
    }

    /// Any epoch from before a push began will do for it, so one serves the whole run.
    fn epoch(&self, remote: &Remote) -> Result<lease::Epoch> {
        let mut known = locked(&self.sweep);
        match &*known {
            Some(epoch) => Ok(epoch.clone()),
            None => Ok(known.insert(lease::after_sweep(remote, self.lease_time)?).clone()),
        }
    }

    /// The entry, unless it is one to replace: untrusted, damaged or incomplete.
    fn usable_entry(
        &self,
        remote: &Arc<Remote>,
        key: Digest,
        bytes: &[u8],
    ) -> Result<Option<Found>> {
        let Ok(found) = Found::verify(remote, key, bytes, &self.keys) else { return Ok(None) };
        if locked(&self.seen).damaged.contains(&found.identity())
            || !upload::missing(remote, found.entry.all_blobs().collect())?.is_empty()
            || found.entry.manifest.is_empty() && self.manifest(&found).is_err()
        {
            return Ok(None);
        }
        Ok(Some(found))
    }

    /// Sends all that the entry will name, and gives the entry.
    fn send_files(&self, remote: &Arc<Remote>, hit: &Hit, cell: &str) -> Result<bytes::Bytes> {
        let unpushable = |why| Error::Unpushable { cell: cell.to_owned(), why };
        let (signed, packing) = self.signed(hit, cell)?;
        let mut entry = Entry::new(&signed)?;
        for root in [hit.output, hit.notes] {
            if !self.fetch(hit, &Node::Dir(root), cell)? {
                return Err(Error::Incomplete(cell.to_owned()));
            }
        }
        let trees = [self.store.tree(hit.output)?, self.store.tree(hit.notes)?];
        if trees.iter().flat_map(Tree::dirs).any(|(_, dir)| dir.encode().len() > MAX_LISTING) {
            return Err(unpushable("one of its folders has too many entries"));
        }
        let upload = Upload {
            store: self.store,
            remote,
            progress: self.events.transfer(Direction::Up, cell, None),
            reuse: locked(&self.seen).damaged.iter().all(|(cache, _)| *cache != remote.url),
            packing,
            level: self.settings.compression_level,
        };
        let places = self.place_files(&upload, &trees, hit, cell)?;
        locked(&self.known).extend(places.clone());
        let (manifest, blobs) =
            Manifest { trees, places, packing }.encode().map_err(Error::Compress)?;
        entry.blobs = blobs;
        if manifest.len() <= INLINE {
            entry.inline = manifest.into();
        } else {
            let pieces = manifest.chunks(PART as usize).map(|piece| upload.blob(piece.to_vec()));
            entry.manifest = pieces.collect::<Result<_>>()?;
        }
        let bytes = entry.encode();
        let fits = bytes.len() as u64 <= MAX_OBJECT;
        fits.then_some(bytes).ok_or_else(|| unpushable("its record is larger than 20 MiB"))
    }

    /// A record that was made here is signed now. A fetched one keeps the signature that it has.
    fn signed(&self, hit: &Hit, cell: &str) -> Result<(Provenance, Packing)> {
        let (record, provenance) = self.store.record(hit)?;
        let derivation = record.derivation().ok();
        let packing = derivation.as_ref().map_or(Packing::Fine, Packing::of);
        if derivation.is_some_and(|derivation| derivation.is_tainted()) {
            let why = "it comes from an incremental build, which stays on its own machine";
            return Err(Error::Unpushable { cell: cell.to_owned(), why });
        }
        if let Some(provenance) = provenance {
            return Ok((provenance, packing));
        }
        let text = record.encode();
        let (signer, signature) = self.keys.sign(Purpose::Record, &text)?;
        Ok((Provenance { signer, signature, text, cache: String::new() }, packing))
    }

    fn place_files(
        &self,
        upload: &Upload,
        trees: &[Tree; 2],
        hit: &Hit,
        cell: &str,
    ) -> Result<FileLocations> {
        let files = manifest::contents(trees);
        // A few bytes are sent faster than an older build is found.
        let worth_a_look = files.iter().map(|file| file.size).sum::<u64>() > 16 << 10;
        let previous = if worth_a_look { self.previous(cell, hit.output)? } else { None };
        let known = locked(&self.known);
        let offer = |file: &File| {
            let place = known.get(&file.digest).filter(|it| it.suits(upload.packing, file))?;
            Some((file.digest, place.clone()))
        };
        let offered = files.iter().filter_map(offer).collect();
        drop(known);
        let present = previous.as_ref().filter(|_| !upload.packing.is_fine()).map(served_blobs);
        let mut places = upload.reusable(&files, offered, &present.unwrap_or_default())?;
        let in_output: HashSet<Digest> = trees[0].files().iter().map(|file| file.digest).collect();
        let to_send = files.into_iter().filter(|file| !places.contains_key(&file.digest));
        let (output, notes): (Vec<File>, _) =
            to_send.partition(|file| in_output.contains(&file.digest));
        let bases = match previous.filter(|_| upload.packing.is_fine()) {
            Some(previous) => self.bases(&previous, &trees[0], &output, cell)?,
            None => HashMap::default(),
        };
        places.extend(upload.files(&[output, notes], &bases)?);
        Ok(places)
    }

    /// The cell's last entry in the first cache that has another output, with its manifest read.
    fn previous(&self, cell: &str, output: Digest) -> Result<Option<Found>> {
        let remote = self.remotes.first()?;
        for key in self.indexed_keys(remote, cell)?.into_iter().take(3) {
            match Found::get(remote, key, &self.keys) {
                Ok(Some(found)) => {
                    if self.manifest(&found).is_ok() && found.record.output != output {
                        return Ok(Some(found));
                    }
                }
                Ok(None) | Err(Error::Damaged(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }

    /// For each large file of `new`, the file that had its path in the previous output. A builder
    /// with a fresh store downloads those: it does so once, and every runner gains.
    fn bases(
        &self,
        previous: &Found,
        tree: &Tree,
        new: &[File],
        cell: &str,
    ) -> Result<HashMap<Digest, File>> {
        let manifest = self.manifest(previous)?;
        let old = large_files(&manifest.trees[0]);
        let by_shape: HashMap<_, _> = old.iter().map(|(path, file)| (shape(path), *file)).collect();
        let new: HashSet<Digest> = new.iter().map(|file| file.digest).collect();
        let mut bases = HashMap::default();
        for (path, file) in large_files(tree) {
            if let Some(base) = old.get(&path).or_else(|| by_shape.get(&shape(&path)))
                && new.contains(&file.digest)
                && base.digest != file.digest
            {
                bases.entry(file.digest).or_insert(*base);
            }
        }
        let missing = self.store.missing_files(&bases.values().copied().collect::<Vec<_>>())?;
        match download::files(self.store, &previous.remote, &manifest.places, &missing, cell) {
            Err(Error::Damaged(_)) => bases.retain(|_, base| !missing.contains(base)),
            done => done?,
        }
        Ok(bases)
    }
}

fn contested(remote: &Remote, cell: &str) -> Error {
    let cause = format!("the record of `{cell}` kept changing while it was being pushed");
    Error::Refused { cache: remote.url.clone(), cause }
}

/// The blobs that this run has downloaded, of an entry that is still there and so keeps them from
/// `gc`. Something else may have deleted one since, so only a working set goes by this: its loss
/// costs nothing but time.
fn served_blobs(found: &Found) -> HashSet<Blob> {
    found.entry.all_blobs().filter(|blob| found.remote.has_served(*blob)).collect()
}

fn large_files(tree: &Tree) -> std::collections::BTreeMap<Vec<Name>, File> {
    let mut files = std::collections::BTreeMap::new();
    let Ok(()) = tree.visit(|path, node| {
        if let Node::File(file) = node
            && Packing::Fine.is_large(file)
        {
            files.insert(path.to_vec(), *file);
        }
        Ok::<_, Infallible>(())
    });
    files
}

/// A path without its digits, which pairs `libLLVM.so.21.1` with `libLLVM.so.22.0`.
fn shape(path: &[Name]) -> Vec<u8> {
    let bytes = path.iter().flat_map(|name| name.as_bytes().iter().chain(b"/"));
    bytes.filter(|byte| !byte.is_ascii_digit()).copied().collect()
}
