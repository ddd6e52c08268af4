//! Tells a test cell's new failures from its old ones, and finds the commits that brought each.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::baseline::Baselines;
use crate::history::{Entry, TestResult, Tested, Time};
use crate::model::text::shell_word;
use crate::results::{Outcome, WHOLE_STEP, exact_pattern};
use crate::schedule::CellResult;

/// A result beside the earlier ones of its cell in the series `main`. Scripts rely on these fields.
#[derive(Default, Hash, Serialize, Deserialize)]
pub(crate) struct Triage {
    pub(crate) changes: Changes,
    /// The date of the result that `changes` are against. With none, every failure is new.
    pub(crate) baseline: Option<Time>,
    /// Every failure, the new ones first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) failures: Vec<FailingCases>,
}

#[derive(Default, Hash, Serialize, Deserialize)]
pub(crate) struct Changes {
    pub(crate) new_failures: Vec<String>,
    pub(crate) fixed: Vec<String>,
    pub(crate) added: Vec<String>,
    pub(crate) removed: Vec<String>,
}

/// Cases that last passed in the same run, and first failed in the same.
#[derive(Hash, Serialize, Deserialize)]
pub(crate) struct FailingCases {
    pub(crate) cases: Vec<String>,
    pub(crate) new: bool,
    pub(crate) last_passed: Option<Time>,
    /// One for each repository that differed between those two runs.
    pub(crate) ranges: Vec<CommitRange>,
}

#[derive(Hash, Serialize, Deserialize)]
pub(crate) struct CommitRange {
    /// The source's reference. `None` for the project's own repository.
    pub(crate) source: Option<String>,
    pub(crate) good: String,
    pub(crate) bad: String,
    /// The run that failed first had changes that were not committed.
    pub(crate) dirty: bool,
    /// The command that searches the range for the first of the cases.
    pub(crate) bisect: Option<String>,
}

fn passes(outcome: Option<Outcome>) -> bool {
    matches!(outcome, Some(Outcome::Passed | Outcome::Flaky | Outcome::Xpass))
}

fn fails(outcome: Option<Outcome>) -> bool {
    outcome.is_some_and(Outcome::is_failure)
}

/// The failed cases. A failure that none of them shows is the case `(step)`.
pub(super) fn failing(result: &CellResult) -> Vec<&str> {
    let cases = result.tests.iter().flat_map(|judged| judged.listed());
    let failed = cases.filter(|(case, _)| case.outcome == Outcome::Failed);
    let of_step = (result.is_cut_short() && !result.lacks_match).then_some(WHOLE_STEP);
    of_step.into_iter().chain(failed.map(|(case, _)| case.name.as_str())).collect()
}

/// A test cell of this run.
pub(super) struct Subject<'a> {
    pub(super) label: &'a str,
    pub(super) result: &'a CellResult,
    /// As the history would have it.
    pub(super) test: &'a TestResult,
    pub(super) tested: &'a Tested,
}

impl Subject<'_> {
    pub(super) fn triage(&self, baselines: &Baselines) -> Triage {
        let earlier = Vec::from_iter(baselines.of(self.label));
        // A run that timed out says little of the cases.
        let complete = earlier.iter().find(|(_, test)| test.is_complete());
        let before = |name: &str| {
            let (_, test) = if name == WHOLE_STEP { earlier.first() } else { complete }?;
            baselines.lists.outcome(test, name)
        };
        let mut changes = match complete {
            Some((_, test)) if test.list.is_none() || test.list != self.test.list => {
                self.changes_since(test, baselines)
            }
            _ => Changes::default(),
        };
        if fails(before(WHOLE_STEP)) && self.test.is_complete() && self.result.partial.is_empty() {
            changes.fixed.insert(0, WHOLE_STEP.to_owned());
        }
        let mut groups = IndexMap::<_, Vec<String>>::new();
        for name in failing(self.result) {
            let outcome = |at: &usize| baselines.lists.outcome(earlier[*at].1, name);
            let good = (0..earlier.len()).find(|at| passes(outcome(at)));
            let bad = good.and_then(|good| (0..good).rfind(|at| fails(outcome(at))));
            let is_new = !fails(before(name));
            changes.new_failures.extend(is_new.then(|| name.to_owned()));
            groups.entry((!is_new, good, bad)).or_default().push(name.to_owned());
        }
        groups.sort_keys();
        let failures = groups.into_iter().map(|((is_old, good, bad), cases)| {
            let good: Option<&Entry> = good.map(|at| earlier[at].0);
            let bad = bad.map_or(self.tested, |at| &earlier[at].0.tested);
            let ranges = good.map(|good| self.ranges(&good.tested, bad, &cases[0]));
            let (last_passed, ranges) = (good.map(|good| good.date), ranges.unwrap_or_default());
            FailingCases { cases, new: !is_old, last_passed, ranges }
        });
        let baseline = complete.or(earlier.first()).map(|(entry, _)| entry.date);
        Triage { changes, baseline, failures: failures.collect() }
    }

    /// All but the new failures.
    fn changes_since(&self, before: &TestResult, baselines: &Baselines) -> Changes {
        let (mut changes, list) = (Changes::default(), baselines.lists.list(before));
        let cases = || self.result.tests.iter().flat_map(|it| it.listed()).map(|(case, _)| case);
        for case in cases() {
            match baselines.lists.outcome(before, &case.name) {
                None => changes.added.push(case.name.clone()),
                was if fails(was) && passes(Some(case.outcome)) => {
                    changes.fixed.push(case.name.clone())
                }
                _ => {}
            }
        }
        if let Some(list) = list.filter(|_| self.test.list.is_some()) {
            let names: foldhash::HashSet<&String> = cases().map(|case| &case.name).collect();
            changes.removed = list.cases.keys().filter(|it| !names.contains(it)).cloned().collect();
        }
        changes
    }

    fn ranges(&self, good: &Tested, bad: &Tested, case: &str) -> Vec<CommitRange> {
        let before: foldhash::HashMap<_, _> = good.commits().collect();
        let ranges = bad.commits().filter_map(|(source, now)| {
            let (good, bad) = (&before.get(&source)?.commit, &now.commit);
            let movable = source.as_ref().filter(|_| good != bad);
            let bisect = movable.map(|source| self.bisect(source, [good, bad], case));
            let (good, bad, dirty) = (good.clone(), bad.clone(), now.dirty);
            (good != bad || dirty).then_some(CommitRange { source, good, bad, dirty, bisect })
        });
        ranges.collect()
    }

    fn bisect(&self, source: &str, [good, bad]: [&String; 2], case: &str) -> String {
        let mut flags = vec![
            ("--source", source.to_owned()),
            ("--good", format!("{good:.12}")),
            ("--bad", format!("{bad:.12}")),
        ];
        flags.extend((case != WHOLE_STEP).then(|| ("--case", exact_pattern(case))));
        flags.extend(self.tested.set.iter().map(|(name, it)| ("--set", format!("{name}={it}"))));
        let flags = flags.iter().map(|(flag, value)| {
            format!(
                " {flag}{}{}",
                if value.starts_with('-') { '=' } else { ' ' },
                shell_word(value)
            )
        });
        format!("frit bisect {}{}", shell_word(self.label), String::from_iter(flags))
    }
}
