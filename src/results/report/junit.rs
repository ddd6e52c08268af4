//! Reads JUnit XML, in the dialects of lit, CPython, pytest, CTest, nextest and others.

use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::{BytesRef, BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use super::cases::{Case, Outcome, Report};
use crate::results::input::{Error, Input};

pub(super) fn read(input: Input<'_>) -> Result<Report, Error> {
    let mut reader = Reader::from_str(input.text);
    reader.config_mut().expand_empty_elements = true;
    reader.config_mut().allow_dangling_amp = true;
    let mut document = Document::default();
    loop {
        let offset = reader.buffer_position() as usize;
        let event = reader.read_event().map_err(|error| {
            input.error_at_offset(reader.error_position() as usize, format!("broken XML: {error}"))
        })?;
        let taken = match event {
            Event::Start(tag) => document.open(&tag),
            Event::End(_) => document.close(),
            Event::Text(text) => document.push_text(&text),
            Event::CData(text) => document.push_text(&text),
            Event::GeneralRef(reference) => document.push_text(&resolve(&reference)),
            Event::Eof => {
                let end = input.text.trim_end().len();
                return (document.finish()).map_err(|problem| input.error_at_offset(end, problem));
            }
            _ => Ok(()),
        };
        taken.map_err(|problem| input.error_at_offset(offset, problem))?;
    }
}

/// Entities that a document declares for itself are never expanded; they stay as written.
fn resolve(reference: &BytesRef<'_>) -> String {
    match reference.resolve_char_ref() {
        Ok(Some(c)) => c.to_string(),
        Ok(None) => resolve_predefined_entity(reference)
            .map_or_else(|| format!("&{};", &**reference), str::to_owned),
        Err(_) => String::new(),
    }
}

struct Element {
    tag: String,
    attributes: Vec<(String, String)>,
    text: String,
    /// Kept for a `<testcase>` only.
    children: Vec<Element>,
}

impl Element {
    fn attribute(&self, name: &str) -> Option<&str> {
        let found = self.attributes.iter().find(|(key, _)| key == name);
        found.map(|(_, value)| value.as_str())
    }

    fn child(&self, tags: &[&str]) -> Option<&Element> {
        self.children.iter().find(|child| tags.contains(&child.tag.as_str()))
    }

    /// The `message` attribute and the text; most runners repeat the one in the other.
    fn message(&self) -> String {
        let brief = self.attribute("message").unwrap_or_default().trim();
        if self.text.contains(brief) {
            self.text.clone()
        } else {
            format!("{brief}\n{}", self.text)
        }
    }
}

/// The elements that are open, outermost first, and the cases so far.
#[derive(Default)]
struct Document {
    open: Vec<Element>,
    has_root: bool,
    report: Report,
}

impl Document {
    fn open(&mut self, start: &BytesStart<'_>) -> Result<(), String> {
        let tag = start.local_name().into_inner().to_owned();
        if self.open.is_empty() && !matches!(tag.as_str(), "testsuites" | "testsuite") {
            return Err(format!("JUnit XML starts with <testsuites> or <testsuite>, not <{tag}>"));
        }
        let mut attributes = Vec::new();
        for attribute in start.attributes() {
            let attribute = attribute.map_err(|error| format!("broken XML in <{tag}>: {error}"))?;
            let value = attribute.normalized_value(XmlVersion::Implicit1_0);
            let value = value.unwrap_or_else(|_| attribute.value.clone());
            attributes.push((attribute.key.into_inner().to_owned(), value.into_owned()));
        }
        let element = Element { tag, attributes, text: String::new(), children: Vec::new() };
        if element.tag == "testcase" && element.attribute("name").is_none() {
            return Err("this <testcase> has no `name`".to_owned());
        }
        self.has_root = true;
        self.open.push(element);
        Ok(())
    }

    fn push_text(&mut self, text: &str) -> Result<(), String> {
        match self.open.last_mut() {
            Some(element) => element.text.push_str(text),
            None if text.trim().is_empty() => {}
            None => return Err("broken XML: there is text outside <testsuites>".to_owned()),
        }
        Ok(())
    }

    fn close(&mut self) -> Result<(), String> {
        let mut element = self.open.pop().ok_or("broken XML: this tag was never opened")?;
        if element.tag == "testcase" {
            let (status, message) = status(&element);
            let seconds = element.attribute("time").and_then(|time| time.parse().ok());
            let name = self.case_name(&element);
            self.report.cases.push(Case::new(&name, status, seconds.unwrap_or(0.0), &message));
        } else if let Some(parent) = self.open.last_mut() {
            match (parent.tag.as_str(), element.tag.as_str()) {
                ("testcase", _) => {
                    element.children.clear();
                    parent.children.push(element);
                }
                ("testsuite", "error" | "failure") => {
                    let message = element.message();
                    self.report.incomplete = Some(format!("a suite failed: {}", message.trim()));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn finish(self) -> Result<Report, String> {
        match self.open.last() {
            Some(element) => Err(format!("the report breaks off inside <{}>", element.tag)),
            None if self.has_root => Ok(self.report),
            None => Err("the XML has no <testsuites> or <testsuite>".to_owned()),
        }
    }

    /// The name that the runner's own users know the case by.
    fn case_name(&self, case: &Element) -> String {
        let name = case.attribute("name").unwrap_or_default();
        let class = case.attribute("classname").unwrap_or_default();
        let is_nextest = self.open.first().is_some_and(|root| root.attribute("uuid").is_some());
        match self.open.last().and_then(|suite| lit_folder(suite, class)) {
            Some("") => name.to_owned(),
            Some(folder) => format!("{folder}/{name}"),
            None if class.is_empty() || class == name => name.to_owned(),
            None if is_nextest => format!("{class}::{name}"),
            None => format!("{class}.{name}"),
        }
    }
}

/// lit's class is `SUITE.FOLDER`, or `SUITE.SUITE` at the top. Runners whose classes may look
/// alike give their suites a timestamp, which lit does not.
fn lit_folder<'a>(suite: &Element, class: &'a str) -> Option<&'a str> {
    let suite_name = suite.attribute("name")?;
    let folder = class.strip_prefix(suite_name)?.strip_prefix('.')?;
    let folder = if folder == suite_name { "" } else { folder };
    suite.attribute("timestamp").is_none().then_some(folder)
}

fn status(case: &Element) -> (Outcome, String) {
    let state = case.attribute("status").unwrap_or_default();
    if let Some(failure) = case.child(&["failure", "error"]) {
        return (Outcome::Failed, failure_message(case, failure));
    }
    if let Some(skip) = case.child(&["skipped"]) {
        let reason = skip.attribute("message").unwrap_or(&skip.text);
        // CTest writes a test that it could not start as skipped, yet counts it as failed.
        let is_ctest = case.attribute("classname") == case.attribute("name");
        let status = if is_ctest && state == "notrun" && !reason.starts_with("SKIP_") {
            Outcome::Failed
        } else if skip.attribute("type") == Some("pytest.xfail") {
            Outcome::Xfail
        } else {
            Outcome::Skipped
        };
        return (status, reason.to_owned());
    }
    if let Some(earlier) = case.child(&["flakyFailure", "flakyError"]) {
        return (Outcome::Flaky, earlier.message());
    }
    // CPython's spellings of an unexpected pass and of an expected failure.
    if (case.child(&["outcome"])).is_some_and(|outcome| outcome.text == "UNEXPECTED_SUCCESS") {
        return (Outcome::Xpass, String::new());
    }
    if let Some(expected) = case.child(&["output"]).filter(|it| it.attribute("type").is_some()) {
        return (Outcome::Xfail, expected.attribute("message").unwrap_or_default().to_owned());
    }
    let status = match state {
        "fail" | "failed" => Outcome::Failed,
        "disabled" | "notrun" | "skipped" => Outcome::Skipped,
        _ => Outcome::Passed,
    };
    (status, String::new())
}

/// CTest says only "Failed", and keeps what explains it in the captured output.
fn failure_message(case: &Element, failure: &Element) -> String {
    let mut message = failure.message();
    if failure.text.trim().is_empty() {
        for stream in ["system-out", "system-err"] {
            message.extend(case.child(&[stream]).map(|output| output.text.as_str()));
        }
    }
    message
}
