//! `frit build` and `frit test`.

use std::path::PathBuf;

use super::Result;
use super::copies::Copies;
use super::options::{Common, Running};
use super::reports::Reports;
use super::session::{self, Session};
use crate::recipe::Kind;
use crate::schedule::{Goal, Run};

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
}

pub(super) fn run(common: &Common, args: &Args, kind: Kind) -> Result {
    let session = open(common, args)?;
    let run = bring_up_to_date(&session, args, kind)?;
    session.close(&run)
}

pub(super) fn open(common: &Common, args: &Args) -> Result<Session> {
    Session::open(common)?.reporting(&args.reports, args.run_id.as_deref())
}

pub(super) fn bring_up_to_date(session: &Session, args: &Args, kind: Kind) -> Result<Run> {
    let targets = session::targets(&args.references, &[kind])?;
    session.with_context(&session.options(&args.running)?, session.pinning(), |cx| {
        if kind == Kind::Test && args.out.is_none() {
            return session.schedule(cx, &targets, Goal::Results);
        }
        let copies = Copies::open(cx.store, &cx.project.dir, args.out.as_deref())?;
        let mut run = session.schedule(
            cx,
            &targets,
            Goal::Bytes(&|node, path, part| copies.is_due(node, path, part)),
        )?;
        if !cx.events.is_interrupted() {
            let copied = copies.write(&run);
            run.faults.extend(copied.err());
        }
        Ok(run)
    })
}
