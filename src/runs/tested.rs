//! Finds the commits and channel entries behind each cell of a run.

use std::cell::LazyCell;
use std::sync::Arc;

use crate::history::{CommitState, SourceCommit, Tested};
use crate::model::event::Events;
use crate::plan::{Node, Published, Work};
use crate::recipe::{Cell, Kind, Origin, Pick, Project, Reference};
use crate::schedule::{CellResult, Run};
use crate::source::{self, Revision};

/// What a cell passes on to those that are made from it.
#[derive(Clone, Default, PartialEq)]
struct Behind {
    tested: Tested,
    has_local_files: bool,
}

pub(super) struct TestedByCell {
    pub(super) whole: Tested,
    /// By node. Only tests, benches, diffs and what failed have one.
    pub(super) cells: Vec<Option<Arc<Tested>>>,
    /// The project's own commit, if git was asked for it.
    pub(super) checked_out: Option<Option<Revision>>,
}

pub(super) fn of_run(
    run: &Run,
    project: &Project,
    set: &[(String, String)],
    events: &Events,
) -> TestedByCell {
    let is_shown = |node: &Node, result: &CellResult| {
        let is_result = matches!(node.kind, Kind::Test | Kind::Bench | Kind::Diff);
        result.output.is_some() && (is_result || result.fault.is_some())
    };
    let mut whole = Tested { set: set.iter().cloned().collect(), ..Tested::default() };
    let checked_out = LazyCell::new(|| source::checked_out(&project.dir, events));
    let (mut behind, mut cells) = (Vec::<Arc<Behind>>::new(), Vec::new());
    // A large run of builds alone is spared the walk through its graph.
    if run.results().any(|(_, node, result)| is_shown(node, result)) {
        behind.resize(run.cells.len(), Arc::default());
        cells.resize(run.cells.len(), None);
    }
    let mut has_asked = false;
    for (id, node, result) in run.results() {
        let own = match run.published.get(id.index()) {
            Some(published) => Some(of_published(published, project)),
            None => of_source(node, result),
        };
        own.iter().for_each(|own| whole.add(&own.tested));
        if behind.is_empty() {
            continue;
        }
        let inputs = node.dependencies().into_iter().map(|input| behind[input.index()].clone());
        let all = inputs.chain(own.map(Arc::new)).reduce(joined).unwrap_or_default();
        if is_shown(node, result) {
            let mut tested = Tested { set: whole.set.clone(), ..all.tested.clone() };
            if all.has_local_files {
                has_asked = true;
                tested.project = checked_out.as_ref().map(state_of);
                whole.project.clone_from(&tested.project);
            }
            cells[id.index()] = Some(Arc::new(tested));
        }
        behind[id.index()] = all;
    }
    TestedByCell { whole, cells, checked_out: has_asked.then(|| Option::clone(&checked_out)) }
}

fn joined(mut one: Arc<Behind>, other: Arc<Behind>) -> Arc<Behind> {
    if !Arc::ptr_eq(&one, &other) && *other != Behind::default() {
        let both = Arc::make_mut(&mut one);
        both.tested.add(&other.tested);
        both.has_local_files |= other.has_local_files;
    }
    one
}

fn state_of(revision: &Revision) -> CommitState {
    CommitState { commit: revision.commit.clone(), dirty: revision.dirty }
}

fn of_source(node: &Node, result: &CellResult) -> Option<Behind> {
    let Work::Source(source) = &node.work else { return None };
    let (name, cell) = (node.name.to_string(), node.cell.clone());
    let commit =
        result.revision.as_ref().map(|it| SourceCommit { name, cell, state: state_of(it) });
    let tested = Tested { sources: commit.into_iter().collect(), ..Tested::default() };
    Some(Behind { tested, has_local_files: matches!(source.origin, Origin::Path(_)) })
}

/// An entry pins the sources of all its cells, and tells no commit from the digest of a tree.
fn of_published(published: &Published, project: &Project) -> Behind {
    const SHA1_DIGITS: usize = 40;
    let source = |(label, pin): (&String, &String)| {
        let Reference { name, selectors, .. } = Reference::parse(label).ok()?;
        let pair =
            |(axis, pick)| if let Pick::One(value) = pick { Some((axis, value)) } else { None };
        let cell: Cell = selectors.into_iter().filter_map(pair).collect();
        let is_for_cell =
            cell.iter().all(|(axis, value)| published.cell.get(axis).is_none_or(|it| it == value));
        let is_commit = match project.step_named(&name).ok().map(|id| project.step(id)) {
            Some(step) if step.has("git") => true,
            step => pin.len() == SHA1_DIGITS && step.is_none_or(|it| it.kind == Kind::Source),
        };
        let state = CommitState { commit: pin.clone(), dirty: false };
        (is_commit && is_for_cell).then_some(SourceCommit { name, cell, state })
    };
    let sources = published.pins.iter().filter_map(source).collect();
    let tested =
        Tested { sources, channels: [published.entry.clone()].into(), ..Tested::default() };
    Behind { tested, has_local_files: false }
}
