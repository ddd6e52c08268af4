//! The keys that a cell had lately. Deltas and `frit why` use this; it never decides a hit.

use serde::{Deserialize, Serialize};

use super::Caches;
use super::error::Result;
use super::found::Found;
use super::layout::{self, VERSION};
use super::parallel::{self, QUESTIONS};
use super::remote::{self, Fetched, Remote};
use crate::model::digest::Digest;
use crate::model::record::Record;

const LENGTH: usize = 8;

#[derive(Serialize, Deserialize)]
struct Index {
    version: u32,
    /// Newest first.
    keys: Vec<Digest>,
}

fn keys_in(fetched: Option<&Fetched>) -> Vec<Digest> {
    let index = fetched.and_then(|fetched| serde_json::from_slice::<Index>(&fetched.bytes).ok());
    let keys = index.filter(|index| index.version == VERSION).map(|index| index.keys);
    keys.into_iter().flatten().take(LENGTH).collect()
}

impl Caches<'_> {
    /// The cell's latest trusted records in all the caches, newest first.
    pub(crate) fn recent(&self, cell: &str) -> Result<Vec<Record>> {
        let what = format!("an earlier record of `{cell}`");
        let mut records: Vec<Record> = Vec::new();
        for remote in self.remotes.iter() {
            let keys = self.remotes.tolerate(remote, &what, self.indexed_keys(remote, cell))?;
            let find = |key: &Digest| {
                self.remotes.tolerate(remote, &what, Found::get(remote, *key, &self.keys))
            };
            let found = parallel::map(&keys.unwrap_or_default(), QUESTIONS, find)?;
            for found in found.into_iter().flatten().flatten() {
                if records.iter().all(|record| record.key != found.record.key) {
                    records.push(found.record);
                }
            }
        }
        records.sort_by_key(|record| std::cmp::Reverse(record.finished));
        Ok(records)
    }

    pub(super) fn indexed_keys(&self, remote: &Remote, cell: &str) -> Result<Vec<Digest>> {
        Ok(keys_in(remote.get(&layout::cell(&self.options.project, cell))?.as_ref()))
    }

    /// The record is in the cache whether or not this succeeds, so failing is no error.
    pub(super) fn note_in_index(&self, remote: &Remote, cell: &str, key: Digest) {
        let name = layout::cell(&self.options.project, cell);
        let try_once = || -> Result<bool> {
            let present = remote.get(&name)?;
            let mut keys = keys_in(present.as_ref());
            if keys.first() == Some(&key) {
                return Ok(true);
            }
            keys.retain(|other| *other != key);
            keys.insert(0, key);
            keys.truncate(LENGTH);
            let bytes = serde_json::to_vec(&Index { version: VERSION, keys });
            let bytes = bytes.expect("an index is plain data").into();
            Ok(remote.put(&name, bytes, &remote::unchanged(present.as_ref()))?.is_some())
        };
        (0..4).find(|_| try_once().unwrap_or(true));
    }
}
