//! How cells and whole runs end.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use super::task::{Ended, Task};
use crate::model::derivation::Derivation;
use crate::model::diagnostic::Diagnostic;
use crate::model::digest::Digest;
use crate::model::event::Status;
use crate::model::fault::{Blame, Fault, Result};
use crate::model::root_env::RootEnv;
use crate::model::tree::{Dir, Name, Node};
use crate::plan::{self, Blocked, Edge, Graph, Input, NodeId, Selected};
use crate::realize::Realized;
use crate::results::Judged;
use crate::results::diff::Summary;
use crate::source::Revision;
use crate::store::{self, Hit, Store};

/// How one cell ended.
#[derive(Clone, Debug, Default)]
pub(crate) struct CellResult {
    pub(crate) status: Status,
    pub(crate) key: Option<Digest>,
    /// A failed cell may have one too: what it left.
    pub(crate) output: Option<Digest>,
    /// Where the output and the logs are: one for each shard, failures too.
    pub(crate) hits: Vec<Hit>,
    /// How long it took whoever ran it.
    pub(crate) seconds: f64,
    /// When this run's work on it began and ended, in seconds from the run's start.
    pub(crate) span: Option<(f64, f64)>,
    pub(crate) tests: Option<Judged>,
    /// For a partial run of a test, the patterns of its cases.
    pub(crate) partial: Box<[String]>,
    /// Its report has no case that they match.
    pub(crate) lacks_match: bool,
    /// A diff has one even if some of its partitions failed.
    pub(crate) summary: Option<Arc<Summary>>,
    /// A cell with a fault can still be usable, as a diff is whose gate has tripped.
    pub(crate) fault: Option<Fault>,
    /// For an unplaced cell, what this host lacks.
    pub(crate) needs: Vec<String>,
    /// For a skipped or pending cell, the input that has no result.
    pub(crate) because: Option<NodeId>,
    pub(crate) revision: Option<Revision>,
    /// The variables that the output brings to a root.
    pub(crate) env: Option<Arc<RootEnv>>,
    pub(crate) tainted: bool,
    /// Those of its tasks, with their names; kept only when the run was to look at them.
    pub(crate) derivations: Vec<(String, Arc<Derivation>)>,
    /// On a farm these lack the facts of the workers, which the keys of `hits` have.
    pub(crate) task_keys: Vec<Digest>,
}

impl CellResult {
    pub(crate) fn new(status: Status) -> Self {
        Self { status, ..Self::default() }
    }

    pub(crate) fn failed(fault: Fault) -> Self {
        match fault.blame {
            Blame::Interrupt => Self::new(Status::Skipped),
            _ => Self { fault: Some(fault), ..Self::new(Status::Failed) },
        }
    }

    pub(crate) fn of(status: Status, hit: Hit) -> Self {
        let (key, output, seconds) = (Some(hit.key), Some(hit.output), hit.seconds);
        Self { key, output, seconds, hits: vec![hit], ..Self::new(status) }
    }

    /// The result of a cell that a channel has published.
    pub(super) fn published(store: &Store, hit: &Hit, is_source: bool) -> Result<Self> {
        let mut result = Self::of(Status::Fetched, hit.clone());
        if is_source {
            result.env = RootEnv::of(&store.record(hit)?.0.derivation().map_err(Fault::machine)?);
        }
        Ok(result)
    }

    /// The result of a cell that has this one task. `began` is when the run did.
    pub(super) fn of_task((task, realized): &Ended, began: Instant) -> Self {
        let (result, span) = match realized {
            Realized::Passed(pass) => (Self::of(pass.status, pass.hit.clone()), &pass.span),
            Realized::Failed(failure) => match &failure.record {
                Some(record) => {
                    let left = Self::of(Status::Failed, Hit::of(record, None));
                    (Self { fault: Some(failure.fault.clone()), ..left }, &failure.span)
                }
                None => (Self::failed(failure.fault.clone()), &None),
            },
            _ => (Self::new(Status::Pending), &None),
        };
        let since_began = |time: Instant| (time - began).as_secs_f64();
        let recorded = task.request.recorded.as_ref().map(|recorded| recorded.key);
        Self {
            key: recorded.or(result.key).or(Some(task.request.key)),
            span: span.as_ref().map(|span| (since_began(span.start), since_began(span.end))),
            tainted: task.request.job.derivation.is_tainted(),
            env: RootEnv::of(&task.request.job.derivation),
            ..result
        }
    }

    pub(super) fn add_time_of(&mut self, parts: &[Self]) {
        self.seconds += parts.iter().map(|part| part.seconds).sum::<f64>();
        let spans = parts.iter().filter_map(|part| part.span).chain(self.span);
        self.span = spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
    }

    pub(super) fn keep_derivations<'t>(&mut self, tasks: impl IntoIterator<Item = &'t Task<'t>>) {
        let jobs = tasks.into_iter().map(|task| &task.request.job);
        self.derivations = jobs.map(|job| (job.label.clone(), job.derivation.clone())).collect();
    }

    /// It has neither an output nor a fault: it did not run.
    pub(super) fn is_blank(&self) -> bool {
        self.usable().is_none() && self.fault.is_none()
    }

    /// The output, if other steps may build on it.
    pub(crate) fn usable(&self) -> Option<Digest> {
        self.output
            .filter(|_| matches!(self.status, Status::Ran | Status::Cached | Status::Fetched))
    }

    /// It failed for a reason that no case shows, such as a timeout.
    pub(crate) fn is_cut_short(&self) -> bool {
        let by_cases = self.tests.as_ref().is_some_and(|it| it.fault.is_some() && !it.cut_short);
        self.fault.is_some() && !by_cases
    }

    pub(crate) fn host(&self) -> Option<&str> {
        self.hits.first().map(|hit| hit.builder.as_str())
    }
}

/// The variables that `layers` bring to a root.
pub(super) fn root_env<'l, 'r>(
    layers: impl IntoIterator<Item = &'l Input>,
    result_of: impl Fn(NodeId) -> Option<&'r CellResult>,
) -> BTreeMap<String, String> {
    let each = layers.into_iter().filter_map(|layer| layer_env(layer, &result_of));
    RootEnv::merge(each.map(Arc::as_ref))
}

/// A part of a tree brings no variables.
fn layer_env<'r>(
    layer: &Input,
    result_of: impl Fn(NodeId) -> Option<&'r CellResult>,
) -> Option<&'r Arc<RootEnv>> {
    match layer {
        Input::One(edge) if edge.sub_path.is_empty() => result_of(edge.node)?.env.as_ref(),
        _ => None,
    }
}

pub(crate) struct Run {
    pub(crate) graph: Graph,
    /// By node; `None` for a node that the run had no need of.
    pub(crate) cells: Vec<Option<Box<CellResult>>>,
    pub(crate) selected: Vec<Selected>,
    /// Targets whose cells are unknown, because the step that lists an axis has no result.
    pub(crate) blocked: Vec<Blocked>,
    /// What went wrong that is no cell's result.
    pub(crate) faults: Vec<Fault>,
    /// A mistake that showed only once an axis was listed.
    pub(crate) recipe_error: Option<Diagnostic>,
    pub(crate) seconds: f64,
    /// The first nodes of the graph, which channels supplied.
    pub(crate) published: Vec<plan::Published>,
}

impl Run {
    pub(crate) fn cell(&self, id: NodeId) -> Option<&CellResult> {
        self.cells.get(id.index())?.as_deref()
    }

    /// In an order in which inputs come first.
    pub(crate) fn results(&self) -> impl Iterator<Item = (NodeId, &plan::Node, &CellResult)> {
        let cells = (0..).map(NodeId).zip(&self.graph.nodes).zip(&self.cells);
        cells.filter_map(|((id, node), result)| Some((id, node, result.as_deref()?)))
    }

    /// The variables that `layers` bring to a root.
    pub(crate) fn root_env<'l>(
        &self,
        layers: impl IntoIterator<Item = &'l Input>,
    ) -> BTreeMap<String, String> {
        root_env(layers, |id| self.cell(id))
    }

    pub(crate) fn layer_env(&self, layer: &Input) -> Option<&Arc<RootEnv>> {
        layer_env(layer, |id| self.cell(id))
    }

    /// The folder that a layer of a root came to.
    pub(crate) fn layer(&self, store: &Store, layer: &Input) -> Result<Digest> {
        let node = |edge: &Edge| {
            let output = self.cell(edge.node).and_then(CellResult::usable);
            let output = output.ok_or_else(|| {
                Fault::machine(format!("`{}` has no output", self.graph.label(edge)))
            })?;
            Ok::<_, Fault>(store.node_at(output, &edge.sub_path)?)
        };
        match layer {
            Input::Gather(entries) => {
                let entries = entries.iter().map(|(path, edge)| Ok((&path[..], node(edge)?)));
                Ok(gather(store, entries.collect::<Result<_>>()?)?)
            }
            Input::One(edge) => match node(edge)? {
                Node::Dir(digest) => Ok(digest),
                _ => Err(Fault::step(format!("`{}` is not a folder", self.graph.label(edge)))),
            },
        }
    }

    /// The heaviest blame of all that went wrong.
    pub(crate) fn blame(&self) -> Option<Blame> {
        let of_cells = self.results().filter_map(|(_, _, result)| result.fault.as_ref());
        let blames = of_cells.chain(&self.faults).map(|fault| fault.blame);
        blames.chain(self.recipe_error.as_ref().map(|_| Blame::User)).max()
    }
}

/// The folder that has each node at its path. The paths are equally long.
pub(super) fn gather(store: &Store, entries: Vec<(&[Name], Node)>) -> Result<Digest, store::Error> {
    let mut dir = Dir::default();
    let mut deeper: BTreeMap<&Name, Vec<(&[Name], Node)>> = BTreeMap::new();
    for (path, node) in entries {
        match path {
            [] => {}
            [name] => drop(dir.0.insert(name.clone(), node)),
            [name, rest @ ..] => deeper.entry(name).or_default().push((rest, node)),
        }
    }
    for (name, entries) in deeper {
        dir.0.insert(name.clone(), Node::Dir(gather(store, entries)?));
    }
    store.add_dir(dir)
}
