//! A verdict, with the cases that it rests on.

use std::fmt;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::cases::qualified;
use super::{Outcome, XfailList};
use crate::model::fault::Fault;

/// The case that stands for a script as a whole.
pub(crate) const WHOLE_STEP: &str = "(step)";
/// The case that stands for whatever an incomplete report leaves out.
pub(super) const INCOMPLETE: &str = "(incomplete report)";

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Judged {
    /// Why it failed, if it did.
    pub(crate) fault: Option<Fault>,
    /// It failed for a reason that its cases do not show, such as a timeout.
    pub(crate) cut_short: bool,
    pub(crate) counts: Counts,
    pub(crate) cases: Vec<JudgedCase>,
    /// One for each case.
    origins: Vec<Origin>,
    /// The names and suites of the cases that a partial run does not judge.
    pub(super) left_out: Vec<(String, String)>,
    /// The patterns of a partial run that matched a case.
    pub(crate) chosen_by: HashSet<usize>,
    /// A partial run's report has none of the cases that were asked for.
    pub(crate) lacks_match: bool,
    /// The `xfail` entries that matched a case.
    pub(super) matched: HashSet<usize>,
    /// Its runner ended as it should, and listed all of its cases.
    pub(crate) is_whole: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Origin {
    pub(super) suite: String,
    /// How much of the case's name is the runner's own.
    pub(super) own: usize,
    /// The `xfail` entries that match it.
    pub(super) entries: Vec<usize>,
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

impl Judged {
    /// For a shard that did not run, with the fault that kept it from running.
    pub(crate) fn without_report(fault: Option<Fault>) -> Self {
        Self { cut_short: fault.is_some(), fault, ..Self::default() }
    }

    /// A cell's verdict from those of its shards. Cases of different suites that have the same name
    /// get their suites in front of it.
    pub(crate) fn join(shards: impl IntoIterator<Item = Self>) -> Self {
        let mut cell = Self { is_whole: true, lacks_match: true, ..Self::default() };
        for shard in shards {
            for (case, origin) in shard.cases.into_iter().zip(shard.origins) {
                cell.push(case, origin);
            }
            cell.left_out.extend(shard.left_out);
            cell.chosen_by.extend(shard.chosen_by);
            cell.lacks_match &= shard.lacks_match;
            cell.fault = cell.fault.or(shard.fault);
            cell.cut_short |= shard.cut_short;
            cell.matched.extend(shard.matched);
            cell.is_whole &= shard.is_whole;
        }
        if cell.cases.is_empty() && cell.fault.is_none() {
            (cell.fault, cell.cut_short) = (Some(Fault::step("no shard lists a test")), true);
        }
        cell.qualify_equal_names();
        cell
    }

    /// The patterns that match no case. There are none if cases may be missing.
    pub(crate) fn unmatched<'a>(&self, xfail: &XfailList<'a>) -> Vec<&'a str> {
        let is_known = self.is_whole && !self.cases.is_empty();
        let patterns = xfail.patterns().enumerate();
        let unmatched = patterns.filter(|(entry, _)| is_known && !self.matched.contains(entry));
        unmatched.map(|(_, pattern)| pattern).collect()
    }

    /// The runner's own cases, each with the `xfail` entries that match it.
    pub(crate) fn listed(&self) -> impl Iterator<Item = (&JudgedCase, &[usize])> {
        let cases = self.cases.iter().zip(self.origins.iter().map(|origin| &origin.entries[..]));
        cases.filter(|(case, _)| ![WHOLE_STEP, INCOMPLETE].contains(&case.name.as_str()))
    }

    pub(super) fn push(&mut self, case: JudgedCase, origin: Origin) {
        *match case.outcome {
            Outcome::Passed => &mut self.counts.passed,
            Outcome::Failed => &mut self.counts.failed,
            Outcome::Skipped => &mut self.counts.skipped,
            Outcome::Xfail => &mut self.counts.xfail,
            Outcome::Xpass => &mut self.counts.xpass,
            Outcome::Flaky => &mut self.counts.flaky,
        } += 1;
        self.cases.push(case);
        self.origins.push(origin);
    }

    fn qualify_equal_names(&mut self) {
        let cases = self.cases.iter().zip(&self.origins);
        let named = (cases.map(|(case, origin)| (&case.name[..origin.own], &origin.suite)))
            .chain(self.left_out.iter().map(|(name, suite)| (name.as_str(), suite)));
        let mut first_suites = HashMap::default();
        first_suites.reserve(self.cases.len());
        let shared =
            named.filter(|&(name, suite)| *first_suites.entry(name).or_insert(suite) != suite);
        let shared: HashSet<String> = shared.map(|(name, _)| name.to_owned()).collect();
        for (case, origin) in self.cases.iter_mut().zip(&mut self.origins) {
            let suite = std::mem::take(&mut origin.suite);
            if shared.contains(&case.name[..origin.own]) {
                case.name = qualified(&suite, &case.name);
            }
            origin.own = case.name.len();
        }
        self.left_out = Vec::new();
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
