//! How files are cut into zstd frames, plain or as deltas against an older file.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;

use zstd::zstd_safe::{self, CParameter, DCtx};

use super::error::{Error, Result};
use crate::model::tree::File;
use crate::settings::CompressionLevel;
use crate::store::{At, Store};

/// Small files share frames of up to this size.
pub(super) const FRAME: u64 = 512 << 10;
/// The bytes of a large file in one blob.
pub(super) const PART: u64 = 4 << 20;
/// How far a part's bytes may have moved since the older file, and still be found there.
const REACH: u64 = 6 << 20;
pub(super) const WINDOW: u64 = PART + 2 * REACH;

const DELTA_LEVEL: i32 = 9;

pub(super) fn part_count(file: &File) -> u64 {
    file.size.div_ceil(PART)
}

pub(super) fn part_range(file: &File, part: usize) -> Range<u64> {
    let start = part as u64 * PART;
    start..file.size.min(start + PART)
}

/// The bytes of `base` that a delta of this part may refer to: those around the same place, in
/// proportion. A window, and not the whole file, keeps memory flat and lets parts run in parallel.
pub(super) fn window(file: &File, part: usize, base: &File) -> Range<u64> {
    let place = u128::from(part_range(file, part).start) * u128::from(base.size);
    let place = (place / u128::from(file.size)) as u64;
    let start = place.saturating_sub(REACH).min(base.size.saturating_sub(WINDOW));
    start..base.size.min(start + WINDOW)
}

/// Adds a range of a stored file to `buffer`.
pub(super) fn read_into(
    store: &Store,
    file: &File,
    range: Range<u64>,
    buffer: &mut Vec<u8>,
) -> Result<()> {
    let path = store.file_path(file)?;
    let length = range.end - range.start;
    buffer.reserve(length as usize);
    let mut read = || {
        let mut handle = std::fs::File::open(&path)?;
        handle.seek(SeekFrom::Start(range.start))?;
        let whole = handle.take(length).read_to_end(buffer)? as u64 == length;
        if whole { Ok(()) } else { Err(io::Error::from(io::ErrorKind::UnexpectedEof)) }
    };
    Ok(read().at("read", &path)?)
}

pub(super) fn read(store: &Store, file: &File, range: Range<u64>) -> Result<Vec<u8>> {
    let mut buffer = Vec::new();
    read_into(store, file, range, &mut buffer)?;
    Ok(buffer)
}

pub(super) fn compress(bytes: &[u8], level: CompressionLevel) -> Result<Vec<u8>> {
    zstd::bulk::compress(bytes, level.0).map_err(Error::Compress)
}

pub(super) fn compress_delta(bytes: &[u8], window: &[u8]) -> Result<Vec<u8>> {
    let compress = || {
        let mut compressor = zstd::bulk::Compressor::new(DELTA_LEVEL)?;
        compressor.set_parameter(CParameter::WindowLog(25))?;
        compressor.set_parameter(CParameter::EnableLongDistanceMatching(true))?;
        compressor.compress_with_prefix(bytes, window)
    };
    compress().map_err(Error::Compress)
}

/// A frame that holds more than `size` bytes fails at that point, so a bomb costs nothing.
pub(super) fn decompress(frame: &[u8], size: u64, window: &[u8]) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(size as usize);
    let mut context = DCtx::create();
    let done = context.ref_prefix(window).and_then(|_| context.decompress(&mut bytes, frame));
    match done.map_err(zstd_safe::get_error_name) {
        Ok(count) if count as u64 == size => Ok(bytes),
        Ok(_) => Err(Error::damaged("a frame holds too few bytes")),
        Err(why) => Err(Error::damaged(format!("a frame is not what it should be ({why})"))),
    }
}
