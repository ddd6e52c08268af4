//! The one function that says whether a script has passed.
//! `docs/reference/test-reports.md` has it as a table.
//!
//! It is called after each try, and again on every read of a record, so that editing `xfail`
//! reruns nothing.

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;

use super::cases::Case;
use super::judged::{INCOMPLETE, Origin, WHOLE_STEP};
use super::{CaseFilter, Counts, Ending, Judged, JudgedCase, Outcome, Report, XfailList};
use crate::model::fault::Fault;

/// What a script must show in order to pass.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Evidence {
    /// Its exit status alone, as it has no `results`.
    Status,
    /// Also a report with cases.
    Cases,
    /// Also a report. Its cases may all have gone to other shards, which [`Judged::join`] checks.
    Shard,
}

/// A script passes if its last try passes by itself, and no case that this try left out had an
/// unexpected result in an earlier one.
pub(crate) fn judge(last: &Report, xfail: &XfailList, evidence: Evidence) -> Judged {
    judge_some(last, xfail, evidence, CaseFilter::default())
}

/// Like [`judge`], for the cases that `filter` matches. A failure of any other case counts only as
/// the reason for the runner's exit status.
pub(crate) fn judge_some(
    last: &Report,
    xfail: &XfailList,
    evidence: Evidence,
    filter: CaseFilter,
) -> Judged {
    judge_tries(&last.earlier, last, xfail, evidence, filter)
}

fn judge_tries(
    earlier: &[Report],
    last: &Report,
    xfail: &XfailList,
    evidence: Evidence,
    filter: CaseFilter,
) -> Judged {
    let mut judged = judge_cases(earlier.iter().chain([last]), xfail, filter);
    // The first release recorded no ending, and made records only of passes.
    let status = match &last.ending {
        Some(Ending::Exited(status)) => *status,
        Some(Ending::Stopped(_)) | None => 0,
    };
    let is_ordinary = matches!(status, 0 | 1) || last.failure_statuses.contains(&status);
    let exited = format!("exited with status {status}");
    let with_status = |why: &str| match is_ordinary {
        true => Fault::step(why),
        false => Fault::step(format!("{exited}, and {why}")),
    };
    let has_run_none = || last.cases.iter().all(|case| case.status == Outcome::Skipped);
    let is_empty = last.cases.is_empty() || last.empty_file.is_some();
    let has_reported = !matches!(last.ending, Some(Ending::Stopped(_)))
        && last.unreadable.is_none()
        && last.incomplete.is_none();
    judged.lacks_match =
        filter.is_partial() && judged.cases.is_empty() && has_reported && status < 126;

    // Each row gives the fault, and whether the cases fail to show it.
    let failure = if let Some(Ending::Stopped(fault)) = &last.ending {
        Some((fault.clone(), true))
    } else if judged.lacks_match && evidence != Evidence::Shard {
        let fault = filter.no_match();
        Some((Fault { help: fault.help, ..with_status(&fault.message) }, true))
    } else if evidence == Evidence::Status {
        (status != 0).then(|| (Fault::step(&exited), true))
    } else if let Some(why) = &last.unreadable {
        let why = if status == 0 { why.clone() } else { format!("{exited}, and {why}") };
        Some((Fault::step(why), true))
    } else if let Some(why) = &last.incomplete {
        Some((with_status(why), !is_ordinary))
    } else if evidence == Evidence::Cases && is_empty && !filter.is_partial() {
        let file = last.empty_file.as_ref().map(|file| format!(" {file}")).unwrap_or_default();
        Some((with_status(&format!("its report{file} lists no test")), true))
    } else if !earlier.is_empty() && has_run_none() {
        Some((with_status("it ran no test when it was tried again"), true))
    } else if let Some(why) = unexpected(judged.counts, judged.cases.len()) {
        Some((with_status(&why), !is_ordinary))
    } else if status != 0 && !last.has_failure() {
        Some((Fault::step(format!("it {exited}, though its report lists no failure")), true))
    } else if !is_ordinary {
        let fault = Fault::step(format!("it {exited}, which no expected failure explains"));
        Some((fault.help(help_with_status(status)), true))
    } else {
        judged.is_whole = true;
        None
    };

    if let Some(why) = &last.incomplete {
        add_own_case(&mut judged, INCOMPLETE, Outcome::Failed, why.clone());
    }
    if let Some((fault, cut_short)) = failure {
        judged.is_whole = !cut_short && last.incomplete.is_none();
        (judged.fault, judged.cut_short) = (Some(fault), cut_short);
    } else if let Some(first) = earlier.first().filter(|_| judged.counts.flaky == 0) {
        // By this cell's `xfail` the first try may have passed, if an equal cell ran it.
        let why = judge_tries(&[], first, xfail, evidence, filter).fault.map(|fault| fault.message);
        add_own_case(&mut judged, WHOLE_STEP, Outcome::Flaky, why.unwrap_or_default());
    }
    judged
}

fn unexpected(counts: Counts, all: usize) -> Option<String> {
    match (counts.failed, counts.xpass) {
        (0, 0) => None,
        (failed, 0) => Some(format!("{failed} of {all} tests failed")),
        (0, xpass) => Some(format!("{xpass} of {all} tests passed unexpectedly")),
        (failed, xpass) => Some(format!("{failed} failed and {xpass} passed unexpectedly")),
    }
}

fn help_with_status(status: i32) -> String {
    match status {
        126 => "a shell gives this status for a command that it cannot run".to_owned(),
        127 => "a shell gives this status for a command that it cannot find".to_owned(),
        129..=192 => format!("a shell gives this status for a death by signal {}", status - 128),
        _ => format!("if it only means that tests failed, run `RUNNER || test $? = {status}`"),
    }
}

fn add_own_case(judged: &mut Judged, name: &str, outcome: Outcome, message: String) {
    let case = JudgedCase { name: name.to_owned(), outcome, seconds: 0.0, message, reason: None };
    judged.push(case, Origin { own: name.len(), ..Origin::default() });
}

/// What the tries say of one case.
struct History<'a> {
    /// Its latest result. A skip replaces no result.
    latest: &'a Case,
    latest_failure: Option<&'a Case>,
}

/// Applies `xfail` to the latest result of each case. Of several entries that match, the first
/// gives the reason.
fn judge_cases<'a>(
    tries: impl Iterator<Item = &'a Report>,
    xfail: &XfailList,
    filter: CaseFilter,
) -> Judged {
    // Cases with one suite and name are told apart by their order, from 1.
    let mut cases =
        IndexMap::<(&str, &str, usize), History, foldhash::fast::RandomState>::default();
    for tried in tries {
        let mut seen = HashMap::<(&str, &str), usize>::default();
        seen.reserve(tried.cases.len());
        cases.reserve(tried.cases.len().saturating_sub(cases.len()));
        for case in &tried.cases {
            let number =
                *seen.entry((&case.suite, &case.name)).and_modify(|n| *n += 1).or_insert(1);
            let history = (cases.entry((&case.suite, &case.name, number)))
                .or_insert(History { latest: case, latest_failure: None });
            if case.status != Outcome::Skipped {
                history.latest = case;
            }
            if matches!(case.status, Outcome::Failed | Outcome::Flaky) {
                history.latest_failure = Some(case);
            }
        }
    }
    let (mut judged, chosen) = (Judged::default(), filter.list());
    let repeated = HashSet::from_iter(cases.keys().filter(|key| key.2 == 2));
    for (&(suite, name, number), &History { latest, latest_failure }) in &cases {
        let has_equals = repeated.contains(&(suite, name, 2));
        let suffix = if has_equals { format!(" #{number}") } else { String::new() };
        let chosen_by = chosen.matching(latest, &suffix);
        if filter.is_partial() && chosen_by.is_empty() {
            judged.left_out.push((name.to_owned(), suite.to_owned()));
            continue;
        }
        judged.chosen_by.extend(chosen_by);
        let entries = xfail.matching(latest, &suffix);
        let reason = entries.iter().min().map(|&entry| xfail.reason(entry));
        judged.matched.extend(&entries);
        let (outcome, reason, told_by) = match (latest.status, reason, latest_failure) {
            (Outcome::Failed, Some(_), _) => (Outcome::Xfail, reason, latest),
            (Outcome::Passed, Some(_), _) => (Outcome::Xpass, reason, latest),
            (Outcome::Passed, None, Some(failure)) => (Outcome::Flaky, None, failure),
            (status, ..) => (status, None, latest),
        };
        let case = JudgedCase {
            name: format!("{name}{suffix}"),
            outcome,
            seconds: latest.seconds,
            message: told_by.message.clone(),
            reason: reason.map(str::to_owned),
        };
        judged.push(case, Origin { suite: suite.to_owned(), own: name.len(), entries });
    }
    judged
}
