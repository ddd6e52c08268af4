//! How each case of a test stands in each cell: whether it fails, since when, and how often it was flaky.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use foldhash::HashMap;
use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use super::marks::Mark;
use crate::history::{CaseList, Entry, TestResult, Time};
use crate::recipe::Cell;
use crate::results::{Outcome, WHOLE_STEP};

/// One step in one series. Most cases stand alike, so each state is listed once.
#[derive(Serialize)]
pub(crate) struct CaseTable<'a> {
    pub(crate) series: &'a str,
    pub(crate) step: &'a str,
    pub(crate) cells: Vec<&'a Cell>,
    pub(crate) states: Vec<CaseState<'a>>,
    /// For each cell, a position in `states`; `None` where the cell lacks the case.
    pub(crate) cases: BTreeMap<String, Vec<Option<usize>>>,
}

/// Scripts rely on these fields.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct CaseState<'a> {
    /// At the newest commit that has a result for it.
    pub(crate) outcome: Outcome,
    /// While it fails: its last pass, and its first failure after that.
    pub(crate) last_passed: Option<Seen<'a>>,
    pub(crate) first_failed: Option<Seen<'a>>,
    /// The commits between the two, as `GOOD..BAD`, for each repository that moved.
    pub(crate) ranges: Vec<String>,
    /// At how many of the cell's results it both failed and passed, and how many of those there are.
    pub(crate) flaky: usize,
    pub(crate) results: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Seen<'a> {
    pub(crate) commit: Option<&'a str>,
    pub(crate) dirty: bool,
    /// Of the run.
    pub(crate) date: Time,
}

type ListOf<'f> = &'f dyn Fn(&TestResult) -> Option<Rc<CaseList>>;

/// `cells` are as [`marks_by_cell`](super::marks_by_cell) gives them.
pub(crate) fn case_tables<'a, 'm>(
    cells: impl Iterator<Item = (&'m (&'a str, &'a str, &'a Cell), &'m Vec<Mark<'a>>)>,
    list_of: ListOf,
    is_wanted: &dyn Fn(&str) -> bool,
) -> Vec<CaseTable<'a>>
where
    'a: 'm,
{
    let mut steps = IndexMap::<_, Vec<_>>::new();
    cells.for_each(|(&(series, step, cell), marks)| {
        steps.entry((series, step)).or_default().push((cell, marks))
    });
    let table = |((series, step), cells): (_, Vec<(&'a Cell, &Vec<Mark<'a>>)>)| {
        let (mut states, mut cases) = (IndexSet::new(), BTreeMap::new());
        for (column, (_, marks)) in cells.iter().enumerate() {
            for (name, state) in of_cell(marks, list_of, is_wanted) {
                cases.entry(name).or_insert_with(|| vec![None; cells.len()])[column] =
                    Some(states.insert_full(state).0);
            }
        }
        let cells = cells.into_iter().map(|(cell, _)| cell).collect();
        CaseTable { series, step, cells, states: states.into_iter().collect(), cases }
    };
    steps.into_iter().map(table).filter(|table| !table.cases.is_empty()).collect()
}

fn of_cell<'a>(
    marks: &[Mark<'a>],
    list_of: ListOf,
    is_wanted: &dyn Fn(&str) -> bool,
) -> Vec<(String, CaseState<'a>)> {
    let flaky = flaky_counts(marks, list_of);
    // A run that was cut short says little of the cases, and is itself a case that fails.
    let newest = marks.iter().map(|mark| mark.last().1).rfind(|test| test.is_complete());
    let list = newest.and_then(list_of);
    let mut now = BTreeMap::from_iter(
        list.iter().flat_map(|list| &list.cases).map(|(name, it)| (name.as_str(), *it)),
    );
    // An entry without a list names only the cases that have ever gone wrong.
    let named = marks.iter().filter(|_| list.is_none()).flat_map(|mark| mark.last().1.cases.keys());
    now.extend(named.map(|name| (name.as_str(), Outcome::Passed)));
    now.extend(newest.iter().flat_map(|test| &test.cases).map(|(name, it)| (name.as_str(), *it)));
    let whole = marks.last().and_then(|mark| mark.last().1.outcome(WHOLE_STEP, || None));
    let has_none = now.is_empty();
    now.extend(whole.filter(|it| it.is_failure() || has_none).map(|it| (WHOLE_STEP, it)));
    now.retain(|name, _| is_wanted(name));

    let mut open =
        Vec::from_iter(now.iter().filter(|(_, it)| it.is_failure()).map(|(name, _)| *name));
    let mut ends = HashMap::<&str, [Option<&Entry>; 2]>::default();
    for mark in marks.iter().rev() {
        let ((entry, test), list) =
            (mark.last(), std::cell::LazyCell::new(|| list_of(mark.last().1)));
        open.retain(|name| match test.outcome(name, || Option::clone(&list)) {
            None | Some(Outcome::Skipped) => true,
            Some(outcome) => {
                ends.entry(name).or_default()[usize::from(outcome.is_failure())] = Some(entry);
                outcome.is_failure()
            }
        });
        if open.is_empty() {
            break;
        }
    }
    let state = |(name, outcome): (&str, Outcome)| {
        let [good, bad] = ends.get(name).copied().unwrap_or_default();
        let seen = |entry: &'a Entry| Seen {
            commit: entry.commit_id(),
            dirty: entry.is_dirty(),
            date: entry.date,
        };
        let ranges = good.zip(bad).map(|(good, bad)| ranges(good, bad)).unwrap_or_default();
        let (flaky, results) = (flaky.get(name).copied().unwrap_or(0), marks.len());
        (
            name.to_owned(),
            CaseState {
                outcome,
                last_passed: good.map(seen),
                first_failed: bad.map(seen),
                ranges,
                flaky,
                results,
            },
        )
    };
    now.into_iter().map(state).collect()
}

/// A case is flaky at a commit if a retry passed, or if reruns of the commit disagree.
fn flaky_counts<'a>(marks: &[Mark<'a>], list_of: ListOf) -> HashMap<&'a str, usize> {
    let mut counts = HashMap::default();
    for Mark { runs } in marks {
        let has_passed = |name: &str| {
            runs.iter().any(|(_, it)| it.outcome(name, || list_of(it)) == Some(Outcome::Passed))
        };
        let flaky =
            runs.iter().flat_map(|(_, test)| &test.cases).filter(|(name, outcome)| match outcome {
                Outcome::Failed => runs.len() > 1 && has_passed(name),
                outcome => **outcome == Outcome::Flaky,
            });
        for name in BTreeSet::from_iter(flaky.map(|(name, _)| name.as_str())) {
            *counts.entry(name).or_default() += 1;
        }
    }
    counts
}

fn ranges(good: &Entry, bad: &Entry) -> Vec<String> {
    let before: HashMap<_, _> = good.tested.commits().collect();
    let moved = Vec::from_iter(bad.tested.commits().filter_map(|(source, now)| {
        let then = before.get(&source).filter(|then| then.commit != now.commit)?;
        Some((source, format!("{:.10}..{:.10}", then.commit, now.commit)))
    }));
    match &moved[..] {
        [] => Vec::from_iter(
            good.short_commit()
                .zip(bad.short_commit())
                .filter(|(a, b)| a != b)
                .map(|(a, b)| format!("{a}..{b}")),
        ),
        [(_, only)] => vec![only.clone()],
        _ => moved
            .iter()
            .map(|(source, it)| format!("{} {it}", source.as_deref().unwrap_or("the project")))
            .collect(),
    }
}
