//! What a run is given: its services, its options, and its goal.

use foldhash::HashMap;
use globset::GlobSet;

use super::task::SharedExecutor;
use crate::cache::{Caches, Keys};
use crate::exec::Host;
use crate::farm::Farm;
use crate::model::digest::Digest;
use crate::model::event::Events;
use crate::model::id;
use crate::model::tree::{Node, TreePath};
use crate::plan;
use crate::realize::Realizer;
use crate::recipe::Project;
use crate::source::Sources;
use crate::store::{Hit, Store};
use crate::sync::CancelToken;

pub(crate) struct Context<'a> {
    pub(crate) project: &'a Project,
    pub(crate) store: &'a Store,
    pub(crate) sources: &'a Sources<'a>,
    pub(crate) caches: &'a Caches<'a>,
    pub(crate) keys: &'a Keys,
    pub(crate) host: &'a Host,
    pub(crate) realizer: &'a Realizer<'a>,
    /// Runs scripts on this machine.
    pub(crate) executor: &'a SharedExecutor<'a>,
    /// With one, scripts run there.
    pub(crate) farm: Option<&'a Farm<'a>>,
    pub(crate) events: &'a Events,
    /// Cancelled by Ctrl-C, and by the scheduler under `--fail-fast`.
    pub(crate) stop: &'a CancelToken,
    pub(crate) options: &'a Options,
}

impl Context<'_> {
    /// Names a cell of this checkout, whatever its key is at the moment.
    pub(crate) fn cell_id(&self, label: &str) -> Digest {
        Digest::of(format!("({}, {})", id::quoted(&self.project.dir), id::quoted(label)).as_bytes())
    }
}

#[derive(Clone, Default)]
pub(crate) struct Options {
    pub(crate) cores: u32,
    pub(crate) memory: u64,
    pub(crate) push: bool,
    pub(crate) offline: bool,
    pub(crate) rerun: bool,
    pub(crate) check: bool,
    pub(crate) incremental: bool,
    pub(crate) emulate: bool,
    pub(crate) reuse_base: bool,
    pub(crate) fail_fast: bool,
    pub(crate) require_all: bool,
    /// Whose shared caches builds write to. `None` for `main`.
    pub(crate) series: Option<String>,
    pub(crate) farm: Option<crate::farm::Options>,
    /// Steps whose scripts may not run here.
    pub(crate) no_build: GlobSet,
    /// Results that are taken as they are, by the cell's reference.
    pub(crate) stand_ins: HashMap<String, Hit>,
    /// Those of them that come from channels, for the planner.
    pub(crate) published: Vec<plan::Published>,
    /// For `frit why`: a look also makes sources, and outlines the derivations that it cannot know.
    pub(crate) explain: bool,
    /// The caller will read the whole records of the hits.
    pub(crate) reads_records: bool,
    /// For `frit bisect`: commits that stand for the `ref` of git sources, by the cell's reference.
    pub(crate) revisions: HashMap<String, String>,
    pub(crate) cases: Cases,
    pub(crate) stored_failures: StoredFailures,
}

/// Which cases of the selected tests are run and judged.
#[derive(Clone, Default)]
pub(crate) enum Cases {
    #[default]
    All,
    Matching(Vec<String>),
    /// Patterns by the cell's reference. Any other cell runs whole.
    ByCell(HashMap<String, Vec<String>>),
}

impl Cases {
    /// Empty for a whole run.
    pub(super) fn of(&self, node: &plan::Node) -> Vec<String> {
        match self {
            Self::All => Vec::new(),
            Self::Matching(patterns) => patterns.clone(),
            Self::ByCell(cells) => cells.get(&node.label()).cloned().unwrap_or_default(),
        }
    }
}

/// For `--accept`: which stored failures are judged again, in place of a new run.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum StoredFailures {
    #[default]
    None,
    /// Those of tests that listed all their cases.
    Complete,
    All,
}

/// How far the selected cells are taken.
#[derive(Clone, Copy)]
pub(crate) enum Goal<'a> {
    /// Keys and records only: no script runs, and nothing is downloaded but records.
    Look,
    /// Only planned: nothing runs but what lists the values of their axes.
    Lists,
    /// Up to date, wherever their bytes are.
    Results,
    /// Up to date, and in the store where the function says so of a selected part.
    Bytes(&'a dyn Fn(&plan::Node, &TreePath, &Node) -> bool),
    /// In the store, with all that is needed to run a program from them.
    Runnable,
    /// Not run, but with all their inputs in the store.
    Inputs,
}
