//! The part of a failure's log that a person is shown: its first error with the lines around it,
//! and its end. A log of any length is read once, in bounded memory.

use std::collections::VecDeque;
use std::io::{self, BufRead, Read};
use std::sync::LazyLock;

use regex::Regex;

use super::text::{plain, shorten};

/// So much of a line is looked at, and so much is shown.
const LINE_READ: u64 = 16 << 10;
const LINE_SHOWN: usize = 400;
/// How many lines are shown of a log's end: alone, and after a cause.
const LAST_LINES: usize = 20;
const LAST_LINES_AFTER_CAUSE: usize = 5;
/// How many lines may lead up to an error, as a chain of includes does.
const MOST_BEFORE: usize = 12;
/// How far a report is followed to its last line. Of a long one, the start and the end are shown.
const LONGEST_REPORT: usize = 300;
const REPORT_START: usize = 28;
const REPORT_END: usize = 12;

/// What lit, TAP and pytest put before a program's own lines.
const MARGIN: &str = r"^(?:# \| ?|# |E  )?\s*";

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// A compiler's or linker's error, or a failed assertion.
    Error,
    /// It ends with a summary.
    Sanitizer,
    /// It ends with the first line that is not indented.
    Traceback,
}

/// Each pattern matches from the start of a line, after [`MARGIN`].
const CAUSES: &[(Kind, &str)] = &[
    (Kind::Sanitizer, r"(?:.*==\d+==\s*)?(?:ERROR|WARNING|FATAL): \w+Sanitizer"),
    (Kind::Traceback, r"Traceback \(most recent call last\):"),
    // GCC, clang, DXC, FileCheck, assemblers and UBSan.
    (Kind::Error, r"[^\s:|][^:|]*:\d+(?::\d+)?: (?:fatal |runtime |internal compiler )?[Ee]rror:"),
    // A program by its name, rustc, MSVC and C#.
    (Kind::Error, r"(?:[^\s:]+: ){0,2}(?:fatal |internal compiler )?error(?:\[\w+\])?: "),
    (Kind::Error, r"[^\s:|][^|]*\(\d+(?:,\d+)?\) ?: (?:fatal )?error[ :]"),
    // glslang, Meson, CMake, make, and GNU ld.
    (Kind::Error, r"ERROR: \S+:\d+: |\S+:\d+:\d+: ERROR: |CMake Error"),
    (Kind::Error, r"\S+ \*\*\* (?:No rule to make|missing separator)"),
    (Kind::Error, r"[^|]*: (?:undefined reference to|multiple definition of) [`'‘]"),
    // glibc, musl and Windows, LLVM, libstdc++, GoogleTest, and pytest.
    (Kind::Error, r"[^|]*: Assertion [`'‘].*['’] failed|(?:\S+ ){0,2}Assertion failed"),
    (Kind::Error, r"UNREACHABLE executed|LLVM ERROR: |terminate called |\S+:\d+: Failure$"),
    (Kind::Error, r"(?:AssertionError|SyntaxError|IndentationError)\b|Fatal Python error: "),
    // Rust, Go, Java, .NET and Lua.
    (Kind::Error, r"thread '.*'.* panicked at |panic: |Exception in thread |Unhandled exception"),
    (Kind::Error, r"stack traceback:"),
];

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the patterns are well formed")
}

/// The kind of cause that begins on this line, if one does.
fn cause_on(line: &str) -> Option<Kind> {
    fn any_of(wanted: impl Fn(Kind) -> bool) -> Regex {
        let patterns = CAUSES.iter().filter(|(kind, _)| wanted(*kind)).map(|(_, it)| *it);
        compile(&format!("{MARGIN}(?:{})", Vec::from_iter(patterns).join("|")))
    }
    static ANY: LazyLock<Regex> = LazyLock::new(|| any_of(|_| true));
    static REPORTS: LazyLock<[(Kind, Regex); 2]> = LazyLock::new(|| {
        [Kind::Sanitizer, Kind::Traceback].map(|kind| (kind, any_of(|it| it == kind)))
    });
    let report = || REPORTS.iter().find(|(_, pattern)| pattern.is_match(line));
    ANY.is_match(line).then(|| report().map_or(Kind::Error, |(kind, _)| *kind))
}

/// Whether a compiler or ninja prints such a line to say where the next error is.
fn leads_up(line: &str) -> bool {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        compile(
            r"^FAILED: |^In file included from |^\s+from \S+:\d|: [Ii]n \w|:\s+required (?:from|by)",
        )
    });
    PATTERN.is_match(line)
}

/// The indentation of a line, counting a margin as such.
fn indentation(line: &str) -> usize {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| compile(MARGIN));
    PATTERN.find(line).map_or(0, |found| found.len())
}

pub(crate) struct Excerpt {
    pub(crate) text: String,
    /// False if it is only the log's end.
    pub(crate) has_cause: bool,
}

/// A line with its number.
type Line = (u64, String);

struct Cause {
    kind: Kind,
    indentation: usize,
    /// With those before it.
    lines: Vec<Line>,
    /// How many more lines may belong to it.
    room: usize,
}

impl Excerpt {
    pub(crate) fn of(log: impl BufRead) -> io::Result<Self> {
        Self::read(log, true)
    }

    /// For a log in which errors are expected, so that the first would mislead.
    pub(crate) fn end_of(log: impl BufRead) -> io::Result<Self> {
        Self::read(log, false)
    }

    fn read(mut log: impl BufRead, seeks_cause: bool) -> io::Result<Self> {
        let (mut last, mut cause) = (VecDeque::<Line>::new(), None::<Cause>);
        let (mut bytes, mut is_legend) = (Vec::new(), false);
        for number in 0.. {
            let Some(line) = next_line(&mut log, &mut bytes)? else { break };
            // After its summary, a sanitizer prints 30 lines of shadow bytes and their legend.
            is_legend = line.starts_with("Shadow bytes around")
                || is_legend && [" ", "=>", "Shadow byte"].iter().any(|it| line.starts_with(it));
            if is_legend {
                continue;
            }
            match &mut cause {
                Some(cause) => cause.take(number, &line),
                None if seeks_cause => {
                    cause = cause_on(&line).map(|kind| Cause::new(kind, &last, number, &line));
                }
                None => {}
            }
            last.push_back((number, line));
            last.drain(..last.len().saturating_sub(LAST_LINES));
        }
        let has_cause = cause.is_some();
        let mut lines = cause.map(Cause::shown).unwrap_or_default();
        let most = if has_cause { LAST_LINES_AFTER_CAUSE } else { LAST_LINES };
        let after = lines.last().map(|(number, _)| *number);
        last.drain(..last.len().saturating_sub(most));
        lines.extend(last.into_iter().filter(|(number, _)| Some(*number) > after));
        Ok(Self { text: join(&lines), has_cause })
    }
}

impl Cause {
    fn new(kind: Kind, before: &VecDeque<Line>, number: u64, line: &str) -> Self {
        // Two lines of any kind, such as the command, and all that lead up to the error.
        let near = Vec::from_iter(before.iter().rev().take(MOST_BEFORE));
        let chain = near.iter().take_while(|(_, line)| leads_up(line)).count();
        // Python names the file three lines before a syntax error.
        let count = chain + if line.starts_with("SyntaxError") { 3 } else { 2 };
        let lines = near.into_iter().take(count).rev().cloned();
        Self {
            kind,
            indentation: indentation(line),
            lines: lines.chain([(number, line.to_owned())]).collect(),
            room: if kind == Kind::Error { 12 } else { LONGEST_REPORT },
        }
    }

    fn take(&mut self, number: u64, line: &str) {
        if self.room == 0 {
            return;
        }
        self.lines.push((number, line.to_owned()));
        let is_last = match self.kind {
            Kind::Error => line.ends_with(" generated.") || line == "compilation terminated.",
            Kind::Sanitizer => line.contains("SUMMARY: "),
            Kind::Traceback => indentation(line) <= self.indentation,
        };
        self.room = if is_last { 0 } else { self.room - 1 };
    }

    fn shown(mut self) -> Vec<Line> {
        if self.lines.len() > REPORT_START + REPORT_END + 1 {
            self.lines.drain(REPORT_START..self.lines.len() - REPORT_END);
        }
        self.lines
    }
}

/// Without colours. A line that was drawn over, as progress meters do, is as it ended.
fn next_line(log: &mut impl BufRead, bytes: &mut Vec<u8>) -> io::Result<Option<String>> {
    bytes.clear();
    if log.by_ref().take(LINE_READ).read_until(b'\n', bytes)? == 0 {
        return Ok(None);
    }
    // Of a longer line, the start and the end are kept.
    let (start, mut is_whole) = (bytes.len(), bytes.ends_with(b"\n"));
    while !is_whole {
        bytes.drain(start..bytes.len().saturating_sub(LINE_SHOWN).max(start));
        let more = log.by_ref().take(LINE_READ).read_until(b'\n', bytes)?;
        is_whole = more == 0 || bytes.ends_with(b"\n");
    }
    let text = String::from_utf8_lossy(bytes.trim_ascii_end());
    let is_plain = text.bytes().fold(true, |all, byte| all & matches!(byte, b' '..=b'~'));
    Ok(Some(match is_plain {
        true => text.into_owned(),
        false => plain(text.rsplit('\r').next().unwrap_or_default()),
    }))
}

fn join(lines: &[Line]) -> String {
    let (mut shown, mut next) = (Vec::new(), None);
    for (number, line) in lines {
        match next.map(|next| number - next) {
            None | Some(0) => {}
            Some(1) => shown.push("[1 line left out]".into()),
            Some(gap) => shown.push(format!("[{gap} lines left out]").into()),
        }
        shown.push(shorten(line, LINE_SHOWN));
        next = Some(number + 1);
    }
    shown.join("\n")
}

/// The file and the line that the first error of an excerpt names, as the compiler wrote them.
pub(crate) fn error_location(excerpt: &str) -> Option<(&str, u32)> {
    static PLACE: LazyLock<Regex> = LazyLock::new(|| compile(r"(?:^|[\s|])([^\s:|]+):(\d+):"));
    let line = excerpt.lines().find(|line| cause_on(line).is_some())?;
    let (_, [file, number]) = PLACE.captures(line)?.extract();
    Some((file, number.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn excerpt(log: &str) -> String {
        Excerpt::of(log.as_bytes()).unwrap().text
    }

    #[test]
    fn errors_are_told_from_lines_that_only_mention_one() {
        let errors = [
            "my dir/a.c:3:1: error: expected ';'",
            "# | <stdin>:1:1: error: CHECK: expected string not found in input",
            "a.s:7: Error: no such instruction",
            "ld.lld: error: undefined symbol: f",
            "error[E0308]: mismatched types",
            r"C:\src\a.cpp(12,3): error C2065: 'x': undeclared identifier",
            "ERROR: /in/a.hlsl:4: 'x' : unknown variable",
            "make[1]: *** No rule to make target 'a.h', needed by 'a.o'.  Stop.",
            "Assertion failed: x > 0 (a.c: main: 3)",
            "E       AssertionError: assert 1 == 2",
            "thread 'main' (7) panicked at a.rs:1:13:",
            "WARNING: ThreadSanitizer: data race (pid=9)",
        ];
        errors.iter().for_each(|line| assert!(cause_on(line).is_some(), "{line}"));
        let others = [
            "cc -Werror -c error.c -o error.o",
            "a.c:3:1: warning: error: is deprecated",
            "   12 |   puts(\"a.c:1:1: error: no\");",
            "   13 |   // b.o: undefined reference to `f'",
            "checking for error_at_line... yes",
            "[12/80] Building CXX object lib/Support/Error.cpp.o",
            "make: [Makefile:3: clean] Error 1 (ignored)",
            "test_error_handling ... ok",
        ];
        others.iter().for_each(|line| assert!(cause_on(line).is_none(), "{line}"));
    }

    #[test]
    fn without_a_cause_it_is_the_end() {
        let log = String::from_iter((1..=50).map(|number| format!("{number}\r\n")));
        let text = excerpt(&format!("{log}10%\r\x1b[1m99%\x1b[0m"));
        assert!(text.starts_with("32\n33\n") && text.ends_with("50\n99%"), "{text}");
    }

    #[test]
    fn a_long_line_keeps_its_start_and_its_end() {
        let text = excerpt(&format!("a.c:1:1: error: {} the end\nnext", "x".repeat(1 << 20)));
        assert!(text.starts_with("a.c:1:1: error: x") && text.ends_with("x the end\nnext"));
        assert!(text.len() < 2 * LINE_SHOWN);
        assert_eq!(error_location(&text), Some(("a.c", 1)));
    }
}
