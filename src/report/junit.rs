//! A run as one JUnit report, with a suite for each test cell and for whatever else failed.

use std::io;

use crate::model::event::Status;
use crate::recipe::Kind;
use crate::results::{Suite, SuiteProblem, write_junit};
use crate::runs::{CellOutcome, Outcomes};

pub(crate) fn junit(outcomes: &Outcomes) -> io::Result<Vec<u8>> {
    let entries =
        outcomes.steps.iter().filter(|entry| entry.kind == Kind::Test || entry.error.is_some());
    let suite = |entry| Suite {
        problem: problem(entry),
        name: entry.label(),
        seconds: entry.seconds,
        cases: &entry.cases,
        properties: super::triage::properties(entry),
    };
    let mut suites: Vec<Suite> = entries.map(suite).collect();
    // A report must not be green when the run was not.
    suites.extend(outcomes.errors.iter().map(|fault| Suite {
        name: "frit".into(),
        seconds: 0.0,
        cases: &[],
        properties: Vec::new(),
        problem: Some(SuiteProblem::Error(fault.to_string())),
    }));
    let mut bytes = Vec::new();
    write_junit(&suites, &mut bytes)?;
    Ok(bytes)
}

/// What the cell's cases do not tell.
fn problem(entry: &CellOutcome) -> Option<SuiteProblem> {
    use SuiteProblem::{Error, Skipped};
    Some(match (entry.status, &entry.error, &entry.because) {
        (Status::Missing, ..) => Error("no job reported this cell".into()),
        (_, Some(_), _) if entry.unexpected().next().is_some() && !entry.cut_short => return None,
        (_, Some(fault), _) => {
            let cause =
                entry.excerpt_beside_log().map(|it| format!("{it}\n\nThe end of its log:\n"));
            Error(format!("{fault}\n{}{}", cause.unwrap_or_default(), entry.log).trim_end().into())
        }
        (Status::Unplaced, ..) => Skipped(format!("needs {}", entry.needs.join(", "))),
        (Status::Skipped | Status::Pending, _, Some(input)) => {
            Skipped(format!("`{input}` has no result"))
        }
        (Status::Skipped | Status::Pending, ..) => Skipped("the run stopped first".into()),
        _ => return None,
    })
}
