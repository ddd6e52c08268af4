//! What the machines of a farm pass to each other besides records: sealed texts, and notices.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::backend::Condition;
use super::error::{Error, Result};
use super::found::Found;
use super::keys::{Keys, Purpose};
use super::layout::{self, MAX_SMALL};
use super::{Caches, parallel, remote};
use crate::model::digest::Digest;
use crate::model::record::{Provenance, Record};
use crate::model::size::ByteSize;
use crate::sync::locked;

/// A signed text that travels outside the cache.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Sealed {
    pub(crate) text: String,
    signer: String,
    signature: String,
}

impl Keys {
    /// The signature holds for this `subject` only.
    pub(crate) fn seal(&self, subject: &str, text: String) -> Result<Sealed> {
        let (signer, signature) = self.sign(Purpose::Document, &format!("{subject}\n{text}"))?;
        Ok(Sealed { text, signer, signature })
    }

    pub(crate) fn unseal<'s>(&self, subject: &str, sealed: &'s Sealed) -> Result<&'s str> {
        let Sealed { text, signer, signature } = sealed;
        self.verify(Purpose::Document, &format!("{subject}\n{text}"), signer, signature)?;
        Ok(text)
    }

    /// Whoever holds this can make it a hit, so it is only for a step that passed.
    pub(crate) fn seal_record(&self, record: &Record) -> Result<Sealed> {
        let text = record.encode();
        let (signer, signature) = self.sign(Purpose::Record, &text)?;
        Ok(Sealed { text, signer, signature })
    }
}

impl Caches<'_> {
    /// Fails unless a trusted key signed the text as a record.
    pub(crate) fn provenance_of(&self, record: Sealed) -> Result<Provenance> {
        let Sealed { text, signer, signature } = record;
        self.keys.verify(Purpose::Record, &text, &signer, &signature)?;
        Ok(Provenance { signer, signature, text, cache: self.remotes.first()?.url.clone() })
    }

    /// From now on a request waits this long for the first cache, for a run that has no way to go
    /// on without it.
    pub(crate) fn outwait_outages(&self, time: Duration) {
        self.remotes.iter().take(1).for_each(|remote| remote.outwait_outages(time));
    }

    pub(crate) fn lease_time(&self) -> Duration {
        self.lease_time
    }

    pub(crate) fn first_has_been_down(&self) -> bool {
        self.remotes.first().is_ok_and(|remote| remote.has_been_down())
    }

    /// Another machine found the files of `key` lost or wrong, so the next push replaces its entry.
    pub(crate) fn mark_damaged(&self, key: Digest) -> Result<()> {
        let remote = self.remotes.first()?;
        let found = self
            .remotes
            .tolerate(remote, "a record", Found::get(remote, key, &self.keys))?
            .flatten();
        locked(&self.seen).damaged.extend(found.map(|found| found.identity()));
        Ok(())
    }

    /// A notice is small, unsigned, and swept away with the spent leases. Any text can name one.
    pub(crate) fn notice(&self, name: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.remotes.first()?.get(&notice(name))?.map(|fetched| fetched.bytes))
    }

    pub(crate) fn notices(&self, names: &[String]) -> Result<Vec<Option<Vec<u8>>>> {
        parallel::map(names, parallel::QUESTIONS, |name| self.notice(name))
    }

    pub(crate) fn post_notice(&self, name: &str, bytes: Vec<u8>) -> Result<()> {
        self.remotes.first()?.put(&notice(name), bytes.into(), &Condition::Always).map(drop)
    }

    /// Loses no change that another machine makes at the same time.
    pub(crate) fn amend_notice(
        &self,
        name: &str,
        amend: impl Fn(Option<&[u8]>) -> Vec<u8>,
    ) -> Result<()> {
        let (remote, object) = (self.remotes.first()?, notice(name));
        let refused = |cause| Error::Refused { cache: remote.url.clone(), cause };
        for round in 0..20 {
            let old = remote.get(&object)?;
            let new = amend(old.as_ref().map(|old| &old.bytes[..]));
            if new.len() as u64 > MAX_SMALL {
                return Err(refused(format!("`{name}` is over {}", ByteSize(MAX_SMALL))));
            }
            if remote.put(&object, new.into(), &remote::unchanged(old.as_ref()))?.is_some() {
                return Ok(());
            }
            remote.sleep(Duration::from_millis(10 * round * round))?;
        }
        Err(refused(format!("`{name}` keeps changing")))
    }
}

fn notice(name: &str) -> String {
    layout::lease(Digest::of(format!("notice\0{name}").as_bytes()))
}
