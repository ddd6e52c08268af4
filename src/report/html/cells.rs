//! The cells of a run as the page shows them: grids of tests, diffs, and whatever else failed.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::history::{MAIN_SERIES, Time};
use crate::model::event::Status;
use crate::recipe::Kind;
use crate::report::grid;
use crate::report::triage::{self, Line};
use crate::results::diff::{Summary, headline};
use crate::results::{JudgedCase, Outcome, plain};
use crate::runs::{CellOutcome, Outcomes, RunName};
use crate::trends::{Mark, MarksByCell};

/// The cases shown for one cell. Without a limit, a suite that fails whole could choke a browser.
const MOST_CASES: usize = 500;
const EARLIER_RESULTS: usize = 40;

#[derive(Serialize)]
pub(super) struct Cells<'a> {
    grids: Vec<Grid<'a>>,
    diffs: Vec<Diff<'a>>,
    /// The failed cells that neither a grid nor a diff shows.
    failures: Vec<Cell<'a>>,
}

#[derive(Serialize)]
struct Grid<'a> {
    step: &'a str,
    columns: Vec<&'a str>,
    rows: Vec<(Vec<&'a str>, Vec<Option<Cell<'a>>>)>,
}

#[derive(Serialize)]
struct Diff<'a> {
    label: String,
    error: Option<&'a str>,
    summary: &'a Summary,
    /// By head.
    headlines: BTreeMap<&'a str, Vec<String>>,
    run: Option<&'a RunName>,
    notes: Vec<Line>,
}

#[derive(Serialize)]
struct Cell<'a> {
    #[serde(flatten)]
    entry: &'a CellOutcome,
    label: String,
    run: Option<&'a RunName>,
    verdict: String,
    log: String,
    notes: Vec<Line>,
    /// The cases that did not simply pass, bad news first.
    cases: Vec<&'a JudgedCase>,
    cases_left_out: usize,
    earlier: Vec<Earlier<'a>>,
}

#[derive(Serialize)]
struct Earlier<'a> {
    date: Time,
    series: &'a str,
    commit: Option<String>,
    set: &'a BTreeMap<String, String>,
    runs: usize,
    ok: bool,
    verdict: String,
}

impl<'a> Cells<'a> {
    pub(super) fn of(outcomes: &'a Outcomes, marks: &'a MarksByCell<'a>) -> Self {
        let cell = |entry: &'a CellOutcome| {
            let series = entry.run.as_ref().map_or(MAIN_SERIES, |run| &run.series);
            let of = |series| marks.get(&(series, &*entry.name, &entry.cell));
            Cell::of(entry, of(series).or(of(MAIN_SERIES)).map_or(&[], Vec::as_slice))
        };
        let grids = grid::grids(outcomes).into_iter().map(|grid| {
            let columns: Vec<&str> = grid.columns.into_iter().collect();
            let rows = grid.rows.into_iter().map(|(values, row)| {
                (values, columns.iter().map(|column| row.get(column).copied().map(cell)).collect())
            });
            Grid { step: grid.step, rows: rows.collect(), columns }
        });
        let diffs = outcomes.steps.iter().filter_map(|entry| {
            let error = entry.error.as_ref().map(|fault| fault.message.as_str());
            let summary = entry.summary.as_deref()?;
            let headlines = summary
                .subject
                .heads
                .iter()
                .map(|head| (&**head, headline(summary, head)))
                .collect();
            Some(Diff {
                summary,
                headlines,
                run: entry.run.as_deref(),
                label: entry.label(),
                error,
                notes: notes(entry),
            })
        });
        let failures = outcomes.steps.iter().filter(|entry| {
            entry.kind != Kind::Test && entry.summary.is_none() && entry.status == Status::Failed
        });
        let failures = failures.map(cell).collect();
        Self { grids: grids.collect(), diffs: diffs.collect(), failures }
    }
}

impl<'a> Cell<'a> {
    fn of(entry: &'a CellOutcome, past: &[Mark<'a>]) -> Self {
        let mut cases: Vec<&JudgedCase> =
            entry.cases.iter().filter(|case| case.outcome != Outcome::Passed).collect();
        cases.sort_by_key(|case| match case.outcome {
            Outcome::Failed | Outcome::Xpass => 0,
            Outcome::Flaky => 1,
            Outcome::Xfail => 2,
            Outcome::Skipped | Outcome::Passed => 3,
        });
        let cases_left_out = cases.len().saturating_sub(MOST_CASES);
        cases.truncate(MOST_CASES);
        let recent = &past[past.len().saturating_sub(EARLIER_RESULTS)..];
        let earlier = recent.iter().map(|mark| {
            let ((entry, test), runs) = (mark.last(), mark.runs.len());
            let (date, commit, verdict) =
                (entry.date, entry.short_commit(), crate::report::history::caption(test));
            Earlier {
                date,
                series: &entry.series,
                commit,
                set: &entry.tested.set,
                runs,
                ok: test.ok,
                verdict,
            }
        });
        Self {
            entry,
            label: entry.label(),
            run: entry.run.as_deref(),
            verdict: grid::caption(entry),
            log: plain(&entry.log),
            notes: notes(entry),
            cases,
            cases_left_out,
            earlier: earlier.collect(),
        }
    }
}

fn notes(entry: &CellOutcome) -> Vec<Line> {
    let others = triage::other_changes(entry).map(Line::Heading);
    triage::of_cell(entry).into_iter().chain(others).collect()
}
