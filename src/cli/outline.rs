//! The cells that some references mean, for the commands that only describe a project.

use super::options::{Common, Running};
use super::session::{self, Session};
use super::{Result, output};
use crate::plan::{Blocked, Graph, Planner, Selected, Target};
use crate::recipe::Kind;
use crate::results::printable;
use crate::schedule::Goal;

#[derive(clap::Args)]
pub(super) struct OutlineArgs {
    /// NAME[:axis=value,...] [default: every step]
    #[arg(value_name = "REFERENCE")]
    references: Vec<String>,
    /// Take every step of this kind
    #[arg(long, value_parser = kind, conflicts_with = "references")]
    kind: Vec<Kind>,
    /// Run the steps that list the values of axes, if they are not cached
    #[arg(long)]
    discover: bool,
}

pub(super) struct Outline {
    pub(super) graph: Graph,
    pub(super) selected: Vec<Selected>,
    /// Cells whose axes are not known. There are none after `--discover`.
    pub(super) blocked: Vec<Blocked>,
}

impl Outline {
    pub(super) fn of(common: &Common, args: &OutlineArgs) -> Result<Self> {
        let kinds = if args.kind.is_empty() { &Kind::ALL[..] } else { &args.kind };
        let targets = session::whole_targets(&args.references, kinds)?;
        if args.discover {
            return Self::discover(common, &targets);
        }
        let project = session::project(common)?;
        let mut planner = Planner::new(&project)?;
        let progress = planner.advance(&targets)?;
        let graph = planner.into_graph();
        for blocked in &progress.blocked {
            let (cells, lister) = (blocked.label(), graph.label(&blocked.on));
            let line = format!("the cells of `{cells}` are not known until `{lister}` has run");
            output::tell(&format!("note: {}\n", printable(&line)));
        }
        if !progress.blocked.is_empty() {
            output::tell("  help: `--discover` runs the steps that list axes\n");
        }
        Ok(Self { graph, selected: progress.selected, blocked: progress.blocked })
    }

    fn discover(common: &Common, targets: &[Target]) -> Result<Self> {
        let session = Session::open(common)?;
        let options = session.options(&Running::default())?;
        let run = session.with_context(&options, session.pinning(), |cx| {
            session.schedule(cx, targets, Goal::Lists)
        })?;
        if run.blame().is_some() {
            session.close(&run)?;
        }
        Ok(Self { graph: run.graph, selected: run.selected, blocked: run.blocked })
    }
}

fn kind(text: &str) -> std::result::Result<Kind, String> {
    let found = Kind::ALL.into_iter().find(|kind| kind.as_str() == text);
    found.ok_or_else(|| format!("the kinds are {}", Kind::ALL.map(Kind::as_str).join(", ")))
}
