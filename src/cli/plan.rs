//! `frit plan`.

use super::options::Common;
use super::session::{self, Session};
use super::{Error, Result, output};
use crate::model::event::Status;
use crate::recipe::Kind;
use crate::report::describe_fault;
use crate::results::printable;
use crate::runs::CellOutcome;

#[derive(clap::Args)]
pub(super) struct Args {
    /// NAME[:axis=value,...] [default: every build, test, bench and diff]
    #[arg(value_name = "REFERENCE")]
    references: Vec<String>,
}

pub(super) fn run(common: &Common, args: &Args) -> Result {
    let session = Session::open(common)?;
    let targets = session::whole_targets(
        &args.references,
        &[Kind::Build, Kind::Test, Kind::Bench, Kind::Diff],
    )?;
    let mut run = session.look(&targets, |_, run| Ok(run))?;
    if let Some(error) = run.recipe_error.take() {
        return Err(error.into());
    }
    let outcomes = session.outcomes(&run);
    if common.json {
        output::json(&outcomes)?;
    } else {
        output::data(|out| {
            outcomes.steps.iter().try_for_each(|entry| writeln!(out, "{}", printable(&line(entry))))
        })?;
    }
    outcomes.errors.iter().for_each(|fault| output::tell(&describe_fault(fault)));
    let known: usize =
        [Status::Cached, Status::Fetched, Status::Ran].map(|it| outcomes.count(it)).iter().sum();
    output::tell(&format!("{} to run, {known} up to date\n", outcomes.count(Status::Pending)));
    run.blame().map_or(Ok(()), |blame| Err(Error::Shown(blame)))
}

fn line(entry: &CellOutcome) -> String {
    let (word, note) = match (entry.status, &entry.because) {
        (Status::Pending, Some(input)) => ("may run", format!("  (after {input})")),
        (Status::Pending, None) => ("will run", String::new()),
        (Status::Ran, _) => ("read", String::new()),
        (Status::Fetched, _) => ("in cache", String::new()),
        (Status::Unplaced, _) => ("unplaced", format!("  (needs {})", entry.needs.join(", "))),
        (status, _) => {
            (status.as_str(), entry.error.iter().map(|fault| format!("  ({fault})")).collect())
        }
    };
    format!("{word:<9} {:<9} {}{note}", entry.kind, entry.label())
}
