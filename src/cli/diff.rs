//! `frit diff`.

use super::build::{self, Args};
use super::options::Common;
use super::{Result, output};
use crate::recipe::Kind;
use crate::results::printable;

pub(super) fn run(common: &Common, args: &Args) -> Result {
    let (session, run) = build::bring_up_to_date(common, args, Kind::Diff)?;
    for one in run.selected.iter().filter(|_| !common.json) {
        if let Some(summary) = run.cell(one.node).and_then(|settled| settled.summary.as_ref()) {
            let label = run.graph[one.node].label();
            output::print(&format!("{}\n{}", printable(&label), summary.to_terminal()))?;
        }
    }
    session.close(&run)
}
