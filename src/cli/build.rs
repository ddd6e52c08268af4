//! `frit build`, and what `test`, `bench` and `diff` share with it.

use std::path::PathBuf;

use super::Result;
use super::job::OutcomesFile;
use super::options::{Common, Running};
use super::reports::Reports;
use super::session::{self, Session};
use crate::history::MAIN_SERIES;
use crate::outputs::Copies;
use crate::plan::Target;
use crate::recipe::Kind;
use crate::runs::Findings;
use crate::schedule::{Context, Goal, Run};

/// How a command comes to its run.
pub(super) type Drive<'a> = &'a dyn Fn(&Session, &Context, &[Target], Goal) -> Result<Run>;

#[derive(clap::Args)]
pub(super) struct Args {
    /// NAME[:axis=value,...][/sub/path] [default: every step of this kind]
    #[arg(value_name = "REFERENCE")]
    pub(super) references: Vec<String>,
    /// Copy the output here, with a folder for each cell if there are several
    #[arg(long, value_name = "PATH")]
    out: Option<PathBuf>,
    #[command(flatten)]
    pub(super) running: Running,
    #[command(flatten)]
    reports: Reports,
    /// Push the outcomes, failures too, for `frit report --run-id`
    #[arg(long, value_name = "ID")]
    run_id: Option<String>,
    /// Write the outcomes, failures too, for `frit report --from`
    #[arg(long, value_name = "FILE")]
    outcomes: Option<PathBuf>,
    /// Keep history and shared caches under this name, such as pr-1234
    #[arg(long, value_name = "NAME", env = "FRIT_SERIES", default_value = MAIN_SERIES)]
    pub(super) series: String,
}

pub(super) fn run(common: &Common, args: &Args) -> Result {
    run_with(common, args, Kind::Build, &Session::schedule)
}

pub(super) fn run_with(common: &Common, args: &Args, kind: Kind, drive: Drive) -> Result {
    let (session, run) = run_to_outcomes(common, args, kind, drive)?;
    let closed = session.close(&run);
    // The process is about to end, and freeing a large graph piece by piece would only delay that.
    std::mem::forget((run, session.project));
    closed
}

pub(super) fn bring_up_to_date(common: &Common, args: &Args, kind: Kind) -> Result<(Session, Run)> {
    run_to_outcomes(common, args, kind, &Session::schedule)
}

fn run_to_outcomes(
    common: &Common,
    args: &Args,
    kind: Kind,
    drive: Drive,
) -> Result<(Session, Run)> {
    args.reports.check(&[args.out.as_deref(), args.outcomes.as_deref()])?;
    let file = args.outcomes.as_deref().map(OutcomesFile::begin).transpose()?;
    let (mut session, run) = open_and_run(common, args, kind, drive)
        .inspect_err(|error| file.iter().for_each(|file| file.write_error(error)))?;
    session.outcomes_file = file;
    Ok((session, run))
}

fn open_and_run(common: &Common, args: &Args, kind: Kind, drive: Drive) -> Result<(Session, Run)> {
    let (out, all) = (args.out.as_deref(), args.references.is_empty());
    let (session, copies) = Session::open_with(common, |store, project| {
        let are_wanted = kind != Kind::Test || out.is_some();
        Ok(are_wanted.then(|| Copies::open(store, project, out, all)).transpose()?)
    })?;
    let mut session = session.reporting(&args.reports, args.run_id.as_deref())?;
    session.series = Some(args.series.clone()).filter(|series| series != MAIN_SERIES);
    let run =
        run_steps(&session, args, kind, copies, drive).inspect_err(|it| session.share_error(it))?;
    Ok((session, run))
}

fn run_steps(
    session: &Session,
    args: &Args,
    kind: Kind,
    copies: Option<Copies>,
    drive: Drive,
) -> Result<Run> {
    let targets = session::targets(&args.references, &[kind])?;
    if copies.is_none() {
        session::refuse_paths(&args.references)?;
    }
    session.with_context(&session.options(&args.running)?, session.pinning(), |cx| {
        let mut run = match copies {
            Some(copies) => deliver(session, cx, &targets, copies, drive)?,
            None => drive(session, cx, &targets, Goal::Results)?,
        };
        // Before the history has this run, which must not be compared with itself.
        let findings =
            session.findings.get_or_init(|| Findings::compared(cx, &run, &session.common.set));
        let recorded = crate::runs::add_to_history(cx, &run, findings, &args.series, false);
        run.faults.extend(recorded.err());
        if run.blame().is_none() {
            warn_of_nothing_done(cx, &run, args, kind);
        }
        Ok(run)
    })
}

fn warn_of_nothing_done(cx: &Context, run: &Run, args: &Args, kind: Kind) {
    let has = |kind| run.results().any(|(_, node, _)| node.kind == kind);
    if args.references.is_empty() && run.selected.is_empty() {
        cx.events.warn(format!("the project has no {kind} step"));
    } else if kind != Kind::Build && !has(kind) {
        cx.events.warn(format!("no {kind} is among the steps that were named"));
    }
    // The variable is meant for every command of a job.
    let is_typed = args.series != std::env::var("FRIT_SERIES").unwrap_or(MAIN_SERIES.into());
    let shares = run.results().any(|(_, node, _)| node.has_shared_caches());
    if is_typed && !shares && ![Kind::Test, Kind::Bench, Kind::Diff].into_iter().any(has) {
        cx.events.warn("--series has no effect: only tests, benches and diffs go into the history");
    }
}

/// Runs the targets, and copies their outputs.
fn deliver(
    session: &Session,
    cx: &Context,
    targets: &[Target],
    copies: Copies,
    drive: Drive,
) -> Result<Run> {
    let goal = Goal::Bytes(&|node, path, part| copies.is_due(node, path, part));
    let mut run = drive(session, cx, targets, goal)?;
    if !cx.events.is_interrupted() {
        let copied = copies.write(cx.store, &run, cx.events);
        run.faults.extend(copied.err());
    }
    Ok(run)
}
