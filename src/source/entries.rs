//! Reads the entries of an archive or of an image's layer, within limits.

use std::cell::Cell;
use std::io::{self, BufReader, Read};

use tar::EntryType;

use super::compression::decompressed;
use super::error::shown;
use super::select::Leaf;
use super::sparse::Sparse;
use super::{Context, Error, Result};
use crate::model::tree::{self, LinkTarget, MAX_ENTRIES, TreePath};
use crate::store;

/// The tar reader keeps long names and extended headers in memory, whatever size they claim.
const MAX_HEADER: u64 = 4 << 20;

const MAX_PADDING: u64 = 64 << 20;

/// The file may be compressed.
pub(super) fn for_each_tar_entry(
    file: impl Read,
    mut visit: impl FnMut(&mut tar::Entry<&mut dyn Read>) -> Result,
) -> Result {
    let allowance = Cell::new(MAX_HEADER);
    let inner = decompressed(file).and_then(without_label).map_err(damaged)?;
    let mut tar =
        Rationed { inner: BufReader::with_capacity(128 << 10, inner), allowance: &allowance };
    for entry in tar::Archive::new(&mut tar as &mut dyn Read).entries().map_err(damaged)? {
        let mut entry = entry.map_err(damaged)?;
        allowance.set(u64::MAX);
        visit(&mut entry)?;
        io::copy(&mut entry, &mut io::sink()).map_err(damaged)?;
        allowance.set(MAX_HEADER);
    }
    // The compression's checksum comes after the last entry, and the padding.
    io::copy(&mut tar.inner.take(MAX_PADDING), &mut io::sink()).map(drop).map_err(damaged)
}

/// What a tar entry's headers say of it, together.
pub(super) struct Header {
    pub(super) name: Vec<u8>,
    pub(super) is_folder: bool,
    pub(super) is_file: bool,
    sparse: Option<Sparse>,
}

impl Header {
    /// Returns `None` for a global header or a volume label, whose names mean nothing.
    pub(super) fn read(
        entry: &mut tar::Entry<impl Read>,
        budget: &mut Budget,
    ) -> Result<Option<Self>> {
        let (kind, stored) = (entry.header().entry_type(), entry.size());
        if matches!(kind.as_byte(), b'g' | b'V') {
            return budget.admit(stored).map(|()| None);
        }
        let mut sparse = if kind.is_file() { Sparse::of(entry).map_err(damaged)? } else { None };
        let name = sparse.as_mut().and_then(|sparse| sparse.name.take());
        let name = name.unwrap_or_else(|| entry.path_bytes().into_owned());
        budget.admit(sparse.as_ref().map_or(stored, |sparse| sparse.size.max(stored)))?;
        // `D` is a folder of an incremental archive, with a list of its names for contents.
        let is_folder =
            kind.is_dir() || kind.as_byte() == b'D' || kind.is_file() && name.ends_with(b"/");
        let is_file = !is_folder
            && matches!(kind, EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse);
        Ok(Some(Self { name, is_folder, is_file, sparse }))
    }

    pub(super) fn store_file(
        self,
        entry: &mut tar::Entry<impl Read>,
        budget: &Budget,
    ) -> Result<Leaf> {
        let (mode, stored) = (entry.header().mode().map_err(damaged)?, entry.size());
        match self.sparse {
            Some(sparse) => {
                let size = sparse.size;
                budget.file(sparse.expand(entry, stored).map_err(damaged)?, size, mode)
            }
            None => budget.file(entry, stored, mode),
        }
    }
}

/// How much of the limits one archive has used.
pub(super) struct Budget<'a> {
    context: &'a Context<'a>,
    entries: usize,
    bytes: u64,
}

impl<'a> Budget<'a> {
    pub(super) fn new(context: &'a Context) -> Self {
        Self { context, entries: 0, bytes: 0 }
    }

    /// Counts an entry against the limits before any of it is read.
    pub(super) fn admit(&mut self, size: u64) -> Result {
        self.context.check_interrupt()?;
        self.entries += 1;
        self.bytes = self.bytes.saturating_add(size);
        if self.entries > MAX_ENTRIES {
            return Err(tree::Error::TooManyEntries.into());
        }
        if self.bytes > self.context.max_unpacked.0 {
            return Err(Error::TooLarge(self.context.max_unpacked));
        }
        Ok(())
    }

    pub(super) fn file(&self, contents: impl Read, size: u64, mode: u32) -> Result<Leaf> {
        let contents = contents.take(size.saturating_add(1));
        match self.context.store.add_reader(contents, mode & 0o100 != 0) {
            Ok(file) if file.size == size => Ok(Leaf::File(file)),
            Ok(_) => Err(damaged("an entry is not the size that it claims")),
            Err(store::Error::Reading(cause)) => Err(damaged(cause)),
            Err(other) => Err(other.into()),
        }
    }
}

/// GNU tar leaves the size of a volume label blank, which the tar reader takes for damage.
fn without_label(mut tar: impl Read) -> io::Result<impl Read> {
    let mut first = Vec::new();
    tar.by_ref().take(512).read_to_end(&mut first)?;
    if first.len() == 512 {
        let header = tar::Header::from_byte_slice(&first).as_old();
        if header.linkflag == *b"V" && header.size == [0; 12] {
            first.clear();
        }
    }
    Ok(io::Cursor::new(first).chain(tar))
}

pub(super) fn inside(name: &[u8]) -> Result<TreePath, String> {
    if name.starts_with(b"/") || name.split(|&byte| byte == b'/').any(|part| part == b"..") {
        return Err("it leads out of the tree".to_owned());
    }
    TreePath::parse(name).map_err(|error| error.to_string())
}

pub(super) fn link(name: &[u8], target: &[u8]) -> Result<Leaf> {
    LinkTarget::new(target).map(Leaf::Link).map_err(|reason| refused(name, reason))
}

/// The libraries' messages quote the archive.
pub(super) fn damaged(cause: impl ToString) -> Error {
    Error::Archive(io::Error::other(shown(cause.to_string().as_bytes())))
}

pub(super) fn refused(name: &[u8], reason: impl ToString) -> Error {
    Error::Entry { entry: shown(&name[..name.len().min(300)]), reason: reason.to_string() }
}

/// A reader that fails once it has given more than its allowance.
struct Rationed<'a, R> {
    inner: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        let left = self.allowance.get().checked_sub(count as u64);
        self.allowance.set(left.ok_or_else(|| io::Error::other("a header is longer than 4 MiB"))?);
        Ok(count)
    }
}
