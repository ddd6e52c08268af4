//! Reads the Test Anything Protocol. Subtests are indented, and count through their parent's line.

use foldhash::HashSet;

use super::cases::{Case, Outcome, Report};
use crate::results::input::{Error, Input};

/// The output of one test program. A file with several plans holds that of several.
#[derive(Default)]
struct Program {
    /// The number of tests, and the line that says so.
    plan: Option<(usize, usize)>,
    /// The number of each test, and its line.
    points: Vec<(usize, usize)>,
    failures: usize,
}

pub(super) fn read(input: Input<'_>) -> Result<Report, Error> {
    let (mut report, mut programs, mut program) = (Report::default(), vec![], Program::default());
    let (mut takes_details, mut is_yaml) = (false, false);
    for (line, number) in input.text.lines().zip(1..) {
        is_yaml = line.starts_with("  ")
            && (line.trim() == "---" || is_yaml && line.trim() != "...")
            || is_yaml && line.trim().is_empty();
        if let Some((id, mut case)) = test_point(line) {
            if program.plan.is_some_and(|(count, _)| program.points.len() >= count) {
                programs.push(std::mem::take(&mut program));
            }
            let previous = program.points.last().map_or(0, |&(id, _)| id);
            let id = id.unwrap_or(previous.saturating_add(1));
            if case.name.is_empty() {
                let before = report.cases.len() - program.points.len();
                case.name = id.saturating_add(before).to_string();
            }
            takes_details = case.status == Outcome::Failed;
            program.failures += usize::from(takes_details);
            program.points.push((id, number));
            report.cases.push(case);
        } else if let Some((count, remark)) = plan(line) {
            if program.plan.is_some() {
                programs.push(std::mem::take(&mut program));
            }
            program.plan = Some((count, number));
            if count == 0 {
                let reason = directive(remark, "skip").unwrap_or(remark);
                report.cases.push(Case::new("(all)", Outcome::Skipped, 0.0, reason));
                takes_details = false;
            }
            // A plan that comes last ends its program.
            if !program.points.is_empty() {
                programs.push(std::mem::take(&mut program));
            }
        } else if let Some(reason) = strip_prefix_in_any_case(line.trim_start(), "bail out!")
            && !is_yaml
        {
            let problem = format!("the run bailed out: {}", reason.trim().replace('\t', " "));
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
    match (programs.last_mut(), program.plan) {
        (None, None) if program.points.is_empty() => {
            return Err(input.error(1, "this is not JUnit XML, lit's JSON or TAP"));
        }
        // Tests after the last plan are too many for it.
        (Some(last), None) => last.points.extend(program.points),
        _ => programs.push(program),
    }
    // Perl's Test::More exits with the number of failures.
    programs.iter().for_each(|program| report.may_exit_with_count(program.failures));
    let problem = programs.iter().find_map(|program| program.problem(input));
    report.incomplete = problem.map(|problem| problem.to_string());
    Ok(report)
}

impl Program {
    /// Each number of the plan must come once, in any order.
    fn problem(&self, input: Input<'_>) -> Option<Error> {
        let ran = self.points.len();
        let Some((count, line)) = self.plan else {
            let problem = format!("the report ends without a plan, such as `1..{ran}`");
            return Some(input.error(input.text.lines().count(), problem));
        };
        if count != ran {
            return Some(
                input.error(line, format!("the plan is for {count} tests, and {ran} ran")),
            );
        }
        let mut seen = HashSet::default();
        self.points.iter().find_map(|&(id, line)| {
            if !(1..=count).contains(&id) {
                return Some(
                    input.error(line, format!("test {id} is outside the plan, 1..{count}")),
                );
            }
            let is_repeat = !seen.insert(id);
            is_repeat.then(|| input.error(line, format!("test {id} comes twice, so one never ran")))
        })
    }
}

/// `1..N`, and the remark after it.
fn plan(line: &str) -> Option<(usize, &str)> {
    let rest = line.strip_prefix("1..")?;
    let (count, remark) = rest.split_once('#').unwrap_or((rest, ""));
    Some((count.trim().parse().ok()?, remark.trim()))
}

/// `[not] ok [NUMBER] [-] [DESCRIPTION] [# DIRECTIVE]`: the number, and the case.
fn test_point(line: &str) -> Option<(Option<usize>, Case)> {
    let (passed, rest) = match line.strip_prefix("not ok") {
        Some(rest) => (false, rest),
        None => (true, line.strip_prefix("ok")?),
    };
    if rest.starts_with(|c: char| !c.is_whitespace()) {
        return None;
    }
    let rest = rest.trim_start();
    let (first_word, after) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
    let id = first_word.parse().ok();
    let rest = if id.is_some() { after.trim_start() } else { rest };
    let (description, remark) = split_remark(rest.strip_prefix("- ").unwrap_or(rest));

    let (status, reason) = match (passed, directive(remark, "skip"), directive(remark, "todo")) {
        (_, Some(reason), _) => (Outcome::Skipped, reason),
        (true, _, Some(reason)) => (Outcome::Xpass, reason),
        (false, _, Some(reason)) => (Outcome::Xfail, reason),
        (true, ..) => (Outcome::Passed, ""),
        (false, ..) => (Outcome::Failed, remark),
    };
    Some((id, Case::new(&description, status, 0.0, reason)))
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
