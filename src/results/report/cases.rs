//! The cases of a report, as the runner gave them.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::results::input::Version;
use crate::results::text::{plain, shorten};

/// Reports live in records, so their messages are bounded; the step's log has the rest.
pub(super) const MESSAGE_BYTES: usize = 8 << 10;
/// Once a report's messages add up to this, later ones are cut to [`SHORT_MESSAGE_BYTES`].
const ALL_MESSAGES_BYTES: usize = 1 << 20;
const SHORT_MESSAGE_BYTES: usize = 200;

/// What a runner said, before any `xfail` of a recipe is applied.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Report {
    version: Version<1>,
    pub(crate) cases: Vec<Case>,
    /// Why cases may be missing, such as a TAP plan that was not met. No `xfail` excuses it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) incomplete: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Case {
    pub(crate) name: String,
    pub(crate) status: Outcome,
    pub(crate) seconds: f64,
    /// Why it did not simply pass; empty if it did.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) message: String,
}

// Times are finite: `Case::new` sees to it, and JSON cannot spell another.
impl Eq for Case {}
impl Eq for Report {}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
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

impl Report {
    pub(crate) fn new(cases: Vec<Case>) -> Self {
        Self { cases, ..Self::default() }
    }

    /// This try's report, seen in the light of the `earlier` one: what failed then and passes now
    /// is flaky. A case that this try did not run keeps its earlier result.
    pub(crate) fn after_retry(mut self, earlier: &Report) -> Report {
        let troubled: foldhash::HashMap<&str, &Case> = (earlier.cases.iter())
            .filter(|case| matches!(case.status, Outcome::Failed | Outcome::Flaky))
            .map(|case| (case.name.as_str(), case))
            .collect();
        for case in &mut self.cases {
            match (troubled.get(case.name.as_str()), case.status) {
                (Some(before), Outcome::Passed) => {
                    case.status = Outcome::Flaky;
                    case.message.clone_from(&before.message);
                }
                (Some(&before), Outcome::Skipped) => case.clone_from(before),
                _ => {}
            }
        }
        let rerun: HashSet<String> = self.cases.iter().map(|case| case.name.clone()).collect();
        let left_out = (earlier.cases.iter()).filter(|case| !rerun.contains(&case.name));
        self.cases.extend(left_out.cloned());
        self
    }

    /// One report from those of a cell's shards.
    pub(crate) fn join(shards: impl IntoIterator<Item = Report>) -> Report {
        let mut whole = Report::default();
        for shard in shards {
            whole.cases.extend(shard.cases);
            whole.incomplete = whole.incomplete.or(shard.incomplete);
        }
        whole
    }

    pub(super) fn bound_messages(&mut self) {
        if let Some(problem) = &mut self.incomplete {
            *problem = shorten(&plain(problem), MESSAGE_BYTES).into_owned();
        }
        let mut spent = 0;
        for case in &mut self.cases {
            let limit =
                if spent < ALL_MESSAGES_BYTES { MESSAGE_BYTES } else { SHORT_MESSAGE_BYTES };
            case.message = shorten(&case.message, limit).into_owned();
            spent += case.message.len();
        }
    }
}

impl Case {
    /// Cleans the texts again, as a format's own escapes (`&#27;`) can spell control characters.
    pub(crate) fn new(name: &str, status: Outcome, seconds: f64, message: &str) -> Self {
        let message = if status == Outcome::Passed { "" } else { message };
        Self {
            name: plain(name).trim().replace('\n', " "),
            status,
            seconds: if seconds.is_finite() { seconds.max(0.0) } else { 0.0 },
            message: plain(message).trim().to_owned(),
        }
    }
}
