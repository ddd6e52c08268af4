//! `frit publish`.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::options::{Common, Running};
use super::session::{self, Session};
use super::{Error, Result, output};
use crate::cache::{ChannelCell, ChannelName, Piece, Publication};
use crate::model::fault::{Blame, Fault};
use crate::model::tree::TreePath;
use crate::plan::{self, Edge, Input, NodeId, Target, Work};
use crate::recipe::{Kind, Origin};
use crate::schedule::{Context, Goal, Run, Settled};
use crate::source;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The channel to move
    #[arg(value_name = "CHANNEL", id = "name")]
    channel: ChannelName,
    /// What to publish. A test among them is not published, but must pass first
    #[arg(value_name = "REFERENCE", required = true)]
    references: Vec<String>,
    /// First move this source to its newest commit or version
    #[arg(long, value_name = "SOURCE")]
    update: Vec<String>,
    /// Do it again and again, starting this often, such as 2h
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    every: Option<Duration>,
    #[command(flatten)]
    running: Running,
}

pub(super) fn run(common: &Common, args: &Args) -> Result {
    if args.channel.number.is_some() {
        return Err(Fault::user("entries are numbered in turn; leave the `@` part out").into());
    }
    let mut session = Session::open(common)?;
    let Some(every) = args.every else { return publish(&session, args) };
    let mut began = Instant::now();
    let mut outcome = match publish(&session, args) {
        // A mistake in the call will not go away, but one in a later commit may.
        Err(Error::Fault(fault)) if fault.blame == Blame::User => return Err(fault.into()),
        Err(error @ Error::Recipe(_)) => return Err(error),
        outcome => outcome,
    };
    loop {
        if let Err(error) = outcome {
            super::show(error, common.json);
        }
        while began.elapsed() < every && !session.events.is_interrupted() {
            std::thread::sleep(Duration::from_millis(100));
        }
        if session.events.is_interrupted() {
            return Err(Error::Shown(Blame::Interrupt));
        }
        began = Instant::now();
        outcome = session.reopen().and_then(|()| publish(&session, args));
    }
}

fn publish(session: &Session, args: &Args) -> Result {
    for name in &args.update {
        session.project.step_named(name)?;
    }
    let mut targets = session::targets(&args.references, &[])?;
    if targets.iter_mut().any(|target| !target.take_sub_path().is_empty()) {
        return Err(Fault::user("whole steps are published; leave the sub-path out").into());
    }
    let options = session.options(&Running { push: true, ..args.running.clone() })?;
    let pinning = source::Options { update: args.update.clone(), ..session.pinning() };
    session.with_context(&options, pinning, |cx| {
        let run = build(session, cx, targets)?;
        if run.blame().is_some() {
            let closed = session.close(&run);
            output::tell(&format!("the channel `{}` stays where it was\n", args.channel));
            return closed;
        }
        let (number, is_new) = cx.caches.publish(&args.channel.name, publication(cx, &run)?)?;
        session.close(&run)?;
        let entry = ChannelName { number: Some(number), ..args.channel.clone() };
        output::tell(&if is_new {
            format!("published {entry}\n")
        } else {
            format!("{entry} is up to date\n")
        });
        if !session.common.json {
            output::print(&format!("{entry}\n"))?;
        }
        Ok(())
    })
}

/// Builds the targets and their runtimes. The first pass only looks, so that uncommitted sources
/// are refused before anything is built from them.
fn build(session: &Session, cx: &Context, mut targets: Vec<Target>) -> Result<Run> {
    let mut added = BTreeSet::new();
    let mut goal = Goal::Look;
    loop {
        let run = session.schedule(cx, &targets, goal)?;
        refuse_uncommitted(cx, &run)?;
        let before = targets.len();
        for id in runtimes(&run) {
            if added.insert(run.graph[id].label()) {
                targets.push(Target::parse(&run.graph[id].label())?);
            }
        }
        if matches!(goal, Goal::Results) && (targets.len() == before || run.blame().is_some()) {
            return Ok(run);
        }
        goal = Goal::Results;
    }
}

/// The cells in the runtimes of those selected, unless no host here can make the latter.
fn runtimes(run: &Run) -> BTreeSet<NodeId> {
    let placed = |id: &NodeId| {
        run.cell(*id).is_some_and(|cell| cell.needs.is_empty() || cell.usable().is_some())
    };
    let selected = run.selected.iter().map(|selected| selected.node).filter(placed);
    let layers = selected.flat_map(|id| run.graph[id].runtime());
    layers.flat_map(Input::edges).map(|edge| edge.node).collect()
}

fn refuse_uncommitted(cx: &Context, run: &Run) -> Result {
    for (_, node, settled) in run.settled() {
        let Work::Source(source) = &node.work else { continue };
        let what = match (&source.origin, settled.usable()) {
            _ if settled.revision.as_ref().is_some_and(|revision| revision.dirty) => {
                "changes".into()
            }
            (Origin::Path(path), Some(output)) => {
                let path = path.join(source.subdir.to_path_buf());
                let is_taken = |name: &TreePath| cx.store.node_at(output, name).is_ok();
                let changed = source::uncommitted(&path, cx.events)?;
                // A changed file counts if the source takes it, and a deleted one might have been taken.
                let counts =
                    |name: &&TreePath| is_taken(name) || !path.join(name.to_path_buf()).exists();
                match changed.iter().find(counts) {
                    Some(name) if name.is_empty() => "changes".into(),
                    Some(name) => format!("changes, such as to `{name}`"),
                    None => continue,
                }
            }
            _ => continue,
        };
        let fault = Fault::user(format!("the source `{}` has uncommitted {what}", node.label()));
        return Err(fault
            .help("a channel names builds that anyone can make again; commit first")
            .into());
    }
    Ok(())
}

fn publication(cx: &Context, run: &Run) -> Result<Publication> {
    let is_product = |id: &NodeId| {
        !matches!(run.graph[*id].kind, Kind::Test | Kind::Bench | Kind::Diff)
            && run.cell(*id).is_some_and(|settled| settled.usable().is_some())
    };
    // In the order of the graph, so that a runtime comes before the cell that names it.
    let ids: BTreeSet<NodeId> =
        run.selected.iter().map(|selected| selected.node).filter(is_product).collect();
    if ids.is_empty() {
        return Err(Fault::user("there is nothing to publish: name at least one build").into());
    }
    let ids = Vec::from_iter(ids);
    let cell = |id: &NodeId| {
        let node = &run.graph[*id];
        let piece = |at: TreePath, edge: &Edge| {
            let text = |path: &TreePath| path.to_path_buf().to_string_lossy().into_owned();
            Some(Piece {
                at: text(&at),
                cell: ids.binary_search(&edge.node).ok()?,
                sub_path: text(&edge.sub_path),
            })
        };
        let layer = |layer: &Input| match layer {
            Input::One(edge) => Some(vec![piece(TreePath::default(), edge)?]),
            Input::Gather(entries) => {
                entries.iter().map(|(at, edge)| piece(at[..].into(), edge)).collect()
            }
        };
        let runtime = node.runtime().iter().map(layer).collect::<Option<_>>();
        let record = run.cell(*id).and_then(|settled| settled.hits.first().cloned());
        let incomplete =
            || Fault::machine(format!("`{}` or its runtime has no result here", node.label()));
        Ok::<_, Fault>(ChannelCell {
            name: node.name.to_string(),
            cell: node.cell.iter().map(|(axis, value)| (axis.into(), value.into())).collect(),
            kind: node.kind.to_string(),
            recipe: plan::recipe_digest(cx.project, &node.label()),
            runtime: runtime.ok_or_else(incomplete)?,
            record: record.ok_or_else(incomplete)?,
        })
    };
    let pin = |(_, node, settled): (_, &plan::Node, &Settled)| {
        let commit = settled.revision.as_ref().map(|revision| revision.commit.clone());
        let pinned = matches!(node.kind, Kind::Source | Kind::Packages | Kind::Fetch);
        Some((
            node.label(),
            commit.or(settled.output.filter(|_| pinned).map(|output| output.to_string()))?,
        ))
    };
    let pins: BTreeMap<_, _> = run.settled().filter_map(pin).collect();
    Ok(Publication { cells: ids.iter().map(cell).collect::<std::result::Result<_, _>>()?, pins })
}
