//! Runs the step with a git source at one commit, and judges what came of it.

use foldhash::HashMap;
use serde::Serialize;

use super::search::Mark;
use crate::model::error::{Error, Result};
use crate::model::event::Status;
use crate::model::fault::{Blame, Fault};
use crate::plan::{self, Target};
use crate::recipe::Kind;
use crate::results::CaseFilter;
use crate::schedule::{CellResult, Context, Goal, Options, Run};

/// How many commits are looked up for each one that is tried. A look-up costs a few requests.
const MOST_LOOKS: usize = 256;

pub(super) type Schedule<'a> = &'a dyn Fn(&Context, &[Target], Goal) -> Result<Run>;
/// Shows the run that ended the search early.
pub(super) type Close<'a> = &'a dyn Fn(&Run) -> Result;

#[derive(Clone, Serialize)]
pub(crate) struct Trial {
    pub(super) commit: String,
    #[serde(rename = "verdict")]
    pub(super) mark: Mark,
    pub(super) reason: Option<String>,
    /// How many builds ran for it.
    pub(crate) builds: usize,
}

pub(super) struct Trials<'a> {
    pub(super) schedule: Schedule<'a>,
    pub(super) close: Close<'a>,
    pub(super) cx: &'a Context<'a>,
    pub(super) targets: &'a [Target],
    /// The cells of the source that follow the commit.
    pub(super) moving: Vec<String>,
    pub(super) done: Vec<Trial>,
    /// For each commit that was looked up, how many builds it lacked.
    pub(super) lacking: HashMap<String, usize>,
}

impl Trials<'_> {
    /// The index of the first of `commits` that needs the fewest builds.
    pub(super) fn cheapest<'c>(
        &mut self,
        commits: impl Iterator<Item = (usize, &'c str)>,
    ) -> Result<Option<usize>> {
        let (mut best, mut looks) = (None, 0);
        for (at, commit) in commits {
            let lacking = match self.lacking.get(commit) {
                Some(lacking) => *lacking,
                None if looks < MOST_LOOKS => {
                    looks += 1;
                    self.look(commit)?
                }
                None => continue,
            };
            if best.is_none_or(|(_, fewest)| lacking < fewest) {
                best = Some((at, lacking));
            }
            if lacking == 0 {
                break;
            }
        }
        Ok(best.map(|(at, _)| at))
    }

    fn look(&mut self, commit: &str) -> Result<usize> {
        let run = self.at(commit, Goal::Look)?;
        let lacking = builds(&run).filter(|result| result.usable().is_none()).count();
        self.lacking.insert(commit.to_owned(), lacking);
        Ok(lacking)
    }

    pub(super) fn judge(&mut self, commit: &str) -> Result<Trial> {
        if let Some(trial) = self.done.iter().find(|trial| trial.commit == commit) {
            return Ok(trial.clone());
        }
        let run = self.at(commit, Goal::Results)?;
        if self.failed_for_another_reason(&run) {
            self.cx.events.note(format!("the bisection stopped at {commit}"));
            (self.close)(&run)?;
            return Err(Error::Shown(Blame::Machine));
        }
        let unplaced = run.results().find(|(_, _, result)| result.status == Status::Unplaced);
        if let Some((_, node, result)) = unplaced.filter(|_| self.done.is_empty()) {
            let (label, needs) = (node.label(), result.needs.join(", "));
            self.cx
                .events
                .warn(format!("`{label}` needs {needs}, so commits are judged without it"));
        }
        // The first trial is at `--bad`, where a pattern that matches nothing is a mistake.
        let unmatched = run.results().find(|(_, _, result)| result.lacks_match);
        if let Some((_, node, result)) = unmatched.filter(|_| self.done.is_empty()) {
            let Fault { message, help, .. } = CaseFilter(&result.partial).no_match();
            let text = format!("at --bad, {message} in `{}`", node.label());
            return Err(Fault { help, ..Fault::user(text) }.into());
        }
        let (mark, reason) = mark(&run);
        let has_run = |result: &&CellResult| {
            matches!(result.status, Status::Ran | Status::Failed) && !result.hits.is_empty()
        };
        let builds = builds(&run).filter(has_run).count();
        let detail = reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        self.cx.events.note(format!("{commit:.12} is {}{detail}", mark.as_str()));
        let trial = Trial { commit: commit.to_owned(), mark, reason, builds };
        self.done.push(trial.clone());
        Ok(trial)
    }

    fn at(&self, commit: &str, goal: Goal) -> Result<Run> {
        let revisions = self.moving.iter().map(|cell| (cell.clone(), commit.to_owned())).collect();
        let options = &Options { revisions, ..self.cx.options.clone() };
        let run = (self.schedule)(&Context { options, ..*self.cx }, self.targets, goal)?;
        if self.cx.events.is_interrupted() { Err(Fault::interrupted().into()) } else { Ok(run) }
    }

    /// A full disk or a cache that is down must not be blamed on a commit, nor stepped over.
    fn failed_for_another_reason(&self, run: &Run) -> bool {
        let is_excused = |node: &plan::Node, fault: &Fault| match fault.blame {
            Blame::Step => true,
            // A diff passes on the fault of a side, which is judged where it arose.
            _ if node.kind == Kind::Diff => true,
            Blame::User => self.moving.contains(&node.label()),
            _ => self.cx.options.no_build.is_match(&*node.name),
        };
        run.recipe_error.is_some()
            || run.faults.iter().any(|fault| fault.blame != Blame::Step)
            || run.results().any(|(_, node, result)| {
                result.fault.as_ref().is_some_and(|fault| !is_excused(node, fault))
            })
    }
}

fn builds(run: &Run) -> impl Iterator<Item = &CellResult> {
    run.results().filter(|(_, node, _)| node.kind == Kind::Build).map(|(_, _, result)| result)
}

/// A commit is bad only if the step's own script failed, or its gate tripped on complete results.
fn mark(run: &Run) -> (Mark, Option<String>) {
    let describe = |node: &plan::Node, result: &CellResult| {
        Some(format!("`{}` failed: {}", node.label(), result.fault.as_ref()?))
    };
    let own = run.selected.iter().find_map(|one| {
        let (node, result) = (&run.graph[one.node], run.cell(one.node)?);
        let is_judged = match node.kind {
            Kind::Diff => result.usable().is_some(),
            _ => !result.hits.is_empty() && !result.lacks_match,
        };
        describe(node, result).filter(|_| is_judged)
    });
    if own.is_some() {
        return (Mark::Bad, own);
    }
    let of_input = run.results().find_map(|(_, node, result)| describe(node, result));
    let partial = run.results().filter(|(_, _, result)| !result.partial.is_empty());
    let counts = partial.filter_map(|(_, _, result)| result.tests.as_ref());
    let has_run_none = counts.map(|it| it.counts.skipped == it.cases.len()).reduce(|a, b| a && b);
    let of_cases = (has_run_none == Some(true)).then(|| "the runner skipped its cases".to_owned());
    match of_input.or(run.faults.first().map(Fault::to_string)).or(of_cases) {
        None => (Mark::Good, None),
        reason => (Mark::Skipped, reason),
    }
}
