//! `frit build` and `frit test`.

use std::path::PathBuf;

use super::copies::Copies;
use super::options::{Common, Running};
use super::reports::Reports;
use super::session::{self, Session};
use super::{Result, recording};
use crate::plan::Target;
use crate::recipe::Kind;
use crate::schedule::{Context, Goal, Run};

#[derive(clap::Args)]
pub(super) struct Args {
    /// NAME[:axis=value,...][/sub/path] [default: every step of this kind]
    #[arg(value_name = "REFERENCE")]
    references: Vec<String>,
    /// Copy the output here, with a folder for each cell if there are several
    #[arg(long, value_name = "PATH")]
    out: Option<PathBuf>,
    #[command(flatten)]
    running: Running,
    #[command(flatten)]
    reports: Reports,
    /// Push the outcomes, failures too, for `frit report --run-id`
    #[arg(long, value_name = "ID")]
    run_id: Option<String>,
    /// File measurements and test results under this name in the history, such as pr-1234
    #[arg(long, value_name = "NAME", env = "FRIT_SERIES", default_value = "main")]
    series: String,
}

pub(super) fn run(common: &Common, args: &Args, kind: Kind) -> Result {
    let session = open(common, args)?;
    let run = bring_up_to_date(&session, args, kind)?;
    let closed = session.close(&run);
    // The process is about to end, and freeing a large graph piece by piece would only delay that.
    std::mem::forget((run, session.project));
    closed
}

pub(super) fn open(common: &Common, args: &Args) -> Result<Session> {
    Session::open(common)?.reporting(&args.reports, args.run_id.as_deref())
}

pub(super) fn bring_up_to_date(session: &Session, args: &Args, kind: Kind) -> Result<Run> {
    let targets = session::targets(&args.references, &[kind])?;
    session.with_context(&session.options(&args.running)?, session.pinning(), |cx| {
        let mut run = deliver(session, cx, &targets, args, kind)?;
        let recorded = recording::record(cx, &run, &args.series);
        run.faults.extend(recorded.err());
        Ok(run)
    })
}

/// Runs the targets, and copies the outputs that are wanted.
fn deliver(
    session: &Session,
    cx: &Context,
    targets: &[Target],
    args: &Args,
    kind: Kind,
) -> Result<Run> {
    if kind == Kind::Test && args.out.is_none() {
        return session.schedule(cx, targets, Goal::Results);
    }
    let copies =
        Copies::open(cx.store, &cx.project.dir, args.out.as_deref(), args.references.is_empty())?;
    let mut run = session.schedule(
        cx,
        targets,
        Goal::Bytes(&|node, path, part| copies.is_due(node, path, part)),
    )?;
    if !cx.events.is_interrupted() {
        let copied = copies.write(&run);
        run.faults.extend(copied.err());
    }
    Ok(run)
}
