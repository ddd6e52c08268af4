//! What is known of a run beyond its results: what it tested, and how it differs from earlier runs.

use std::sync::Arc;

use foldhash::HashMap;

use super::baseline::Baselines;
use super::outcomes::{Outcomes, counts_of};
use super::tested::{self, TestedByCell};
use super::triage::{Subject, Triage, failing};
use crate::history::{CaseList, History, TestResult, Tested};
use crate::model::digest::Digest;
use crate::model::event::{Events, Status};
use crate::model::fault::Result;
use crate::plan::NodeId;
use crate::recipe::{Kind, Project};
use crate::results::Outcome;
use crate::schedule::{CellResult, Context, Run};

pub(crate) struct Findings {
    pub(super) tested: TestedByCell,
    /// For each test cell that has a result.
    pub(super) tests: HashMap<NodeId, TestFinding>,
}

pub(super) struct TestFinding {
    pub(super) result: TestResult,
    /// Its encoded [`CaseList`].
    pub(super) list: Option<Vec<u8>>,
    /// The cell's last result in `main` says something else.
    pub(super) is_news: bool,
    triage: Option<Arc<Triage>>,
}

impl Findings {
    /// Only what was tested.
    pub(crate) fn of(
        run: &Run,
        project: &Project,
        set: &[(String, String)],
        events: &Events,
    ) -> Self {
        Self { tested: tested::of_run(run, project, set, events), tests: HashMap::default() }
    }

    /// A history that cannot be read costs only a warning.
    pub(crate) fn compared(cx: &Context, run: &Run, set: &[(String, String)]) -> Self {
        let mut findings = Self::of(run, cx.project, set, cx.events);
        let tests =
            run.results().filter(|(_, node, it)| node.kind == Kind::Test && it.host().is_some());
        findings.tests = tests.map(|(id, _, result)| (id, TestFinding::of(result))).collect();
        if !findings.tests.is_empty()
            && !cx.events.is_interrupted()
            && let Err(fault) = findings.compare(cx, run)
        {
            cx.events.warn(format!("new failures cannot be told from old ones: {fault}"));
        }
        findings
    }

    fn compare(&mut self, cx: &Context, run: &Run) -> Result {
        let cells = Vec::from_iter(run.results().filter(|(id, ..)| self.tests.contains_key(id)));
        let wanted = Vec::from_iter(cells.iter().map(|(_, node, it)| (node.label(), failing(it))));
        // A run with nothing to do, or with only some cases that pass, stays off the network.
        let asks_caches = cells.iter().any(|(.., it)| {
            it.fault.is_some() || it.status != Status::Cached && it.partial.is_empty()
        });
        let history = History::open(cx.store, &cx.project.name)?;
        let baselines = Baselines::read(&history, cx.caches, asks_caches, &wanted)?;
        for (&(id, _, result), (label, _)) in cells.iter().zip(&wanted) {
            let tested = self.tested_by(id);
            let finding = self.tests.get_mut(&id).expect("the cells were chosen so");
            let subject = Subject { label, result, test: &finding.result, tested: &tested };
            finding.triage = Some(subject.triage(&baselines).into());
            finding.is_news = baselines.of(label).next().is_some_and(|(_, last)| {
                let now = &finding.result;
                last.ok != now.ok || last.list.is_some() && last.list != now.list
            });
        }
        Ok(())
    }

    pub(super) fn tested_by(&self, id: NodeId) -> Arc<Tested> {
        self.tested.cells.get(id.index()).cloned().flatten().unwrap_or_default()
    }

    /// `outcomes` are those of `run`.
    pub(crate) fn add_to(&self, outcomes: &mut Outcomes, run: &Run) {
        outcomes.tested = self.tested.whole.clone();
        for (entry, (id, ..)) in outcomes.steps.iter_mut().zip(run.results()) {
            entry.tested = self.tested.cells.get(id.index()).cloned().flatten();
            entry.triage = self.tests.get(&id).and_then(|finding| finding.triage.clone());
        }
    }
}

impl TestFinding {
    fn of(result: &CellResult) -> Self {
        let cases = result.tests.iter().flat_map(|judged| &judged.cases);
        let notable = cases.filter(|case| {
            matches!(case.outcome, Outcome::Failed | Outcome::Flaky | Outcome::Xpass)
        });
        let whole = result.tests.as_ref().filter(|it| it.is_whole && result.partial.is_empty());
        let list = whole.map(|judged| CaseList::of(judged).encode());
        let result = TestResult {
            ok: result.usable().is_some(),
            counts: counts_of(result),
            cases: notable.map(|case| (case.name.clone(), case.outcome)).collect(),
            cut_short: result.is_cut_short(),
            list: list.as_deref().map(Digest::of),
        };
        Self { result, list, is_news: false, triage: None }
    }
}
