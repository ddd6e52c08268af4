//! Plays one scenario on one machine and through a farm, and compares what the user saw.

use std::cell::RefCell;

use serde_json::{Value, json};

use super::lab::Lab;
use super::process::Process;
use crate::gate;
use crate::harness::{Machine, Ran, wait_until};

/// A client with a cache, whose steps run either on itself or on one worker.
pub struct Site {
    /// The machine that runs the client's scripts.
    pub runner: Machine,
    _worker: Option<Process>,
    /// The outcome of each run so far.
    outcomes: RefCell<Vec<Value>>,
    pub lab: Lab,
}

/// Fails if the scenario's own assertions do at either site, or if any outcome differs.
pub fn play_at_both_sites(recipe: &str, scenario: fn(&Site)) {
    let (alone, farm) = (Site::one_machine(recipe), Site::farm(recipe));
    for (name, site) in [("on one machine", &alone), ("through a farm", &farm)] {
        eprintln!("-- {name}");
        scenario(site);
    }
    let (alone, farm) = (alone.outcomes.take(), farm.outcomes.take());
    assert_eq!(alone.len(), farm.len());
    for (alone, farm) in alone.iter().zip(&farm) {
        assert!(alone == farm, "on one machine: {alone:#}\nthrough a farm: {farm:#}");
    }
}

impl Site {
    fn one_machine(recipe: &str) -> Self {
        let lab = Lab::without_farm(recipe, &["here", "rival"]);
        Self { runner: lab.project.here.clone(), _worker: None, outcomes: RefCell::default(), lab }
    }

    fn farm(recipe: &str) -> Self {
        let lab = Lab::new(recipe, &["worker", "rival"]);
        let (runner, worker) = (lab.project.machine("worker"), lab.worker("worker", &[]));
        Self { runner, _worker: Some(worker), outcomes: RefCell::default(), lab }
    }

    /// Starts the client. `command` is split at spaces.
    pub fn start(&self, command: &str) -> Process {
        self.start_on("here", &format!("{command} --push"))
    }

    /// Runs the client. Each script that reaches its gate gets the next of `tries`.
    #[track_caller]
    pub fn run(&self, command: &str, tries: &[&str]) -> Ran {
        self.finish(self.start(command), &self.runner, tries)
    }

    /// Runs a trusted machine that shares the cache, and uses no farm.
    #[track_caller]
    pub fn run_rival(&self, command: &str, tries: &[&str]) -> Ran {
        let rival = self.start_on("rival", &format!("{command} --farm="));
        self.finish(rival, &self.lab.project.machine("rival"), tries)
    }

    /// What a new store, which may run nothing, gets from the cache.
    #[track_caller]
    pub fn fetch(&self, command: &str) -> Ran {
        let name = format!("newcomer-{}", self.outcomes.borrow().len());
        let newcomer = self.start_on(&name, &format!("{command} --farm= --no-build=*"));
        self.finish(newcomer, &self.lab.project.machine(&name), &[])
    }

    fn start_on(&self, machine: &str, command: &str) -> Process {
        self.lab.start(&self.lab.project.machine(machine), &Vec::from_iter(command.split(' ')))
    }

    /// Waits for a run, and notes its outcome. Exactly `tries` scripts must reach a gate on `runner`.
    #[track_caller]
    pub fn finish(&self, mut frit: Process, runner: &Machine, tries: &[&str]) -> Ran {
        let mut tries = tries.iter();
        loop {
            wait_until("it ends or reaches a gate", || {
                frit.has_ended() || gate::is_reached(runner)
            });
            if frit.has_ended() {
                break;
            }
            gate::open(runner, tries.next().expect("a script ran once too often"));
        }
        let run = frit.finish();
        assert_eq!(tries.len(), 0, "a script ran too seldom in {run}");
        self.outcomes.borrow_mut().push(outcome(&run));
        run
    }
}

/// The exit status and the `--json` document, less who ran each step, times and dates, and traffic.
fn outcome(run: &Ran) -> Value {
    let steps = run.steps().into_iter().map(|(label, mut step)| {
        let varies = ["host", "seconds", "baseline", "failures"];
        step.as_object_mut().unwrap().retain(|field, _| !varies.contains(&field.as_str()));
        (label, step)
    });
    let document = run.document();
    json!({"exit": run.code, "ok": document["ok"], "errors": document["errors"], "steps": Value::from_iter(steps)})
}
