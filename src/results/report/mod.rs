//! A test runner's report: its cases, whatever format they came in, and the verdict on them.

mod cases;
mod filter;
mod judged;
mod junit;
mod lit;
mod merged;
mod pattern;
#[cfg(test)]
mod properties;
mod tap;
#[cfg(test)]
mod tests;
mod verdict;
mod xfail;
mod xml;

pub(crate) use self::cases::{Ending, Outcome, Report};
pub(crate) use self::filter::CaseFilter;
pub(crate) use self::judged::{Counts, Judged, JudgedCase, WHOLE_STEP};
pub(crate) use self::lit::{says_filter_matches_nothing, says_shard_is_empty};
pub(crate) use self::merged::{Suite, SuiteProblem, write_junit};
pub(crate) use self::pattern::exact_pattern;
pub(crate) use self::verdict::{Evidence, judge, judge_some};
pub(crate) use self::xfail::XfailList;
use super::input::{Error, Input};
use super::text::plain;
use crate::model::recipe_format::RecipeFormat;
use crate::model::text::decode;

/// Reads JUnit XML, lit's JSON or TAP, told apart by content. `file` is the name for errors.
/// Recipe format 1 reads bytes that are not text as U+FFFD, and later ones refuse them.
pub(crate) fn read_report(file: &str, bytes: &[u8], format: RecipeFormat) -> Result<Report, Error> {
    let refuse = |line, what: &str| {
        let problem = format!("this is not {what}; have the runner write UTF-8, or use `iconv`");
        Err(Input { file, text: "" }.error(line, problem))
    };
    let text = match decode(bytes) {
        Ok(text) if format == RecipeFormat::One => plain(&text),
        Err(error) if format == RecipeFormat::One => plain(&error.lossy),
        Ok(text) if text.chars().take(2).any(|c| c == '\0') => {
            return refuse(1, "UTF-8 text, nor UTF-16 with a byte order mark");
        }
        Ok(text) => plain(&text),
        Err(error) => return refuse(error.line(), &format!("{} text", error.encoding)),
    };
    let input = Input { file, text: &text };
    let mut report = match text.trim_start().chars().next() {
        None => return Err(input.error(1, "the report is empty")),
        Some('<') => junit::read(input)?,
        Some('{') => lit::read(input)?,
        Some(_) => tap::read(input)?,
    };
    report.empty_file = report.cases.is_empty().then(|| file.to_owned());
    report.bound_messages();
    Ok(report)
}
