//! Reads JUnit XML, in the dialects of lit, CPython, pytest, Node.js, CTest, GoogleTest, Catch2,
//! nextest and others.

use foldhash::HashMap;

use super::cases::{Case, Outcome, Report, qualified};
use super::xml::{self, Element, Visitor};
use crate::results::input::{Error, Input};
use crate::results::text::shorten;

/// The children of a `<testcase>` that mark a failure, and one that a retry made good.
const FAILURES: &[&str] = &["failure", "error", "internalError", "rerunFailure", "rerunError"];
const FLAKES: &[&str] = &["flakyFailure", "flakyError"];
/// Its other children that are read.
const DETAILS: &[&str] = &["skipped", "outcome", "output", "system-out", "system-err"];

/// What runners write in a case's `status` or `result`.
const FAILED_WORDS: &[&str] = &[
    "fail",
    "failed",
    "failure",
    "error",
    "errored",
    "crashed",
    "panicked",
    "aborted",
    "interrupted",
    "cancelled",
    "timeout",
    "timedout",
];
const SKIPPED_WORDS: &[&str] =
    &["skip", "skipped", "disabled", "notrun", "suppressed", "filtered", "pending", "untested"];

pub(super) fn read(input: Input<'_>) -> Result<Report, Error> {
    let (report, suites, listed, is_nextest, counts_cases) =
        (Report::default(), Vec::new(), Listed::default(), false, true);
    let mut document = Document { input, report, suites, listed, is_nextest, counts_cases };
    xml::walk(input, &mut document)?;
    Ok(document.report)
}

struct Document<'a> {
    input: Input<'a>,
    report: Report,
    /// The `<testsuites>` and `<testsuite>` that are open, outermost first.
    suites: Vec<OpenSuite>,
    listed: Listed,
    is_nextest: bool,
    /// Whether the numbers that suites declare are of cases, and not of assertions or subtests.
    counts_cases: bool,
}

/// How many of each the report has listed so far, to be held against the numbers that it declares.
#[derive(Clone, Copy, Default)]
struct Listed {
    /// A case can have several.
    failures: usize,
    /// The tries of a case besides its last.
    reruns: usize,
    skips: usize,
}

struct OpenSuite {
    /// With those of the suites around it.
    name: String,
    first_case: usize,
    listed_before: Listed,
    has_suites: bool,
}

impl Visitor for Document<'_> {
    const ATTRIBUTES: &'static [&'static str] = &[
        "name",
        "classname",
        "time",
        "status",
        "result",
        "message",
        "type",
        "tests",
        "failures",
        "errors",
        "skipped",
        "disabled",
        "timestamp",
        "hostname",
        "uuid",
        "start",
        "doctest_version",
    ];

    fn open(&mut self, element: &Element, is_root: bool) -> Result<(), String> {
        match element.tag.as_str() {
            "testsuites" | "testsuite" => self.open_suite(element, is_root),
            tag if is_root => {
                let problem = "JUnit XML starts with <testsuites> or <testsuite>";
                return Err(format!("{problem}, not <{tag}>"));
            }
            "testcase" if element.attribute("name").is_none() => {
                return Err("this <testcase> has no `name`".to_owned());
            }
            _ => {}
        }
        Ok(())
    }

    fn close(&mut self, element: Element, ancestors: &mut [Element]) {
        let tag = element.tag.as_str();
        match (tag, ancestors.last_mut()) {
            ("testsuites" | "testsuite", _) => self.close_suite(&element),
            ("testcase", Some(parent)) => self.close_case(&element, parent),
            (_, Some(case)) if case.tag == "testcase" => {
                let is_mark = FAILURES.contains(&tag) || FLAKES.contains(&tag);
                self.listed.failures += usize::from(is_mark);
                self.listed.reruns +=
                    usize::from(tag.starts_with("rerun") || FLAKES.contains(&tag));
                if (is_mark || DETAILS.contains(&tag)) && case.child(&[tag]).is_none() {
                    case.children.push(element);
                }
            }
            ("error" | "failure", Some(parent)) if parent.tag.starts_with("testsuite") => {
                self.suite_failed(&message(&element));
            }
            _ => {}
        }
    }
}

impl Document<'_> {
    fn open_suite(&mut self, suite: &Element, is_root: bool) {
        self.recognise_runner(suite, is_root);
        let own = suite.attribute("name").filter(|_| suite.tag == "testsuite").unwrap_or_default();
        let outer = self.suites.last_mut().map_or("", |outer| {
            outer.has_suites = true;
            &outer.name
        });
        let name = qualified(outer, &shorten(own, 200));
        self.suites.push(OpenSuite {
            name,
            first_case: self.report.cases.len(),
            listed_before: self.listed,
            has_suites: false,
        });
    }

    /// JUnit XML does not name its writer, but each has a habit of its own.
    fn recognise_runner(&mut self, suite: &Element, is_root: bool) {
        if is_root && suite.attribute("uuid").is_some() {
            self.is_nextest = true;
            self.report.failure_statuses.insert(100);
        }
        let is_cpython = suite.attribute("start").is_some() && suite.attribute("name").is_none();
        if is_cpython {
            self.report.failure_statuses.insert(2);
        }
        // Older versions exit with the number of failed assertions.
        let is_catch2 = suite.attribute("hostname") == Some("tbd");
        if is_catch2 {
            self.report.failure_statuses.insert(42);
            self.report.may_exit_with_count(declared(suite, &["failures", "errors"]));
        }
        let is_pytest = matches!(suite.attribute("name"), Some("pytest" | "pytest tests"));
        let is_doctest = suite.attribute("doctest_version").is_some();
        self.counts_cases &= !(is_catch2 || is_pytest || is_doctest);
    }

    fn close_case(&mut self, element: &Element, parent: &Element) {
        let (status, message) = status(element);
        let has_mark = element.child(FAILURES).is_some();
        self.listed.failures += usize::from(status == Outcome::Failed && !has_mark);
        self.listed.skips += usize::from(status == Outcome::Skipped);
        if is_ctest(element) {
            self.report.failure_statuses.insert(8);
        }
        // GoogleTest writes a failure outside any test, as in `SetUpTestSuite`, as a nameless case.
        let is_nameless = element.attribute("name") == Some("");
        if status == Outcome::Failed && is_nameless && element.attribute("result").is_some() {
            return self.suite_failed(&message);
        }
        let seconds = element.attribute("time").and_then(|time| time.parse().ok());
        let name = self.case_name(element, parent);
        let suite = self.suites.last().map_or("", |suite| &suite.name);
        let case = Case::new(&name, status, seconds.unwrap_or(0.0), &message).in_suite(suite);
        self.report.cases.push(case);
    }

    /// A suite that declares more tests or failures than it lists makes the report incomplete.
    fn close_suite(&mut self, suite: &Element) {
        let Some(OpenSuite { first_case, listed_before: before, has_suites, .. }) =
            self.suites.pop()
        else {
            return;
        };
        let tests = declared(suite, &["tests"]);
        if !has_suites && (1..self.report.cases.len() - first_case).contains(&tests) {
            let cases = self.report.cases.split_off(first_case);
            self.report.cases.extend(without_reruns(cases));
        }
        let cases = self.report.cases.len() - first_case;
        let failures = declared(suite, &["failures", "errors"]);
        let listed_failures = self.listed.failures - before.failures;
        // Some runners count a case's reruns, or skipped cases that they do not list.
        let unlisted = declared(suite, &["skipped", "disabled"])
            .saturating_sub(self.listed.skips - before.skips)
            .saturating_add(self.listed.reruns - before.reruns);
        let problem = if failures > listed_failures && (self.counts_cases || listed_failures == 0) {
            format!("counts {failures} failures and errors, and lists {listed_failures}")
        } else if self.counts_cases && tests.saturating_sub(unlisted) > cases {
            format!("counts {tests} tests, and lists {cases}")
        } else {
            return;
        };
        self.report.incomplete.get_or_insert_with(|| {
            let problem = format!("this <{}> {problem}", suite.tag);
            self.input.error_at_offset(suite.offset, problem).to_string()
        });
    }

    fn suite_failed(&mut self, message: &str) {
        self.report.incomplete.get_or_insert_with(|| format!("a suite failed: {}", message.trim()));
    }

    /// The name that the runner's own users know the case by.
    fn case_name(&self, case: &Element, parent: &Element) -> String {
        let name = case.attribute("name").unwrap_or_default();
        let class = case.attribute("classname").unwrap_or_default();
        match lit_folder(parent, class) {
            Some("") => name.to_owned(),
            Some(folder) => format!("{folder}/{name}"),
            None if class.is_empty() || class == name => name.to_owned(),
            None if self.is_nextest => format!("{class}::{name}"),
            None => format!("{class}.{name}"),
        }
    }
}

/// The sum of these attributes. One that is absent or no number is 0.
fn declared(suite: &Element, names: &[&str]) -> usize {
    let counts = names.iter().filter_map(|name| suite.attribute(name)?.trim().parse().ok());
    counts.fold(0, usize::saturating_add)
}

/// `pytest --reruns` writes each failed try but the last as a case with no mark, and leaves it out
/// of the suite's count. This drops those, and makes a pass after them flaky.
fn without_reruns(cases: Vec<Case>) -> Vec<Case> {
    let mut kept = Vec::<Case>::new();
    let mut unmarked = HashMap::<String, usize>::default();
    for mut case in cases {
        let earlier = unmarked.remove(&case.name);
        if case.status == Outcome::Passed {
            unmarked.insert(case.name.clone(), earlier.unwrap_or(kept.len()));
        }
        match earlier {
            Some(index) => {
                if case.status == Outcome::Passed {
                    case.status = Outcome::Flaky;
                    case.message = "the runner tried it again".to_owned();
                }
                kept[index] = case;
            }
            None => kept.push(case),
        }
    }
    kept
}

/// lit's class is `SUITE.FOLDER`, or `SUITE.SUITE` at the top. Runners whose classes may look
/// alike give their suites a timestamp, which lit does not.
fn lit_folder<'a>(suite: &Element, class: &'a str) -> Option<&'a str> {
    let suite_name = suite.attribute("name")?;
    let folder = class.strip_prefix(suite_name)?.strip_prefix('.')?;
    let folder = if folder == suite_name { "" } else { folder };
    suite.attribute("timestamp").is_none().then_some(folder)
}

fn is_ctest(case: &Element) -> bool {
    case.attribute("classname") == case.attribute("name") && case.attribute("status").is_some()
}

fn status(case: &Element) -> (Outcome, String) {
    let says = |words: &[&str]| {
        let mut said = ["status", "result"].into_iter().filter_map(|name| case.attribute(name));
        said.any(|said| words.iter().any(|word| said.eq_ignore_ascii_case(word)))
    };
    let skip = case.child(&["skipped"]);
    if let Some(failure) = case.child(FAILURES) {
        // Node's `todo` and Catch2's `[!mayfail]` add a skip to a failure that they expect.
        let is_expected = skip.is_some_and(|skip| {
            skip.attribute("type") == Some("todo")
                || skip.attribute("message") == Some("TEST_CASE tagged with !mayfail")
        });
        let status = if is_expected { Outcome::Xfail } else { Outcome::Failed };
        return (status, failure_message(case, failure));
    }
    if let Some(skip) = skip {
        let reason = skip.attribute("message").unwrap_or(&skip.text);
        // CTest writes a test that it could not start as skipped, yet counts it as failed.
        let is_lost = is_ctest(case) && says(&["notrun"]) && !reason.starts_with("SKIP_");
        let status = if is_lost || says(FAILED_WORDS) {
            Outcome::Failed
        } else if skip.attribute("type") == Some("pytest.xfail") {
            Outcome::Xfail
        } else {
            Outcome::Skipped
        };
        return (status, reason.to_owned());
    }
    if says(FAILED_WORDS) {
        return (Outcome::Failed, String::new());
    }
    if let Some(earlier) = case.child(FLAKES) {
        return (Outcome::Flaky, message(earlier));
    }
    // CPython's spellings of an unexpected pass and of an expected failure.
    if (case.child(&["outcome"])).is_some_and(|outcome| outcome.text == "UNEXPECTED_SUCCESS") {
        return (Outcome::Xpass, String::new());
    }
    if let Some(expected) = case.child(&["output"]).filter(|it| it.attribute("type").is_some()) {
        return (Outcome::Xfail, expected.attribute("message").unwrap_or_default().to_owned());
    }
    (if says(SKIPPED_WORDS) { Outcome::Skipped } else { Outcome::Passed }, String::new())
}

/// The `message` attribute and the text; most runners repeat the one in the other.
fn message(mark: &Element) -> String {
    let brief = mark.attribute("message").unwrap_or_default().trim();
    if mark.text.contains(brief) { mark.text.clone() } else { format!("{brief}\n{}", mark.text) }
}

/// CTest says only "Failed", and keeps what explains it in the captured output.
fn failure_message(case: &Element, failure: &Element) -> String {
    let mut message = message(failure);
    if failure.text.trim().is_empty() {
        for stream in ["system-out", "system-err"] {
            message.extend(case.child(&[stream]).map(|output| output.text.as_str()));
        }
    }
    message
}
