//! Channels: numbered, signed lists of published cells, which runners take as they are.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::entry::Blob;
use super::error::{Error, Result};
use super::list::List;
use super::parallel::{self, QUESTIONS, TRANSFERS};
use super::remote::Remote;
use super::{Caches, layout, lease, upload};
use crate::digest::Digest;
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
    /// The revision that each source was built from, by its label.
    pub(crate) pins: std::collections::BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ChannelCell<R = Hit> {
    pub(crate) label: String,
    pub(crate) record: R,
    /// A digest of how the cell's recipe read, so that a runner can tell that its own differs.
    pub(crate) recipe: Digest,
    /// Published by name, and not only as the runtime of another cell.
    pub(crate) named: bool,
    /// The cell's whole runtime, lowest layer first: a cell of this entry, and a path inside it.
    pub(crate) runtime: Vec<(usize, String)>,
}

impl<R> Publication<R> {
    fn with_records<S>(&self, records: Vec<S>) -> Publication<S> {
        let cell = |(cell, record): (&ChannelCell<R>, S)| ChannelCell {
            label: cell.label.clone(),
            record,
            recipe: cell.recipe,
            named: cell.named,
            runtime: cell.runtime.clone(),
        };
        Publication {
            cells: self.cells.iter().zip(records).map(cell).collect(),
            pins: self.pins.clone(),
        }
    }
}

/// A copy of a cache entry in a blob, which stays as it is if the key's own entry is replaced.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Kept {
    pub(super) key: Digest,
    pub(super) entry: Blob,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Body {
    /// Seconds since 1970.
    published: u64,
    #[serde(flatten)]
    pub(super) publication: Publication<Kept>,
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
    pub(crate) fn publish(&self, name: &str, publication: &Publication) -> Result<(u32, bool)> {
        let remote = self.first()?;
        let list = List { remote, folder: layout::channel(name) };
        let mut outcome = (0, false);
        // A `gc` that ran meanwhile did not know of the new entry, so all is checked once more.
        loop {
            let epoch = lease::settled(remote, self.lease_time)?;
            let kept =
                parallel::map(&publication.cells, TRANSFERS, |cell| self.keep(remote, cell))?;
            let publication = publication.with_records(kept);
            let last = list.last()?;
            outcome = match list.read::<Body>(&self.keys, last) {
                Ok(Some(body)) if body.publication == publication => (last, outcome.1),
                Ok(_) | Err(Error::Damaged(_)) => {
                    let body = Body { published: crate::platform::now(), publication };
                    (list.append(&self.keys, &body)?, true)
                }
                Err(error) => return Err(error),
            };
            if lease::settled(remote, self.lease_time)? == epoch
                || self.is_whole(&list, outcome.0)?
            {
                return Ok(outcome);
            }
        }
    }

    fn keep(&self, remote: &Remote, cell: &ChannelCell) -> Result<Kept> {
        let bytes = self.ensure(&cell.record, &cell.label)?.entry.encode();
        let entry = Blob::of(&bytes);
        remote.put(&layout::blob(entry.digest), bytes, &super::Condition::Always)?;
        Ok(Kept { key: cell.record.key, entry })
    }

    fn is_whole(&self, list: &List, number: u32) -> Result<bool> {
        let Some(body) = list.read::<Body>(&self.keys, number)? else { return Ok(false) };
        for cell in &body.publication.cells {
            let entry = match list.remote.read_checked(cell.record.entry) {
                Err(Error::Damaged(_)) => return Ok(false),
                bytes => super::entry::Entry::decode(&bytes?)?,
            };
            if !upload::missing(list.remote, entry.all_blobs().collect())?.is_empty() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The named entry, or the newest trusted one, from the first cache that has it.
    pub(crate) fn channel(&self, wanted: &ChannelName) -> Result<Channel> {
        if self.is_empty() {
            return Err(Error::NoCache("`--channel`"));
        }
        let mut reasons = Vec::new();
        for remote in &self.remotes {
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
                let Kept { key, entry } = cell.record;
                self.adopt(self.verify(remote, key, &remote.read_checked(entry)?)?)
            })?;
            if publication
                .cells
                .iter()
                .flat_map(|cell| &cell.runtime)
                .any(|(at, _)| *at >= hits.len())
            {
                return Err(Error::damaged("a runtime names a cell that the entry lacks"));
            }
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
