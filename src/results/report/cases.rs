//! A test's raw results: the cases as the runner gave them, and how the script ended.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::model::fault::Fault;
use crate::results::input::Version;
use crate::results::text::{plain, shorten};

/// Reports live in records, so their messages are bounded; the step's log has the rest.
pub(super) const MESSAGE_BYTES: usize = 8 << 10;
/// Once a report's messages add up to this, later ones are cut to [`SHORT_MESSAGE_BYTES`].
const ALL_MESSAGES_BYTES: usize = 1 << 20;
const SHORT_MESSAGE_BYTES: usize = 200;
/// Each case holds a copy of its suite's name.
const SUITE_BYTES: usize = 400;

/// Stands between a suite and what is in it, as in lit.
pub(super) const SEPARATOR: &str = " :: ";

/// What one try left to be judged, before any `xfail` of a recipe is applied. A record holds the
/// last try's. Every field but `version` and `cases` may be absent there.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Report {
    version: Version<1>,
    pub(crate) cases: Vec<Case>,
    /// Why cases may be missing, such as a TAP plan that was not met.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) incomplete: Option<String>,
    /// Why one of its files gave no cases: it is missing or broken.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) unreadable: Option<String>,
    /// One of its files that is well formed and lists no case.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) empty_file: Option<String>,
    /// The exit statuses, besides 1, by which its runner says that these cases have failed.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) failure_statuses: BTreeSet<i32>,
    /// Frit 0.1.0 did not record it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) ending: Option<Ending>,
    /// The tries before this one, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) earlier: Vec<Report>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Ending {
    Exited(i32),
    /// It has no exit status that counts: it timed out, or was killed.
    Stopped(Fault),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Case {
    pub(crate) name: String,
    /// The suites that it is in, outermost first, with [`SEPARATOR`] between them.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(super) suite: String,
    pub(crate) status: Outcome,
    pub(crate) seconds: f64,
    /// Why it did not simply pass; empty if it did.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Outcome {
    Passed,
    Failed,
    Skipped,
    /// Failed, then passed.
    Flaky,
    /// Failed, as the runner itself expected.
    Xfail,
    /// Passed, though the runner expected a failure.
    Xpass,
}

impl Outcome {
    /// Whether the case itself failed, expectedly or not.
    pub(crate) fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::Xfail)
    }
}

impl Report {
    pub(super) fn new(cases: Vec<Case>) -> Self {
        Self { cases, ..Self::default() }
    }

    pub(crate) fn unreadable(why: impl ToString) -> Self {
        Self { unreadable: Some(why.to_string()), ..Self::default() }
    }

    /// One report from the files of a try, each with its path. Of several files, each is the
    /// outermost suite of its cases.
    pub(crate) fn of_files(files: Vec<(&str, Report)>) -> Self {
        let (mut whole, are_several) = (Self::default(), files.len() > 1);
        for (path, mut file) in files {
            for case in file.cases.iter_mut().filter(|_| are_several) {
                case.suite = qualified(path, &case.suite);
            }
            if file.has_failure() {
                whole.failure_statuses.extend(file.failure_statuses);
            }
            whole.cases.extend(file.cases);
            whole.incomplete = whole.incomplete.or(file.incomplete);
            whole.unreadable = whole.unreadable.or(file.unreadable);
            whole.empty_file = whole.empty_file.or(file.empty_file);
        }
        whole
    }

    pub(crate) fn ended(self, ending: Ending) -> Self {
        Self { ending: Some(ending), ..self }
    }

    /// This try as the retry of `previous`.
    pub(crate) fn after(self, mut previous: Report) -> Self {
        let mut earlier = std::mem::take(&mut previous.earlier);
        earlier.push(previous);
        Self { earlier, ..self }
    }

    pub(super) fn has_failure(&self) -> bool {
        self.cases.iter().any(|case| case.status == Outcome::Failed)
    }

    /// For a runner that exits with the number of its failures. From 126 on, a status is the
    /// shell's word for a command that could not start or was killed.
    pub(super) fn may_exit_with_count(&mut self, failures: usize) {
        self.failure_statuses.extend(i32::try_from(failures).ok().filter(|n| (2..126).contains(n)));
    }

    pub(super) fn bound_messages(&mut self) {
        if let Some(problem) = &mut self.incomplete {
            *problem = shorten(&plain(problem), MESSAGE_BYTES).into_owned();
        }
        let mut spent = 0;
        for case in &mut self.cases {
            let limit =
                if spent < ALL_MESSAGES_BYTES { MESSAGE_BYTES } else { SHORT_MESSAGE_BYTES };
            case.message = shorten(case.message.trim(), limit).into_owned();
            spent += case.message.len();
        }
    }
}

impl Case {
    /// Cleans the texts again, as a format's own escapes (`&#27;`) can spell control characters.
    pub(super) fn new(name: &str, status: Outcome, seconds: f64, message: &str) -> Self {
        let message = if status == Outcome::Passed { "" } else { message };
        Self {
            name: one_line(name),
            suite: String::new(),
            status,
            seconds: if seconds.is_finite() { seconds.max(0.0) } else { 0.0 },
            message: plain(message).trim().to_owned(),
        }
    }

    pub(super) fn in_suite(self, suite: &str) -> Self {
        Self { suite: one_line(&shorten(suite, SUITE_BYTES)), ..self }
    }
}

fn one_line(name: &str) -> String {
    plain(name).trim().replace('\n', " ")
}

/// `outer :: inner`, or the one that is not empty.
pub(super) fn qualified(outer: &str, inner: &str) -> String {
    let separator = if outer.is_empty() || inner.is_empty() { "" } else { SEPARATOR };
    format!("{outer}{separator}{inner}")
}
