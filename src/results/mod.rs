//! What tests and benchmarks report: the formats they write, and what frit concludes from them.
//!
//! All of it is pure: bytes in, values and text out.

mod input;
pub(crate) mod markdown;
mod report;
mod text;

pub(crate) use input::Error;
pub(crate) use report::{
    Case, Counts, Judged, JudgedCase, Outcome, Report, Status, Suite, SuiteProblem, judge,
    read_report, write_junit,
};
pub(crate) use text::printable;
