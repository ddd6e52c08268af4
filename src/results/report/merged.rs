//! Writes the results of many cells as one JUnit report.

use std::io::{self, Write};
use std::time::Duration;

use quick_junit::NonSuccessKind::{Error, Failure};
use quick_junit::{Report, TestCase, TestCaseStatus, TestRerun, TestSuite};

use super::judged::WHOLE_STEP;
use super::{JudgedCase, Outcome};
use crate::results::text::{plain, printable, shorten};

/// One cell.
#[derive(Debug, Clone)]
pub(crate) struct Suite<'a> {
    /// The cell's reference.
    pub(crate) name: String,
    pub(crate) seconds: f64,
    /// Empty for a cell without a report, which then appears as a single case.
    pub(crate) cases: &'a [JudgedCase],
    pub(crate) problem: Option<SuiteProblem>,
    /// Pairs of a name and a value.
    pub(crate) properties: Vec<(String, String)>,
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

pub(crate) fn write_junit(suites: &[Suite<'_>], out: impl Write) -> io::Result<()> {
    let mut report = Report::new("frit");
    report.set_time(duration(suites.iter().map(|suite| suite.seconds).sum()));
    report.add_test_suites(suites.iter().map(test_suite)).serialize(out).map_err(io::Error::other)
}

fn test_suite(suite: &Suite<'_>) -> TestSuite {
    let mut written = TestSuite::new(printable(&suite.name));
    written.set_time(duration(suite.seconds));
    written.add_properties(
        suite.properties.iter().map(|(name, value)| (printable(name), printable(value))),
    );
    let mut add = |name: &str, seconds, status| {
        let mut case = TestCase::new(printable(name), status);
        case.set_classname(printable(&suite.name)).set_time(duration(seconds));
        written.add_test_case(case);
    };
    suite.cases.iter().for_each(|case| add(&case.name, case.seconds, status(case)));
    let (status, details) = match &suite.problem {
        Some(SuiteProblem::Error(details)) => (TestCaseStatus::non_success(Error), &**details),
        Some(SuiteProblem::Skipped(details)) => (TestCaseStatus::skipped(), &**details),
        None if suite.cases.is_empty() => (TestCaseStatus::success(), ""),
        None => return written,
    };
    let seconds = if suite.cases.is_empty() { suite.seconds } else { 0.0 };
    add(WHOLE_STEP, seconds, described(status, "step", &headline(details), details));
    written
}

fn status(case: &JudgedCase) -> TestCaseStatus {
    let why = headline(case.reason.as_deref().unwrap_or(&case.message));
    let (failure, skipped) = (TestCaseStatus::non_success(Failure), TestCaseStatus::skipped());
    let (status, kind, message) = match case.outcome {
        Outcome::Passed => return TestCaseStatus::success(),
        Outcome::Flaky => {
            let mut earlier = TestRerun::new(Failure);
            earlier.set_type("flaky").set_message(why).set_description(body(&case.message));
            return TestCaseStatus::Success { flaky_runs: vec![earlier] };
        }
        Outcome::Failed => (failure, "failed", why),
        Outcome::Skipped => (skipped, "skipped", why),
        Outcome::Xfail => (skipped, "xfail", format!("expected failure: {why}")),
        Outcome::Xpass => (failure, "xpass", format!("passed, but is expected to fail: {why}")),
    };
    described(status, kind, &message, &case.message)
}

fn described(mut status: TestCaseStatus, kind: &str, message: &str, text: &str) -> TestCaseStatus {
    status.set_type(kind).set_message(message).set_description(body(text));
    status
}

fn headline(text: &str) -> String {
    printable(&body(&shorten(text.lines().next().unwrap_or_default(), 200))).into_owned()
}

/// quick-junit drops tabs, which would run words together.
fn body(text: &str) -> String {
    plain(text).replace('\t', "    ")
}

/// A runner's report may give any finite time.
fn duration(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds.clamp(0.0, 1e12))
}
