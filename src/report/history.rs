//! The history as tables for a terminal, and as CSV.

use std::io::{self, Write};

use crate::history::{DiffTotal, Entry, TestResult};
use crate::results::Outcome;
use crate::results::diff::{Table, percent, quantity};

const CSV_COLUMNS: &str =
    "date,commit,commit_date,dirty,series,machine,step,cell,name,tags,metric,value,unit,rounds";

/// A table each for measurements, test results and diffs.
pub(crate) fn history_tables(entries: &[Entry]) -> String {
    let (mut measured, mut tested, mut compared) = (Vec::new(), Vec::new(), Vec::new());
    for entry in entries {
        let commit = entry.short_commit().unwrap_or("-".to_owned());
        let (series, machine) = (entry.series.clone(), entry.machine.clone());
        let start =
            [entry.date.to_minute(), commit, series, machine, entry.cell.label(&entry.step)];
        for it in &entry.benchmarks {
            let median = it.median().map(|median| quantity(median, it.unit.as_deref()));
            let (median, rounds) = (median.unwrap_or_default(), it.rounds.len().to_string());
            let rest = [it.name.clone(), it.tags.values(), it.metric.clone(), median, rounds];
            measured.push([&start[..], &rest].concat());
        }
        if let Some(gap) = &entry.gap {
            measured.push(
                [&start[..], &[&format!("gap: {gap}"), "", "", "", ""].map(str::to_owned)].concat(),
            );
        }
        for it in entry.diff.iter().flat_map(|diff| &diff.totals) {
            let sum = it.sum.map(|sum| quantity(sum, it.scale.unit.as_deref()));
            let numbers = [
                sum,
                it.ratio.map(|ratio| percent(ratio - 1.0)),
                it.differing.map(|it| it.to_string()),
            ];
            let names = [it.head.clone(), it.group.values(), it.metric.clone()];
            compared.push([&start[..], &names, &numbers.map(Option::unwrap_or_default)].concat());
        }
        if let Some(test) = &entry.test {
            let cases: Vec<&str> = test.cases.keys().map(String::as_str).collect();
            tested.push([&start[..], &[caption(test), cases.join(", ")]].concat());
        }
    }
    let table = |rows: Vec<_>| {
        (!rows.is_empty())
            .then(|| Table::new(rows).left(&["date", "commit", "series", "machine", "cell"]))
    };
    let measured = table(measured)
        .map(|it| it.left(&["benchmark", "tags", "metric"]).right(&["median", "rounds"]));
    let tested = table(tested).map(|it| it.left(&["result", "cases"]));
    let compared = table(compared)
        .map(|it| it.left(&["head", "group", "metric"]).right(&["total", "change", "differing"]));
    Vec::from_iter([measured, tested, compared].iter().flatten().map(Table::to_terminal)).join("\n")
}

pub(super) fn caption(TestResult { ok, counts, .. }: &TestResult) -> String {
    let is_explained = *ok || counts.failed + counts.xpass > 0;
    if is_explained { counts.to_string() } else { format!("FAILED after {counts}") }
}

/// A row for each benchmark. A test has one for each of its counts, and one for each notable case.
pub(crate) fn history_csv(entries: &[Entry], out: &mut dyn Write) -> io::Result<()> {
    let mut csv = csv::Writer::from_writer(out);
    csv.write_record(CSV_COLUMNS.split(',')).map_err(cause)?;
    for entry in entries {
        let commit = entry.commit.as_ref();
        let start = [
            entry.date.to_string(),
            commit.map(|commit| as_text(&commit.id)).unwrap_or_default(),
            commit.map(|commit| commit.date.to_string()).unwrap_or_default(),
            commit.map(|commit| commit.dirty.to_string()).unwrap_or_default(),
            as_text(&entry.series),
            as_text(&entry.machine),
            as_text(&entry.step),
            as_text(&entry.cell.to_string()),
        ];
        let measured = entry.benchmarks.iter().map(|it| {
            let [name, tags, metric] = [&*it.name, &it.tags.to_string(), &it.metric].map(as_text);
            let value = it.median().map(|median| median.to_string()).unwrap_or_default();
            let unit = as_text(it.unit.as_deref().unwrap_or_default());
            [name, tags, metric, value, unit, it.rounds.len().to_string()]
        });
        let compared = entry.diff.iter().flat_map(|diff| &diff.totals).flat_map(diff_rows);
        for rest in measured.chain(entry.test.iter().flat_map(test_rows)).chain(compared) {
            csv.write_record(start.iter().chain(&rest)).map_err(cause)?;
        }
    }
    csv.flush()
}

fn diff_rows(total: &DiffTotal) -> impl Iterator<Item = [String; 6]> {
    let unit = total.scale.unit.as_deref().unwrap_or_default();
    let values = [
        ("total", total.sum, unit),
        ("ratio", total.ratio, ""),
        ("differing", total.differing.map(|it| it as f64), ""),
    ];
    values.into_iter().filter_map(|(what, value, unit)| {
        let [name, tags, metric, unit] =
            [&format!("{} {what}", total.head), &total.group.to_string(), &total.metric, unit]
                .map(as_text);
        Some([name, tags, metric, value?.to_string(), unit, String::new()])
    })
}

fn test_rows(TestResult { ok, counts, cases, .. }: &TestResult) -> Vec<[String; 6]> {
    let row = |name: &str, metric: &str, value: usize| {
        [name, "", metric, &value.to_string(), "", ""].map(as_text)
    };
    let totals = [
        ("ok", usize::from(*ok)),
        ("passed", counts.passed),
        ("failed", counts.failed),
        ("skipped", counts.skipped),
        ("xfail", counts.xfail),
        ("xpass", counts.xpass),
        ("flaky", counts.flaky),
    ];
    let cases = cases.iter().map(|(name, outcome)| match outcome {
        Outcome::Flaky => row(name, "flaky", 1),
        Outcome::Xpass => row(name, "xpass", 1),
        _ => row(name, "failed", 1),
    });
    totals.into_iter().map(|(metric, count)| row("", metric, count)).chain(cases).collect()
}

/// Puts an apostrophe before text that a spreadsheet would take for a formula.
fn as_text(text: &str) -> String {
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    let needs_mark = is_formula || text.starts_with(['\t', '\r', '\n']);
    if needs_mark { format!("'{text}") } else { text.into() }
}

/// Converts the error and keeps its kind, so that the caller can tell a closed pipe.
fn cause(error: csv::Error) -> io::Error {
    match error.kind() {
        csv::ErrorKind::Io(inner) => io::Error::new(inner.kind(), inner.to_string()),
        _ => io::Error::other(error),
    }
}
