//! What a run tested, and what has changed since `main`, in the words that every view uses.

use serde::Serialize;

use crate::history::{CommitState, Tested};
use crate::runs::{CellOutcome, CommitRange, FailingCases, Outcomes};

/// Beyond these, a list says how many more there are.
const MOST_NAMES: usize = 5;
const MOST_GROUPS: usize = 5;
const MOST_CELLS: usize = 10;

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Line {
    Heading(String),
    /// It belongs to the heading before it, as does a command.
    Detail(String),
    Command(String),
}

/// What the cell tested, and since when each of its cases has failed.
pub(super) fn of_cell(entry: &CellOutcome) -> Vec<Line> {
    let mut lines = Vec::from_iter(entry.tested.as_deref().and_then(tested).map(Line::Heading));
    let Some(triage) = entry.triage.as_ref().filter(|triage| triage.baseline.is_some()) else {
        return lines;
    };
    for FailingCases { cases, new, last_passed, ranges } in triage.failures.iter().take(MOST_GROUPS)
    {
        let age = if *new { "new" } else { "old" };
        let plural = if cases.len() == 1 { "" } else { "s" };
        lines.push(Line::Heading(format!("{age} failure{plural}: {}", some_of(cases))));
        lines.push(Line::Detail(match last_passed {
            Some(time) => {
                let ranges = ranges.iter().take(MOST_NAMES).map(|it| format!("; {}", range(it)));
                format!("last passed {} UTC{}", time.to_minute(), String::from_iter(ranges))
            }
            None => "no pass is on record".into(),
        }));
        let commands = ranges.iter().take(MOST_NAMES).filter_map(|range| range.bisect.clone());
        lines.extend(commands.map(Line::Command));
    }
    if triage.failures.len() > MOST_GROUPS {
        lines.push(Line::Heading("more began to fail at other times; `--json` has all".into()));
    }
    lines
}

/// The good news of a cell, and the cases that came and went.
pub(super) fn other_changes(entry: &CellOutcome) -> Option<String> {
    let changes = &entry.triage.as_ref()?.changes;
    let lists =
        [("fixed", &changes.fixed), ("added", &changes.added), ("removed", &changes.removed)];
    let lists = lists.iter().filter(|(_, cases)| !cases.is_empty());
    let lists = Vec::from_iter(lists.map(|(word, cases)| format!("{word} {}", some_of(cases))));
    (!lists.is_empty()).then(|| lists.join("; "))
}

/// The lines that end a run of tests, benches or diffs.
pub(super) fn of_run(outcomes: &Outcomes) -> Vec<String> {
    let changed = |entry| Some(format!("{}: {}", CellOutcome::label(entry), other_changes(entry)?));
    let mut changed = outcomes.steps.iter().filter_map(changed);
    let mut lines = Vec::from_iter(changed.by_ref().take(MOST_CELLS));
    lines.extend(changed.next().map(|_| "more cells have changed; `--json` has all".into()));
    if outcomes.steps.iter().any(|entry| entry.tested.is_some() && entry.error.is_none()) {
        lines.extend(tested(&outcomes.tested));
    }
    if outcomes.steps.iter().any(|entry| !entry.partial.is_empty()) {
        lines.push("a partial run says nothing of the other cases".into());
    }
    lines
}

/// Pairs of a name and a value, for JUnit.
pub(super) fn properties(entry: &CellOutcome) -> Vec<(String, String)> {
    let mut all = Vec::from_iter(entry.partial.iter().map(|it| ("partial".into(), it.clone())));
    if let Some(tested) = &entry.tested {
        all.extend(tested.commits().map(|(source, CommitState { commit, dirty })| {
            let name = source.map_or("project".into(), |source| format!("source {source}"));
            (name, format!("{commit}{}", if *dirty { "-dirty" } else { "" }))
        }));
        all.extend(tested.channels.iter().map(|entry| ("channel".into(), entry.clone())));
        all.extend(tested.set.iter().map(|(name, value)| (format!("set {name}"), value.clone())));
    }
    for group in entry.triage.iter().flat_map(|triage| &triage.failures) {
        let name = if group.new { "new failure" } else { "old failure" };
        all.extend(group.cases.iter().map(|case| (name.into(), case.clone())));
        let commands = group.ranges.iter().filter_map(|range| range.bisect.clone());
        all.extend(commands.map(|command| ("bisect".into(), command)));
    }
    all
}

fn tested(tested: &Tested) -> Option<String> {
    let commits = tested.commits().map(|(source, CommitState { commit, dirty })| {
        let changes = if *dirty { " with uncommitted changes" } else { "" };
        format!("{} at {commit:.12}{changes}", repository(source.as_deref()))
    });
    let channels = tested.channels.iter().map(|entry| format!("channel {entry}"));
    let set = tested.set.iter().map(|(name, value)| format!("--set {name}={value}"));
    let parts = [Vec::from_iter(commits), channels.collect(), set.collect()];
    let parts = Vec::from_iter(parts.iter().filter(|it| !it.is_empty()).map(|it| some_of(it)));
    (!parts.is_empty()).then(|| format!("tested {}", parts.join(", ")))
}

fn range(CommitRange { source, good, bad, dirty, .. }: &CommitRange) -> String {
    let repository = repository(source.as_deref());
    match (good == bad, dirty) {
        (true, _) => format!("{repository} has uncommitted changes"),
        (false, true) => format!("{repository} {good:.12}..{bad:.12} and uncommitted changes"),
        (false, false) => format!("{repository} {good:.12}..{bad:.12}"),
    }
}

fn repository(source: Option<&str>) -> &str {
    source.unwrap_or("the project")
}

fn some_of(names: &[String]) -> String {
    match names.split_at_checked(MOST_NAMES) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}
