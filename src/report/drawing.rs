//! The graph of steps, for Graphviz and for Mermaid.

use std::fmt::Write;

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use crate::plan::{Blocked, Graph, NodeId, Selected};
use crate::recipe::Kind;

#[derive(Serialize)]
pub(crate) struct Drawing {
    nodes: Vec<Shape>,
    /// From what is needed to what needs it, as positions in `nodes`.
    edges: Vec<(usize, usize)>,
}

#[derive(Serialize)]
struct Shape {
    label: String,
    kind: Kind,
    /// How many cells it stands for; 0 if they are not known.
    cells: usize,
}

impl Drawing {
    /// With `each_cell` there is a box for each cell, and otherwise one for each step.
    pub(crate) fn of(
        graph: &Graph,
        selected: &[Selected],
        blocked: &[Blocked],
        each_cell: bool,
    ) -> Self {
        let mut shapes: IndexMap<String, (Kind, usize)> = IndexMap::new();
        let mut place = |label: &str, kind, cells| {
            let label = if each_cell { label } else { label.split(':').next().unwrap_or(label) };
            let shape = shapes.entry(label.to_owned());
            let index = shape.index();
            shape.or_insert((kind, 0)).1 += cells;
            index
        };
        let listers = blocked.iter().map(|blocked| blocked.on.node);
        let roots = selected.iter().map(|selected| selected.node).chain(listers);
        let mut places: IndexMap<NodeId, usize> = IndexMap::new();
        let mut edges = IndexSet::new();
        for id in graph.closure(roots) {
            let node = &graph[id];
            let to = place(&node.label(), node.kind, 1);
            places.insert(id, to);
            edges.extend(node.dependencies().iter().map(|from| (places[from], to)));
        }
        for blocked in blocked {
            edges.insert((places[&blocked.on.node], place(&blocked.label(), blocked.kind, 0)));
        }
        let nodes = shapes.into_iter().map(|(label, (kind, cells))| Shape { label, kind, cells });
        Self { nodes: nodes.collect(), edges: edges.into_iter().collect() }
    }

    pub(crate) fn dot(&self) -> String {
        let mut text = "digraph frit {\n  rankdir=LR\n  node [shape=box]\n".to_owned();
        for (index, shape) in self.nodes.iter().enumerate() {
            let label =
                shape.label.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;");
            let style = if shape.cells == 0 { ", style=dashed" } else { "" };
            let _ = writeln!(text, "  n{index} [label=\"{label}\\n{}\"{style}]", shape.caption());
        }
        text.extend(self.edges.iter().map(|(from, to)| format!("  n{from} -> n{to}\n")));
        text + "}\n"
    }

    pub(crate) fn mermaid(&self) -> String {
        // Mermaid reads HTML and Markdown in a label, so all but the plainest characters go by number.
        // So does a colon: with one after the word `style`, a number is taken for a colour.
        let escape = |c: char| match c {
            '-' | '.' | '=' | ',' | '+' => c.to_string(),
            _ if c.is_alphanumeric() => c.to_string(),
            _ => format!("#{};", u32::from(c)),
        };
        let mut text = "flowchart LR\n".to_owned();
        for (index, shape) in self.nodes.iter().enumerate() {
            let label: String = shape.label.chars().map(escape).collect();
            let _ = writeln!(text, "  n{index}[\"{label}<br>{}\"]", shape.caption());
        }
        text.extend(self.edges.iter().map(|(from, to)| format!("  n{from} --> n{to}\n")));
        text
    }
}

impl Shape {
    fn caption(&self) -> String {
        match self.cells {
            0 => format!("{}, cells not known", self.kind),
            1 => self.kind.to_string(),
            cells => format!("{}, {cells} cells", self.kind),
        }
    }
}
