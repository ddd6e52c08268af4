//! `frit report`.

use std::path::PathBuf;

use super::history::{FilterArgs, warn_of_unmatched};
use super::options::Common;
use super::past::Loaded;
use super::reports::{self, Reports};
use super::session::{self, Session};
use super::{Error, Result, job, output};
use crate::history::{Filter, History};
use crate::model::event::Status;
use crate::model::fault::Fault;
use crate::plan::{Graph, Planner, Selected, Target};
use crate::recipe::{Cell, Kind};
use crate::report::{self, Preference};
use crate::runs::{CaseLists, Outcomes, SavedRuns, pull_history};

const DEFAULT_PAGE: &str = "frit-out/report.html";

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("merged").args(["run_id", "from"]).multiple(true))]
pub(super) struct Args {
    /// The cells to show; when merging jobs, those that some job should have reported
    #[arg(value_name = "REFERENCE")]
    references: Vec<String>,
    /// The HTML file [default: frit-out/report.html; when merging jobs, none]
    #[arg(long, value_name = "PATH")]
    out: Option<PathBuf>,
    /// Plot one line, which takes the first of these values that a revision has
    #[arg(long, value_name = "AXIS=VALUE,...")]
    prefer: Option<Preference>,
    /// Hold geometric means against this commit, tag or branch [default: the oldest in `main`]
    #[arg(long, value_name = "REV")]
    reference: Option<String>,
    /// Merge the outcomes that jobs pushed under this id [default: show the last runs here]
    #[arg(long, value_name = "ID")]
    run_id: Option<String>,
    /// Merge the files that jobs wrote with --outcomes
    #[arg(long, value_name = "FILE", num_args = 1..)]
    from: Vec<PathBuf>,
    /// Fail if no job could run some cell
    #[arg(long, requires = "merged")]
    require_all: bool,
    #[command(flatten)]
    reports: Reports,
    #[command(flatten, next_help_heading = "The history in the page")]
    history: FilterArgs,
}

pub(super) fn run(common: &Common, args: &Args) -> Result {
    args.reports.check(&[args.out.as_deref()])?;
    for input in &args.from {
        args.reports.check(&[args.out.as_deref(), Some(input)])?;
    }
    let session = Session::open(common)?;
    match args.run_id.is_some() || !args.from.is_empty() {
        true => of_jobs(&session, args),
        false => of_last_runs(&session, args),
    }
}

/// Only shows what happened, so a failed test does not fail it.
fn of_last_runs(session: &Session, args: &Args) -> Result {
    let Session { project, store, events, .. } = session;
    let filter = args.history.filter(&args.references)?;
    let outcomes = SavedRuns::of(store, &project.dir).latest(events, &filter.series, |entry| {
        let mut named = filter.references.iter();
        (project.has_cell(&entry.name, &entry.cell)
            || entry.unlisted && project.step_named(&entry.name).is_ok())
            && (named.len() == 0 || named.any(|it| it.selects(&entry.name, &entry.cell)))
    });
    let page = args.out.clone().unwrap_or_else(|| project.dir.join(DEFAULT_PAGE));
    write(session, args, &outcomes, Some((page, filter)))
}

fn of_jobs(session: &Session, args: &Args) -> Result {
    if args.out.is_none()
        && (args.prefer.is_some() || args.reference.is_some() || !args.history.is_empty())
    {
        let flag = if args.from.is_empty() { "--run-id" } else { "--from" };
        output::warn(&format!(
            "the options of the page have no effect with {flag}, unless --out names one"
        ));
    }
    let mut outcomes = merged(session, args)?;
    let unplaced = outcomes.count(Status::Unplaced);
    if args.require_all && unplaced > 0 {
        let text = format!("no job could run {unplaced} of the cells, and --require-all was given");
        outcomes.fail(Fault::machine(text));
    }
    write(session, args, &outcomes, args.out.clone().zip(Some(args.history.filter(&[])?)))?;
    job::annotate(&outcomes, None);
    output::tell(&report::closing(&outcomes));
    outcomes.merged_blame().map_or(Ok(()), |blame| Err(Error::Shown(blame)))
}

fn write(
    session: &Session,
    args: &Args,
    outcomes: &Outcomes,
    page: Option<(PathBuf, Filter)>,
) -> Result {
    args.reports.write(outcomes)?;
    if let Some((path, filter)) = page {
        reports::replace(&path, html(session, args, outcomes, filter)?.as_bytes())?;
        output::tell(&format!("wrote {}\n", path.display()));
    }
    if session.common.json {
        output::json(outcomes)?;
    }
    Ok(())
}

fn html(session: &Session, args: &Args, outcomes: &Outcomes, filter: Filter) -> Result<String> {
    let Session { project, store, events, .. } = session;
    let history = History::open(store, &project.name)?;
    let caches = session.caches(false)?;
    pull_history(&history, &caches, events)?;
    let past = Loaded::read(session, &history, filter.clone(), args.reference.as_deref())?;
    let entries = &past.entries;
    if entries.is_empty() && outcomes.steps.is_empty() {
        events.warn("there is nothing to report; run `frit test`, `frit diff` or `frit bench`");
    }
    let cells = outcomes.steps.iter().map(|it| (&*it.name, &it.cell));
    warn_of_unmatched(
        &args.references,
        &filter,
        cells.chain(entries.iter().map(|it| (&*it.step, &it.cell))),
    );
    if let Some(Preference { axis, .. }) = &args.prefer
        && !entries.iter().any(|entry| entry.cell.get(axis).is_some())
    {
        events.warn(format!("--prefer: nothing in the history has the axis `{axis}`"));
    }
    let past = past.for_page(project, &CaseLists::new(&history, &caches));
    Ok(report::html(&project.name, outcomes, &past, args.prefer.as_ref()))
}

fn merged(session: &Session, args: &Args) -> Result<Outcomes> {
    let mut jobs = Outcomes::from_files(&args.from)?;
    let targets = session::whole_targets(&args.references, &[Kind::Test])?;
    let expected = expected_cells(session, &targets)?;
    if let Some(run_id) = &args.run_id {
        // Last, so that no unsigned file replaces a result that a trusted job has signed.
        jobs.extend(pushed(session, run_id)?);
    }
    Ok(Outcomes::merge(jobs, expected))
}

fn pushed(session: &Session, run_id: &str) -> Result<Vec<Outcomes>> {
    let caches = session.caches(false)?;
    if caches.is_empty() {
        let fault = Fault::user("--run-id needs the cache that the jobs pushed to");
        return Err(fault.help("give `--cache`").into());
    }
    let jobs = Outcomes::pull(&caches, &session.project.name, run_id)?;
    if jobs.is_empty() {
        session.events.warn(format!(
            "no trusted job has reported under `{run_id}`; check `--cache` and `--trust`"
        ));
    }
    Ok(jobs)
}

/// The cells that the targets mean. Sources are read only if one of them lists an axis.
fn expected_cells(session: &Session, targets: &[Target]) -> Result<Vec<(String, Cell, Kind)>> {
    let describe = |graph: &Graph, selected: &[Selected]| {
        let nodes = selected.iter().map(|one| &graph[one.node]);
        nodes.map(|node| (node.name.to_string(), node.cell.clone(), node.kind)).collect::<Vec<_>>()
    };
    let mut planner = Planner::new(&session.project)?;
    let planned = planner.advance(targets)?;
    if planned.waiting_for.is_empty() {
        return Ok(describe(planner.graph(), &planned.selected));
    }
    session.look(targets, |_, run| {
        let unknown = run.blocked.iter().map(|it| (it.name.to_string(), it.cell.clone(), it.kind));
        Ok(describe(&run.graph, &run.selected).into_iter().chain(unknown).collect())
    })
}
