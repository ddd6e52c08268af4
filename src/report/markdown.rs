//! The end of a run as Markdown, for a job summary or a pull request.

use std::fmt::Write;

use super::closing::{MOST_CASES, totals};
use super::grid;
use crate::results::markdown::{code_block, escape};
use crate::runs::{CellOutcome, Outcomes};

/// GitHub drops a job summary of over 1 MiB whole, so failures are described only up to here.
const ROOM: usize = 600_000;

pub(crate) fn markdown(outcomes: &Outcomes) -> String {
    let mut text = String::new();
    for grid in grid::grids(outcomes) {
        let _ = writeln!(text, "{}", grid.to_markdown());
    }
    let mut failed = outcomes.steps.iter().filter(|entry| entry.error.is_some());
    while text.len() < ROOM
        && let Some(entry) = failed.next()
    {
        describe_failure(entry, &mut text);
    }
    if let more @ 1.. = failed.count() {
        let _ = writeln!(text, "And {more} more failed.\n");
    }
    for fault in &outcomes.errors {
        let _ = writeln!(text, "**Error:** {}\n", escape(&fault.message));
    }
    text + &escape(&totals(outcomes)) + "\n"
}

fn describe_failure(entry: &CellOutcome, text: &mut String) {
    let words = entry.error.iter().flat_map(|fault| fault.message.split_whitespace());
    let reason = words.collect::<Vec<_>>().join(" ");
    let _ = writeln!(text, "**FAILED** {}: {}\n", escape(&entry.label()), escape(&reason));
    let cases: Vec<String> = entry.unexpected().collect();
    for case in cases.iter().take(MOST_CASES) {
        let _ = writeln!(text, "- {}", escape(case));
    }
    if cases.len() > MOST_CASES {
        let _ = writeln!(text, "- and {} more", cases.len() - MOST_CASES);
    }
    if !entry.log.is_empty() {
        let log = code_block("text", entry.last_lines());
        let _ =
            writeln!(text, "\n<details><summary>The end of its log</summary>\n\n{log}\n</details>");
    }
    text.push('\n');
}
