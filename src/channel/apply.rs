//! Makes the published cells of channels stand in for those of the recipes.

use crate::cache::{Caches, Channel, ChannelCell, LayerPart};
use crate::history::timestamp;
use crate::model::event::Events;
use crate::model::fault::{Fault, Result};
use crate::model::tree::TreePath;
use crate::plan::{self, Edge, Input, NodeId, Published};
use crate::recipe::{Kind, Project};
use crate::schedule::Options;

pub(crate) fn describe(channel: &Channel) -> String {
    format!("{}, published {}", channel.name, timestamp(channel.published))
}

/// Adds the cells of the named channels to `options`. Of two channels with a cell, the first wins.
pub(crate) fn apply(
    names: &[String],
    project: &Project,
    caches: &Caches,
    events: &Events,
    options: &mut Options,
) -> Result {
    for name in names {
        let channel = caches.channel(&name.parse()?)?;
        events.note(format!("using {}", describe(&channel)));
        // By the cell's place in the entry.
        let mut nodes: Vec<NodeId> = Vec::new();
        for cell in &channel.publication.cells {
            let label = cell.label();
            let taken =
                options.published.iter().position(|other| other.cell.label(&other.name) == label);
            if let Some(taken) = taken {
                if options.stand_ins[&label].output != cell.record.output {
                    let text = format!("`{label}` is in several channels; the first one's is used");
                    events.warn(text);
                }
                nodes.push(NodeId(taken as u32));
                continue;
            }
            if plan::recipe_digest(project, &label) != cell.recipe {
                events.warn(format!(
                    "the recipe of `{label}` differs from the one that {} was built from; \
                     the published build is used",
                    channel.name
                ));
            }
            let malformed =
                || Fault::machine(format!("{} is malformed at `{label}`", channel.name));
            let published = published(&channel, cell, &nodes).ok_or_else(malformed)?;
            nodes.push(NodeId(options.published.len() as u32));
            options.published.push(published);
            options.stand_ins.insert(label, cell.record.clone());
        }
    }
    Ok(())
}

/// Returns `None` if the cell is malformed. `earlier` has the nodes of the cells before it.
fn published(channel: &Channel, cell: &ChannelCell, earlier: &[NodeId]) -> Option<Published> {
    let piece = |piece: &LayerPart| {
        let sub_path = TreePath::parse(&piece.sub_path).ok()?;
        let at = TreePath::parse(&piece.at).ok()?.names().to_vec();
        Some((at, Edge { node: *earlier.get(piece.cell)?, sub_path }))
    };
    let layer = |pieces: &Vec<LayerPart>| match &pieces
        .iter()
        .map(piece)
        .collect::<Option<Vec<_>>>()?[..]
    {
        [] => None,
        [(at, edge)] if at.is_empty() => Some(Input::One(edge.clone())),
        gathered => Some(Input::Gather(gathered.into())),
    };
    Some(Published {
        name: cell.name.as_str().into(),
        cell: cell.cell.iter().cloned().collect(),
        kind: Kind::ALL.into_iter().find(|kind| kind.as_str() == cell.kind)?,
        entry: channel.name.to_string(),
        pins: channel.publication.pins.clone(),
        runtime: cell.runtime.iter().map(layer).collect::<Option<_>>()?,
    })
}
