//! The scheduler with a fake executor, on a real store and real recipes.

use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use super::{Context, Goal, Options, Run, SharedExecutor};
use crate::cache::{Caches, Keys};
use crate::exec::{Execution, Executor, Host, Job, OnPhase, Verdict};
use crate::model::diagnostic::Diagnostic;
use crate::model::event::{Events, Status};
use crate::model::fault::{Fault, Result};
use crate::model::tree::{Dir, Name, Node};
use crate::plan::Target;
use crate::realize::Realizer;
use crate::recipe::{Kind, Project};
use crate::settings::Settings;
use crate::source::Sources;
use crate::store::Store;
use crate::sync::locked;

/// Runs no script. A job's output is its own `run` text; `on_run` can make it end otherwise.
struct Fake<'a> {
    store: &'a Store,
    on_run: &'a (dyn Fn(&Job) -> Option<Execution> + Sync),
    started: &'a Mutex<Vec<String>>,
}

impl Executor for Fake<'_> {
    fn execute(&self, jobs: &[&Job], _: OnPhase) -> Result<Vec<Execution>> {
        locked(self.started).extend(jobs.iter().map(|job| job.label.clone()));
        let run = |job: &&Job| {
            let text = self.store.add_bytes(job.script().unwrap().run.as_bytes(), false)?;
            let output =
                self.store.add_dir(Dir([(Name::fixed("run"), Node::File(text))].into()))?;
            let mut verdict = Verdict::new(output, self.store.add_dir(Dir::default())?, 0.0);
            verdict.fault = (&*job.script().unwrap().run == "fail").then(|| Fault::step("failed"));
            Ok((self.on_run)(job).unwrap_or(Execution::Local(verdict)))
        };
        jobs.iter().map(run).collect()
    }
}

struct Refused(String);

impl From<Fault> for Refused {
    fn from(fault: Fault) -> Self {
        Self(fault.message)
    }
}

impl From<Diagnostic> for Refused {
    fn from(diagnostic: Diagnostic) -> Self {
        Self(diagnostic.to_string())
    }
}

struct Lab {
    folder: tempfile::TempDir,
    options: Options,
}

impl Lab {
    /// Each step is its table's name, its script, and more keys.
    fn new(cores: u32, steps: &[(&str, &str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let step = |(name, run, more): &(_, _, _)| {
            format!("[{name}]\nroot = ['root']\nrun = '{run}'\n{more}\n")
        };
        let recipe =
            format!("[source.root]\npath = 'root'\n{}", String::from_iter(steps.iter().map(step)));
        std::fs::write(folder.path().join("frit.toml"), recipe).unwrap();
        std::fs::create_dir(folder.path().join("root")).unwrap();
        Self { folder, options: Options { cores, memory: 100, ..Options::default() } }
    }

    fn store(&self) -> Store {
        Store::open(&self.folder.path().join("store")).unwrap()
    }

    /// Brings all steps up to date. Also gives the jobs in the order in which they started.
    fn run(&self, on_run: impl Fn(&Job) -> Option<Execution> + Sync) -> (Run, Vec<String>) {
        let (settings, events) = (&Settings::default(), &Events::new(|_| ()));
        let (project, store) = (&Project::load(self.folder.path(), &[]).unwrap(), &self.store());
        let (keys, mut host) = (&Keys::load(settings, &[]).unwrap(), Host::new(settings, &[]));
        // No script really runs, so any host can stand for the recipes' system.
        host.system = Default::default();
        let host = &host;
        let caches = &Caches::open(store, settings, keys, events, &[], Default::default()).unwrap();
        let (stop, options, started) = (events.token(), &self.options, Mutex::default());
        let realizer = &Realizer::new(store, caches, keys, events, stop, "host");
        let sources =
            Sources::new(store, realizer, settings, events.clone(), project, Default::default());
        let executor: SharedExecutor = Arc::new(Fake { store, on_run: &on_run, started: &started });
        let (sources, executor, farm) = (&sources.unwrap(), &executor, None);
        let cx = Context {
            project,
            store,
            sources,
            caches,
            keys,
            host,
            realizer,
            executor,
            farm,
            events,
            stop,
            options,
        };
        let targets = [Kind::Build, Kind::Test].map(Target::Kind);
        let run =
            super::run(&cx, &targets, Goal::Results).unwrap_or_else(|Refused(why)| panic!("{why}"));
        (run, locked(&started).clone())
    }
}

fn status(run: &Run, name: &str) -> Status {
    run.results().find(|(_, node, _)| &*node.name == name).unwrap().2.status
}

#[test]
fn equal_cells_run_once_and_a_second_run_runs_nothing() {
    let lab = Lab::new(2, &[("build.a", "same", ""), ("build.b", "same", "")]);
    let (run, started) = lab.run(|_| None);
    assert_eq!(
        (started, status(&run, "a"), status(&run, "b")),
        (vec!["a".into()], Status::Ran, Status::Cached)
    );
    assert_eq!(lab.run(|_| None).1, [""; 0]);
}

#[test]
fn a_failure_answers_only_an_equal_cell_with_the_same_limits() {
    let limits = ["", "", "timeout = '1h'", "memory = '1MiB'", "retries = 1"];
    let names = ["test.a", "test.same", "test.patient", "test.large", "test.stubborn"];
    let steps =
        Vec::from_iter(names.into_iter().zip(limits).map(|(name, more)| (name, "fail", more)));
    let (run, mut started) = Lab::new(1, &steps).run(|_| None);
    started.sort();
    assert_eq!(started, ["a", "large", "patient", "stubborn"]);
    assert_eq!(status(&run, "same"), Status::Failed);
}

#[test]
fn a_ready_test_goes_first_then_the_longest_path() {
    let steps = [
        ("build.alone", "3", ""),
        ("build.first", "4", ""),
        ("build.second", "5", "inputs = { it = 'first' }"),
        ("build.third", "6", "inputs = { it = 'second' }"),
        ("test.t", "7", "inputs = { it = 'first' }"),
    ];
    assert_eq!(Lab::new(1, &steps).run(|_| None).1, ["first", "t", "second", "alone", "third"]);
}

#[test]
fn jobs_never_hold_more_cores_or_memory_than_there_is() {
    let names = ["build.a", "build.b", "build.c", "build.d", "build.e", "build.f"];
    let more = ["cores = 2", "cores = 'all'", "memory = '60B'", "memory = '60B'", "cores = 9", ""];
    let steps = Vec::from_iter(names.into_iter().zip(more).map(|(name, more)| (name, name, more)));
    let held = Mutex::new((0, 0));
    let (_, started) = Lab::new(3, &steps).run(|job| {
        let share = job.limits.resources();
        let change = |sign: i64| {
            let mut held = locked(&held);
            *held = (held.0 + sign * i64::from(share.cores), held.1 + sign * share.memory as i64);
            assert!(held.0 <= 3 && held.1 <= 100, "{held:?}");
        };
        change(1);
        thread::sleep(Duration::from_millis(20));
        change(-1);
        None
    });
    assert_eq!(started.len(), 6);
}

#[test]
fn a_task_whose_key_is_locked_holds_no_core_while_it_waits() {
    let mut lab = Lab::new(1, &[("build.locked", "1", ""), ("build.free", "2", "")]);
    let (run, started) = lab.run(|_| None);
    let first = run.results().find(|(_, node, _)| *node.name == started[0]).unwrap().2.key.unwrap();
    let other_process = lab.store();
    let lock = Mutex::new(Some(other_process.try_lock(first).unwrap().unwrap()));
    lab.options.rerun = true;
    let (_, then) = lab.run(|_| locked(&lock).take().and(None));
    assert_eq!(then, [&*started[1], &*started[0]]);
}

#[test]
fn a_lost_input_is_made_again_but_not_for_ever() {
    for (losses, ending) in [(1, Status::Ran), (usize::MAX, Status::Skipped)] {
        let lab = Lab::new(1, &[("build.a", "1", ""), ("test.t", "2", "inputs = { a = 'a' }")]);
        let losses = Mutex::new(0..losses);
        let (run, started) = lab.run(|job| {
            let input = job.inputs.iter().find(|input| input.label == "a")?;
            locked(&losses).next().map(|_| Execution::InputLost(input.part.clone()))
        });
        assert_eq!(
            (&started[..4], status(&run, "t")),
            (&["a", "t", "a", "t"].map(String::from)[..], ending)
        );
    }
}

#[test]
fn a_failure_skips_its_dependants_and_with_fail_fast_all_that_waits() {
    let steps = [
        ("build.bad", "fail", ""),
        ("build.other", "1", ""),
        ("test.t", "2", "inputs = { it = 'bad' }"),
    ];
    for (fail_fast, other) in [(false, Status::Ran), (true, Status::Skipped)] {
        let mut lab = Lab::new(1, &steps);
        lab.options.fail_fast = fail_fast;
        let (run, _) = lab.run(|_| None);
        assert_eq!(
            ["bad", "t", "other"].map(|name| status(&run, name)),
            [Status::Failed, Status::Skipped, other]
        );
    }
}
