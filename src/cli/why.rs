//! `frit why`.

use super::options::{Common, Running};
use super::session::{self, Session};
use super::{Error, Result, output};
use crate::explain::{Location, explain};
use crate::model::fault::Fault;
use crate::report::describe_fault;
use crate::schedule::{self, Goal};
use crate::source;

#[derive(clap::Args)]
pub(super) struct Args {
    /// NAME[:axis=value,...]
    #[arg(value_name = "REFERENCE", required = true)]
    references: Vec<String>,
    /// Compare with a result from there [default: the newest of either]
    #[arg(long, value_name = "PLACE")]
    against: Option<Location>,
    /// Cut no list short
    #[arg(long)]
    all: bool,
    /// Answer for a run with --incremental
    #[arg(long)]
    incremental: bool,
    /// Answer for a run with --emulate
    #[arg(long)]
    emulate: bool,
}

pub(super) fn run(common: &Common, args: &Args) -> Result {
    let session = Session::open(common)?;
    let targets = session::whole_targets(&args.references, &[])?;
    let running =
        Running { incremental: args.incremental, emulate: args.emulate, ..Running::default() };
    let options = schedule::Options { explain: true, ..session.options(&running)? };
    let pinning = source::Options { write_lock: false, ..session.pinning() };
    session.with_context(&options, pinning, |cx| {
        if args.against == Some(Location::Cache) && cx.caches.is_empty() {
            let fault = Fault::user("there is no cache to compare with");
            return Err(fault.help("name one with `--cache URL`").into());
        }
        let mut run = session.schedule(cx, &targets, Goal::Look)?;
        if let Some(error) = run.recipe_error.take() {
            return Err(error.into());
        }
        if cx.events.is_interrupted() {
            return Err(Fault::interrupted().into());
        }
        let steps = explain(cx, &run, args.against)?;
        session.progress.clear();
        // A step that fails is an answer; only a look that itself went wrong is an error.
        let blame = run.faults.iter().map(|fault| fault.blame).max();
        if common.json {
            let body = serde_json::json!({ "steps": steps });
            output::document(blame.is_none(), &body)?;
        } else {
            output::print(&steps.iter().map(|step| step.to_text(args.all)).collect::<String>())?;
        }
        run.faults.iter().for_each(|fault| output::tell(&describe_fault(fault)));
        blame.map_or(Ok(()), |blame| Err(Error::Shown(blame)))
    })
}
