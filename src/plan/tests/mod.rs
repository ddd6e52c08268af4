//! Recipes in, graphs and messages out, with nothing run.

mod fuzz;
mod graphs;
mod listed;
mod mistakes;
mod templates;
mod values;

use std::fmt::Write;

use tempfile::TempDir;

use super::{Graph, Input, Planner, Target, Work};
use crate::model::diagnostic::Diagnostic;
use crate::recipe::Project;

/// Writes a project. A line `--- PATH` starts another file.
fn write(recipes: &str) -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    for section in format!("frit.toml\n{}", recipes.trim_start_matches('\n')).split("--- ") {
        let (path, text) = section.split_once('\n').unwrap();
        let path = dir.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    dir
}

fn load(recipes: &str) -> Result<Project, Diagnostic> {
    Project::load(write(recipes).path(), &[])
}

fn targets(references: &[&str]) -> Vec<Target> {
    references.iter().map(|text| Target::parse(text).unwrap()).collect()
}

/// The graph for some references, as text.
fn plan(recipes: &str, references: &[&str]) -> String {
    let outcome = load(recipes).and_then(|project| {
        let mut planner = Planner::new(&project)?;
        planner.advance(&targets(references))?;
        Ok(show(planner.graph()))
    });
    let is_place = |line: &str| line.trim_start().starts_with("--> ");
    let with_slashes =
        |line: &str| if is_place(line) { line.replace('\\', "/") } else { line.to_owned() };
    outcome.unwrap_or_else(|error| {
        error.render(false).split_inclusive('\n').map(with_slashes).collect()
    })
}

fn show(graph: &Graph) -> String {
    let input = |input: &Input| match input {
        Input::One(edge) => graph.label(edge),
        Input::Gather(entries) => {
            let entries = entries.iter().map(|(path, edge)| {
                format!("{}<-{}", crate::model::tree::TreePath::from(&path[..]), graph.label(edge))
            });
            format!("{{{}}}", entries.collect::<Vec<_>>().join(" "))
        }
    };
    let mut text = String::new();
    for (index, node) in graph.nodes.iter().enumerate() {
        assert!(node.dependencies().iter().all(|id| id.index() < index));
        text += &node.label();
        match &node.work {
            Work::Script(script) => {
                script.root.iter().for_each(|layer| write!(text, " /{}", input(layer)).unwrap());
                for (name, tree) in &script.inputs {
                    write!(text, " {name}={}", input(tree)).unwrap();
                }
                for (name, value) in &script.spec.env {
                    write!(text, " ${name}={value}").unwrap();
                }
            }
            Work::Diff(diff) => {
                for partition in &diff.partitions {
                    let sides = [&partition.base].into_iter().chain(&partition.heads);
                    let sides: Vec<_> =
                        sides.map(|side| side.map_or("-".into(), |id| graph[id].label())).collect();
                    write!(text, "\n  [{}] {}", partition.cell, sides.join(" | ")).unwrap();
                }
            }
            Work::Source(_) | Work::Packages(_) => {}
        }
        text.push('\n');
    }
    text
}
