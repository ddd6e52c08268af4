//! `frit lock`.

use super::options::{Common, Running};
use super::session::{self, Session};
use super::{Result, output};
use crate::model::fault::Fault;
use crate::plan::Target;
use crate::recipe::{Kind, Project};
use crate::schedule::{Context, Goal, Run};
use crate::source;

const PINNED: [Kind; 3] = [Kind::Source, Kind::Packages, Kind::Fetch];

#[derive(clap::Args)]
pub(super) struct Args {
    /// Pin these steps anew, or with no name, all steps
    #[arg(long, value_name = "NAME", num_args = 0..)]
    update: Option<Vec<String>>,
}

pub(super) fn run(common: &Common, args: &Args) -> Result {
    if !common.set.is_empty() {
        return Err(Fault::user(
            "the lock is for the recipes as they are written, so --set cannot be used",
        )
        .into());
    }
    if common.locked && args.update.is_some() {
        return Err(Fault::user("--update would change the lock, and --locked forbids that").into());
    }
    let session = Session::open(common)?;
    let update = args.update.as_deref().map(|names| steps_to_update(&session.project, names));
    let pinning =
        source::Options { update: update.transpose()?.unwrap_or_default(), ..session.pinning() };
    let run = session.with_context(&session.options(&Running::default())?, pinning, |cx| {
        pin_all(&session, cx)
    })?;
    // Only `fetch` steps are in the run, and its "nothing to do" would belie the other new pins.
    if !common.json && run.blame().is_none() && run.settled().next().is_none() {
        output::tell("frit.lock is up to date\n");
        return Ok(());
    }
    session.close(&run)
}

fn steps_to_update(project: &Project, names: &[String]) -> Result<Vec<String>> {
    let pinned = project.steps().filter(|(_, step)| PINNED.contains(&step.kind));
    let pinned: Vec<String> = pinned.map(|(_, step)| step.name.to_string()).collect();
    let Some(unknown) = names.iter().find(|name| !pinned.contains(name)) else {
        return Ok(if names.is_empty() { pinned } else { names.to_vec() });
    };
    let fault = Fault::user(format!("no source, packages or fetch step is named `{unknown}`"));
    Err(match pinned.iter().min_by_key(|name| strsim::levenshtein(name, unknown)) {
        Some(nearest) => fault.help(format!("the nearest is `{nearest}`")).into(),
        None => fault.into(),
    })
}

/// Looking at a source pins it, and downloads nothing. A `fetch` step has to run, and so has a
/// step that lists an axis of a source.
fn pin_all(session: &Session, cx: &Context) -> Result<Run> {
    let looked = session.schedule(
        cx,
        &session::targets(&[], &[Kind::Source, Kind::Packages])?,
        Goal::Look,
    )?;
    if looked.blame().is_some() {
        return Ok(looked);
    }
    let mut targets = vec![Target::Kind(Kind::Fetch)];
    for blocked in &looked.blocked {
        targets.push(Target::parse(&blocked.label())?);
    }
    let run = session.schedule(cx, &targets, Goal::Results)?;
    if run.blame().is_some() || session.common.locked {
        return Ok(run);
    }
    // A cell that did not get as far as its key may have a pin that looks unused.
    if run.blocked.is_empty() && run.settled().all(|(_, _, settled)| settled.usable().is_some()) {
        match cx.sources.prune_lock()? {
            0 => {}
            1 => output::tell("removed 1 unused pin\n"),
            count => output::tell(&format!("removed {count} unused pins\n")),
        }
    } else {
        cx.events.warn("some `fetch` cells cannot run on this host, so unused pins are kept");
    }
    Ok(run)
}
