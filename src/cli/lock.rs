//! `frit lock`.

use super::options::{Common, Running};
use super::session::{self, Session};
use super::{Result, output, unused_flags};
use crate::model::fault::Fault;
use crate::pinning::{pin_all, steps_to_update};
use crate::recipe::Kind;
use crate::schedule::Goal;
use crate::source::{self, without_passwords};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Pin these steps or included repositories anew, or with no name, all
    #[arg(long, value_name = "NAME", num_args = 0..)]
    update: Option<Vec<String>>,
}

/// Opens the project, with the includes moved that `update` names by their URL or by one of their steps.
fn open(common: &Common, update: Option<&[String]>) -> Result<Session> {
    let Some(names) = update else { return Session::open(common) };
    let mut urls: Vec<String> = names.iter().map(|name| without_passwords(name)).collect();
    // A URL or a path moves its include even if the old commit can no longer be read.
    if names.iter().any(|name| !name.contains(['/', ':'])) {
        let project = session::project(common)?;
        urls.extend(names.iter().filter_map(|name| Some(project.home_of(name)?.through.clone())));
    }
    Session::open_updating(common, &|include| {
        names.is_empty() || urls.contains(&without_passwords(&include.written))
    })
}

pub(super) fn run(common: &Common, args: &Args) -> Result {
    if common.locked && args.update.is_some() {
        return Err(Fault::user("--update would change the lock, and --locked forbids that").into());
    }
    let mut session = open(common, args.update.as_deref())?;
    // The lock is for the recipes as they are written.
    session.channels.clear();
    let update = args.update.as_deref().map(|names| steps_to_update(&session.project, names));
    let pinning =
        source::Options { update: update.transpose()?.unwrap_or_default(), ..session.pinning() };
    let run = session.with_context(&session.options(&Running::default())?, pinning, |cx| {
        pin_all(cx, !common.locked, |targets, goal| {
            let run = session.schedule(cx, targets, goal)?;
            if matches!(goal, Goal::Look) {
                // The look is at sources alone, and every `fetch` step has a pin.
                let project = &session.project;
                let is_source = |name: &&String| {
                    project.step_named(name).is_ok_and(|id| project.step(id).kind == Kind::Source)
                        && project.home_of(name).is_none()
                };
                let named = args.update.iter().flatten().filter(is_source);
                session.warn_once(unused_flags::of_update(&run, named));
            }
            Ok(run)
        })
    })?;
    // Only `fetch` steps are in the run, and its "nothing to do" would be wrong if other pins are new.
    if !common.json && run.blame().is_none() && run.results().next().is_none() {
        output::tell("frit.lock is up to date\n");
        return Ok(());
    }
    session.close(&run)
}
