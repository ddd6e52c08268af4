//! Adds a run's measurements and test results to the history.

use std::cell::LazyCell;

use super::findings::Findings;
use super::shared_history::push_history;
use crate::history::{Commit, Entry, History, MAIN_SERIES, Tested, Time};
use crate::model::event::Status;
use crate::model::fault::Result;
use crate::model::tree;
use crate::plan::{Node, NodeId, Work};
use crate::recipe::{Kind, Origin};
use crate::results::diff::{Samples, samples};
use crate::schedule::{CellResult, Context, Run};
use crate::source::{self, Revision};

/// Adds the run's entries to the history, and with `--push` sends the cache those that it lacks.
pub(crate) fn add_to_history(cx: &Context, run: &Run, findings: &Findings, series: &str) -> Result {
    let (ids, entries): (Vec<_>, Vec<_>) = entries(cx, run, findings, series)?.into_iter().unzip();
    if entries.is_empty() && !(cx.options.push && History::exists(cx.store)) {
        return Ok(());
    }
    let history = History::open(cx.store, &cx.project.name)?;
    let lists = ids.iter().zip(&entries).filter_map(|(id, entry)| {
        Some((findings.tests.get(id)?.list.as_deref()?, !entry.incremental))
    });
    history.add_case_lists(lists)?;
    history.add(&entries)?;
    if cx.options.push && !cx.events.is_interrupted() {
        push_history(&history, cx.caches)?;
    }
    Ok(())
}

fn entries(
    cx: &Context,
    run: &Run,
    findings: &Findings,
    series: &str,
) -> Result<Vec<(NodeId, Entry)>> {
    let has_run = |result: &CellResult| result.status == Status::Ran || result.span.is_some();
    let tests = run.results().filter(|(_, node, it)| node.kind == Kind::Test && has_run(it));
    // Equal test cells run once, and the result is that of each.
    let tested: foldhash::HashSet<_> = tests.filter_map(|(_, _, result)| result.key).collect();
    let own_commit = LazyCell::new(|| {
        let known = findings.tested.checked_out.clone();
        known.unwrap_or_else(|| source::checked_out(&cx.project.dir, cx.events)).map(commit)
    });
    let (date, mut entries) = (Time::now(), Vec::new());
    for (id, node, result) in run.results() {
        let Some(machine) = result.host() else { continue };
        let test = findings.tests.get(&id).filter(|test| {
            // A cached pass after a failure, as after a revert, ends that failure.
            let is_news = test.is_news && series == MAIN_SERIES;
            result.partial.is_empty()
                && (is_news || result.key.is_some_and(|it| tested.contains(&it)))
        });
        let benchmarks = match node.kind {
            Kind::Bench if result.status == Status::Ran => measurements(cx, node, result)?,
            Kind::Test if test.is_some() => Vec::new(),
            _ => continue,
        };
        let entry = Entry {
            date,
            series: series.to_owned(),
            machine: machine.to_owned(),
            step: node.name.to_string(),
            cell: node.cell.clone(),
            commit: source_commit(run, id).or_else(|| Option::clone(&own_commit)),
            tested: Tested::clone(&findings.tested_by(id)),
            key: result.key,
            seconds: result.seconds,
            incremental: result.tainted,
            benchmarks,
            test: test.map(|test| test.result.clone()),
        };
        entries.push((id, entry));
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
