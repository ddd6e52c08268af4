//! Remembers the copies that frit made for the user, to tell later whether they are still right.
//! A stamp can spare a copy. It never lets a file be removed or overwritten.
//!
//! The file is a version line, then fields that each end in a NUL: for each copy its path, the
//! digest of what it holds, its fingerprint, the paths inside it, and an empty field.

use std::cell::LazyCell;
use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use foldhash::HashMap;

use crate::model::digest::{Digest, Hashing};
use crate::sys::{self, FolderHandle};

const VERSION: &[u8] = b"frit-stamps-1\n";

/// Later in a long run, the user has had time to edit a copy, so it is checked again.
const RECHECK_AFTER: Duration = Duration::from_secs(5);

/// The key is no `PathBuf`, which is much slower to hash.
pub(super) type StampsByPath = HashMap<OsString, CopyStamp>;

pub(super) struct CopyStamp {
    pub(super) holds: Digest,
    fingerprint: Digest,
    /// Each path ends in a NUL.
    inside: Vec<u8>,
    /// It was untouched when the stamps were loaded.
    confirmed: bool,
}

impl CopyStamp {
    /// `stamps` has that of the copy itself, then one for each path `inside` it.
    pub(super) fn new(holds: Digest, stamps: &[[u64; 4]], inside: &[PathBuf]) -> Self {
        let ended = inside.iter().flat_map(|path| [sys::bytes_of(path), b"\0"]);
        let inside: Vec<u8> = ended.flatten().copied().collect();
        let bytes = Vec::from_iter(stamps.as_flattened().iter().flat_map(|it| it.to_le_bytes()));
        Self { holds, fingerprint: Digest::of(&bytes), inside, confirmed: false }
    }

    fn is_untouched(&self, path: &Path) -> bool {
        self.is_untouched_in(FolderHandle::current(), sys::bytes_of(path))
    }

    fn is_untouched_in(&self, folder: &FolderHandle, path: &[u8]) -> bool {
        fingerprint(folder, path, &self.inside) == Some(self.fingerprint)
    }
}

/// The stamps of all copies in one place. They are read on another thread while the run is planned:
/// checking them is a third of the work of a run with nothing to do.
pub(super) struct OutputStamps {
    map: LazyCell<StampsByPath, Box<dyn FnOnce() -> StampsByPath + Send>>,
    began: Instant,
}

impl OutputStamps {
    /// Also checks all the copies under `top`, if that is given.
    pub(super) fn load(file: PathBuf, top: Option<PathBuf>) -> Self {
        let reading = std::thread::spawn(move || read(&file, top.as_deref()));
        let map = LazyCell::new(Box::new(|| reading.join().unwrap_or_default()) as Box<_>);
        Self { map, began: Instant::now() }
    }

    /// Whether `path` is an untouched copy of `holds`.
    pub(super) fn is_current(&self, path: &Path, holds: Digest) -> bool {
        self.map.get(path.as_os_str()).filter(|copy| copy.holds == holds).is_some_and(|copy| {
            (copy.confirmed && self.began.elapsed() < RECHECK_AFTER) || copy.is_untouched(path)
        })
    }

    pub(super) fn into_map(mut self) -> StampsByPath {
        std::mem::take(&mut self.map)
    }
}

/// A folder's stamp moves whenever it gains or loses an entry.
fn fingerprint(folder: &FolderHandle, path: &[u8], inside: &[u8]) -> Option<Digest> {
    let (mut hashing, mut whole) = (Hashing::new(std::io::sink()), path.to_vec());
    let mut add = |path: &[u8]| {
        let stamp = folder.metadata(sys::path_of(path)).ok()?.stamp;
        hashing.write_all(stamp.identity().map(u64::to_le_bytes).as_flattened()).ok()
    };
    add(path)?;
    for inner in inside.split(|&byte| byte == 0).filter(|inner| !inner.is_empty()) {
        whole.truncate(path.len());
        whole.extend([b"/", inner].into_iter().flatten());
        add(&whole)?;
    }
    Some(hashing.digest())
}

/// What cannot be read is left out, which only costs a copy.
fn read(file: &Path, top: Option<&Path>) -> StampsByPath {
    let bytes = std::fs::read(file).unwrap_or_default();
    let mut rest = bytes.strip_prefix(VERSION).unwrap_or_default();
    // Most of the cost of a `stat` is the way to the entry.
    let top = top.map(|top| top.join(""));
    let folder = top.and_then(|top| Some((FolderHandle::current().open_folder(&top).ok()?, top)));
    let mut copies = Vec::new();
    while let Some((path, mut copy)) = next_copy(&mut rest) {
        if let Some((folder, top)) = &folder
            && let Some(inner) = path.strip_prefix(sys::bytes_of(top))
        {
            copy.confirmed = copy.is_untouched_in(folder, inner);
        }
        copies.push((sys::path_of(path).into(), copy));
    }
    copies.into_iter().collect()
}

fn next_copy<'a>(rest: &mut &'a [u8]) -> Option<(&'a [u8], CopyStamp)> {
    let mut field = || {
        let field = std::ffi::CStr::from_bytes_until_nul(rest).ok()?;
        rest.split_off(..=field.count_bytes()).map(|_| field)
    };
    let path = field()?.to_bytes();
    let mut digest = || field()?.to_str().ok()?.parse().ok();
    let (holds, fingerprint, mut inside) = (digest()?, digest()?, Vec::new());
    while let Some(inner) = field().filter(|inner| !inner.is_empty()) {
        inside.extend(inner.to_bytes_with_nul());
    }
    Some((path, CopyStamp { holds, fingerprint, inside, confirmed: false }))
}

/// In the order of the paths, which is the quickest in which to check them.
pub(super) fn write(file: &Path, made: &StampsByPath) -> std::io::Result<()> {
    let (mut bytes, mut copies) = (VERSION.to_vec(), Vec::from_iter(made));
    copies.sort_unstable_by_key(|(path, _)| *path);
    for (path, CopyStamp { holds, fingerprint, inside, .. }) in copies {
        bytes.extend(sys::bytes_of(path));
        write!(bytes, "\0{holds}\0{fingerprint}\0")?;
        bytes.extend(inside);
        bytes.push(0);
    }
    fs_err::write(file, bytes)
}
