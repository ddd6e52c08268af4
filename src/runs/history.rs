//! Adds a run's measurements, test results and diffs to the history.

use super::commits::Commits;
use super::findings::Findings;
use super::shared_history::push_history;
use crate::history::{DiffResult, DiffTotal, Entry, History, MAIN_SERIES, Tested, Time};
use crate::model::event::Status;
use crate::model::fault::Result;
use crate::model::tree;
use crate::plan::{Node, NodeId, Work};
use crate::recipe::Kind;
use crate::results::Labels;
use crate::results::diff::{Samples, Summary, Totals, samples};
use crate::schedule::{CellResult, Context, Run};

/// Adds the run's entries to the history, and with `--push` sends the cache those that it lacks.
/// With `marks_gaps`, a bench that failed, or whose inputs did, gets an entry too.
pub(crate) fn add_to_history(
    cx: &Context,
    run: &Run,
    findings: &Findings,
    series: &str,
    marks_gaps: bool,
) -> Result {
    let is_kept = |kind| matches!(kind, Kind::Test | Kind::Bench | Kind::Diff);
    let adds = run.results().any(|(_, node, _)| is_kept(node.kind));
    if !(adds || cx.options.push && History::exists(cx.store)) {
        return Ok(());
    }
    let history = &History::open(cx.store, &cx.project.name)?;
    let has_run = |result: &CellResult| result.status == Status::Ran || result.span.is_some();
    let tests = run.results().filter(|(_, node, it)| node.kind == Kind::Test && has_run(it));
    let tested = tests.filter_map(|(_, _, result)| result.key).collect();
    let commits = Commits::new(cx, run, findings);
    let recorder =
        Recorder { cx, run, findings, history, series, date: Time::now(), commits, tested };
    let (mut entries, mut lists) = (Vec::new(), Vec::new());
    for (id, node, result) in run.results() {
        let entry = match (node.kind, &result.summary) {
            (Kind::Test, _) => recorder.test(id, result)?,
            (Kind::Bench, _) => recorder.bench(id, result, marks_gaps)?,
            (Kind::Diff, Some(summary)) if summary.failed.is_empty() => {
                recorder.diff(id, result, summary)?
            }
            _ => None,
        };
        let Some(entry) = entry else { continue };
        lists.extend(
            findings.tests.get(&id).and_then(|it| Some((it.list.as_deref()?, !entry.incremental))),
        );
        entries.push(entry);
    }
    if !entries.is_empty() {
        history.add_case_lists(lists.into_iter())?;
        history.add(&entries)?;
    }
    if cx.options.push && !cx.events.is_interrupted() {
        push_history(history, cx.caches)?;
    }
    Ok(())
}

struct Recorder<'a> {
    cx: &'a Context<'a>,
    run: &'a Run,
    findings: &'a Findings,
    history: &'a History,
    series: &'a str,
    date: Time,
    commits: Commits<'a>,
    /// The keys of the tests that ran. Equal cells run once, and the result is that of each.
    tested: foldhash::HashSet<crate::model::digest::Digest>,
}

impl Recorder<'_> {
    /// Without its commit, which takes git to find.
    fn entry(&self, id: NodeId, result: &CellResult) -> Entry {
        let node = &self.run.graph[id];
        Entry {
            date: self.date,
            series: self.series.to_owned(),
            machine: result.host().unwrap_or(&self.cx.host.name).to_owned(),
            step: node.name.to_string(),
            cell: node.cell.clone(),
            commit: None,
            tested: Tested {
                set: self.cx.project.sets.iter().cloned().collect(),
                ..Tested::clone(&self.findings.tested_by(id))
            },
            key: result.key,
            seconds: result.seconds,
            incremental: result.tainted,
            benchmarks: Vec::new(),
            test: None,
            diff: None,
            gap: None,
        }
    }

    /// A cached result counts only if it is news, as a pass is after a revert.
    fn test(&self, id: NodeId, result: &CellResult) -> Result<Option<Entry>> {
        let Some(finding) = self.findings.tests.get(&id).filter(|_| result.partial.is_empty())
        else {
            return Ok(None);
        };
        let entry = Entry { test: Some(finding.result.clone()), ..self.entry(id, result) };
        let is_due = result.key.is_some_and(|key| self.tested.contains(&key))
            || match self.series {
                MAIN_SERIES => finding.is_news,
                _ => self.history.last_like(&entry)?.is_some_and(|last| last.key != entry.key),
            };
        Ok(is_due.then(|| Entry { commit: self.commits.of(id), ..entry }))
    }

    fn bench(&self, id: NodeId, result: &CellResult, marks_gaps: bool) -> Result<Option<Entry>> {
        let mut entry = self.entry(id, result);
        match result.status {
            Status::Ran => entry.benchmarks = measurements(self.cx, &self.run.graph[id], result)?,
            Status::Failed | Status::Skipped if marks_gaps => {
                entry.gap = cause_of_gap(self.run, id)
            }
            _ => {}
        }
        let is_due = result.status == Status::Ran || entry.gap.is_some();
        Ok(is_due.then(|| Entry { commit: self.commits.of(id), ..entry }))
    }

    /// A diff that was cached counts too, unless its last entry says the same of the same commits.
    fn diff(&self, id: NodeId, result: &CellResult, summary: &Summary) -> Result<Option<Entry>> {
        let Work::Diff(diff) = &self.run.graph[id].work else { return Ok(None) };
        let mut entry = self.entry(id, result);
        if self
            .history
            .last_like(&entry)?
            .is_some_and(|last| (last.key, &last.tested) == (entry.key, &entry.tested))
        {
            return Ok(None);
        }
        let head = diff.partitions.iter().find_map(|it| *it.heads.first()?);
        let base = diff.partitions.iter().find_map(|it| it.base);
        entry.commit = head.and_then(|head| self.commits.of(head));
        let base_commit = base.and_then(|base| self.commits.of(base)).map(|commit| commit.id);

        let no_group = &Labels::default();
        let overall = summary.totals_by_head.iter().map(|(head, totals)| (head, no_group, totals));
        let groups = summary.comparisons.iter().filter(|it| !it.group.is_empty());
        let all = overall.chain(groups.map(|it| (&it.head, &it.group, &it.totals)));
        let totals =
            all.flat_map(|(head, group, totals)| diff_totals(head, group, totals)).collect();
        let axis = summary.subject.axis.clone();
        entry.diff = Some(DiffResult { ok: result.fault.is_none(), axis, base_commit, totals });
        Ok(Some(entry))
    }
}

fn diff_totals<'a>(
    head: &'a str,
    group: &'a Labels,
    totals: &'a Totals,
) -> impl Iterator<Item = DiffTotal> {
    totals.iter().filter(|(_, total)| total.compared() > 0).map(|(metric, total)| DiffTotal {
        head: head.to_owned(),
        group: group.clone(),
        metric: metric.clone(),
        scale: total.scale.clone(),
        sum: total.geomean.is_none().then(|| total.head.to_f64()),
        ratio: total.change().map(|change| change + 1.0).filter(|ratio| ratio.is_finite()),
        differing: total
            .details
            .filter(|details| details.listed > 0)
            .map(|details| details.differing),
    })
}

/// Returns `None` unless the commit is to blame. A fault of the machine says nothing of it.
fn cause_of_gap(run: &Run, mut id: NodeId) -> Option<String> {
    while let Some(input) = run.cell(id)?.because {
        id = input;
    }
    let fault =
        run.cell(id)?.fault.as_ref().filter(|it| it.blame == crate::model::fault::Blame::Step)?;
    Some(format!("`{}` failed: {}", run.graph[id].label(), fault.message.lines().next()?))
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
