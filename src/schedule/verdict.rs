//! Judges a test's raw results by the `xfail` of its cell. Equal cells may expect different failures.

use super::task::{Ended, Task};
use super::view::View;
use super::{CellResult, Context, StoredFailures};
use crate::exec::Policy;
use crate::model::event::Status;
use crate::model::fault::Fault;
use crate::model::record::LOG;
use crate::model::tree::Name;
use crate::plan::NodeId;
use crate::realize::{Failure, Realized, Stage};
use crate::recipe::ScriptSpec;
use crate::results::{Ending, Evidence, Judged, Report, XfailList, judge};

/// How many patterns a warning names.
const MOST_PATTERNS: usize = 5;

/// Fails each of `shards` that its report fails, and returns the verdict on them all. Returns `None`
/// if there is nothing to judge but exit statuses.
pub(super) fn of_test(
    view: View,
    id: NodeId,
    spec: &ScriptSpec,
    ended: &[Ended],
    shards: &mut [CellResult],
) -> Option<Judged> {
    let xfail: XfailList = spec.xfail.iter().map(|it| (&*it.tests, &*it.reason)).collect();
    if spec.results.is_empty() {
        let has_passed = shards.iter().all(|shard| shard.usable().is_some());
        let is_flaky = has_passed && ended.iter().any(|(_, realized)| was_retried(view, realized));
        return is_flaky.then(|| {
            let failed = Ending::Stopped(Fault::step("its first try failed"));
            let passed = Report::default().ended(Ending::Exited(0));
            judge(&passed.after(Report::default().ended(failed)), &xfail, Evidence::Status)
        });
    }
    let mut cell = Judged::join(ended.iter().zip(shards).map(|((task, realized), shard)| {
        let Some(report) = realized.report() else {
            return Judged::without_report(shard.fault.clone());
        };
        let judged = task.request.job.judge(report, &xfail);
        // An older worker's failure has no ending to judge, so its own fault stands.
        if judged.fault.is_some() && (shard.fault.is_none() || report.ending.is_some()) {
            (shard.status, shard.fault) = (Status::Failed, judged.fault.clone());
        }
        judged
    }));
    let filter = ended[0].0.request.job.filter();
    if !filter.is_partial() {
        warn_of_unmatched(view, id, &cell.unmatched(&xfail));
    } else if cell.lacks_match && ended.len() > 1 {
        (cell.fault, cell.cut_short) = (Some(filter.no_match()), true);
    }
    Some(cell)
}

/// Under `--accept`, a task that has no record takes its stored failure, judged by today's `xfail`.
/// Any other goes on with `stage`.
pub(super) fn or_stored_failure(cx: &Context, task: &Task, stage: Option<Stage>) -> Option<Stage> {
    let (request, wanted) = (&task.request, cx.options.stored_failures);
    let is_miss = matches!(stage, Some(Stage::Ready | Stage::Fetch(_)));
    if wanted == StoredFailures::None || !is_miss || request.job.policy != Policy::Cached {
        return stage;
    }
    let is_complete = |report: &Report| {
        report.ending.is_some()
            && request.job.judge(report, &request.job.limits.xfail_list()).is_whole
    };
    match Failure::stored(cx.store, request.key) {
        Err(fault) => Some(Stage::Done(vec![fault.into()])),
        Ok(Some(failure))
            if wanted == StoredFailures::All
                || failure.report.as_deref().is_some_and(is_complete) =>
        {
            let excused = cx.realizer.excuse(request, &failure);
            excused.or_else(|| Some(Stage::Done(vec![Realized::Failed(failure.into())])))
        }
        Ok(_) => stage,
    }
}

/// A test without `results` has no report, but its notes keep the log of each try.
fn was_retried(view: View, realized: &Realized) -> bool {
    let Realized::Passed(pass) = realized else { return false };
    let notes = view.cx.store.dir(pass.own.as_ref().map_or(pass.hit.notes, |own| own.notes));
    notes
        .ok()
        .flatten()
        .is_some_and(|notes| notes.0.contains_key(&Name::fixed(&format!("{LOG}.1"))))
}

fn warn_of_unmatched(view: View, id: NodeId, patterns: &[&str]) {
    let named = patterns.iter().take(MOST_PATTERNS).map(|pattern| format!("`{pattern}`"));
    let named = Vec::from_iter(named).join(", ");
    let more = match patterns.len() {
        0 => return,
        1..=MOST_PATTERNS => String::new(),
        all => format!(" and {} more", all - MOST_PATTERNS),
    };
    view.cx.events.warn(format!(
        "no case of `{}` matches the `xfail` of {named}{more}; correct or remove the entry, or \
         narrow it with `when`",
        view.graph[id].label()
    ));
}
