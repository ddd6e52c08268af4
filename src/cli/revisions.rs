//! `frit bench --revisions`.

use std::num::NonZeroUsize;

use serde::Serialize;

use super::options::Common;
use super::session::{self, Session};
use super::{Error, Result, build, output};
use crate::bisect::{Range, moving_cells};
use crate::history::{Filter, History};
use crate::model::event::Status;
use crate::model::fault::{Blame, Fault};
use crate::plan::Target;
use crate::recipe::Kind;
use crate::results::printable;
use crate::runs::{Findings, Outcomes, add_to_history, pull_history};
use crate::schedule::{Context, Goal, Options};
use crate::source::{self, Ancestor};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum State {
    Measured,
    /// An earlier run has measured it, or found that it cannot be.
    Known,
    Gap,
}

pub(super) fn run(
    common: &Common,
    args: &build::Args,
    range: &Range,
    source: &str,
    every: NonZeroUsize,
) -> Result {
    let session = Session::open(common)?;
    session::refuse_paths(&args.references)?;
    let targets = &session::targets(&args.references, &[Kind::Bench])?;
    let pinning = source::Options { write_lock: false, ..session.pinning() };
    let done = session.with_context(&session.options(&args.running)?, pinning, |cx| {
        let schedule =
            |cx: &Context, targets: &[_], goal: Goal| session.schedule(cx, targets, goal);
        let named = if args.references.is_empty() {
            "the benches".into()
        } else {
            args.references.join(" ")
        };
        let (url, moving) = moving_cells(cx, &schedule, targets, &named, source)?;
        let (commits, is_known) =
            (range.commits(cx, &url, every)?, known(&session, cx, targets, &args.series)?);
        let mut done = Vec::new();
        for (index, Ancestor { commit, subject, .. }) in commits.iter().enumerate() {
            let state = if !cx.options.rerun && is_known(commit) {
                State::Known
            } else {
                cx.events.note(format!(
                    "{} of {}: {commit:.12} {}",
                    index + 1,
                    commits.len(),
                    printable(subject)
                ));
                let revisions = moving.iter().map(|cell| (cell.clone(), commit.clone())).collect();
                let options = &Options { revisions, ..cx.options.clone() };
                measure(&session, &Context { options, ..*cx }, targets, &args.series)?
            };
            done.push((commit.clone(), state));
        }
        Ok(done)
    })?;
    let count = |state| done.iter().filter(|(_, it)| *it == state).count();
    let (measured, known, gaps) = (count(State::Measured), count(State::Known), count(State::Gap));
    output::tell(&format!(
        "commits measured: {measured}; in the history already: {known}; gaps: {gaps}\n"
    ));
    if common.json {
        let each = done
            .iter()
            .map(|(commit, status)| serde_json::json!({ "commit": commit, "status": status }));
        output::document(gaps == 0, &serde_json::json!({ "revisions": Vec::from_iter(each) }))?;
    }
    if gaps > 0 { Err(Error::Shown(Blame::Step)) } else { Ok(()) }
}

/// Tells whether the history has a commit for every cell that this machine, or the farm, can measure.
fn known(
    session: &Session,
    cx: &Context,
    targets: &[Target],
    series: &str,
) -> Result<impl Fn(&str) -> bool + use<>> {
    let looked = session.schedule(cx, targets, Goal::Look)?;
    let is_placed = |id| looked.cell(id).is_none_or(|result| result.status != Status::Unplaced);
    let nodes =
        looked.selected.iter().filter(|one| is_placed(one.node)).map(|one| &looked.graph[one.node]);
    let cells =
        Vec::from_iter(nodes.filter(|node| node.kind == Kind::Bench).map(|node| node.label()));
    if cells.is_empty() {
        return Err(
            Fault::user("--revisions: no bench that can run here is among the steps").into()
        );
    }
    let history = History::open(cx.store, &cx.project.name)?;
    pull_history(&history, cx.caches, cx.events)?;
    let machines = Vec::from_iter(cx.farm.is_none().then(|| cx.host.name.clone()));
    let entries = history.entries(&Filter {
        series: vec![series.to_owned()],
        machines,
        ..Filter::default()
    })?;
    let sets = cx.project.sets.iter().cloned().collect();
    let alike = entries.into_iter().filter(|entry| entry.tested.set == sets && !entry.is_dirty());
    let known = foldhash::HashSet::from_iter(
        alike.filter_map(|it| Some((it.cell.label(&it.step), it.commit?.id))),
    );
    Ok(move |commit: &str| {
        cells.iter().all(|cell| known.contains(&(cell.clone(), commit.to_owned())))
    })
}

/// Only a step's own failure is a gap. Any other ends the command, which can then be run again.
fn measure(session: &Session, cx: &Context, targets: &[Target], series: &str) -> Result<State> {
    let run = session.schedule(cx, targets, Goal::Results)?;
    if cx.events.is_interrupted() {
        return Err(Fault::interrupted().into());
    }
    let findings = Findings::of(&run, cx.project, &cx.project.sets, cx.events);
    add_to_history(cx, &run, &findings, series, true)?;
    let faults = run.results().filter_map(|(.., it)| it.fault.as_ref()).chain(&run.faults);
    if run.recipe_error.is_some() || faults.into_iter().any(|fault| fault.blame != Blame::Step) {
        session.close(&run)?;
    }
    if run.blame().is_none() {
        return Ok(State::Measured);
    }
    output::tell(&crate::report::closing(&Outcomes::of(&run, cx.events, cx.store)));
    Ok(State::Gap)
}
