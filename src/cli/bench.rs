//! `frit bench`.

use std::num::NonZeroUsize;

use super::build;
use super::options::Common;
use super::{Result, output};
use crate::bisect::Range;
use crate::recipe::Kind;
use crate::results::diff::describe_rounds;

#[derive(clap::Args)]
#[group(id = "bench")]
pub(super) struct Args {
    #[command(flatten)]
    steps: build::Args,
    /// Measure each of these commits of --source into the history, unless it is there already
    #[arg(long, value_name = "OLD..NEW", requires = "source", conflicts_with_all = ["out", "junit", "markdown", "trace", "run_id", "outcomes", "fail_fast"])]
    revisions: Option<Range>,
    /// The git source whose commits are measured: NAME[:axis=value,...]
    #[arg(long, value_name = "NAME", requires = "revisions")]
    source: Option<String>,
    /// Measure only one commit in N
    #[arg(long, value_name = "N", requires = "revisions")]
    every: Option<NonZeroUsize>,
}

pub(super) fn run(common: &Common, args: &Args) -> Result {
    if let Some((range, source)) = args.revisions.as_ref().zip(args.source.as_deref()) {
        return super::revisions::run(
            common,
            &args.steps,
            range,
            source,
            args.every.unwrap_or(NonZeroUsize::MIN),
        );
    }
    let (session, run) = build::bring_up_to_date(common, &args.steps, Kind::Bench)?;
    for (_, node, settled) in run.results().filter(|_| !common.json) {
        if let (Kind::Bench, Some(measured), Some(host)) =
            (node.kind, settled.usable(), settled.host())
        {
            let rounds = crate::schedule::measured(node, measured)
                .read(&session.store, session.project.format_of(&node.name))?;
            if let Some(warning) = rounds.iter().find_map(|round| round.warning.as_ref()) {
                session.events.warn(warning.to_string());
            }
            output::print(&describe_rounds(&format!("{}, on {host}", node.label()), &rounds))?;
        }
    }
    session.close(&run)
}
