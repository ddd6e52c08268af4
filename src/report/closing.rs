//! The last thing that a run prints: what failed, how to see more, and the totals.

use std::fmt::Write;

use console::style;

use super::grid;
use super::triage::{self, Line};
use crate::model::event::Status;
use crate::model::fault::{Blame, Fault};
use crate::model::size::ByteSize;
use crate::model::text::shell_word;
use crate::recipe::Kind;
use crate::results::{printable, printable_lines};
use crate::runs::{CellOutcome, Outcomes};

/// Beyond these, a line says how many more there are.
const MOST_CELLS: usize = 10;
pub(super) const MOST_CASES: usize = 10;

/// The width that grids get when standard error is not a terminal.
const PIPE_WIDTH: usize = 160;

pub(crate) fn closing(outcomes: &Outcomes) -> String {
    let mut text = String::new();
    let failed: Vec<&CellOutcome> =
        outcomes.steps.iter().filter(|entry| entry.error.is_some()).collect();
    for (index, entry) in failed.iter().take(MOST_CELLS).enumerate() {
        // What the machine lacks is said once, however many cells it stops.
        let is_machine = entry.error.as_ref().is_some_and(|it| it.blame == Blame::Machine);
        let earlier = &failed[..if is_machine { index } else { 0 }];
        match earlier.iter().find(|other| other.error == entry.error) {
            Some(first) => {
                let line = format!("{}: as for {}", entry.label(), first.label());
                let _ = writeln!(text, "{} {}", failed_word(), printable(&line));
            }
            None => describe_failure(entry, &mut text),
        }
    }
    if failed.len() > MOST_CELLS {
        let more = failed.len() - MOST_CELLS;
        let _ = writeln!(text, "\nand {more} more failed; `--json` lists them all");
    }
    let width =
        console::Term::stderr().size_checked().map_or(PIPE_WIDTH, |(_, columns)| columns.into());
    for grid in grid::grids(outcomes) {
        let _ = write!(text, "\n{}", grid.to_terminal(width));
    }
    // The grids are the last thing on the screen, so they are followed by the names alone.
    if outcomes.steps.iter().any(|entry| entry.kind == Kind::Test) && !failed.is_empty() {
        text.push('\n');
        for entry in failed.iter().take(MOST_CELLS) {
            let first = entry.unexpected().next().map(|case| format!("  {case}"));
            let line = entry.label() + &first.unwrap_or_default();
            let _ = writeln!(text, "{} {}", failed_word(), printable(&line));
        }
    }
    for entry in &outcomes.steps {
        let label = || printable(&entry.label()).to_string();
        let _ = match entry.status {
            Status::Missing => writeln!(text, "no job reported {}", label()),
            Status::Unplaced if entry.kind != Kind::Test => {
                writeln!(text, "unplaced {} needs {}", label(), printable(&entry.needs.join(", ")))
            }
            _ => Ok(()),
        };
    }
    for entry in outcomes.steps.iter().filter(|entry| entry.unlisted) {
        let (label, list) = (entry.label(), entry.because.as_deref().unwrap_or_default());
        let line = format!("skipped {label}: its cells are not known without {list}");
        let _ = writeln!(text, "{}", printable(&line));
    }
    text.extend(triage::of_run(outcomes).iter().map(|line| format!("{}\n", printable(line))));
    text.extend(not_run(outcomes).map(|line| describe_warning(&line)));
    for fault in &outcomes.errors {
        text += &describe_fault(fault);
    }
    if !text.is_empty() {
        text.push('\n');
    }
    text + &totals(outcomes) + "\n"
}

/// For a run that passes though some of its cells ran on no host.
pub(super) fn not_run(outcomes: &Outcomes) -> Option<String> {
    let cells = match outcomes.count(Status::Unplaced) {
        0 => return None,
        1 => "1 cell".into(),
        count => format!("{count} cells"),
    };
    outcomes.ok.then(|| format!("no host ran {cells}; --require-all makes that a failure"))
}

pub(crate) fn describe_warning(text: &str) -> String {
    format!("{} {}\n", style("warning:").for_stderr().yellow().bold(), printable(text))
}

pub(crate) fn describe_fault(fault: &Fault) -> String {
    if fault.blame == Blame::Interrupt {
        return format!("{fault}\n");
    }
    let word = style("error:").for_stderr().red().bold();
    format!("{word} {}\n{}", printable_lines(&fault.message), help(fault))
}

fn help(fault: &Fault) -> String {
    fault.help.iter().map(|help| format!("  help: {}\n", printable_lines(help))).collect()
}

fn failed_word() -> impl std::fmt::Display {
    style("FAILED").for_stderr().red().bold()
}

fn describe_failure(entry: &CellOutcome, text: &mut String) {
    let Some(fault) = &entry.error else { return };
    let label = entry.label();
    let _ = writeln!(
        text,
        "\n{} {}: {}",
        failed_word(),
        printable(&label),
        printable_lines(&fault.message)
    );
    let count = entry.unexpected().count();
    for case in entry.unexpected().take(MOST_CASES) {
        let _ = writeln!(text, "  {}", printable(&case));
    }
    if count > MOST_CASES {
        let _ = writeln!(text, "  and {} more", count - MOST_CASES);
    }
    let bar = style("|").for_stderr().dim();
    for line in entry.excerpt().lines() {
        let _ = writeln!(text, "  {bar} {}", printable_lines(&console::strip_ansi_codes(line)));
    }
    *text += &help(fault);
    for line in triage::of_cell(entry) {
        let _ = match line {
            Line::Heading(line) => writeln!(text, "  {}", printable(&line)),
            Line::Detail(line) | Line::Command(line) => writeln!(text, "    {}", printable(&line)),
        };
    }
    if entry.output.is_some() && entry.status == Status::Failed && entry.kind != Kind::Diff {
        let _ = writeln!(text, "  frit log {}", shell_word(&printable(&label)));
    }
}

pub(super) fn totals(outcomes: &Outcomes) -> String {
    use Status::{Cached, Failed, Fetched, Missing, Pending, Ran, Skipped, Unplaced};
    let counted = [Ran, Cached, Fetched, Failed, Skipped, Unplaced, Pending, Missing]
        .map(|status| (outcomes.count(status), status));
    let counted = counted.iter().filter(|(count, _)| *count > 0);
    let mut parts: Vec<_> =
        counted.map(|(count, status)| format!("{count} {}", status.as_str())).collect();
    if parts.is_empty() {
        parts.push("nothing to do".into());
    }
    for (bytes, way) in [(outcomes.bytes_down, "down"), (outcomes.bytes_up, "up")] {
        parts.extend((bytes > 0).then(|| format!("{} {way}", ByteSize(bytes))));
    }
    parts.push(duration(outcomes.seconds));
    let mut text = parts.join(", ");
    if let saved @ 1.0.. = outcomes.seconds_saved() {
        text += &format!("; the cache saved {} of building", duration(saved));
    }
    if let saved @ 1.0.. = outcomes.seconds_saved_by_shared_caches() {
        text += &format!("; shared caches saved about {} of compiling", duration(saved));
    }
    text
}

pub(crate) fn duration(seconds: f64) -> String {
    match seconds {
        ..1.0 => format!("{seconds:.2} s"),
        ..10.0 => format!("{seconds:.1} s"),
        ..120.0 => format!("{seconds:.0} s"),
        ..7200.0 => format!("{:.0} min", seconds / 60.0),
        _ => format!("{:.1} h", seconds / 3600.0),
    }
}
