//! Writes the results of many cells as one JUnit report.

use std::io::{self, Write};

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use super::{JudgedCase, Outcome};
use crate::results::text::{plain, printable, shorten};

/// The case that stands for a cell as a whole.
const WHOLE_STEP: &str = "(step)";

/// One cell.
#[derive(Debug, Clone)]
pub(crate) struct Suite<'a> {
    /// The cell's reference.
    pub(crate) name: String,
    pub(crate) seconds: f64,
    /// Empty for a cell without a report, which then appears as a single case.
    pub(crate) cases: &'a [JudgedCase],
    pub(crate) problem: Option<SuiteProblem>,
}

/// What happened to a cell that its cases do not tell. It becomes a case of its own, because CI
/// systems show only cases.
#[derive(Debug, Clone)]
pub(crate) enum SuiteProblem {
    /// A timeout, a signal, a missing report.
    Error(String),
    /// It did not run: an input failed, or no host could take it.
    Skipped(String),
}

/// A `<testcase>`.
struct Entry<'a> {
    name: &'a str,
    seconds: f64,
    mark: Option<Mark<'a>>,
}

/// The element inside a `<testcase>` that did not simply pass.
struct Mark<'a> {
    tag: &'static str,
    kind: &'static str,
    message: String,
    details: &'a str,
}

pub(crate) fn write_junit(suites: &[Suite<'_>], out: impl Write) -> io::Result<()> {
    let entries: Vec<Vec<Entry<'_>>> = suites.iter().map(entries).collect();
    let seconds = suites.iter().map(|suite| suite.seconds).sum();
    let mut xml = Writer::new_with_indent(out, ' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    let all = totals("frit", seconds, entries.iter().flatten());
    xml.create_element("testsuites")
        .with_attributes(all.iter().map(|(key, value)| (*key, value.as_str())))
        .write_inner_content(|xml| {
            (suites.iter().zip(&entries))
                .try_for_each(|(suite, entries)| write_suite(xml, suite, entries))
        })?;
    let mut out = xml.into_inner();
    out.write_all(b"\n")?;
    out.flush()
}

fn write_suite(
    xml: &mut Writer<impl Write>,
    suite: &Suite<'_>,
    entries: &[Entry<'_>],
) -> io::Result<()> {
    let attributes = totals(&suite.name, suite.seconds, entries.iter());
    xml.create_element("testsuite")
        .with_attributes(attributes.iter().map(|(key, value)| (*key, value.as_str())))
        .write_inner_content(|xml| {
            (entries.iter()).try_for_each(|entry| write_case(xml, &suite.name, entry))
        })?;
    Ok(())
}

fn write_case(xml: &mut Writer<impl Write>, class: &str, entry: &Entry<'_>) -> io::Result<()> {
    let case = xml.create_element("testcase").with_attributes([
        ("classname", &*printable(class)),
        ("name", &*printable(entry.name)),
        ("time", &*format!("{:.3}", entry.seconds)),
    ]);
    match &entry.mark {
        None => case.write_empty()?,
        Some(mark) => case.write_inner_content(|xml| {
            xml.create_element(mark.tag)
                .with_attributes([("type", mark.kind), ("message", &*printable(&mark.message))])
                .write_text_content(BytesText::new(&plain(mark.details)))
                .map(drop)
        })?,
    };
    Ok(())
}

fn totals<'a>(
    name: &str,
    seconds: f64,
    entries: impl Iterator<Item = &'a Entry<'a>> + Clone,
) -> [(&'static str, String); 6] {
    let count = |tag| {
        let marks = entries.clone().filter_map(|entry| entry.mark.as_ref());
        marks.filter(|mark| mark.tag == tag).count().to_string()
    };
    [
        ("name", printable(name).into_owned()),
        ("tests", entries.clone().count().to_string()),
        ("failures", count("failure")),
        ("errors", count("error")),
        ("skipped", count("skipped")),
        ("time", format!("{seconds:.3}")),
    ]
}

fn entries<'a>(suite: &'a Suite<'a>) -> Vec<Entry<'a>> {
    let mut entries: Vec<Entry<'a>> = (suite.cases.iter())
        .map(|case| Entry { name: &case.name, seconds: case.seconds, mark: mark(case) })
        .collect();
    let mark = suite.problem.as_ref().map(|problem| {
        let (tag, details) = match problem {
            SuiteProblem::Error(details) => ("error", details),
            SuiteProblem::Skipped(details) => ("skipped", details),
        };
        Mark { tag, kind: "step", message: headline(details), details }
    });
    if mark.is_some() || entries.is_empty() {
        let seconds = if entries.is_empty() { suite.seconds } else { 0.0 };
        entries.push(Entry { name: WHOLE_STEP, seconds, mark });
    }
    entries
}

fn mark(case: &JudgedCase) -> Option<Mark<'_>> {
    let why = headline(case.reason.as_deref().unwrap_or(&case.message));
    let (tag, kind, message) = match case.outcome {
        Outcome::Passed => return None,
        Outcome::Failed => ("failure", "failed", why),
        Outcome::Skipped => ("skipped", "skipped", why),
        Outcome::Flaky => ("flakyFailure", "flaky", why),
        Outcome::Xfail => ("skipped", "xfail", format!("expected failure: {why}")),
        Outcome::Xpass => ("failure", "xpass", format!("passed, but is expected to fail: {why}")),
    };
    Some(Mark { tag, kind, message, details: &case.message })
}

fn headline(text: &str) -> String {
    shorten(text.lines().next().unwrap_or_default(), 200).into_owned()
}
