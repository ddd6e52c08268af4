//! Judges a raw report against a recipe's expected failures. This happens on every read, so that
//! editing `xfail` reruns nothing.

use std::fmt;

use globset::Glob;
use serde::{Deserialize, Serialize};

use super::{Outcome, Report};

/// The case that stands for whatever an incomplete report leaves out.
const INCOMPLETE: &str = "(incomplete report)";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Judged {
    pub(crate) counts: Counts,
    pub(crate) cases: Vec<JudgedCase>,
    /// Failures that the runner did not expect and the recipe did.
    #[serde(default)]
    excused: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct JudgedCase {
    pub(crate) name: String,
    pub(crate) outcome: Outcome,
    pub(crate) seconds: f64,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) message: String,
    /// The reason of the `xfail` entry that decided the outcome.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) reason: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Counts {
    pub(crate) passed: usize,
    pub(crate) failed: usize,
    pub(crate) skipped: usize,
    pub(crate) xfail: usize,
    pub(crate) xpass: usize,
    pub(crate) flaky: usize,
}

/// Applies `xfails`, pairs of a pattern and a reason; the first that matches a case counts.
///
/// A pattern is a glob whose `*` also crosses `/`, or a case's exact name: names such as
/// `test_div[a]` then need no escaping.
pub(crate) fn judge<'a>(
    report: &Report,
    xfails: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> Judged {
    let compile = |pattern| Glob::new(pattern).ok().map(|glob| glob.compile_matcher());
    let xfails =
        Vec::from_iter(xfails.into_iter().map(|(pattern, why)| (pattern, compile(pattern), why)));
    let mut judged = Judged::default();
    for case in &report.cases {
        let entry = xfails.iter().find(|(pattern, glob, _)| {
            *pattern == case.name || glob.as_ref().is_some_and(|glob| glob.is_match(&case.name))
        });
        let (outcome, reason) = match (case.status, entry) {
            (Outcome::Failed, Some(&(.., reason))) => (Outcome::Xfail, Some(reason)),
            (Outcome::Passed, Some(&(.., reason))) => (Outcome::Xpass, Some(reason)),
            (status, _) => (status, None),
        };
        judged.excused += usize::from(outcome == Outcome::Xfail && reason.is_some());
        judged.push(JudgedCase {
            name: case.name.clone(),
            outcome,
            seconds: case.seconds,
            message: case.message.clone(),
            reason: reason.map(str::to_owned),
        });
    }
    if let Some(problem) = &report.incomplete {
        judged.push(JudgedCase {
            name: INCOMPLETE.to_owned(),
            outcome: Outcome::Failed,
            seconds: 0.0,
            message: problem.clone(),
            reason: None,
        });
    }
    judged
}

impl Judged {
    /// The cases that fail the run: failures that nobody expected, and unexpected passes.
    pub(crate) fn unexpected(&self) -> impl Iterator<Item = &JudgedCase> {
        (self.cases.iter()).filter(|case| matches!(case.outcome, Outcome::Failed | Outcome::Xpass))
    }

    /// Why a test whose script ended with `exit_code` has failed, if it has. A signal or a timeout
    /// is a failure whatever the report says, and is for the caller to check first.
    pub(crate) fn failure(&self, exit_code: i32) -> Option<String> {
        let Counts { failed, xpass, .. } = self.counts;
        if let Some(case) = self.unexpected().find(|case| case.name == INCOMPLETE) {
            return Some(case.message.clone());
        }
        match (failed, xpass) {
            _ if self.cases.is_empty() => Some("its report lists no test".to_owned()),
            (0, 0) if exit_code == 0 || self.excused > 0 => None,
            (0, 0) => Some(format!(
                "it exited with status {exit_code}, though its report lists no failure"
            )),
            (_, 0) => Some(format!("{failed} of {} tests failed", self.cases.len())),
            (0, _) => Some(format!("{xpass} of {} tests passed unexpectedly", self.cases.len())),
            _ => Some(format!("{failed} failed and {xpass} passed unexpectedly")),
        }
    }

    fn push(&mut self, case: JudgedCase) {
        *match case.outcome {
            Outcome::Passed => &mut self.counts.passed,
            Outcome::Failed => &mut self.counts.failed,
            Outcome::Skipped => &mut self.counts.skipped,
            Outcome::Xfail => &mut self.counts.xfail,
            Outcome::Xpass => &mut self.counts.xpass,
            Outcome::Flaky => &mut self.counts.flaky,
        } += 1;
        self.cases.push(case);
    }
}

/// `1 FAILED, 36 passed, 5 xfail`: bad news first and in capitals, zeros left out.
impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            (self.failed, "FAILED"),
            (self.xpass, "XPASS"),
            (self.passed, "passed"),
            (self.flaky, "flaky"),
            (self.xfail, "xfail"),
            (self.skipped, "skipped"),
        ];
        let parts = parts.iter().filter(|(count, _)| *count > 0);
        let parts: Vec<String> = parts.map(|(count, word)| format!("{count} {word}")).collect();
        f.pad(&if parts.is_empty() { "no tests".to_owned() } else { parts.join(", ") })
    }
}
