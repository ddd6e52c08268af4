//! Moving files from the store into a cache's blobs: small ones in packs, large ones in parts.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::codec::{self, FRAME, PART};
use super::entry::Blob;
use super::error::{Error, Result};
use super::manifest::{FileLocation, FileLocations, Frame, Parts};
use super::packing::Packing;
use super::parallel::{self, QUESTIONS, TRANSFERS};
use super::remote::Remote;
use crate::model::digest::Digest;
use crate::model::event::Transfer;
use crate::model::tree::File;
use crate::settings::CompressionLevel;
use crate::store::Store;

/// A smaller blob is sent again rather than asked about, and a smaller pack is not shared: over
/// many builds, a tree would be spread over many tiny packs.
const SMALL_BLOB: u32 = 16 << 10;
/// What zstd's tables take while it makes a delta.
const DELTA_TABLES: u64 = 16 << 20;

pub(super) struct Upload<'a> {
    pub(super) store: &'a Store,
    pub(super) remote: &'a Remote,
    pub(super) progress: Transfer,
    /// Off once damage was seen in this cache, since a blob that is there may have the wrong bytes.
    pub(super) reuse: bool,
    pub(super) packing: Packing,
    pub(super) level: CompressionLevel,
}

enum Batch {
    /// The files of each frame.
    Pack(Vec<Vec<File>>),
    Part {
        file: File,
        index: usize,
        base: Option<File>,
    },
}

enum Sent {
    Pack(Vec<(Digest, FileLocation)>),
    Part { file: File, base: Option<File>, plain: Blob, delta: Option<Blob> },
}

impl Upload<'_> {
    /// Of the places that `files` are said to have, those that still exist and are worth keeping.
    /// The cache is not asked about the blobs in `present`.
    pub(super) fn reusable(
        &self,
        files: &[File],
        mut places: FileLocations,
        present: &HashSet<Blob>,
    ) -> Result<FileLocations> {
        if !self.reuse {
            return Ok(FileLocations::default());
        }
        let mut in_use: HashMap<Blob, f64> = HashMap::default();
        for file in files {
            if let Some(FileLocation::Packed { frame, .. }) = places.get(&file.digest) {
                let share = file.size as f64 / f64::from(frame.holds);
                *in_use.entry(frame.pack).or_default() +=
                    share * f64::from(frame.end - frame.start);
            }
        }
        // A pack that is mostly stale would burden every download, and could never be collected.
        let worthy =
            |pack: Blob| pack.size >= SMALL_BLOB && in_use[&pack] >= f64::from(pack.size / 2);
        places.retain(|_, place| match place {
            FileLocation::Packed { frame, .. } => worthy(frame.pack),
            FileLocation::Parts(_) => true,
        });
        let blobs: HashSet<Blob> = places.values().flat_map(FileLocation::blobs).collect();
        let lost = missing(self.remote, blobs.difference(present).copied().collect())?;
        places.retain(|_, place| place.blobs().iter().all(|blob| !lost.contains(blob)));
        Ok(places)
    }

    /// Sends each group of files in packs of its own. `bases` are stored files to make deltas from.
    pub(super) fn files(
        &self,
        groups: &[Vec<File>],
        bases: &HashMap<Digest, File>,
    ) -> Result<FileLocations> {
        let mut batches = Vec::new();
        for group in groups {
            let (large, small): (Vec<File>, _) =
                group.iter().partition(|file| self.packing.is_large(file));
            for file in large {
                let base = bases.get(&file.digest).copied();
                let parts = 0..codec::part_count(&file) as usize;
                batches.extend(parts.map(|index| Batch::Part { file, index, base }));
            }
            let frames = bundle(small, FRAME, |file| file.size);
            let packs = bundle(frames, self.packing.pack_limit(), |frame| size_of(frame));
            batches.extend(packs.into_iter().map(Batch::Pack));
        }
        let sent = parallel::map(&batches, TRANSFERS, |batch| match batch {
            _ if self.remote.events.is_interrupted() => Err(Error::Interrupted),
            Batch::Pack(frames) => self.pack(frames),
            Batch::Part { file, index, base } => self.part(*file, *index, *base),
        })?;
        let mut places = FileLocations::default();
        let mut large: HashMap<Digest, Parts> = HashMap::default();
        for sent in sent {
            match sent {
                Sent::Pack(packed) => places.extend(packed),
                Sent::Part { file, base, plain, delta } => {
                    let none = || Parts { plain: Vec::new(), base: None, deltas: Vec::new() };
                    let parts = large.entry(file.digest).or_insert_with(none);
                    parts.plain.push(plain);
                    parts.deltas.push(delta);
                    parts.base = parts.base.or(delta.and(base));
                }
            }
        }
        places.extend(
            large.into_iter().map(|(file, parts)| (file, FileLocation::Parts(parts.into()))),
        );
        Ok(places)
    }

    pub(super) fn blob(&self, bytes: Vec<u8>) -> Result<Blob> {
        Ok(self.offer(bytes, self.reuse)?.0)
    }

    /// The same bytes always compress to the same blob, so whatever pushed them first has paid.
    /// Also says whether the cache had it.
    fn offer(&self, bytes: Vec<u8>, ask_first: bool) -> Result<(Blob, bool)> {
        let blob = Blob::of(&bytes);
        let was_there = ask_first && blob.size >= SMALL_BLOB && self.remote.has(blob)?;
        if !was_there {
            self.remote.put_blob(blob, bytes.into())?;
            self.progress.advance(blob.size.into());
        }
        Ok((blob, was_there))
    }

    fn compress(&self, bytes: &[u8]) -> Result<Vec<u8>> {
        parallel::on_a_core(|| codec::compress(bytes, self.level))
    }

    fn pack(&self, frames: &[Vec<File>]) -> Result<Sent> {
        let sizes = || frames.iter().map(|frame| size_of(frame));
        let largest = sizes().max().unwrap_or(0);
        let _memory = parallel::reserve(sizes().sum::<u64>() + 2 * (largest + largest.min(FRAME)));
        let (mut bytes, mut contents, mut spans) = (Vec::new(), Vec::new(), Vec::new());
        for files in frames {
            contents.clear();
            for file in files {
                codec::read_into(self.store, file, 0..file.size, &mut contents)?;
            }
            let start = bytes.len() as u32;
            bytes.extend(self.compress(&contents)?);
            spans.push((start, bytes.len() as u32, contents.len() as u32));
        }
        let pack = self.blob(bytes)?;
        let mut places = Vec::new();
        for (files, (start, end, holds)) in frames.iter().zip(spans) {
            let frame = Arc::new(Frame { pack, start, end, holds });
            let mut offset = 0;
            for file in files {
                places.push((file.digest, FileLocation::Packed { frame: frame.clone(), offset }));
                offset += file.size as u32;
            }
        }
        Ok(Sent::Pack(places))
    }

    fn part(&self, file: File, index: usize, base: Option<File>) -> Result<Sent> {
        let window = base.map(|base| (base, codec::window(&file, index, &base)));
        let for_delta =
            window.as_ref().map_or(0, |(_, range)| range.end - range.start + DELTA_TABLES);
        let _memory = parallel::reserve(3 * file.size.min(PART) + for_delta);
        let bytes = codec::read(self.store, &file, codec::part_range(&file, index))?;
        let (plain, was_there) = self.offer(self.compress(&bytes)?, self.reuse)?;
        let mut delta = None;
        if let Some((base, range)) = window {
            let packed = codec::compress_delta(&bytes, &codec::read(self.store, &base, range)?)?;
            if packed.len() < plain.size as usize * 3 / 4 {
                // A delta follows its part, so a cache that lacked the part lacks the delta too.
                delta = Some(self.offer(packed, was_there)?.0);
            }
        }
        Ok(Sent::Part { file, base, plain, delta })
    }
}

/// Those of `blobs` that the cache lacks, or has with another size.
pub(super) fn missing(remote: &Remote, blobs: Vec<Blob>) -> Result<HashSet<Blob>> {
    let threads = if remote.is_local() { 1 } else { QUESTIONS };
    let there = parallel::map(&blobs, threads, |blob| remote.has(*blob))?;
    Ok(blobs.into_iter().zip(there).filter(|(_, there)| !there).map(|(blob, _)| blob).collect())
}

fn size_of(files: &[File]) -> u64 {
    files.iter().map(|file| file.size).sum()
}

/// Keeps the order, and starts a new bundle where the next item would pass the limit.
fn bundle<T>(items: Vec<T>, limit: u64, size: impl Fn(&T) -> u64) -> Vec<Vec<T>> {
    let mut bundles: Vec<Vec<T>> = Vec::new();
    let mut filled = 0;
    for item in items {
        filled += size(&item);
        match bundles.last_mut() {
            Some(last) if filled <= limit => last.push(item),
            _ => {
                filled = size(&item);
                bundles.push(vec![item]);
            }
        }
    }
    bundles
}
