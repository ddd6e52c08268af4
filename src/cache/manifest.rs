//! The listings of a record's two trees, and where in which blob each of their files lies.
//!
//! The form is one zstd stream of pieces, each after its length: the listings, in the order in
//! which a walk from the roots first needs them, then the places as JSON.

use std::io::{BufRead, Read, Write};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::codec;
use super::entry::Blob;
use super::error::{Error, Result};
use super::packing::Packing;
use crate::model::digest::Digest;
use crate::model::tree::{self, Dir, File, Tree};

/// About a million entries in one folder.
pub(super) const MAX_LISTING: usize = 96 << 20;
const WINDOW_LOG: u32 = 23;

/// One zstd frame of a pack, which holds several small files end to end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) struct Frame<B = Blob> {
    pub(super) pack: B,
    pub(super) start: u32,
    pub(super) end: u32,
    /// Its size once decompressed.
    pub(super) holds: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Parts<B = Blob> {
    pub(super) plain: Vec<B>,
    /// The older file that the deltas refer to.
    pub(super) base: Option<File>,
    /// One for each part, where it is worth having.
    pub(super) deltas: Vec<Option<B>>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum FileLocation {
    Packed { frame: Arc<Frame>, offset: u32 },
    Parts(Arc<Parts>),
}

impl FileLocation {
    /// Whether an entry with this packing can name it as the place of `file`.
    pub(super) fn suits(&self, packing: Packing, file: &File) -> bool {
        match self {
            Self::Packed { frame, .. } => {
                !packing.is_large(file) && u64::from(frame.holds) <= packing.frame_limit()
            }
            Self::Parts(_) => packing.is_large(file),
        }
    }

    pub(super) fn blobs(&self) -> Vec<Blob> {
        match self {
            Self::Packed { frame, .. } => vec![frame.pack],
            Self::Parts(parts) => {
                parts.plain.iter().chain(parts.deltas.iter().flatten()).copied().collect()
            }
        }
    }
}

pub(super) type FileLocations = HashMap<Digest, FileLocation>;

/// The places as they are written: in the order of `contents`, with blobs by their number.
#[derive(Default, Serialize, Deserialize)]
struct Written {
    #[serde(default, skip_serializing_if = "Packing::is_fine")]
    packing: Packing,
    frames: Vec<Frame<usize>>,
    /// The frame and the offset in it.
    small: Vec<(usize, u32)>,
    large: Vec<Parts<usize>>,
}

#[derive(Debug)]
pub(super) struct Manifest {
    /// The output and the notes.
    pub(super) trees: [Tree; 2],
    pub(super) places: FileLocations,
    pub(super) packing: Packing,
}

/// The files whose bytes travel, in path order: each content once, and no empty one.
pub(super) fn contents(trees: &[Tree]) -> Vec<File> {
    let mut seen = HashSet::default();
    let files = trees.iter().flat_map(Tree::files);
    files.filter(|file| file.size > 0 && seen.insert(file.digest)).collect()
}

impl Manifest {
    /// The bytes, and the blobs that they name by number. Every file must have a place.
    pub(super) fn encode(&self) -> std::io::Result<(Vec<u8>, Vec<Blob>)> {
        let mut stream = zstd::Encoder::new(Vec::new(), 3)?;
        let mut write = |piece: &[u8]| {
            stream.write_all(&(piece.len() as u32).to_be_bytes())?;
            stream.write_all(piece)
        };
        for tree in &self.trees {
            let mut seen = HashSet::default();
            let mut open = vec![tree.digest()];
            while let Some(digest) = open.pop() {
                if seen.insert(digest) {
                    write(&tree.dir(digest).encode())?;
                    let first = open.len();
                    open.extend(tree.dir(digest).subdirs());
                    open[first..].reverse();
                }
            }
        }
        let (written, blobs) = self.written();
        write(&serde_json::to_vec(&written)?)?;
        Ok((stream.finish()?, blobs))
    }

    fn written(&self) -> (Written, Vec<Blob>) {
        let (mut blobs, mut frames) = (IndexSet::new(), IndexSet::new());
        let mut number = |blob: Blob| blobs.insert_full(blob).0;
        let mut written = Written { packing: self.packing, ..Written::default() };
        for file in contents(&self.trees) {
            match &self.places[&file.digest] {
                FileLocation::Packed { frame, offset } => {
                    let Frame { pack, start, end, holds } = **frame;
                    let frame = Frame { pack: number(pack), start, end, holds };
                    written.small.push((frames.insert_full(frame).0, *offset));
                }
                FileLocation::Parts(parts) => written.large.push(Parts {
                    plain: parts.plain.iter().copied().map(&mut number).collect(),
                    base: parts.base,
                    deltas: parts.deltas.iter().map(|delta| delta.map(&mut number)).collect(),
                }),
            }
        }
        written.frames = frames.into_iter().collect();
        (written, blobs.into_iter().collect())
    }

    /// Reads no further than the first listing that the `roots`, which are signed, do not name.
    pub(super) fn decode(bytes: impl BufRead, roots: [Digest; 2], blobs: &[Blob]) -> Result<Self> {
        let mut stream = zstd::Decoder::with_buffer(bytes).map_err(unreadable)?;
        stream.window_log_max(WINDOW_LOG).map_err(unreadable)?;
        let mut tree = |root| {
            let next = |digest| {
                let listing = read_piece(&mut stream, MAX_LISTING as u64)?;
                if Digest::of(&listing) != digest {
                    return Err(unreadable("a listing has the wrong digest"));
                }
                Ok(Some(Arc::new(Dir::decode(&listing)?)))
            };
            Tree::load(root, next)
        };
        let trees = [tree(roots[0])?, tree(roots[1])?];
        let files = contents(&trees);
        let room = |file: &File| 200 + 30 * codec::part_count(file);
        let limit = files.iter().map(room).fold(100, u64::saturating_add).min(1 << 30);
        let written = serde_json::from_slice(&read_piece(&mut stream, limit)?);
        let written: Written = written.map_err(unreadable)?;
        let places = places(&written, &files, blobs);
        let places = places.ok_or(unreadable("a file has no proper place"))?;
        Ok(Self { trees, places, packing: written.packing })
    }
}

/// Every range in the result lies within its blob or frame, and every part has a blob.
fn places(written: &Written, files: &[File], blobs: &[Blob]) -> Option<FileLocations> {
    let blob = |number: &usize| blobs.get(*number).copied();
    let frame = |&Frame { pack, start, end, holds }: &Frame<usize>| {
        let pack = blob(&pack)?;
        let fits =
            start < end && end <= pack.size && u64::from(holds) <= written.packing.frame_limit();
        fits.then(|| Arc::new(Frame { pack, start, end, holds }))
    };
    let frames: Vec<Arc<Frame>> = written.frames.iter().map(frame).collect::<Option<_>>()?;
    let (mut small, mut large) = (written.small.iter(), written.large.iter());
    let mut place = |file: &File| {
        if !written.packing.is_large(file) {
            let &(frame, offset) = small.next()?;
            let frame = frames.get(frame)?.clone();
            let fits = u64::from(offset) + file.size <= u64::from(frame.holds);
            return fits.then_some(FileLocation::Packed { frame, offset });
        }
        let Parts { plain, base, deltas } = large.next()?;
        let delta =
            |number: &Option<usize>| number.as_ref().map_or(Some(None), |n| blob(n).map(Some));
        let parts = Parts {
            plain: plain.iter().map(blob).collect::<Option<_>>()?,
            base: *base,
            deltas: deltas.iter().map(delta).collect::<Option<_>>()?,
        };
        let whole = plain.len() as u64 == codec::part_count(file) && deltas.len() == plain.len();
        whole.then(|| FileLocation::Parts(Arc::new(parts)))
    };
    files.iter().map(|file| Some((file.digest, place(file)?))).collect()
}

fn read_piece(stream: &mut impl Read, limit: u64) -> Result<Vec<u8>> {
    let mut length = [0; 4];
    stream.read_exact(&mut length).map_err(unreadable)?;
    let length = u64::from(u32::from_be_bytes(length));
    if length > limit {
        return Err(unreadable("a piece is too large"));
    }
    let mut piece = Vec::new();
    if stream.take(length).read_to_end(&mut piece).map_err(unreadable)? as u64 != length {
        return Err(unreadable("it is cut short"));
    }
    Ok(piece)
}

fn unreadable(cause: impl std::fmt::Display) -> Error {
    Error::damaged(format!("its manifest is not readable: {cause}"))
}

impl From<tree::Error> for Error {
    fn from(error: tree::Error) -> Self {
        unreadable(error)
    }
}
