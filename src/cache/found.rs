//! An entry that was read from a cache, with its record decoded.

use std::io::{self, BufReader, Read};
use std::sync::{Arc, OnceLock};

use super::entry::{Blob, Entry};
use super::error::{Error, Result};
use super::keys::Keys;
use super::layout::{self, MAX_OBJECT};
use super::manifest::Manifest;
use super::remote::Remote;
use crate::model::digest::Digest;
use crate::model::record::Record;
use crate::model::size::ByteSize;

pub(super) struct Found {
    pub(super) remote: Arc<Remote>,
    pub(super) entry: Entry,
    pub(super) record: Record,
    manifest: OnceLock<Manifest>,
}

impl Found {
    /// The entry of `key`. It is an error unless a trusted key signed its record.
    pub(super) fn get(remote: &Arc<Remote>, key: Digest, keys: &Keys) -> Result<Option<Self>> {
        let fetched = remote.get(&layout::record(key))?;
        fetched.map(|fetched| Self::verify(remote, key, &fetched.bytes, keys)).transpose()
    }

    /// The entry of `key`, whoever signed it. Its record must not enter the store.
    pub(super) fn get_unverified(remote: &Arc<Remote>, key: Digest) -> Result<Option<Self>> {
        let Some(fetched) = remote.get(&layout::record(key))? else { return Ok(None) };
        let entry = Entry::decode(&fetched.bytes)?;
        let record = entry.unverified(key)?;
        Ok(Some(Self { remote: remote.clone(), entry, record, manifest: OnceLock::new() }))
    }

    pub(super) fn verify(
        remote: &Arc<Remote>,
        key: Digest,
        bytes: &[u8],
        keys: &Keys,
    ) -> Result<Self> {
        if bytes.len() as u64 > MAX_OBJECT {
            return Err(Error::damaged(format!("it is larger than {}", ByteSize(MAX_OBJECT))));
        }
        let entry = Entry::decode(bytes)?;
        let record = entry.verify(key, keys)?;
        Ok(Self { remote: remote.clone(), entry, record, manifest: OnceLock::new() })
    }

    pub(super) fn has_read_manifest(&self) -> bool {
        self.manifest.get().is_some()
    }

    /// Read on first use, which takes requests if it is too large to travel with the record.
    pub(super) fn manifest(&self) -> Result<&Manifest> {
        if let Some(manifest) = self.manifest.get() {
            return Ok(manifest);
        }
        let Self { remote, entry, record, .. } = self;
        let blobs = entry.manifest.iter();
        let mut chain = BlobChain { remote, blobs, current: io::Cursor::default(), failure: None };
        let bytes = BufReader::new(entry.inline.chain(&mut chain));
        let decoded = Manifest::decode(bytes, [record.output, record.notes], &entry.blobs);
        let manifest = decoded.map_err(|error| chain.failure.unwrap_or(error))?;
        Ok(self.manifest.get_or_init(|| manifest))
    }

    pub(super) fn identity(&self) -> (String, String) {
        (self.remote.url.clone(), self.entry.signature.clone())
    }

    pub(super) fn is_same(&self, other: &Self) -> bool {
        self.identity() == other.identity()
            && self.entry.all_blobs().eq(other.entry.all_blobs())
            && self.entry.inline == other.entry.inline
    }
}

/// Reads a manifest's blobs one after another, each only when the reader gets that far.
struct BlobChain<'a> {
    remote: &'a Remote,
    blobs: std::slice::Iter<'a, Blob>,
    current: io::Cursor<Vec<u8>>,
    /// Kept apart, so that a cache that is down is not taken for a damaged one.
    failure: Option<Error>,
}

impl Read for BlobChain<'_> {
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
