//! Channels: numbered, signed lists of published cells, which runners take as they are.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::entry::Blob;
use super::error::{Error, Result};
use super::found::Found;
use super::list::List;
use super::parallel::{self, QUESTIONS, TRANSFERS};
use super::remote::Remote;
use super::{Caches, layout, lease};
use crate::model::digest::Digest;
use crate::store::Hit;

/// How many untrusted entries a runner steps back over to reach a trusted one.
const LOOK_BACK: usize = 64;

/// `NAME`, or `NAME@N` for one entry.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ChannelName {
    pub(crate) name: String,
    pub(crate) number: Option<u32>,
}

impl FromStr for ChannelName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let wrong = || Error::ChannelName(super::error::quoted(text));
        let (name, number) = match text.split_once('@') {
            Some((name, number)) => (name, Some(number.parse().map_err(|_| wrong())?)),
            None => (text, None),
        };
        layout::is_plain_word(name).then(|| Self { name: name.into(), number }).ok_or_else(wrong)
    }
}

impl fmt::Display for ChannelName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.number.map_or(Ok(()), |number| write!(f, "@{number}"))
    }
}

/// What one entry of a channel says. `R` stands for a cell's record.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Publication<R = Hit> {
    pub(crate) cells: Vec<ChannelCell<R>>,
    /// What each source was, by its label: a commit, or else the digest of its tree.
    pub(crate) pins: std::collections::BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ChannelCell<R = Hit> {
    pub(crate) name: String,
    /// Axes and their values.
    pub(crate) cell: Vec<(String, String)>,
    pub(crate) kind: String,
    pub(crate) record: R,
    /// A digest of how the cell's recipe read, so that a runner can tell that its own differs.
    pub(crate) recipe: Option<Digest>,
    /// The cell's whole runtime, lowest layer first. A gathered layer has several parts.
    pub(crate) runtime: Vec<Vec<LayerPart>>,
}

/// The `sub_path` of an earlier cell of the entry, which goes `at` a path of its layer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LayerPart {
    pub(crate) at: String,
    pub(crate) cell: usize,
    pub(crate) sub_path: String,
}

impl ChannelCell {
    pub(crate) fn label(&self) -> String {
        crate::recipe::Cell::from_iter(self.cell.iter().cloned()).label(&self.name)
    }
}

impl<R> Publication<R> {
    fn with_records<S>(self, records: Vec<S>) -> Publication<S> {
        let with = |(ChannelCell { name, cell, kind, recipe, runtime, .. }, record)| ChannelCell {
            name,
            cell,
            kind,
            record,
            recipe,
            runtime,
        };
        Publication {
            cells: self.cells.into_iter().zip(records).map(with).collect(),
            pins: self.pins,
        }
    }
}

/// A copy of a cache entry in a blob, which stays as it is if the key's own entry is replaced.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct EntryCopy {
    pub(super) key: Digest,
    pub(super) entry: Blob,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Body {
    /// Seconds since 1970.
    published: u64,
    #[serde(flatten)]
    pub(super) publication: Publication<EntryCopy>,
}

/// An entry of a channel, with its records in the store.
pub(crate) struct Channel {
    /// With its number.
    pub(crate) name: ChannelName,
    pub(crate) published: u64,
    pub(crate) publication: Publication,
}

impl Caches<'_> {
    /// Pushes the cells, and only then moves the channel. Gives the entry's number, and whether
    /// it is new: an entry that says the same as the last one is not added.
    pub(crate) fn publish(&self, name: &str, publication: Publication) -> Result<(u32, bool)> {
        let remote = self.remotes.first()?;
        let cells = &publication.cells;
        parallel::map(cells, TRANSFERS, |cell| self.push(&cell.record, &cell.label()))?;
        // No `gc` may run between the last look at the files and the entry that protects them.
        let _sweep = lease::sweep(remote, &self.settings.host_name())?;
        let copies = parallel::map(cells, TRANSFERS, |cell| self.copy_entry(remote, cell))?;
        let publication = publication.with_records(copies);
        let list = List { remote, folder: layout::channel(name) };
        let last = list.last()?;
        match list.read::<Body>(&self.keys, last) {
            Ok(Some(body)) if body.publication == publication => Ok((last, false)),
            Ok(_) | Err(Error::Damaged(_)) => {
                let body = Body { published: crate::sys::now(), publication };
                Ok((list.append(&self.keys, &body)?, true))
            }
            Err(error) => Err(error),
        }
    }

    fn copy_entry(&self, remote: &Remote, cell: &ChannelCell) -> Result<EntryCopy> {
        let (found, _) = self.ensure(&cell.record, &cell.label())?;
        let bytes = found.entry.encode();
        let entry = Blob::of(&bytes);
        remote.put(&layout::blob(entry.digest), bytes, &super::Condition::Always)?;
        Ok(EntryCopy { key: cell.record.key, entry })
    }

    /// The named entry, or the newest trusted one, from the first cache that has it.
    pub(crate) fn channel(&self, wanted: &ChannelName) -> Result<Channel> {
        if self.is_empty() {
            return Err(Error::NoCache("`--channel`"));
        }
        let mut reasons = Vec::new();
        for remote in self.remotes.iter() {
            match self.channel_in(remote, wanted) {
                Ok(Some(channel)) => {
                    reasons.iter().for_each(|why| self.events.warn(format!("`{wanted}`: {why}")));
                    return Ok(channel);
                }
                Ok(None) => {}
                Err(Error::Damaged(why)) => reasons.push(format!("in {}, {why}", remote.url)),
                Err(error @ (Error::Unavailable { .. } | Error::Refused { .. })) => {
                    reasons.push(error.to_string());
                }
                Err(error) => return Err(error),
            }
        }
        let why = if reasons.is_empty() { "no cache has it".into() } else { reasons.join("; ") };
        Err(Error::Channel { channel: wanted.to_string(), why })
    }

    fn channel_in(&self, remote: &Arc<Remote>, wanted: &ChannelName) -> Result<Option<Channel>> {
        let list = List { remote, folder: layout::channel(&wanted.name) };
        let numbers = match wanted.number {
            Some(number) => number..=number,
            None => 1..=list.last()?,
        };
        let mut refusal = None;
        for number in numbers.rev().take(LOOK_BACK) {
            let Body { published, publication } = match list.read(&self.keys, number) {
                Ok(Some(body)) => body,
                Ok(None) => continue,
                Err(Error::Damaged(why)) => {
                    refusal.get_or_insert(format!("entry {number} is refused: {why}"));
                    continue;
                }
                Err(error) => return Err(error),
            };
            if let Some(refusal) = refusal {
                self.events.warn(format!("using `{}@{number}`, since {refusal}", wanted.name));
            }
            let hits = parallel::map(&publication.cells, QUESTIONS, |cell| {
                let EntryCopy { key, entry } = cell.record;
                self.adopt(Found::verify(remote, key, &remote.read_checked(entry)?, &self.keys)?)
            })?;
            let name = ChannelName { name: wanted.name.clone(), number: Some(number) };
            return Ok(Some(Channel {
                name,
                published,
                publication: publication.with_records(hits),
            }));
        }
        refusal.map_or(Ok(None), |why| Err(Error::Damaged(why)))
    }
}
