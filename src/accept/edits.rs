//! What must change in an `xfail_file`. A cell that has no result keeps all that it expects.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use indexmap::IndexMap;

use super::cover::{When, cover};
use crate::model::fault::{Fault, Result};
use crate::recipe::{Cell, ScriptSpec};
use crate::results::{Judged, Outcome, exact_pattern};

/// A longer name could be too large for a glob, and the file would then be refused.
const MAX_NAME: usize = 4096;

/// One of the cells that the file speaks of.
pub(super) struct TestCell {
    pub(super) step: Arc<str>,
    pub(super) cell: Cell,
    pub(super) spec: Arc<ScriptSpec>,
}

/// A cell whose runner ended as it should.
pub(super) struct Observed {
    pub(super) label: String,
    pub(super) judged: Judged,
    pub(super) is_partial: bool,
}

/// A table to write.
pub(super) struct NewEntry {
    pub(super) tests: Vec<String>,
    /// Only in a file that several steps share.
    pub(super) step: Option<Arc<str>>,
    pub(super) when: When,
}

/// What becomes of one table.
pub(super) struct Rewrite {
    /// The patterns that match a case which has passed.
    pub(super) dropped: BTreeSet<String>,
    /// What they still stand for.
    pub(super) remains: Vec<NewEntry>,
}

pub(super) struct Edits {
    /// By the table's position in the file.
    pub(super) rewrites: BTreeMap<usize, Rewrite>,
    pub(super) added: Vec<NewEntry>,
    /// How many cases are now expected to fail, and how many no longer are.
    counts: [usize; 2],
}

/// For each pattern, the positions of its cells.
type Places = BTreeMap<String, BTreeSet<usize>>;

impl Edits {
    pub(super) fn of(cells: &[TestCell], observed: &[Observed]) -> Result<Self> {
        let labels = cells.iter().map(|it| it.cell.label(&it.step));
        let positions: HashMap<String, usize> = labels.zip(0..).collect();
        let names = observed.iter().flat_map(|it| &it.judged.cases).map(|case| &*case.name);
        let names = BTreeSet::from_iter(names);
        let (mut failing, mut passing) = (Places::new(), BTreeSet::new());
        let (mut stale, mut kept) = <(BTreeMap<usize, Places>, BTreeMap<usize, Places>)>::default();
        for Observed { label, judged, is_partial } in observed {
            let unplanned = || Fault::machine(format!("`{label}` is no longer a cell of its step"));
            let at = *positions.get(label).ok_or_else(unplanned)?;
            let in_file = |entry: &usize| {
                let xfail = cells[at].spec.xfail.get(*entry)?;
                Some((xfail.table?, &xfail.tests))
            };
            let having = |outcome| judged.listed().filter(move |(case, _)| case.outcome == outcome);
            let mut dropped = BTreeSet::new();
            for (case, entries) in having(Outcome::Xpass).filter(|(case, _)| case.reason.is_some())
            {
                // A glob may also stand for cases that a partial run has not seen.
                let is_known = |(_, pattern): &(usize, &String)| {
                    !is_partial || **pattern == case.name || **pattern == exact_pattern(&case.name)
                };
                for (table, pattern) in entries.iter().filter_map(in_file).filter(is_known) {
                    stale.entry(table).or_default().entry(pattern.clone()).or_default().insert(at);
                    dropped.insert((table, pattern));
                    passing.insert(&case.name);
                }
            }
            // The cases that only a dropped pattern excused are named one by one.
            for (case, entries) in having(Outcome::Xfail).filter(|(case, _)| case.reason.is_some())
            {
                let is_dropped = |entry| in_file(entry).is_some_and(|it| dropped.contains(&it));
                if entries.iter().all(is_dropped)
                    && let Some((table, _)) = entries.iter().min().and_then(in_file)
                    && let Some(pattern) = pattern_for(&case.name, &names)
                {
                    kept.entry(table).or_default().entry(pattern).or_default().insert(at);
                }
            }
            let patterns = having(Outcome::Failed).map(|(case, _)| pattern_for(&case.name, &names));
            for pattern in patterns.flatten() {
                failing.entry(pattern).or_default().insert(at);
            }
        }
        let rewrite = |(table, passed): (usize, Places)| {
            let mut remains = kept.remove(&table).unwrap_or_default();
            for (at, TestCell { spec, .. }) in cells.iter().enumerate() {
                for xfail in spec.xfail.iter().filter(|xfail| xfail.table == Some(table)) {
                    if passed.get(&xfail.tests).is_some_and(|passed| !passed.contains(&at)) {
                        remains.entry(xfail.tests.clone()).or_default().insert(at);
                    }
                }
            }
            let (dropped, remains) = (passed.into_keys().collect(), entries(cells, remains));
            (table, Rewrite { dropped, remains })
        };
        let rewrites = stale.into_iter().map(rewrite).collect();
        let counts = [failing.len(), passing.len()];
        Ok(Self { rewrites, added: entries(cells, failing), counts })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.counts == [0, 0]
    }

    pub(super) fn summary(&self) -> String {
        let told = ["now expected to fail", "no longer expected to fail"];
        let parts = self.counts.iter().zip(told).filter(|(count, _)| **count > 0);
        let parts = parts.map(|(count, told)| match count {
            1 => format!("1 case is {told}"),
            _ => format!("{count} cases are {told}"),
        });
        Vec::from_iter(parts).join(", and ")
    }
}

/// The pattern for one case. A name such as `test_div[0]` stays as it is, unless as a glob it would
/// match another of the `names`.
fn pattern_for(name: &str, names: &BTreeSet<&str>) -> Option<String> {
    let is_harmless = |before: &str| {
        let others = names.range(before..).take_while(|other| other.starts_with(before));
        let mut others = others.filter(|other| !other[before.len()..].starts_with('[')).peekable();
        crate::model::glob::parse(name).is_ok_and(|glob| {
            others.peek().is_none() || {
                let matcher = glob.compile_matcher();
                !others.any(|other| matcher.is_match(other))
            }
        })
    };
    let stays = || {
        !name.contains(['*', '?', '{', '}', '\\'])
            && name.split_once('[').is_some_and(|(before, _)| is_harmless(before))
    };
    let is_fit = (1..=MAX_NAME).contains(&name.len());
    is_fit.then(|| if stays() { name.to_owned() } else { exact_pattern(name) })
}

/// Patterns with the same cells share their tables.
fn entries(cells: &[TestCell], places: Places) -> Vec<NewEntry> {
    let mut steps = IndexMap::<&Arc<str>, Vec<usize>>::new();
    cells.iter().enumerate().for_each(|(at, it)| steps.entry(&it.step).or_default().push(at));
    let mut groups = IndexMap::<BTreeSet<usize>, Vec<String>>::new();
    places.into_iter().for_each(|(pattern, cells)| groups.entry(cells).or_default().push(pattern));
    let mut entries = Vec::new();
    for (wanted, tests) in groups {
        for (step, own) in &steps {
            let all = Vec::from_iter(own.iter().map(|&at| &cells[at].cell));
            let wanted = (0..own.len()).filter(|&index| wanted.contains(&own[index])).collect();
            let step = (steps.len() > 1).then(|| Arc::clone(step));
            let entry = |when| NewEntry { tests: tests.clone(), step: step.clone(), when };
            entries.extend(cover(&all, &wanted).into_iter().map(entry));
        }
    }
    entries
}
