//! Append-only lists of signed documents, which can be read from a server that cannot list.
//!
//! Documents are numbered from 1 without gaps, and each is created by conditional write, so
//! appenders that race all land. A signature covers the document's name, which pins its place.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::backend::Condition;
use super::error::{Error, Result};
use super::keys::{Keys, Purpose};
use super::layout::{MAX_OBJECT, VERSION};
use super::remote::{Remote, nonce};

/// A server that has every number is not believed beyond this one.
const MAX_LENGTH: u32 = 1 << 20;

#[derive(Serialize, Deserialize)]
struct Document {
    version: u32,
    signer: String,
    signature: String,
    nonce: String,
    body: Box<RawValue>,
}

#[derive(Serialize, Deserialize)]
struct Pointer {
    version: u32,
    last: u32,
}

pub(super) struct List<'a> {
    pub(super) remote: &'a Remote,
    pub(super) folder: String,
}

impl List<'_> {
    fn name(&self, number: u32) -> String {
        format!("{}/{number}", self.folder)
    }

    /// The highest number, or 0. The pointer only shortens the search, and may lag or be wrong.
    pub(super) fn last(&self) -> Result<u32> {
        let exists = |number| self.remote.exists(&self.name(number));
        let pointer = self.remote.get(&format!("{}/last", self.folder))?;
        let pointer =
            pointer.and_then(|found| serde_json::from_slice::<Pointer>(&found.bytes).ok());
        let mut present = match pointer {
            Some(Pointer { last, .. }) if last < MAX_LENGTH && exists(last)? => last,
            _ => 0,
        };
        let mut step = 1;
        while exists(present + step)? {
            (present, step) = (present + step, step * 2);
            if present >= MAX_LENGTH {
                return Err(Error::damaged("the list has no end"));
            }
        }
        while step > 1 {
            step /= 2;
            if exists(present + step)? {
                present += step;
            }
        }
        Ok(present)
    }

    /// Gives the number that the document got.
    pub(super) fn append(&self, keys: &Keys, body: &impl Serialize) -> Result<u32> {
        let refused =
            |cause: &str| Error::Refused { cache: self.remote.url.clone(), cause: cause.into() };
        let body = serde_json::value::to_raw_value(body).expect("a document is plain data");
        if body.get().len() as u64 > MAX_OBJECT - 1024 {
            return Err(refused("a document is larger than 20 MiB"));
        }
        let (nonce, mut number) = (nonce(), self.last()? + 1);
        for _ in 0..10_000 {
            let name = self.name(number);
            let (signer, signature) = keys.sign(Purpose::Document, &format!("{name}\n{body}"))?;
            let (nonce, body) = (nonce.clone(), body.clone());
            let document = Document { version: VERSION, signer, signature, nonce, body };
            let bytes = bytes::Bytes::from(serde_json::to_vec(&document).expect("plain data"));
            if self.remote.put(&name, bytes.clone(), &Condition::Absent)?.is_none() {
                // It may be our own, if an answer was lost; or nobody's, if two writes collided.
                let present = self.remote.get(&name)?;
                if present.as_ref().is_none_or(|present| present.bytes != bytes) {
                    number += u32::from(present.is_some());
                    continue;
                }
            }
            let pointer = serde_json::to_vec(&Pointer { version: VERSION, last: number });
            let pointer = pointer.expect("a pointer is plain data").into();
            // Readers find the document without it.
            let _ = self.remote.put(&format!("{}/last", self.folder), pointer, &Condition::Always);
            return Ok(number);
        }
        Err(refused("it does not accept a new entry in a list"))
    }

    pub(super) fn read<T: DeserializeOwned>(&self, keys: &Keys, number: u32) -> Result<Option<T>> {
        let name = self.name(number);
        let Some(fetched) = self.remote.get(&name)? else { return Ok(None) };
        let Document { signer, signature, body, .. } = decode(&fetched.bytes)?;
        keys.verify(Purpose::Document, &format!("{name}\n{body}"), &signer, &signature)?;
        serde_json::from_str(body.get()).map(Some).map_err(Error::damaged)
    }
}

fn decode(bytes: &[u8]) -> Result<Document> {
    let document: Document = serde_json::from_slice(bytes)
        .map_err(|error| Error::damaged(format!("it is not readable: {error}")))?;
    let unknown = || Error::damaged(format!("it has the unknown format {}", document.version));
    if document.version == VERSION { Ok(document) } else { Err(unknown()) }
}

/// A document's body, whoever signed it.
pub(super) fn unverified<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_json::from_str(decode(bytes)?.body.get()).map_err(Error::damaged)
}
