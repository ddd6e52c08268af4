//! `frit lock`.

use super::options::{Common, Running};
use super::session::Session;
use super::{Result, output};
use crate::model::fault::Fault;
use crate::pinning::{pin_all, steps_to_update};
use crate::source;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Pin these steps anew, or with no name, all steps
    #[arg(long, value_name = "NAME", num_args = 0..)]
    update: Option<Vec<String>>,
}

pub(super) fn run(common: &Common, args: &Args) -> Result {
    if !common.set.is_empty() {
        let text = "the lock is for the recipes as they are written, so --set cannot be used";
        return Err(Fault::user(text).into());
    }
    if common.locked && args.update.is_some() {
        return Err(Fault::user("--update would change the lock, and --locked forbids that").into());
    }
    let session = Session::open(common)?;
    let update = args.update.as_deref().map(|names| steps_to_update(&session.project, names));
    let pinning =
        source::Options { update: update.transpose()?.unwrap_or_default(), ..session.pinning() };
    let run = session.with_context(&session.options(&Running::default())?, pinning, |cx| {
        pin_all(cx, !common.locked, |targets, goal| session.schedule(cx, targets, goal))
    })?;
    // Only `fetch` steps are in the run, and its "nothing to do" would be wrong if other pins are new.
    if !common.json && run.blame().is_none() && run.results().next().is_none() {
        output::tell("frit.lock is up to date\n");
        return Ok(());
    }
    session.close(&run)
}
