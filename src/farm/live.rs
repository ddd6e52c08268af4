//! A running step's log, which its worker keeps in the cache for others to follow.
//!
//! One notice has the log's end, and is renewed as that grows. If the log grows by more than fits,
//! the pages that a follower would miss get notices of their own.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::cache::Caches;
use crate::model::digest::Digest;
use crate::model::fault::{Fault, Result};

/// How often it is renewed. A step that is quicker than this costs no request.
pub(crate) const INTERVAL: Duration = Duration::from_secs(2);
/// With its heading, this fits a notice.
const PAGE: u64 = 60 << 10;
/// The most pages that are posted, or asked for, with one renewal.
const MOST_PAGES: u64 = 16;
const VERSION: u32 = 1;

/// Stored as a line of JSON, and then the bytes.
#[derive(Serialize, Deserialize)]
struct Tail {
    version: u32,
    /// Where in the log the bytes begin.
    offset: u64,
    /// Differs for each try. The first release wrote none.
    #[serde(default)]
    log: Option<Digest>,
    #[serde(skip)]
    bytes: Vec<u8>,
}

fn tail_notice(request: Digest) -> String {
    format!("log of {request}")
}

fn page_notice(log: Digest, page: u64) -> String {
    format!("page {page} of the log {log}")
}

/// The pages that hold the bytes from `from` up to `to`, or the last of them.
fn pages(from: u64, to: u64) -> std::ops::Range<u64> {
    let end = if from < to { to.div_ceil(PAGE) } else { 0 };
    (from / PAGE).max(end.saturating_sub(MOST_PAGES))..end
}

fn read_at(mut file: &File, offset: u64, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(offset))?;
    file.take(length).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The worker's side.
pub(super) struct Poster {
    request: Digest,
    /// The log that the notice is of, and how long it was then.
    posted: Option<(Digest, u64)>,
}

impl Poster {
    pub(super) fn new(request: Digest) -> Self {
        Self { request, posted: None }
    }

    /// Renews the notice, if the log at `path` has grown.
    pub(super) fn post(&mut self, caches: &Caches, path: &Path) -> Result<()> {
        let (file, log) = (File::open(path)?, Digest::of(path.as_os_str().as_encoded_bytes()));
        let length = file.metadata()?.len();
        let before = self.posted.filter(|(posted, _)| *posted == log).map_or(0, |(_, end)| end);
        if length == before {
            return Ok(());
        }
        let offset = length.saturating_sub(PAGE);
        for page in pages(before, offset) {
            caches.post_notice(&page_notice(log, page), read_at(&file, page * PAGE, PAGE)?)?;
        }
        let tail = Tail { version: VERSION, offset, log: Some(log), bytes: Vec::new() };
        let heading = serde_json::to_vec(&tail).map_err(Fault::machine)?;
        let notice = [heading, vec![b'\n'], read_at(&file, offset, length - offset)?].concat();
        caches.post_notice(&tail_notice(self.request), notice)?;
        self.posted = Some((log, length));
        Ok(())
    }

    /// Empties the notice, or it would be shown for a later run of the same request.
    pub(super) fn withdraw(self, caches: &Caches) -> Result<()> {
        let withdraw = |_| caches.post_notice(&tail_notice(self.request), vec![b'\n']);
        Ok(self.posted.map_or(Ok(()), withdraw)?)
    }
}

/// What a follower passes on.
pub(crate) enum Piece<'a> {
    Bytes(&'a [u8]),
    /// A line about the log, such as that a part of it is left out.
    Note(&'a str),
}

type Sink<'a> = &'a mut dyn FnMut(Piece) -> Result<()>;

const STARTED_AGAIN: Piece = Piece::Note("[it has started again]");

/// The side of a client, or of anyone else who reads the cache.
#[derive(Default)]
pub(crate) struct Follower {
    log: Option<Digest>,
    /// How much of that log is behind it.
    shown: u64,
    /// The last of those bytes, by which it knows the log among the tries of a record.
    last: Vec<u8>,
    restarts: usize,
}

impl Follower {
    pub(super) fn has_begun(&self) -> bool {
        self.shown > 0
    }

    /// Passes on what is new in the log of `request`.
    pub(crate) fn poll(&mut self, caches: &Caches, request: Digest, sink: Sink) -> Result<()> {
        let Some(tail) = caches.notice(&tail_notice(request))?.and_then(decode) else {
            return Ok(());
        };
        let end = tail.offset.saturating_add(tail.bytes.len() as u64);
        if self.has_begun() && (tail.log != self.log || end < self.shown) {
            sink(STARTED_AGAIN)?;
            (self.shown, self.restarts) = (0, self.restarts + 1);
        }
        self.log = tail.log;
        for page in pages(self.shown, tail.offset) {
            let notice = tail.log.map(|log| caches.notice(&page_notice(log, page)));
            if let Some(bytes) = notice.transpose()?.flatten() {
                self.pass_on(page * PAGE, &bytes, sink)?;
            }
        }
        self.pass_on(tail.offset, &tail.bytes, sink)
    }

    fn pass_on(&mut self, offset: u64, bytes: &[u8], sink: Sink) -> Result<()> {
        if self.shown < offset {
            sink(Piece::Note(&format!("[{} bytes left out]", offset - self.shown)))?;
        }
        if let Some(new @ [_, ..]) = bytes.get(self.shown.saturating_sub(offset) as usize..) {
            self.shown = offset.saturating_add(bytes.len() as u64);
            self.last = new[new.len().saturating_sub(256)..].to_vec();
            sink(Piece::Bytes(new))?;
        }
        Ok(())
    }

    /// Passes on the rest, from the logs of the step's tries.
    pub(crate) fn finish(&self, tries: &[File], sink: Sink) -> Result<()> {
        let length = self.last.len() as u64;
        let is_followed = |file: &File| {
            read_at(file, self.shown.saturating_sub(length), length).is_ok_and(|it| it == self.last)
        };
        let followed = (self.restarts..tries.len()).find(|index| is_followed(&tries[*index]));
        for (index, file) in tries.iter().enumerate().skip(followed.unwrap_or(0)) {
            let mut offset = if followed == Some(index) { self.shown } else { 0 };
            if followed != Some(index) {
                sink(STARTED_AGAIN)?;
            }
            while let bytes @ [_, ..] = &read_at(file, offset, PAGE)?[..] {
                sink(Piece::Bytes(bytes))?;
                offset += bytes.len() as u64;
            }
        }
        Ok(())
    }
}

fn decode(notice: Vec<u8>) -> Option<Tail> {
    let end = notice.iter().position(|&byte| byte == b'\n')?;
    let tail: Tail = serde_json::from_slice(&notice[..end]).ok()?;
    (tail.version == VERSION).then(|| Tail { bytes: notice[end + 1..].to_vec(), ..tail })
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;
    use crate::cache::fuzz::Lab;
    use crate::store::Store;

    #[test]
    fn a_burst_arrives_whole_and_a_flood_with_its_gap_named() {
        let (lab, folder) = (Lab::new(), tempfile::tempdir().unwrap());
        let (store, request) = (Store::open(folder.path()).unwrap(), Digest::of(b"request"));
        let (caches, mut log) = (lab.caches(&store), tempfile::NamedTempFile::new().unwrap());
        let (mut poster, mut follower) = (Poster::new(request), Follower::default());
        let mut grow = |lines: u32| {
            let text = String::from_iter((0..lines).map(|line| format!("{line}\n")));
            log.write_all(text.as_bytes()).unwrap();
            poster.post(&caches, log.path()).unwrap();
            let mut got = String::new();
            let mut sink = |piece: Piece| {
                match piece {
                    Piece::Bytes(bytes) => got += str::from_utf8(bytes).unwrap(),
                    Piece::Note(note) => got += note,
                }
                Ok(())
            };
            follower.poll(&caches, request, &mut sink).unwrap();
            (text, got)
        };
        for lines in [3, 0, 50_000, 1] {
            let (text, got) = grow(lines);
            assert!(got == text, "{lines}");
        }
        let (text, got) = grow(300_000);
        let (gap, rest) = got[1..].split_once(" bytes left out]").unwrap();
        assert!(text[gap.parse().unwrap()..] == *rest);
    }
}
