//! Brings all of frit.lock up to date.

use crate::model::error::Result;
use crate::model::fault::Fault;
use crate::plan::Target;
use crate::recipe::{Kind, Project};
use crate::schedule::{Context, Goal, Run};
use crate::source::without_passwords;

const PINNED: [Kind; 3] = [Kind::Source, Kind::Packages, Kind::Fetch];

/// Checks that `names` are steps with pins, included steps or included repositories. No name means
/// all steps with pins.
pub(crate) fn steps_to_update(project: &Project, names: &[String]) -> Result<Vec<String>> {
    let pinned = project.steps().filter(|(_, step)| PINNED.contains(&step.kind));
    let pinned: Vec<String> = pinned.map(|(_, step)| step.name.to_string()).collect();
    let names = Vec::from_iter(names.iter().map(|name| without_passwords(name)));
    let repositories = Vec::from_iter(project.commits.iter().map(|copy| &copy.shown_url));
    let is_included =
        |name: &String| repositories.contains(&name) || project.home_of(name).is_some();
    let Some(unknown) = names.iter().find(|name| !pinned.contains(name) && !is_included(name))
    else {
        return Ok(if names.is_empty() { pinned } else { names });
    };
    let fault = Fault::user(format!("no source, packages or fetch step is named `{unknown}`"));
    Err(
        match pinned
            .iter()
            .chain(repositories)
            .min_by_key(|name| strsim::levenshtein(name, unknown))
        {
            Some(nearest) => fault.help(format!("the nearest is `{nearest}`")).into(),
            None => fault.into(),
        },
    )
}

/// Pins every step, and with `prune` removes the pins that nothing uses.
///
/// Looking at a source pins it, and downloads nothing. A `fetch` step has to run, and so has a
/// step that lists an axis of a source.
pub(crate) fn pin_all(
    cx: &Context,
    prune: bool,
    schedule: impl Fn(&[Target], Goal) -> Result<Run>,
) -> Result<Run> {
    let looked = schedule(&[Kind::Source, Kind::Packages].map(Target::Kind), Goal::Look)?;
    if looked.blame().is_some() {
        return Ok(looked);
    }
    let mut targets = vec![Target::Kind(Kind::Fetch)];
    for blocked in &looked.blocked {
        targets.push(Target::parse(&blocked.label())?);
    }
    let run = schedule(&targets, Goal::Results)?;
    if run.blame().is_some() || !prune {
        return Ok(run);
    }
    // A cell that did not get as far as its key may have a pin that looks unused.
    if run.blocked.is_empty() && run.results().all(|(_, _, result)| result.usable().is_some()) {
        match cx.sources.lock().prune()? {
            0 => {}
            1 => cx.events.note("removed 1 unused pin"),
            count => cx.events.note(format!("removed {count} unused pins")),
        }
    } else {
        cx.events.warn("some `fetch` cells cannot run on this host, so unused pins are kept");
    }
    Ok(run)
}
