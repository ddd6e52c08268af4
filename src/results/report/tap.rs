//! Reads the Test Anything Protocol. Subtests are indented, and count through their parent's line.

use super::cases::{Case, Outcome, Report};
use crate::results::input::{Error, Input};

pub(super) fn read(input: Input<'_>) -> Result<Report, Error> {
    let mut report = Report::default();
    // Several plans are several programs whose output went to one file.
    let mut planned: Option<(usize, usize)> = None;
    let mut takes_details = false;
    for (line, number) in input.text.lines().zip(1..) {
        if let Some(case) = test_point(line, report.cases.len() + 1) {
            takes_details = case.status == Outcome::Failed;
            report.cases.push(case);
        } else if let Some((count, remark)) = plan(line) {
            let so_far = planned.map_or(0, |(count, _)| count);
            planned = Some((so_far.saturating_add(count), number));
            if count == 0 && !remark.is_empty() {
                planned = Some((so_far.saturating_add(1), number));
                let reason = directive(remark, "skip").unwrap_or(remark);
                report.cases.push(Case::new("(all)", Outcome::Skipped, 0.0, reason));
            }
        } else if let Some(reason) = strip_prefix_in_any_case(line.trim_start(), "bail out!") {
            let problem = format!("the run bailed out: {}", reason.trim());
            report.incomplete = Some(input.error(number, problem).to_string());
            return Ok(report);
        } else if line.starts_with("# Subtest") {
            takes_details = false;
        } else if let Some(case) = report.cases.last_mut().filter(|_| takes_details)
            && let Some(detail) = line.strip_prefix(['#', ' '])
        {
            if !case.message.is_empty() {
                case.message.push('\n');
            }
            case.message.push_str(detail.trim_end());
        }
    }
    let ran = report.cases.len();
    let problem = match planned {
        None if ran == 0 => return Err(input.error(1, "this is not JUnit XML, lit's JSON or TAP")),
        None => {
            let problem = format!("the report ends without a plan, such as `1..{ran}`");
            Some(input.error(input.text.lines().count(), problem))
        }
        Some((count, line)) => (count != ran)
            .then(|| input.error(line, format!("the plan is for {count} tests, and {ran} ran"))),
    };
    report.incomplete = problem.map(|problem| problem.to_string());
    Ok(report)
}

/// `1..N`, and the remark after it.
fn plan(line: &str) -> Option<(usize, &str)> {
    let rest = line.strip_prefix("1..")?;
    let (count, remark) = rest.split_once('#').unwrap_or((rest, ""));
    Some((count.trim().parse().ok()?, remark.trim()))
}

/// `[not] ok [NUMBER] [-] [DESCRIPTION] [# DIRECTIVE]`. Without a description, `position` names it.
fn test_point(line: &str, position: usize) -> Option<Case> {
    let (passed, rest) = match line.strip_prefix("not ok") {
        Some(rest) => (false, rest),
        None => (true, line.strip_prefix("ok")?),
    };
    if rest.starts_with(|c: char| !c.is_whitespace()) {
        return None;
    }
    let rest = rest.trim_start();
    let (first_word, after) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
    let rest = if first_word.parse::<u64>().is_ok() { after.trim_start() } else { rest };
    let (description, remark) = split_remark(rest.strip_prefix("- ").unwrap_or(rest));

    let (status, reason) = match (passed, directive(remark, "skip"), directive(remark, "todo")) {
        (true, Some(reason), _) => (Outcome::Skipped, reason),
        (true, _, Some(reason)) => (Outcome::Xpass, reason),
        (false, _, Some(reason)) => (Outcome::Xfail, reason),
        (true, ..) => (Outcome::Passed, ""),
        (false, ..) => (Outcome::Failed, remark),
    };
    let name = if description.trim().is_empty() { position.to_string() } else { description };
    Some(Case::new(&name, status, 0.0, reason))
}

/// Splits at the first `#` that starts a word, and undoes the escapes `\#` and `\\` before it.
fn split_remark(text: &str) -> (String, &str) {
    let mut description = String::new();
    let mut chars = text.char_indices().peekable();
    while let Some((at, c)) = chars.next() {
        match c {
            '#' if at == 0 || description.ends_with(char::is_whitespace) => {
                return (description, text[at + 1..].trim());
            }
            '\\' => {
                let escaped = chars.next_if(|(_, next)| matches!(next, '#' | '\\'));
                description.push(escaped.map_or(c, |(_, next)| next));
            }
            _ => description.push(c),
        }
    }
    (description, "")
}

/// The reason after a directive, which may be spelled out: `SKIP why`, `Skipped: why`.
fn directive<'a>(remark: &'a str, word: &str) -> Option<&'a str> {
    let rest = strip_prefix_in_any_case(remark, word)?;
    Some(rest.trim_start_matches(|c: char| !c.is_whitespace()).trim())
}

fn strip_prefix_in_any_case<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix).then_some(rest)
}
