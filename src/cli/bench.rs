//! `frit bench`.

use super::build::{self, Args};
use super::options::Common;
use super::{Result, output};
use crate::recipe::Kind;
use crate::results::diff::describe_rounds;

pub(super) fn run(common: &Common, args: &Args) -> Result {
    let (session, run) = build::bring_up_to_date(common, args, Kind::Bench)?;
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
