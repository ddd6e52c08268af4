//! Finds the commit that a cell's result is filed under in the history.

use std::cell::{OnceCell, RefCell};

use foldhash::HashMap;

use super::findings::Findings;
use crate::history::{Commit, Time};
use crate::plan::{NodeId, Work};
use crate::recipe::Origin;
use crate::schedule::{Context, Run};
use crate::source::{self, Lineage, Revision};

/// Git is asked once about each commit, and only when there is an entry to make.
pub(super) struct Commits<'a> {
    cx: &'a Context<'a>,
    run: &'a Run,
    findings: &'a Findings,
    of_project: OnceCell<Option<Commit>>,
    of_sources: RefCell<HashMap<NodeId, Option<Commit>>>,
}

impl<'a> Commits<'a> {
    pub(super) fn new(cx: &'a Context<'a>, run: &'a Run, findings: &'a Findings) -> Self {
        Self { cx, run, findings, of_project: OnceCell::new(), of_sources: RefCell::default() }
    }

    /// That of the source that `revision` names, or else the newest among all inputs, or else the
    /// project's own. A source that this run has moved to a commit comes first.
    pub(super) fn of(&self, id: NodeId) -> Option<Commit> {
        let graph = &self.run.graph;
        let named = if let Work::Script(script) = &graph[id].work { script.revision } else { None };
        let is_moved =
            |source: &NodeId| self.cx.options.revisions.contains_key(&graph[*source].label());
        let all = graph.closure([id]);
        let sources = all.iter().copied().find(is_moved).or(named).map_or(all, |only| vec![only]);
        let commits = sources.into_iter().filter_map(|source| {
            self.of_sources
                .borrow_mut()
                .entry(source)
                .or_insert_with(|| self.of_source(source))
                .clone()
        });
        let newest = commits.max_by_key(|commit| (commit.dirty, commit.date, commit.rank));
        newest.or_else(|| self.of_project.get_or_init(|| self.checked_out()).clone())
    }

    fn of_source(&self, id: NodeId) -> Option<Commit> {
        let node = &self.run.graph[id];
        let Work::Source(source) = &node.work else { return None };
        let Origin::Git { url, written, reference, .. } = &source.origin else { return None };
        let revision = self.run.cell(id)?.revision.clone()?;
        let lineage = self.cx.sources.lineage(url, &revision.commit);
        let name = written.trim_end_matches('/').rsplit(['/', '@']).next().unwrap_or_default();
        // With patches, an axis may choose more than the commit.
        let axes = node.cell.iter().filter(|_| source.patches.is_empty());
        let variables = self.cx.project.sets.iter().filter(|(_, value)| value == reference);
        Some(Commit {
            repository: Some(name.trim_end_matches(".git").to_owned()),
            axes: axes.map(|(axis, _)| axis.to_owned()).collect(),
            variables: variables.map(|(name, _)| name.clone()).collect(),
            ..commit(revision, lineage)
        })
    }

    fn checked_out(&self) -> Option<Commit> {
        let Context { project, events, .. } = self.cx;
        let known = self.findings.tested.checked_out.clone();
        let revision = known.unwrap_or_else(|| source::checked_out(&project.dir, events))?;
        let lineage = Lineage::in_checkout(&project.dir, &revision.commit, events);
        Some(commit(revision, lineage))
    }
}

fn commit(Revision { commit, dirty, time }: Revision, Lineage { rank, base }: Lineage) -> Commit {
    let (date, (repository, axes, variables)) = (Time::from_seconds(time), Default::default());
    Commit { id: commit, date, dirty, repository, axes, variables, rank, base }
}
