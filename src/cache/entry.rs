//! What a cache keeps under a key: the signed record, and the way to its files.
//!
//! Only the record is signed. The rest differs from cache to cache, and needs no trust: every
//! listing and file that it leads to is checked against the record's digests.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::error::{Error, Result};
use super::keys::{Keys, Purpose};
use super::layout::{MAX_OBJECT, VERSION};
use crate::model::digest::Digest;
use crate::model::record::{Provenance, Record};

/// An object that is named by the digest of its own bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) struct Blob {
    pub(super) digest: Digest,
    pub(super) size: u32,
}

impl Blob {
    pub(super) fn of(bytes: &[u8]) -> Self {
        Self { digest: Digest::of(bytes), size: bytes.len() as u32 }
    }
}

/// One line of JSON, followed by the manifest if that is small.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Entry {
    version: u32,
    pub(super) signer: String,
    pub(super) signature: String,
    record: Box<RawValue>,
    /// All that hold the record's files. The manifest names them by their place here.
    pub(super) blobs: Vec<Blob>,
    /// The pieces of a manifest that is too large to follow this line.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) manifest: Vec<Blob>,
    #[serde(skip)]
    pub(super) inline: Bytes,
}

impl Entry {
    /// With no files yet.
    pub(super) fn new(signed: &Provenance) -> Result<Self> {
        Ok(Self {
            version: VERSION,
            signer: signed.signer.clone(),
            signature: signed.signature.clone(),
            record: RawValue::from_string(signed.text.clone()).map_err(Error::damaged)?,
            blobs: Vec::new(),
            manifest: Vec::new(),
            inline: Bytes::new(),
        })
    }

    pub(super) fn encode(&self) -> Bytes {
        let mut bytes = serde_json::to_vec(self).expect("an entry is plain data");
        bytes.push(b'\n');
        bytes.extend(&self.inline);
        bytes.into()
    }

    /// Checks the form alone; see `verify`.
    pub(super) fn decode(bytes: &[u8]) -> Result<Self> {
        let end = bytes.iter().position(|&byte| byte == b'\n');
        let (line, rest) = bytes.split_at(end.ok_or(Error::damaged("it is cut short"))? + 1);
        let entry: Self = serde_json::from_slice(line)
            .map_err(|error| Error::damaged(format!("it is not readable: {error}")))?;
        if entry.version != VERSION {
            return Err(Error::damaged(format!("it has the unknown format {}", entry.version)));
        }
        if entry.all_blobs().any(|blob| u64::from(blob.size) > MAX_OBJECT) {
            return Err(Error::damaged("it names a blob that is too large"));
        }
        Ok(Self { inline: Bytes::copy_from_slice(rest), ..entry })
    }

    /// The record, if a trusted key signed it and it is the record of `key`.
    pub(super) fn verify(&self, key: Digest, keys: &Keys) -> Result<Record> {
        keys.verify(Purpose::Record, self.record.get(), &self.signer, &self.signature)?;
        self.unverified(key)
    }

    pub(super) fn unverified(&self, key: Digest) -> Result<Record> {
        let record = Record::decode(self.record.get()).map_err(Error::damaged)?;
        if record.key != key {
            return Err(Error::damaged("it is the record of another key"));
        }
        Ok(record)
    }

    pub(super) fn provenance(&self, cache: &str) -> Provenance {
        Provenance {
            signer: self.signer.clone(),
            signature: self.signature.clone(),
            text: self.record.get().to_owned(),
            cache: cache.to_owned(),
        }
    }

    pub(super) fn all_blobs(&self) -> impl Iterator<Item = Blob> {
        self.manifest.iter().chain(&self.blobs).copied()
    }
}

/// Whether `bytes` have the form of an entry for `key`, whoever signed it.
pub(crate) fn check_entry(key: Digest, bytes: &[u8]) -> Result<()> {
    Entry::decode(bytes)?.unverified(key).map(drop)
}
