//! `frit list`.

use serde::Serialize;

use super::options::Common;
use super::outline::{Outline, OutlineArgs};
use super::{Result, output};
use crate::model::system::System;
use crate::plan::{Blocked, Node, Work};
use crate::recipe::{Cell, Kind};

#[derive(Serialize)]
struct List<'a> {
    steps: Vec<Entry<'a>>,
    /// References to the cells whose axes are not known.
    unlisted: Vec<String>,
}

/// Enough for a CI job to choose a runner and to name its work.
#[derive(Serialize)]
struct Entry<'a> {
    reference: String,
    name: &'a str,
    cell: &'a Cell,
    kind: Kind,
    #[serde(skip_serializing_if = "Option::is_none")]
    system: Option<&'a System>,
    requires: &'a [String],
    devices: &'a [String],
    /// For a diff, a reference to each of its partitions.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    partitions: Vec<String>,
}

pub(super) fn run(common: &Common, args: &OutlineArgs) -> Result {
    let Outline { graph, selected, blocked } = Outline::of(common, args)?;
    let list = List {
        steps: selected.iter().map(|selected| Entry::of(&graph[selected.node])).collect(),
        unlisted: blocked.iter().map(Blocked::label).collect(),
    };
    if common.json {
        return Ok(output::document(true, &list)?);
    }
    let line = |entry: &Entry| format!("{:<9} {}\n", entry.kind, entry.reference);
    Ok(output::print(&list.steps.iter().map(line).collect::<String>())?)
}

impl<'a> Entry<'a> {
    fn of(node: &'a Node) -> Self {
        let mut entry = Self {
            reference: node.label(),
            name: &node.name,
            cell: &node.cell,
            kind: node.kind,
            system: None,
            requires: &[],
            devices: &[],
            partitions: Vec::new(),
        };
        match &node.work {
            Work::Source(source) => entry.system = source.system(),
            Work::Packages(packages) => entry.system = Some(&packages.system),
            Work::Script(script) => {
                entry.system = Some(&script.spec.system);
                entry.requires = &script.spec.requires;
                entry.devices = &script.spec.devices;
            }
            Work::Diff(diff) => {
                entry.partitions =
                    diff.partitions.iter().map(|it| narrowed(node, &it.cell)).collect();
            }
        }
        entry
    }
}

/// The reference to one partition of a diff.
fn narrowed(diff: &Node, partition: &Cell) -> String {
    let further = partition.iter().filter(|(axis, _)| diff.cell.get(axis).is_none());
    diff.cell.iter().chain(further).collect::<Cell>().label(&diff.name)
}
