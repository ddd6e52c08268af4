//! `frit compdb`.

use std::path::PathBuf;

use super::options::{Common, Running};
use super::session::Session;
use super::{Result, output, step_sandbox};
use crate::compdb;

#[derive(clap::Args)]
pub(super) struct Args {
    /// NAME[:axis=value,...]
    reference: String,
    /// Write the database to this file, and not to standard output
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    running: Running,
}

pub(super) fn run(common: &Common, args: &Args) -> Result {
    let session = Session::open(common)?;
    let commands =
        session.with_context(&session.options(&args.running)?, session.pinning(), |cx| {
            let (run, id, job) = step_sandbox::prepare(&session, cx, &args.reference, 0)?;
            Ok(compdb::make(cx, &run.graph, id, job)?)
        })?;
    let text = format!("{:#}\n", serde_json::json!(commands));
    match &args.out {
        Some(file) => Ok(fs_err::write(file, text)?),
        None => Ok(output::print(&text)?),
    }
}
