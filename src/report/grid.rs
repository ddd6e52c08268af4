//! Test cells as tables: the last axis across, and the others down.

use console::{Alignment, measure_text_width, pad_str, style};
use indexmap::{IndexMap, IndexSet};

use crate::model::event::Status;
use crate::recipe::Kind;
use crate::results::markdown::escape;
use crate::results::printable;
use crate::runs::{CellOutcome, Outcomes};

const GAP: &str = "   ";

/// The cells of one test step.
pub(crate) struct Grid<'a> {
    pub(crate) step: &'a str,
    /// The values of the last axis. A step with fewer than two axes has one column, with no name.
    pub(crate) columns: IndexSet<&'a str>,
    /// By the values of the other axes, then by column.
    pub(crate) rows: IndexMap<Vec<&'a str>, IndexMap<&'a str, &'a CellOutcome>>,
}

pub(crate) fn grids(outcomes: &Outcomes) -> Vec<Grid<'_>> {
    let mut grids: IndexMap<&str, Grid> = IndexMap::new();
    for entry in outcomes.steps.iter().filter(|entry| entry.kind == Kind::Test) {
        let new = || Grid { step: &entry.name, columns: IndexSet::new(), rows: IndexMap::new() };
        let grid = grids.entry(&entry.name).or_insert_with(new);
        let mut values: Vec<&str> = entry.cell.iter().map(|(_, value)| value).collect();
        let column = if values.len() > 1 { values.pop().unwrap_or_default() } else { "" };
        grid.columns.insert(column);
        grid.rows.entry(values).or_default().insert(column, entry);
    }
    grids.into_values().collect()
}

/// A cell's result, in a few words.
pub(crate) fn caption(entry: &CellOutcome) -> String {
    verdict(entry)
        + if entry.partial.is_empty() || entry.host.is_none() { "" } else { " (partial)" }
}

fn verdict(entry: &CellOutcome) -> String {
    let counts = entry.tests.filter(|_| !entry.cases.is_empty());
    match (entry.status, counts) {
        (Status::Unplaced, _) => format!("needs {}", entry.needs.join(", ")),
        (Status::Missing, _) => "NEVER REPORTED".into(),
        (Status::Skipped | Status::Pending, _) => entry.status.as_str().into(),
        (Status::Failed, Some(counts)) if counts.failed + counts.xpass == 0 => {
            format!("FAILED after {counts}")
        }
        (_, Some(counts)) => counts.to_string(),
        (Status::Failed, None) => "FAILED".into(),
        (_, None) if entry.tests.is_some_and(|counts| counts.flaky > 0) => "flaky".into(),
        (_, None) => "passed".into(),
    }
}

impl Grid<'_> {
    /// A table that is too wide is turned on its side, if that makes it fit.
    pub(super) fn to_terminal(&self, width: usize) -> String {
        let step = style(printable(self.step)).for_stderr().bold().to_string();
        let rows: Vec<String> =
            self.rows.keys().map(|values| printable(&values.join(" ")).to_string()).collect();
        let columns: Vec<String> =
            self.columns.iter().map(|name| printable(name).to_string()).collect();
        let cell = |row: usize, column: usize| {
            self.rows[row].get(self.columns[column]).map_or("-".into(), |entry| coloured(entry))
        };
        if self.rows.keys().all(Vec::is_empty) {
            return format!("{step}{GAP}{}\n", cell(0, 0));
        }
        let upright = tables(&step, &rows, &columns, cell, width);
        if upright.len() > 1
            && let [turned] =
                &tables(&step, &columns, &rows, |row, column| cell(column, row), width)[..]
        {
            return turned.clone();
        }
        upright.join("\n")
    }

    pub(super) fn to_markdown(&self) -> String {
        let line = |first: &str, rest: Vec<String>| format!("| {first} | {} |\n", rest.join(" | "));
        let mut text =
            line(&escape(self.step), self.columns.iter().map(|column| escape(column)).collect());
        text += &line("---", vec!["---".into(); self.columns.len()]);
        for (values, row) in &self.rows {
            let cell = |column| match row.get(column) {
                Some(entry) if matches!(entry.status, Status::Failed | Status::Missing) => {
                    format!("**{}**", escape(&caption(entry)))
                }
                Some(entry) => escape(&caption(entry)),
                None => "-".into(),
            };
            text += &line(&escape(&values.join(" ")), self.columns.iter().map(cell).collect());
        }
        text
    }
}

/// Columns that do not fit in `width` go on in another table.
fn tables(
    corner: &str,
    rows: &[String],
    columns: &[String],
    cell: impl Fn(usize, usize) -> String,
    width: usize,
) -> Vec<String> {
    let names = rows.iter().map(|name| format!("  {name}"));
    let margin = padded(&Vec::from_iter(std::iter::once(corner.to_owned()).chain(names)));
    let (mut tables, mut lines) = (Vec::new(), margin.clone());
    for (index, name) in columns.iter().enumerate() {
        let cells = (0..rows.len()).map(|row| cell(row, index));
        let column = padded(&Vec::from_iter(std::iter::once(name.clone()).chain(cells)));
        let needed = measure_text_width(&lines[0]) + GAP.len() + measure_text_width(&column[0]);
        if index > 0 && needed > width {
            tables.push(joined(&std::mem::replace(&mut lines, margin.clone())));
        }
        lines.iter_mut().zip(column).for_each(|(line, cell)| *line += &format!("{GAP}{cell}"));
    }
    tables.push(joined(&lines));
    tables
}

fn coloured(entry: &CellOutcome) -> String {
    let text = style(printable(&caption(entry)).to_string()).for_stderr();
    match entry.status {
        Status::Failed | Status::Missing => text.red().bold(),
        Status::Skipped | Status::Unplaced | Status::Pending => text.dim(),
        _ if entry.tests.is_some_and(|counts| counts.flaky > 0) => text.yellow(),
        _ => text.green(),
    }
    .to_string()
}

fn padded(column: &[String]) -> Vec<String> {
    let width = column.iter().map(|cell| measure_text_width(cell)).max().unwrap_or(0);
    column.iter().map(|cell| pad_str(cell, width, Alignment::Left, None).into_owned()).collect()
}

fn joined(lines: &[String]) -> String {
    lines.iter().map(|line| format!("{}\n", line.trim_end())).collect()
}
