//! A test runner's report: its cases, whatever format they came in.

mod cases;
mod judge;
mod junit;
mod lit;
mod merged;
mod tap;
#[cfg(test)]
mod tests;

pub(crate) use self::cases::{Outcome, Report};

pub(crate) use self::judge::{Counts, Judged, JudgedCase, judge};
pub(crate) use self::merged::{Suite, SuiteProblem, write_junit};
use super::input::{Error, Input, decode};
use super::text::plain;

/// Reads JUnit XML, lit's JSON or TAP, told apart by content. `file` is the name for errors.
pub(crate) fn read_report(file: &str, bytes: &[u8]) -> Result<Report, Error> {
    let text = plain(&decode(bytes));
    let input = Input { file, text: &text };
    let mut report = match text.trim_start().chars().next() {
        None => return Err(input.error(1, "the report is empty")),
        Some('<') => junit::read(input)?,
        Some('{') => lit::read(input)?,
        Some(_) => tap::read(input)?,
    };
    report.bound_messages();
    Ok(report)
}
