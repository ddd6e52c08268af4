//! The names of the objects in a cache, and how large each may be.
//! See `docs/reference/cache-format.md`.

use crate::model::digest::Digest;

/// The folder of this format, which every name is relative to.
pub(crate) const FORMAT: &str = "v1";
pub(super) const VERSION: u32 = 1;

/// No object is larger. A record holds its script, which may be as long as a recipe.
pub(crate) const MAX_OBJECT: u64 = 20 << 20;
/// Leases, cell indexes and the pointers of lists.
pub(super) const MAX_SMALL: u64 = 64 << 10;

pub(super) const RECORDS: &str = "records";
pub(super) const BLOBS: &str = "blobs";
pub(super) const CELLS: &str = "cells";
pub(super) const LEASES: &str = "leases";
pub(super) const CHANNELS: &str = "channels";
pub(super) const HISTORY: &str = "history";
pub(super) const RUNS: &str = "runs";
pub(crate) const FOLDERS: [&str; 7] = [RECORDS, BLOBS, CELLS, LEASES, CHANNELS, HISTORY, RUNS];

/// Held by `frit gc` while it deletes.
pub(super) const SWEEP: &str = "leases/gc";
/// Shows whether a server heeds conditions. It has the name of a lease, which every server takes.
pub(super) const PROBE: &str =
    "leases/0000000000000000000000000000000000000000000000000000000000000000";

/// Tells `frit serve` that a GET is no use of the record.
pub(crate) const PEEK_HEADER: &str = "frit-peek";

pub(super) fn record(key: Digest) -> String {
    spread(RECORDS, key)
}

pub(super) fn blob(digest: Digest) -> String {
    spread(BLOBS, digest)
}

pub(super) fn lease(key: Digest) -> String {
    format!("{LEASES}/{key}")
}

pub(super) fn cell(project: &str, cell: &str) -> String {
    spread(CELLS, Digest::of(format!("{project}\0{cell}").as_bytes()))
}

pub(super) fn channel(name: &str) -> String {
    format!("{CHANNELS}/{name}")
}

/// Any text can name a collection, since only its digest reaches the cache.
pub(super) fn collection(name: &str) -> String {
    let folder = if name.starts_with("history/") { HISTORY } else { RUNS };
    format!("{folder}/{}", Digest::of(name.as_bytes()))
}

fn spread(folder: &str, digest: Digest) -> String {
    let hex = digest.to_string();
    format!("{folder}/{}/{hex}", &hex[..2])
}

pub(super) fn is_plain_word(word: &str) -> bool {
    word.len() <= 100
        && word.starts_with(|c: char| c.is_ascii_alphanumeric())
        && word.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

/// What a name stands for. A name that parses is safe to join to a folder or a URL.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Object {
    Record(Digest),
    Blob(Digest),
    /// A numbered entry of a channel or a collection.
    Document,
    /// Unsigned, and decides no hit: a lease, a cell's index, the pointer to a list's end.
    Hint,
}

impl Object {
    pub(crate) fn named(name: &str) -> Option<Self> {
        let parts: Vec<&str> = name.splitn(4, '/').collect();
        let digest = parts.last()?.parse::<Digest>().ok();
        let is = |expected: String| expected == name;
        match (parts.as_slice(), digest) {
            (_, Some(key)) if is(record(key)) => Some(Self::Record(key)),
            (_, Some(digest)) if is(blob(digest)) => Some(Self::Blob(digest)),
            (_, Some(digest)) if is(lease(digest)) || is(spread(CELLS, digest)) => Some(Self::Hint),
            (&[CHANNELS | HISTORY | RUNS, list, item], _) if is_plain_word(list) => match item {
                "last" => Some(Self::Hint),
                _ => (item.parse::<u32>().ok()?.to_string() == item).then_some(Self::Document),
            },
            _ => (name == SWEEP).then_some(Self::Hint),
        }
    }

    pub(crate) fn limit(self) -> u64 {
        if self == Self::Hint { MAX_SMALL } else { MAX_OBJECT }
    }
}
