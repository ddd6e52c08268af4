//! What tests and benchmarks report: the formats they write, and what frit concludes from them.
//!
//! All of it is pure: bytes in, values and text out.

pub(crate) mod diff;
mod excerpt;
#[cfg(test)]
mod fuzz;
mod input;
mod labels;
pub(crate) mod markdown;
mod metrics;
mod number;
mod report;
mod stats;
mod text;

pub(crate) use excerpt::{Excerpt, error_location};
pub(crate) use input::Error;
pub(crate) use labels::Labels;
pub(crate) use metrics::{Better, MAX_METRICS, Metrics, Scale, read_metrics};
pub(crate) use number::{Number, median};
pub(crate) use report::{
    CaseFilter, Counts, Ending, Evidence, Judged, JudgedCase, Outcome, Report, Suite, SuiteProblem,
    WHOLE_STEP, XfailList, exact_pattern, judge, judge_some, read_report,
    says_filter_matches_nothing, says_shard_is_empty, write_junit,
};
pub(crate) use stats::{Conclusion, Estimate};
pub(crate) use text::{plain, printable, printable_lines, shorten};
