//! What a key produced, who made it, and the signature that lets others believe it.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::model::derivation::Derivation;
use crate::model::digest::Digest;

pub(crate) const VERSION: u32 = 1;

/// Names in a record's notes.
pub(crate) const LOG: &str = "log";
pub(crate) const REPORT: &str = "results.json";

/// The `version` of any of frit's JSON documents. It is read before the rest, which a later version
/// may have changed.
pub(crate) fn version_of(json: &[u8]) -> serde_json::Result<u32> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    serde_json::from_slice(json).map(|Versioned { version }| version)
}

/// Unknown fields are accepted, so that a later version can add some; they stay in the signed text.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) version: u32,
    pub(crate) key: Digest,
    pub(crate) output: Digest,
    /// A tree of what the step left besides its output: `log`, `log.N` for earlier tries, a test's report.
    pub(crate) notes: Digest,
    pub(crate) derivation: Box<RawValue>,
    pub(crate) builder: String,
    /// Seconds since 1970.
    pub(crate) finished: u64,
    pub(crate) seconds: f64,
    /// The lasting folders that the build could use.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) caches: Vec<String>,
    /// How many seconds less it took than the cell's last build from empty `shared_caches`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) saved: Option<f64>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("the record is not readable: {0}")]
    Syntax(#[from] serde_json::Error),
    #[error("the record has format {0}, and this frit reads format {VERSION}; upgrade frit")]
    Version(u32),
    #[error("the record's derivation does not have the record's key")]
    Derivation,
    #[error("the record's duration is not a time")]
    Duration,
}

impl Record {
    pub(crate) fn new(
        derivation: &Derivation,
        output: Digest,
        notes: Digest,
        builder: &str,
        seconds: f64,
    ) -> Self {
        let derivation = derivation.encode();
        Self {
            version: VERSION,
            key: Derivation::key_of(derivation.get()),
            output,
            notes,
            derivation,
            builder: builder.to_owned(),
            finished: crate::sys::now(),
            seconds: (seconds * 1000.0).round() / 1000.0,
            caches: Vec::new(),
            saved: None,
        }
    }

    /// The text that is stored and signed.
    pub(crate) fn encode(&self) -> String {
        serde_json::to_string(self).expect("a record is plain data")
    }

    pub(crate) fn decode(text: &str) -> Result<Self, Error> {
        let version = version_of(text.as_bytes())?;
        if version != VERSION {
            return Err(Error::Version(version));
        }
        let record: Self = serde_json::from_str(text)?;
        if Derivation::key_of(record.derivation.get()) != record.key {
            return Err(Error::Derivation);
        }
        if !(0.0..1e10).contains(&record.seconds) {
            return Err(Error::Duration);
        }
        Ok(record)
    }

    pub(crate) fn derivation(&self) -> Result<Derivation, Error> {
        Ok(serde_json::from_str(self.derivation.get())?)
    }
}

/// A fetched record's signature and origin. It is kept as it came, and never signed again.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Provenance {
    /// The public key, in the form that `frit key` prints.
    pub(crate) signer: String,
    pub(crate) signature: String,
    /// The exact text that was signed.
    pub(crate) text: String,
    /// The cache that it came from, and that should have its files. Never holds credentials.
    pub(crate) cache: String,
}
