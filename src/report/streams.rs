//! What a run shows of its steps' logs: all lines under `-v`, folds on GitHub Actions, and the
//! last line for the progress display.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::github::{self, END_GROUP};
use super::lines::Lines;
use crate::results::plain;

/// So much of a log's end is searched for its last line and for a count.
const LAST_BYTES: usize = 4 << 10;
/// So much of a log's end goes into a fold.
const FOLD_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Streams {
    pub(super) is_verbose: bool,
    /// By the job's label.
    logs: HashMap<String, Stream>,
    /// Under `-v` on GitHub Actions: lines have gone into a fold that has not been closed.
    is_folding: bool,
    /// Kept for its capacity.
    out: Vec<u8>,
}

struct Stream {
    lines: Lines,
    end: VecDeque<u8>,
    length: u64,
    count: Option<(u64, u64)>,
}

/// How far a step has come, by its log.
#[derive(Debug, PartialEq)]
pub(super) struct Latest {
    pub(super) line: String,
    /// How many of how many, from the last line that began with `[12/345]` or `[ 12%]`.
    pub(super) count: Option<(u64, u64)>,
}

impl Streams {
    /// Takes more of a log, and returns what is to be printed now.
    pub(super) fn push(&mut self, label: &str, bytes: &[u8]) -> &[u8] {
        self.out.clear();
        if bytes.is_empty() {
            return &self.out;
        }
        let stream = self.logs.entry(label.to_owned()).or_insert_with(|| Stream {
            lines: Lines::after(label),
            end: VecDeque::new(),
            length: 0,
            count: None,
        });
        let kept = if github::is_actions() && !self.is_verbose { FOLD_BYTES } else { LAST_BYTES };
        stream.length += bytes.len() as u64;
        stream.end.extend(&bytes[bytes.len().saturating_sub(kept)..]);
        stream.end.drain(..stream.end.len().saturating_sub(kept));
        if self.is_verbose {
            stream.lines.push(bytes, &mut self.out);
            self.fold_lines(label);
        }
        &self.out
    }

    /// Forgets a log that has ended, and returns what is left to print.
    pub(super) fn end(&mut self, label: &str) -> &[u8] {
        self.out.clear();
        let Some(stream) = self.logs.get_mut(label) else { return &self.out };
        if self.is_verbose {
            stream.lines.finish(&mut self.out);
            self.fold_lines(label);
            let end = self.close_fold();
            self.out.extend(end.as_bytes());
        } else if github::is_actions() {
            self.out = stream.fold(label).into_bytes();
        }
        self.logs.remove(label);
        &self.out
    }

    /// What must be printed before a line of frit's own, so that no fold hides that.
    pub(super) fn close_fold(&mut self) -> &'static str {
        if std::mem::take(&mut self.is_folding) { END_GROUP } else { "" }
    }

    /// `shown` is a job's label, perhaps followed by the worker that it runs on.
    pub(super) fn latest(&mut self, shown: &str) -> Option<Latest> {
        let label =
            if self.logs.contains_key(shown) { shown } else { shown.rsplit_once(" on ")?.0 };
        let stream = self.logs.get_mut(label)?;
        let end = stream.end.range(stream.end.len().saturating_sub(LAST_BYTES)..);
        let text = plain(&String::from_utf8_lossy(&Vec::from_iter(end.copied())));
        let mut lines = text.lines().rev().map(str::trim).filter(|line| !line.is_empty());
        stream.count = lines.clone().find_map(count_of).map(|(count, _)| count).or(stream.count);
        let line = lines.next()?;
        let line = count_of(line).map_or(line, |(_, rest)| rest).replace('\t', " ");
        Some(Latest { line, count: stream.count })
    }

    /// Folds do not nest, so steps that run together share one.
    fn fold_lines(&mut self, label: &str) {
        if !github::is_actions() || self.out.is_empty() {
            return;
        }
        let others = if self.logs.len() > 1 { " and other steps" } else { "" };
        let start = match std::mem::replace(&mut self.is_folding, true) {
            true => String::new(),
            false => github::group(&format!("{label}{others}")),
        };
        self.out = (start + &github::inert(&String::from_utf8_lossy(&self.out))).into_bytes();
    }
}

impl Stream {
    fn fold(&mut self, label: &str) -> String {
        let (mut lines, mut out) = (Lines::default(), Vec::new());
        if let left_out @ 1.. = self.length - self.end.len() as u64 {
            out = format!("[{left_out} bytes left out; `-v` shows all]\n").into_bytes();
        }
        lines.push(self.end.make_contiguous(), &mut out);
        lines.finish(&mut out);
        github::group(label) + &github::inert(&String::from_utf8_lossy(&out)) + END_GROUP
    }
}

/// The count that ninja, or make under CMake, puts before a line, and the rest of the line.
fn count_of(line: &str) -> Option<((u64, u64), &str)> {
    let (count, rest) = line.strip_prefix('[')?.split_once(']')?;
    let (done, total) =
        count.split_once('/').or_else(|| Some((count.strip_suffix('%')?, "100")))?;
    let (done, total) = (done.trim().parse().ok()?, total.trim().parse().ok()?);
    (done <= total && total > 0).then_some(((done, total), rest.trim_start()))
}

#[test]
fn a_count_outlasts_the_warnings_that_follow_it() {
    let mut streams = Streams::default();
    let mut after = |text: &str| {
        streams.push("a", text.as_bytes());
        streams.latest("a on rig").map(|Latest { line, count }| (line, count)).unwrap()
    };
    assert_eq!(after("[9/0] x\n[a/b] y\n\n"), ("[a/b] y".into(), None));
    assert_eq!(after("[1/30] one\n[2/30] \x1b[1mtwo\n"), ("two".into(), Some((2, 30))));
    assert_eq!(after(&"warning\n".repeat(LAST_BYTES)), ("warning".into(), Some((2, 30))));
    assert_eq!(after("[ 45%] Linking"), ("Linking".into(), Some((45, 100))));
}
