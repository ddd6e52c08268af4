//! Moving files from a cache's blobs into the store, each checked against its digest first.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashSet;

use super::codec::{self, PART, WINDOW};
use super::entry::Blob;
use super::error::{Error, Result};
use super::manifest::{FileLocation, FileLocations, Frame, Parts};
use super::parallel::{self, TRANSFERS};
use super::remote::Remote;
use crate::model::event::{Direction, Transfer};
use crate::model::tree::File;
use crate::store::{self, Store};

/// Two ranges of a pack that lie closer than this are read as one, as are all of a bulk pack.
const GAP: u32 = 32 << 10;
/// How many parts of one file are on their way at once.
const AHEAD: u64 = 3;

/// The wanted files of one frame, each with its offset.
type Wanted = (Frame, Vec<(u32, File)>);

enum Fetch<'a> {
    /// Frames that lie next to each other in one pack.
    Packed(Vec<Wanted>),
    /// `base` is set if the store has it.
    Large { file: File, parts: &'a Parts, base: Option<File> },
}

impl Fetch<'_> {
    fn bytes(&self) -> u64 {
        match self {
            Self::Packed(frames) => span(frames).len() as u64,
            Self::Large { parts, base, .. } => {
                let chosen = parts.plain.iter().zip(&parts.deltas);
                chosen
                    .map(|(plain, delta)| u64::from(base.and(*delta).unwrap_or(*plain).size))
                    .sum()
            }
        }
    }
}

/// Every file that is not empty must have a place.
pub(super) fn files(
    store: &Store,
    remote: &Remote,
    places: &FileLocations,
    files: &[File],
    cell: &str,
) -> Result<()> {
    let fetches = plan(store, places, files)?;
    if !fetches.is_empty() {
        let total: u64 = fetches.iter().map(Fetch::bytes).sum();
        let progress = remote.events.transfer(Direction::Down, cell, Some(total));
        let download = Download { store, remote, progress, total };
        parallel::map(&fetches, TRANSFERS, |fetch| match fetch {
            Fetch::Packed(frames) => download.packed(frames),
            Fetch::Large { file, parts, base } => match download.large(file, parts, *base) {
                // The fault may lie with a delta or with the older file, and the plain parts be good.
                Err(Error::Damaged(_)) if base.is_some() => download.large(file, parts, None),
                done => done,
            },
        })?;
    }
    for file in files {
        if file.size == 0 {
            store.add_bytes(&[], file.executable)?;
        }
        // Bytes that a tree has both with and without the executable bit came once; this copies them.
        if !store.has_file(file)? {
            return Err(wrong_bytes(file));
        }
    }
    Ok(())
}

/// The largest fetches come first, so that none of them is left to run alone at the end.
fn plan<'a>(store: &Store, places: &'a FileLocations, files: &[File]) -> Result<Vec<Fetch<'a>>> {
    let mut fetches = Vec::new();
    let mut frames: BTreeMap<Frame, Vec<(u32, File)>> = BTreeMap::new();
    let mut seen = HashSet::default();
    for file in files.iter().filter(|file| file.size > 0 && seen.insert(file.digest)) {
        match &places[&file.digest] {
            FileLocation::Packed { frame, offset } => {
                frames.entry(**frame).or_default().push((*offset, *file));
            }
            FileLocation::Parts(parts) if parts.plain.len() as u64 == codec::part_count(file) => {
                let held = parts.base.map(|base| store.has_file(&base)).transpose()?;
                let base = parts.base.filter(|_| held == Some(true));
                fetches.push(Fetch::Large { file: *file, parts, base });
            }
            FileLocation::Parts(_) => return Err(wrong_bytes(file)),
        }
    }
    for (frame, wanted) in frames {
        let is_bulk = u64::from(frame.pack.size) > 2 * PART;
        let follows = |(last, _): &Wanted| {
            last.pack == frame.pack && (is_bulk || last.end + GAP >= frame.start)
        };
        match fetches.last_mut() {
            Some(Fetch::Packed(run)) if run.last().is_some_and(follows) => {
                run.push((frame, wanted))
            }
            _ => fetches.push(Fetch::Packed(vec![(frame, wanted)])),
        }
    }
    fetches.sort_by_cached_key(|fetch| std::cmp::Reverse(fetch.bytes()));
    Ok(fetches)
}

fn span(frames: &[Wanted]) -> Range<u32> {
    frames[0].0.start..frames.iter().map(|(frame, _)| frame.end).max().unwrap_or(0)
}

struct Download<'a> {
    store: &'a Store,
    remote: &'a Remote,
    progress: Transfer,
    /// The compressed bytes of all fetches.
    total: u64,
}

impl Download<'_> {
    fn read(&self, blob: Blob, range: Range<u32>) -> Result<Vec<u8>> {
        if self.remote.events.is_interrupted() {
            return Err(Error::Interrupted);
        }
        self.remote.read(blob, range, &|bytes| self.progress.advance(bytes))
    }

    fn packed(&self, frames: &[Wanted]) -> Result<()> {
        let span = span(frames);
        let largest = frames.iter().map(|(frame, _)| frame.holds).max().unwrap_or(0);
        let _memory = parallel::reserve(span.len() as u64 + u64::from(largest));
        let bytes = self.read(frames[0].0.pack, span.clone())?;
        parallel::on_a_core(|| {
            frames.iter().try_for_each(|(frame, wanted)| {
                let range = (frame.start - span.start) as usize..(frame.end - span.start) as usize;
                let contents = codec::decompress(&bytes[range], frame.holds.into(), &[])?;
                for (offset, file) in wanted {
                    let found = contents.get(*offset as usize..);
                    let found = found.and_then(|rest| rest.get(..file.size as usize));
                    if !self.store.add_missing(file, found.unwrap_or_default())? {
                        return Err(wrong_bytes(file));
                    }
                }
                Ok(())
            })
        })
    }

    fn large(&self, file: &File, parts: &Parts, base: Option<File>) -> Result<()> {
        let ahead = AHEAD.min(parts.plain.len() as u64);
        let packed = parts.plain.iter().map(|blob| u64::from(blob.size)).max().unwrap_or(0);
        let each = packed + PART.min(file.size) + base.map_or(0, |base| base.size.min(WINDOW));
        let _memory = parallel::reserve(ahead * each);
        let get = |index: usize| {
            let (blob, window) = match base.zip(parts.deltas[index]) {
                Some((base, delta)) => {
                    (delta, codec::read(self.store, &base, codec::window(file, index, &base))?)
                }
                None => (parts.plain[index], Vec::new()),
            };
            Ok((self.read(blob, 0..blob.size)?, codec::part_range(file, index), window))
        };
        let unpack = |(frame, range, window): (Vec<u8>, Range<u64>, Vec<u8>)| {
            codec::decompress(&frame, range.end - range.start, &window)
        };
        let mut new = self.store.new_file()?;
        let mut write = |bytes: Vec<u8>| new.write_through(&bytes).map_err(cannot_store);
        let (count, ahead) = (parts.plain.len(), ahead as usize);
        // Only a file that would keep one core busy after the rest is worth sharing out.
        if packed * count as u64 * *parallel::CORES > self.total {
            parallel::in_order(count, ahead, |index| unpack(get(index)?), write)?;
        } else {
            let store = |part| parallel::on_a_core(|| write(unpack(part)?));
            parallel::in_order(count, ahead, get, store)?;
        }
        keep(new, file)
    }
}

fn keep(new: store::NewFile, file: &File) -> Result<()> {
    if new.digest() != file.digest {
        return Err(wrong_bytes(file));
    }
    new.keep(file.executable)?;
    Ok(())
}

fn wrong_bytes(file: &File) -> Error {
    Error::damaged(format!("the file {} has wrong bytes", file.digest.short()))
}

/// The store's writer has put the path and the remedy in the error already.
fn cannot_store(error: std::io::Error) -> Error {
    store::Error::Reading(error).into()
}
