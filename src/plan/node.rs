//! Making the node of a cell, once the cells that it names are nodes.

use std::sync::Arc;

use foldhash::HashSet;
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::expand::{Expansion, Group};
use super::graph::{Diff, Edge, Graph, Input, Node, NodeId, Partition, Script, Work};
use crate::model::diagnostic::{Diagnostic, Result};
use crate::model::tree::Name;
use crate::recipe::{Cell, DiffSpec, Link, Project, Role, ScriptSpec, Spec, encode};

/// `ids` has the node of each of the expansion's children.
pub(super) fn assemble(
    project: &Project,
    graph: &Graph,
    expansion: &Expansion,
    ids: &[NodeId],
) -> Result<Node> {
    let instance = &expansion.instance;
    let step = project.step(instance.step);
    let work = match &expansion.spec {
        Spec::Source(source) => Work::Source(Arc::clone(source)),
        Spec::Packages(packages) => Work::Packages(Arc::clone(packages)),
        Spec::Script(spec) => Work::Script(Arc::new(script(graph, spec, expansion, ids)?)),
        Spec::Diff(spec) => Work::Diff(Arc::new(diff(graph, spec, expansion, ids))),
    };
    Ok(Node { name: Arc::clone(&step.name), cell: instance.cell(project), kind: step.kind, work })
}

/// The folder that stands for a value: the value itself if it can be a file's name, else percent-encoded.
pub(crate) fn folder_name(value: &str) -> Result<Name> {
    let is_dots = || value.bytes().all(|byte| byte == b'.');
    let encoded = || if is_dots() { value.replace('.', "%2E").into() } else { encode(value) };
    Name::new(value.as_bytes()).or_else(|_| Name::new(encoded().as_bytes())).map_err(|error| {
        Diagnostic::new(format!("the value `{value}` cannot name a folder: {error}"))
    })
}

fn script(
    graph: &Graph,
    spec: &Arc<ScriptSpec>,
    expansion: &Expansion,
    ids: &[NodeId],
) -> Result<Script> {
    let mut script = Script { spec: Arc::clone(spec), ..Script::default() };
    let [mut root, mut runtime, mut emulator] = [const { Vec::new() }; 3];
    for (link, group) in expansion.links.iter().zip(&expansion.groups) {
        let input = input(link, group, expansion, ids).map_err(|error| error.at(&link.span))?;
        match &link.role {
            Role::Root => root.push(input),
            Role::Runtime => runtime.push(input),
            Role::Emulator => emulator.push(input),
            Role::Input(name) => drop(script.inputs.insert(name.clone(), input)),
            Role::Revision | Role::Of => script.revision = Some(ids[group.children.start]),
        }
    }
    Ok(Script {
        root: with_runtimes(graph, root),
        runtime: with_runtimes(graph, runtime),
        emulator: with_runtimes(graph, emulator),
        ..script
    })
}

fn input(link: &Link, group: &Group, expansion: &Expansion, ids: &[NodeId]) -> Result<Input> {
    let edge = |child: usize| Edge { node: ids[child], sub_path: link.reference.sub_path.clone() };
    if group.varying.is_empty() {
        return Ok(Input::One(edge(group.children.start)));
    }
    // Two values can meet in one folder name only where one of them had to be encoded.
    let mut owners: foldhash::HashMap<(usize, Name), &str> = Default::default();
    let mut entries = Vec::with_capacity(group.children.len());
    for child in group.children.clone() {
        let mut path = Vec::with_capacity(group.varying.len());
        for &position in &group.varying {
            let value = &*expansion.children[child].values[position].name;
            let name = folder_name(value)?;
            if name.as_bytes().contains(&b'%')
                && let Some(other) =
                    owners.insert((position, name.clone()), value).filter(|other| *other != value)
            {
                return Err(Diagnostic::new(format!(
                    "the values `{other}` and `{value}` would share the folder `{name}`"
                )));
            }
            path.push(name);
        }
        entries.push((path, edge(child)));
    }
    Ok(Input::Gather(entries.into()))
}

/// Puts each layer's `runtime` beneath it, unless it is down there already.
/// A layer that the recipe lists keeps the last place that it is given.
fn with_runtimes(graph: &Graph, listed: Vec<Input>) -> Vec<Input> {
    let runtime_of = |edge: &Edge| graph[edge.node].runtime();
    let mut present = HashSet::default();
    let mut layers = Vec::new();
    for layer in &listed {
        layers.extend(layer.edges().flat_map(runtime_of).filter(|needed| present.insert(*needed)));
        if !present.insert(layer) {
            layers.retain(|earlier| *earlier != layer);
        }
        layers.push(layer);
    }
    layers.into_iter().cloned().collect()
}

fn diff(graph: &Graph, spec: &Arc<DiffSpec>, expansion: &Expansion, ids: &[NodeId]) -> Diff {
    let mut sides: IndexMap<Cell, Vec<Option<NodeId>>, RandomState> = IndexMap::default();
    for (side, group) in expansion.groups.iter().enumerate() {
        for &id in &ids[group.children.clone()] {
            let pairs = graph[id].cell.iter().enumerate();
            let varying = pairs.filter(|(position, _)| group.varying.contains(position));
            let partition = sides.entry(varying.map(|(_, pair)| pair).collect());
            partition.or_insert_with(|| vec![None; expansion.groups.len()])[side] = Some(id);
        }
    }
    let partitions =
        sides.into_iter().map(|(cell, mut heads)| Partition { cell, base: heads.remove(0), heads });
    Diff { spec: Arc::clone(spec), partitions: partitions.collect() }
}
