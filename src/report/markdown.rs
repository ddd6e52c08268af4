//! The end of a run as Markdown, for a job summary or a pull request.

use std::fmt::Write;

use super::closing::{MOST_CASES, not_run, totals};
use super::grid;
use super::triage::{self, Line};
use crate::results::markdown::{code_block, escape};
use crate::runs::{CellOutcome, Outcomes};

/// GitHub drops a job summary that is larger.
pub(crate) const SUMMARY_BYTES: usize = 1 << 20;

/// Kept free for the totals, and for the lines that say what is left out.
const RESERVE: usize = 1024;

/// The diffs' summaries, the grids, the failures and the totals, in at most `room` bytes. Errors and
/// failures get room first, then the grids, then the diffs.
pub(crate) fn markdown(outcomes: &Outcomes, room: usize) -> String {
    let mut room = room.saturating_sub(RESERVE);
    let errors =
        outcomes.errors.iter().map(|fault| format!("**Error:** {}\n\n", escape(&fault.message)));
    let errors = fit(errors, room / 4, "errors are left out");
    room = room.saturating_sub(errors.len());
    let failed = outcomes.steps.iter().filter(|entry| entry.error.is_some());
    let failures = fit(failed.map(describe_failure), room / 5 * 3, "failed");
    room = room.saturating_sub(failures.len());
    let notes = triage::of_run(outcomes).into_iter().map(|line| escape(&line) + "\n\n");
    let notes = fit(notes, room / 4, "lines are left out");
    room = room.saturating_sub(notes.len());
    let grids: String = grid::grids(outcomes).iter().map(|it| it.to_markdown() + "\n").collect();
    let grids =
        fit(grids.split_inclusive('\n').map(str::to_owned), room, "lines of grids are left out");
    let diffs = diffs(outcomes, room.saturating_sub(grids.len()));
    let not_run = not_run(outcomes).map(|text| format!("**Warning:** {}\n\n", escape(&text)));
    [diffs, grids, failures, errors, notes, not_run.unwrap_or_default(), escape(&totals(outcomes))]
        .concat()
        + "\n"
}

/// If they do not all fit, each is shortened, and those that failed come first.
fn diffs(outcomes: &Outcomes, room: usize) -> String {
    let steps = outcomes.steps.iter();
    let mut diffs = Vec::from_iter(steps.filter_map(|it| Some((it.summary.as_ref()?, &it.error))));
    let whole: String = diffs.iter().map(|(diff, _)| diff.to_markdown() + "\n").collect();
    if whole.len() <= room {
        return whole;
    }
    diffs.sort_by_key(|(_, error)| error.is_none());
    let shortened = diffs.iter().map(|(diff, _)| diff.to_comment() + "\n");
    fit(shortened, room, "diffs are left out; each has its `summary.md`")
}

/// As many of the first blocks as fit, and a line that counts the `rest`.
fn fit(mut blocks: impl Iterator<Item = String>, room: usize, rest: &str) -> String {
    let mut text = String::new();
    while let Some(block) = blocks.next() {
        if text.len() + block.len() > room {
            return text + &format!("\nAnd {} more {rest}.\n\n", 1 + blocks.count());
        }
        text += &block;
    }
    text
}

fn describe_failure(entry: &CellOutcome) -> String {
    let words = entry.error.iter().flat_map(|fault| fault.message.split_whitespace());
    let reason = words.collect::<Vec<_>>().join(" ");
    let mut text = format!("**FAILED** {}: {}\n\n", escape(&entry.label()), escape(&reason));
    let cases: Vec<String> = entry.unexpected().collect();
    for case in cases.iter().take(MOST_CASES) {
        let _ = writeln!(text, "- {}", escape(case));
    }
    if cases.len() > MOST_CASES {
        let _ = writeln!(text, "- and {} more", cases.len() - MOST_CASES);
    }
    for line in triage::of_cell(entry) {
        text += &match line {
            Line::Heading(line) => format!("\n{}\n", escape(&line)),
            Line::Detail(line) => format!("({})\n", escape(&line)),
            Line::Command(command) => code_block("sh", &command),
        };
    }
    if !entry.excerpt().is_empty() {
        let log = code_block("text", entry.excerpt());
        let _ = writeln!(text, "\n<details><summary>From its log</summary>\n\n{log}\n</details>");
    }
    text + "\n"
}
