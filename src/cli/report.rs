//! `frit report`.

use super::options::Common;
use super::reports::{self, Reports};
use super::session::{self, Session};
use super::{Error, Result, output};
use crate::fault::Fault;
use crate::plan::{Graph, Planner, Selected, Target};
use crate::recipe::{Cell, Kind};
use crate::report::{self, Outcomes};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The cells that some job should have reported [default: every test]
    #[arg(value_name = "REFERENCE")]
    references: Vec<String>,
    /// Merge the outcomes that jobs pushed under this id
    #[arg(long, value_name = "ID", required = true)]
    run_id: String,
    /// Fail if no job could run some cell
    #[arg(long)]
    require_all: bool,
    #[command(flatten)]
    reports: Reports,
}

pub(super) fn run(common: &Common, args: &Args) -> Result {
    let session = Session::open(common)?;
    let mut outcomes = merged(&session, &args.references, &args.run_id)?;
    let unplaced = outcomes.count(crate::event::Status::Unplaced);
    if args.require_all && unplaced > 0 {
        outcomes.fail(Fault::machine(format!(
            "no job could run {unplaced} of the cells, and --require-all was given"
        )));
    }
    args.reports.write(&outcomes, &[])?;
    if common.json {
        output::json(&outcomes)?;
    }
    output::tell(&report::closing(&outcomes));
    outcomes.merged_blame().map_or(Ok(()), |blame| Err(Error::Shown(blame)))
}

fn merged(session: &Session, references: &[String], run_id: &str) -> Result<Outcomes> {
    let expected = expected_cells(session, &session::targets(references, &[Kind::Test])?)?;
    let caches = session.caches(false)?;
    if caches.is_empty() {
        return Err(Fault::user("--run-id needs the cache that the jobs pushed to")
            .help("give `--cache`")
            .into());
    }
    let parts = caches.collection(&reports::collection(&session.project.name, run_id))?;
    if parts.is_empty() {
        session.events.warn(format!(
            "no trusted job has reported under `{run_id}`; check `--cache` and `--trust`"
        ));
    }
    let jobs = parts
        .iter()
        .map(|part| Outcomes::from_part(part))
        .collect::<std::result::Result<_, _>>()?;
    Ok(Outcomes::merge(jobs, expected.into_iter()))
}

/// Sources are looked at only if an axis is listed by one.
fn expected_cells(session: &Session, targets: &[Target]) -> Result<Vec<(String, Cell, Kind)>> {
    let describe = |graph: &Graph, selected: &[Selected]| {
        let nodes = selected.iter().map(|one| &graph[one.node]);
        nodes.map(|node| (node.name.to_string(), node.cell.clone(), node.kind)).collect::<Vec<_>>()
    };
    let mut planner = Planner::new(&session.project)?;
    let planned = planner.advance(targets)?;
    if planned.waiting_for.is_empty() {
        return Ok(describe(planner.graph(), &planned.selected));
    }
    session.look(targets, |_, run| {
        let unknown = run
            .blocked
            .iter()
            .map(|blocked| (blocked.name.to_string(), blocked.cell.clone(), blocked.kind));
        Ok(describe(&run.graph, &run.selected).into_iter().chain(unknown).collect())
    })
}
