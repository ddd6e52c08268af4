//! The history of each bench step, by columns, so that years of it stay small.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;
use serde::Serialize;

use crate::history::{Entry, Time};
use crate::recipe::Cell;
use crate::results::{Better, Labels};

#[derive(Serialize)]
pub(super) struct Trend<'a> {
    step: &'a str,
    /// Oldest first.
    runs: Vec<BenchRun<'a>>,
    benchmarks: Vec<Column<'a>>,
}

/// One entry of the history, without its values.
#[derive(Serialize)]
struct BenchRun<'a> {
    commit: Option<&'a str>,
    dirty: bool,
    /// The commit's date, or the run's if there is no commit.
    date: Time,
    series: &'a str,
    machine: &'a str,
    configuration: Cell,
}

#[derive(Serialize)]
struct Column<'a> {
    name: &'a str,
    tags: &'a Labels,
    metric: &'a str,
    unit: Option<&'a str>,
    better: Better,
    /// One for each run. Seven digits are more than a plot can show.
    medians: Vec<Option<f32>>,
    /// The value of each round, by run. Only the newest run of each plotted line has them.
    rounds: BTreeMap<usize, &'a [f64]>,
}

pub(super) fn of(history: &[Entry]) -> Vec<Trend<'_>> {
    let mut steps: BTreeMap<&str, Vec<&Entry>> = BTreeMap::new();
    for entry in history.iter().filter(|entry| !entry.benchmarks.is_empty()) {
        steps.entry(&entry.step).or_default().push(entry);
    }
    steps.into_iter().map(|(step, entries)| trend(step, &entries)).collect()
}

fn trend<'a>(step: &'a str, entries: &[&'a Entry]) -> Trend<'a> {
    let runs = runs(entries);
    let mut newest = foldhash::HashMap::default();
    for (index, run) in runs.iter().enumerate() {
        let line = newest.entry((run.series, run.machine, run.configuration.clone()));
        let known = line.or_insert((run.date, index));
        *known = (run.date, index).max(*known);
    }
    let newest: BTreeSet<usize> = newest.into_values().map(|(_, index)| index).collect();

    let mut columns = IndexMap::new();
    for (index, &entry) in entries.iter().enumerate() {
        for it in &entry.benchmarks {
            let identity = (&it.name, &it.tags, &it.metric, &it.unit);
            let column = columns.entry(identity).or_insert_with(|| Column {
                name: &it.name,
                tags: &it.tags,
                metric: &it.metric,
                unit: it.unit.as_deref(),
                better: it.better,
                medians: vec![None; entries.len()],
                rounds: BTreeMap::new(),
            });
            column.medians[index] = it.median().map(|median| median as f32);
            if newest.contains(&index) {
                column.rounds.insert(index, it.rounds.as_slice());
            }
        }
    }
    Trend { step, runs, benchmarks: columns.into_values().collect() }
}

fn runs<'a>(entries: &[&'a Entry]) -> Vec<BenchRun<'a>> {
    // An axis that leads to different repositories chooses a program, and not just its revision.
    let commits = entries.iter().filter_map(|entry| entry.commit.as_ref());
    let repositories: BTreeSet<_> = commits.filter_map(|it| it.repository.as_ref()).collect();
    let describe = |entry: &'a Entry| {
        let commit = entry.commit.as_ref();
        let chose_commit = |axis: &str| {
            repositories.len() <= 1
                && commit.is_some_and(|it| it.axes.iter().any(|own| own == axis))
        };
        BenchRun {
            commit: commit.map(|commit| commit.id.as_str()),
            dirty: commit.is_some_and(|commit| commit.dirty),
            date: commit.map_or(entry.date, |commit| commit.date),
            series: &entry.series,
            machine: &entry.machine,
            configuration: entry.cell.iter().filter(|(axis, _)| !chose_commit(axis)).collect(),
        }
    };
    entries.iter().copied().map(describe).collect()
}
