//! Finds what `--set` asks for that a published cell cannot give.

use foldhash::HashMap;

use crate::plan::{Graph, Node, Planner, Published, Script, Target, Work};
use crate::recipe::Project;

/// A warning for each cell that the variables of `project` would change, itself or through anything
/// that it is built from. `as_written` is the same project without `--set`.
pub(crate) fn overridden(
    cells: &[&Published],
    project: &Project,
    as_written: &Project,
) -> Vec<String> {
    let (mut asked, mut plain) = (Planner::new(project).ok(), Planner::new(as_written).ok());
    let warning = |cell: &&Published| {
        let (label, entry) = (cell.cell.label(&cell.name), &cell.entry);
        let Some((asked, plain)) = inputs(&mut asked, &label).zip(inputs(&mut plain, &label))
        else {
            return Some(format!("--set does not reach `{label}`, which is taken from {entry}"));
        };
        let by_label: HashMap<_, _> = plain.0.iter().map(|node| (node.label(), *node)).collect();
        let differs = |node: &&Node| {
            by_label.get(&node.label()).is_none_or(|old| !is_same((node, asked.1), (old, plain.1)))
        };
        let changed = asked.0.iter().copied().find(differs)?.label();
        let pin =
            cell.pins.get(&changed).map(|pin| format!(", built with `{changed}` at {pin:.12}"));
        let pin = pin.unwrap_or_default();
        Some(format!(
            "--set changes `{changed}`, but `{label}` is taken from {entry} as it is{pin}"
        ))
    };
    cells.iter().filter_map(warning).collect()
}

/// The cell and all that it is made from. Returns `None` if a recipe is broken, or an axis is listed.
fn inputs<'a>(planner: &'a mut Option<Planner>, label: &str) -> Option<(Vec<&'a Node>, &'a Graph)> {
    let planner = planner.as_mut()?;
    let progress = planner.advance(&[Target::parse(label).ok()?]).ok()?;
    let graph = planner.graph();
    let closure = graph.closure([progress.selected.first()?.node]);
    Some((closure.into_iter().map(|id| &graph[id]).collect(), graph))
}

fn is_same((a, in_a): (&Node, &Graph), (b, in_b): (&Node, &Graph)) -> bool {
    match (&a.work, &b.work) {
        (Work::Source(a), Work::Source(b)) => a == b,
        (Work::Packages(a), Work::Packages(b)) => a == b,
        (Work::Script(a), Work::Script(b)) => {
            let references = |script: &Script, graph: &Graph| {
                let trees = script.root.iter().chain(script.inputs.values()).chain(&script.runtime);
                Vec::from_iter(trees.flat_map(|it| it.edges()).map(|edge| graph.label(edge)))
            };
            a.spec == b.spec && references(a, in_a) == references(b, in_b)
        }
        (Work::Diff(a), Work::Diff(b)) => a.spec == b.spec,
        _ => false,
    }
}
