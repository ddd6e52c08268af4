//! `frit channel`, and the `--channel` option of the commands that run steps.

use super::cache_reader::CacheReader;
use super::options::{Common, with_variable};
use super::session::{self, Session};
use super::{Result, output};
use crate::cache::{Caches, Channel, ChannelCell, ChannelName, Piece};
use crate::history::Time;
use crate::model::fault::Fault;
use crate::model::tree::TreePath;
use crate::plan::{self, Edge, Input, NodeId, Published};
use crate::recipe::Kind;
use crate::schedule;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The channel, or one of its entries
    #[arg(value_name = "NAME[@N]")]
    name: ChannelName,
}

/// Prints `NAME@N`, which the jobs of one CI run can all be given.
pub(super) fn run(common: &Common, args: &Args) -> Result {
    let reader = CacheReader::open(common, session::project_if_any(common)?, session::events()?.0)?;
    let channel = reader.caches()?.channel(&args.name)?;
    let Channel { name, published, publication } = &channel;
    if common.json {
        let cell = |cell: &ChannelCell| {
            let (key, output, host) = (cell.record.key, cell.record.output, &cell.record.builder);
            serde_json::json!({ "reference": cell.label(), "key": key, "output": output, "host": host })
        };
        let body = serde_json::json!({
            "channel": name.name, "entry": name.number, "published": published,
            "cells": publication.cells.iter().map(cell).collect::<Vec<_>>(), "pins": publication.pins,
        });
        return Ok(output::json(&output::Document::new(true, &body))?);
    }
    let cells = publication.cells.iter().map(|cell| (cell.label(), cell.record.output.short()));
    let pins = publication.pins.iter().map(|(label, pin)| (label.clone(), format!("from {pin}")));
    let line =
        |(label, what)| format!("  {}\n", crate::results::printable(&format!("{label}  {what}")));
    output::tell(&format!(
        "{}\n{}",
        describe(&channel),
        cells.chain(pins).map(line).collect::<String>()
    ));
    Ok(output::print(&format!("{name}\n"))?)
}

fn describe(channel: &Channel) -> String {
    format!("{}, published {}", channel.name, Time::from_seconds(channel.published).to_second())
}

/// Makes the cells of the named channels stand in for those of the recipes.
pub(super) fn apply(session: &Session, caches: &Caches, options: &mut schedule::Options) -> Result {
    for name in with_variable(&session.common.channel, "FRIT_CHANNEL") {
        let channel = caches.channel(&name.parse()?)?;
        session.events.note(format!("using {}", describe(&channel)));
        // By the cell's place in the entry.
        let mut nodes: Vec<NodeId> = Vec::new();
        for cell in &channel.publication.cells {
            let label = cell.label();
            let taken =
                options.published.iter().position(|other| other.cell.label(&other.name) == label);
            if let Some(taken) = taken {
                if options.stand_ins[&label].output != cell.record.output {
                    let text = format!("`{label}` is in several channels; the first one's is used");
                    session.events.warn(text);
                }
                nodes.push(NodeId(taken as u32));
                continue;
            }
            if plan::recipe_digest(&session.project, &label) != cell.recipe {
                session.events.warn(format!(
                    "the recipe of `{label}` differs from the one that {} was built from; \
                     the published build is used",
                    channel.name
                ));
            }
            let malformed =
                || Fault::machine(format!("{} is malformed at `{label}`", channel.name));
            let published = published(cell, &nodes).ok_or_else(malformed)?;
            nodes.push(NodeId(options.published.len() as u32));
            options.published.push(published);
            options.stand_ins.insert(label, cell.record.clone());
        }
    }
    Ok(())
}

fn published(cell: &ChannelCell, earlier: &[NodeId]) -> Option<Published> {
    let piece = |piece: &Piece| {
        let sub_path = TreePath::parse(&piece.sub_path).ok()?;
        let at = TreePath::parse(&piece.at).ok()?.names().to_vec();
        Some((at, Edge { node: *earlier.get(piece.cell)?, sub_path }))
    };
    let layer = |pieces: &Vec<Piece>| match &pieces.iter().map(piece).collect::<Option<Vec<_>>>()?[..]
    {
        [] => None,
        [(at, edge)] if at.is_empty() => Some(Input::One(edge.clone())),
        gathered => Some(Input::Gather(gathered.into())),
    };
    Some(Published {
        name: cell.name.as_str().into(),
        cell: cell.cell.iter().cloned().collect(),
        kind: Kind::ALL.into_iter().find(|kind| kind.as_str() == cell.kind)?,
        runtime: cell.runtime.iter().map(layer).collect::<Option<_>>()?,
    })
}
