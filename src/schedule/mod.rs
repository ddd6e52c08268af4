//! Brings cells up to date.
//!
//! One thread owns all the state. A *cell* waits for its inputs and then asks for *tasks*: one for
//! most steps, one for each shard of a test. A task is a key. If the store has its record, that is
//! the end of it, on this thread; otherwise *jobs* on other threads look in the caches, run it and
//! push it. Bytes are fetched only when a task is about to read them, and if they prove to be lost,
//! the cell that made them is opened again.

mod bench;
mod cells;
mod check;
mod deliver;
mod diff;
mod farm;
mod inputs;
pub(crate) mod listings;
mod needs;
mod outcome;
mod pool;
mod queue;
mod script;
mod source;
mod tasks;
mod work;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use globset::GlobSet;
pub(crate) use outcome::{Run, Settled};
pub(crate) use script::UNKNOWN;

use crate::cache::{Caches, Keys};
use crate::exec::{Host, Runner};
use crate::farm::Farm;
use crate::model::diagnostic::Diagnostic;
use crate::model::digest::Digest;
use crate::model::event::{Event, Events};
use crate::model::fault::Fault;
use crate::model::tree::{Node, TreePath};
use crate::plan::{self, Graph, NodeId, Planner, Progress, Target};
use crate::recipe::Project;
use crate::source::Sources;
use crate::store::{Finder, Hit, LastResult, Recall, Store};

/// What every job can use.
pub(crate) struct Context<'a> {
    pub(crate) project: &'a Project,
    pub(crate) store: &'a Store,
    pub(crate) sources: &'a Sources<'a>,
    pub(crate) caches: &'a Caches<'a>,
    pub(crate) keys: &'a Keys,
    pub(crate) host: &'a Host,
    pub(crate) runner: &'a Runner<'a>,
    /// With one, scripts run there.
    pub(crate) farm: Option<&'a Farm<'a>>,
    pub(crate) events: &'a Events,
    pub(crate) options: &'a Options,
}

impl Context<'_> {
    /// Names a cell of this checkout, whatever its key is at the moment.
    pub(crate) fn cell_id(&self, label: &str) -> Digest {
        Digest::of(format!("{:?}", (&self.project.dir, label)).as_bytes())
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

struct Scheduler<'a> {
    cx: &'a Context<'a>,
    goal: Goal<'a>,
    planner: Planner<'a>,
    targets: &'a [Target],
    planned: Progress,
    cells: Vec<cells::Cell>,
    ready: VecDeque<NodeId>,
    /// How many cells are wanted, and how many of those are settled.
    wanted: usize,
    settled: usize,
    tasks: HashMap<Digest, tasks::Slot>,
    /// Keys whose records name bytes that are nowhere to be had.
    lost: HashSet<Digest>,
    diffs: HashMap<NodeId, diff::Stage>,
    /// They wait until nothing else is left to do.
    benches: Vec<std::sync::Arc<tasks::Task>>,
    deliveries: deliver::Deliveries,
    queue: queue::Queue<'a>,
    pool: pool::Pool<'a>,
    held: std::sync::Arc<needs::Held>,
    finder: Finder<'a>,
    last: HashMap<String, LastResult>,
    began: Instant,
    stopping: bool,
    /// What went wrong that is no cell's result.
    faults: Vec<Fault>,
    recipe_error: Option<Diagnostic>,
}

/// Fails only if nothing could be started; all else that goes wrong is in the result.
pub(crate) fn run<E: From<Fault> + From<Diagnostic>>(
    cx: &Context,
    targets: &[Target],
    goal: Goal,
    recall: Recall,
) -> Result<Run, E> {
    let view = cx.store.view().map_err(Fault::from)?;
    let mut run = std::thread::scope(|scope| {
        let planner = Planner::with_published(cx.project, &cx.options.published)?;
        let mut scheduler = Scheduler {
            cx,
            goal,
            planner,
            targets,
            planned: Progress::default(),
            cells: Vec::new(),
            ready: VecDeque::new(),
            wanted: 0,
            settled: 0,
            tasks: HashMap::default(),
            lost: HashSet::default(),
            diffs: HashMap::default(),
            benches: Vec::new(),
            deliveries: deliver::Deliveries::default(),
            queue: queue::Queue::new(cx.options.cores, cx.options.memory),
            pool: pool::Pool::new(scope),
            held: Default::default(),
            finder: cx.store.finder(&view).map_err(Fault::from)?,
            last: HashMap::default(),
            began: Instant::now(),
            stopping: false,
            faults: Vec::new(),
            recipe_error: None,
        };
        scheduler.plan();
        let recalled = recall.wait().map_err(Fault::from)?;
        scheduler.last = recalled.last;
        scheduler.finder.expect(recalled.records);
        scheduler.drive();
        Ok::<_, E>(scheduler.finish())
    })?;
    run.faults.extend(cx.sources.save_lock().err().map(Fault::from));
    run.faults.extend(cx.store.flush().err().map(Fault::from));
    Ok(run)
}

impl Scheduler<'_> {
    fn graph(&self) -> &Graph {
        self.planner.graph()
    }

    /// Plans as far as the axes that are known allow.
    fn plan(&mut self) {
        match self.planner.advance(self.targets) {
            Ok(planned) => {
                self.planned = planned;
                self.want_planned();
            }
            Err(error) => {
                self.recipe_error.get_or_insert(error);
                self.stop();
            }
        }
    }

    fn drive(&mut self) {
        loop {
            while let Some(id) = self.ready.pop_front() {
                self.start(id);
            }
            self.finder.refresh();
            if self.deliver() {
                continue;
            }
            if !self.stopping && self.cx.events.is_interrupted() {
                self.stop();
            }
            self.grant_cores();
            if !self.ready.is_empty() {
                continue;
            }
            if self.pool.is_idle() {
                if self.measure_benches() {
                    continue;
                }
                return;
            }
            self.cx.events.send(Event::Progress { finished: self.settled, total: self.wanted });
            if let Some(reply) = self.pool.next_reply(Duration::from_millis(100)) {
                reply(self);
            }
        }
    }

    /// Starts nothing more, and ends the scripts that run.
    fn stop(&mut self) {
        self.stopping = true;
        self.cx.runner.cancel();
        self.cx.farm.into_iter().for_each(Farm::cancel);
    }
}
