//! A result file as text, and errors that point into it.

use std::borrow::Cow;
use std::fmt::Display;

use serde::{Deserialize, Serialize};

use super::printable;

/// A report or a metrics file that cannot be used.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{file}:{line}: {problem}")]
pub(crate) struct Error {
    pub(crate) file: String,
    pub(crate) line: usize,
    pub(crate) problem: String,
}

/// Decodes UTF-8, or what a byte order mark announces.
pub(super) fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// The text of a file, with the name that errors show for it.
#[derive(Clone, Copy)]
pub(super) struct Input<'a> {
    pub(super) file: &'a str,
    pub(super) text: &'a str,
}

impl Input<'_> {
    /// `line` counts from 1.
    pub(super) fn error(&self, line: usize, problem: impl Display) -> Error {
        Error {
            file: printable(self.file).into_owned(),
            line,
            // Problems quote the file, and end up on a terminal.
            problem: printable(&problem.to_string()).into_owned(),
        }
    }

    pub(super) fn error_at_offset(&self, offset: usize, problem: impl Display) -> Error {
        self.error(LineCounter::new(self.text).line_at(offset), problem)
    }

    /// An error from parsing the JSON that starts on `first_line`.
    pub(super) fn json_error(&self, first_line: usize, error: &serde_json::Error) -> Error {
        let line = first_line + error.line().saturating_sub(1);
        // Python and C print these where JSON has no spelling, and serde only says what it expected.
        let source = self.text.lines().nth(line - 1).unwrap_or_default();
        let word_starts = [1, 2].map(|back| error.column().saturating_sub(back));
        for at in word_starts.into_iter().filter(|_| error.is_syntax()) {
            match source.get(at..at + 3).map(str::to_ascii_lowercase).as_deref() {
                Some("nan") => return self.error(line, "NaN cannot be compared"),
                Some("inf") => return self.error(line, "infinity cannot be compared"),
                _ => {}
            }
        }
        let message = error.to_string();
        let place = format!(" at line {} column {}", error.line(), error.column());
        self.error(line, message.strip_suffix(&place).unwrap_or(&message))
    }
}

/// Finds the line numbers of places in a text, in one pass if they are asked for in order.
pub(super) struct LineCounter<'a> {
    text: &'a str,
    offset: usize,
    line: usize,
}

impl<'a> LineCounter<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { text, offset: 0, line: 1 }
    }

    pub(super) fn line_at(&mut self, offset: usize) -> usize {
        let offset = offset.clamp(self.offset, self.text.len());
        let passed = &self.text.as_bytes()[self.offset..offset];
        self.line += passed.iter().filter(|&&byte| byte == b'\n').count();
        self.offset = offset;
        self.line
    }

    /// The line that `part`, a slice of the text, starts on.
    pub(super) fn line_of(&mut self, part: &str) -> usize {
        self.line_at(part.as_ptr().addr().saturating_sub(self.text.as_ptr().addr()))
    }
}

/// The `version` field of a stored format. It reads only as `N`, so that a newer frit's data is
/// refused and not misread.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "u32", try_from = "u32")]
pub(super) struct Version<const N: u32>;

impl<const N: u32> From<Version<N>> for u32 {
    fn from(_: Version<N>) -> u32 {
        N
    }
}

impl<const N: u32> TryFrom<u32> for Version<N> {
    type Error = String;

    fn try_from(found: u32) -> Result<Self, String> {
        if found == N {
            Ok(Self)
        } else {
            Err(format!("this frit reads version {N} of the format, not {found}"))
        }
    }
}
