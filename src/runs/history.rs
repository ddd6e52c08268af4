//! Adds a run's measurements and test results to the history.

use std::cell::LazyCell;

use super::outcomes::counts_of;
use super::shared_history::push_history;
use crate::history::{Commit, Entry, History, TestResult, Time};
use crate::model::event::Status;
use crate::model::fault::Result;
use crate::model::tree;
use crate::plan::{Node, NodeId, Work};
use crate::recipe::{Kind, Origin};
use crate::results::Outcome;
use crate::results::diff::{Samples, samples};
use crate::schedule::{CellResult, Context, Run};
use crate::source::{self, Revision};

/// Adds the run's entries to the history, and with `--push` sends the cache those that it lacks.
pub(crate) fn add_to_history(cx: &Context, run: &Run, series: &str) -> Result {
    let entries = entries(cx, run, series)?;
    if entries.is_empty() && !(cx.options.push && History::exists(cx.store)) {
        return Ok(());
    }
    let history = History::open(cx.store, &cx.project.name)?;
    history.add(&entries)?;
    if cx.options.push && !cx.events.is_interrupted() {
        push_history(&history, cx.caches)?;
    }
    Ok(())
}

fn entries(cx: &Context, run: &Run, series: &str) -> Result<Vec<Entry>> {
    let has_run = |result: &CellResult| result.status == Status::Ran || result.span.is_some();
    let tests = run.results().filter(|(_, node, it)| node.kind == Kind::Test && has_run(it));
    // Equal test cells run once, and the result is that of each.
    let tested: foldhash::HashSet<_> = tests.filter_map(|(_, _, result)| result.key).collect();
    let own_commit = LazyCell::new(|| source::checked_out(&cx.project.dir, cx.events).map(commit));
    let (date, mut entries) = (Time::now(), Vec::new());
    for (id, node, result) in run.results() {
        let Some(machine) = result.host() else { continue };
        let (benchmarks, test) = match node.kind {
            Kind::Bench if result.status == Status::Ran => (measurements(cx, node, result)?, None),
            Kind::Test if result.key.is_some_and(|key| tested.contains(&key)) => {
                (Vec::new(), Some(test_result(result)))
            }
            _ => continue,
        };
        entries.push(Entry {
            date,
            series: series.to_owned(),
            machine: machine.to_owned(),
            step: node.name.to_string(),
            cell: node.cell.clone(),
            commit: source_commit(run, id).or_else(|| Option::clone(&own_commit)),
            key: result.key,
            seconds: result.seconds,
            incremental: result.tainted,
            benchmarks,
            test,
        });
    }
    Ok(entries)
}

fn measurements(cx: &Context, node: &Node, result: &CellResult) -> Result<Vec<Samples>> {
    let Some(hit) = result.hits.first() else { return Ok(Vec::new()) };
    // A worker's output is still in the cache.
    let whole = tree::Node::Dir(hit.output);
    if !cx.store.holds(&whole)? {
        cx.caches.fetch(hit, &whole, &node.label())?;
    }
    let format = cx.project.format_of(&node.name);
    Ok(samples(&crate::schedule::measured(node, hit.output).read(cx.store, format)?))
}

fn test_result(result: &CellResult) -> TestResult {
    let cases = result.tests.iter().flat_map(|judged| &judged.cases);
    let notable = cases
        .filter(|case| matches!(case.outcome, Outcome::Failed | Outcome::Flaky | Outcome::Xpass));
    TestResult {
        ok: result.usable().is_some(),
        counts: counts_of(result),
        cases: notable.map(|case| (case.name.clone(), case.outcome)).collect(),
    }
}

/// The commit of the source that `revision` names. Without that key, the newest among all inputs.
fn source_commit(run: &Run, id: NodeId) -> Option<Commit> {
    let of_source = |id: NodeId| {
        let node = &run.graph[id];
        let Work::Source(source) = &node.work else { return None };
        let Origin::Git { written, .. } = &source.origin else { return None };
        let name = written.trim_end_matches('/').rsplit(['/', '@']).next().unwrap_or_default();
        // With patches, an axis may choose more than the commit.
        let axes = node.cell.iter().filter(|_| source.patches.is_empty());
        Some(Commit {
            repository: Some(name.trim_end_matches(".git").to_owned()),
            axes: axes.map(|(axis, _)| axis.to_owned()).collect(),
            ..commit(run.cell(id)?.revision.clone()?)
        })
    };
    let Work::Script(script) = &run.graph[id].work else { return None };
    let sources = script.revision.map_or_else(|| run.graph.closure([id]), |named| vec![named]);
    sources.into_iter().filter_map(of_source).max_by_key(|commit| (commit.dirty, commit.date))
}

fn commit(Revision { commit, dirty, time }: Revision) -> Commit {
    Commit { id: commit, date: Time::from_seconds(time), dirty, repository: None, axes: Vec::new() }
}
