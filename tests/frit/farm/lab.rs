//! A farm on loopback: an engine, a cache server, and workers that each have a store and a key.

use std::fs;
use std::process::Command;
use std::sync::Arc;

use serde_json::Value;

use super::engine::Engine;
use super::process::Process;
use crate::gate::{self, GATE};
use crate::harness::{Machine, Project, Ran, files_under, wait_until};

pub struct Lab {
    /// Empty if there is no farm.
    pub farm: String,
    pub cache: String,
    pub server: Option<Process>,
    _shared_engine: Option<Arc<Engine>>,
    trust: String,
    pub project: Project,
}

impl Lab {
    /// Every machine trusts the keys of `workers`. No worker trusts a client.
    pub fn new(recipe: &str, workers: &[&str]) -> Self {
        let (engine, farm) = Engine::shared();
        Self { farm, _shared_engine: Some(engine), ..Self::without_farm(recipe, workers) }
    }

    /// Only the cache. A test that stops its engine sets `farm` to one of its own.
    pub fn without_farm(recipe: &str, trusted: &[&str]) -> Self {
        let project = Project::new(recipe);
        project.here.key();
        let trust =
            Vec::from_iter(trusted.iter().map(|name| project.machine(name).key())).join(" ");
        let (farm, cache) = (String::new(), "http://127.0.0.1:0".into());
        let mut lab = Self { farm, cache, server: None, _shared_engine: None, trust, project };
        lab.start_cache();
        lab
    }

    pub fn start_cache(&mut self) {
        let (folder, address) = (self.project.outside("cache"), &self.cache["http://".len()..]);
        let mut command =
            self.project.machine("cache").command(&["serve", &folder, "--listen", address]);
        let server = Process::start(&self.project, &mut command);
        wait_until("the cache listens", || server.stdout().ends_with('\n'));
        (self.cache, self.server) = (server.stdout().trim().to_owned(), Some(server));
    }

    pub fn command(&self, machine: &Machine, arguments: &[&str]) -> Command {
        let mut command = machine.command(arguments);
        command.env("FRIT_FARM", &self.farm).env("FRIT_CACHE", &self.cache);
        command.env("FRIT_TRUST", &self.trust).env("FRIT_LEASE_TIME", "3s");
        command
    }

    /// Starts frit with `--json`.
    pub fn start(&self, machine: &Machine, arguments: &[&str]) -> Process {
        Process::start(
            &self.project,
            &mut self.command(machine, &[&["--json"], arguments].concat()),
        )
    }

    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Ran {
        self.start(&self.project.here, arguments).finish()
    }

    #[track_caller]
    pub fn worker(&self, name: &str, options: &[&str]) -> Process {
        self.worker_with(name, options, |_| ())
    }

    #[track_caller]
    pub fn worker_with(
        &self,
        name: &str,
        options: &[&str],
        adjust: impl Fn(&mut Command),
    ) -> Process {
        let arguments = [&["worker", "-j", "1"], options].concat();
        let mut command = self.command(&self.project.machine(name), &arguments);
        adjust(&mut command);
        let worker = Process::start(&self.project, &mut command);
        worker.await_saying("listed in the cache");
        worker
    }

    pub fn status(&self) -> Value {
        self.json(&["farm", "status"]).ok().document()
    }

    /// The client's log of a step's last run.
    pub fn log(&self, reference: &str) -> String {
        let document = self.json(&["log", reference]).ok().document();
        document["runs"][0]["logs"][0].as_str().unwrap().to_owned()
    }

    /// Starts `frit test` on the machine `name`.
    pub fn client(&self, name: &str) -> Process {
        let machine = self.project.machine(name);
        machine.key();
        self.start(&machine, &["test"])
    }

    pub fn is_running_on(&self, worker: &str) -> bool {
        gate::is_reached(&self.project.machine(worker))
    }

    #[track_caller]
    pub fn await_start(&self, worker: &str) {
        gate::await_script(&self.project.machine(worker));
    }

    #[track_caller]
    pub fn let_finish(&self, worker: &str) {
        gate::open(&self.project.machine(worker), "true");
    }
}

/// Deletes the stored file that holds `text`, behind frit's back.
#[track_caller]
pub fn lose_file(machine: &Machine, text: &str) {
    let stored = files_under(&machine.store().join("v1/files"));
    let file = stored.iter().find(|file| fs::read(file).unwrap() == text.as_bytes());
    fs::remove_file(file.unwrap()).unwrap();
}

/// A recipe whose test `slow` runs until [`Lab::let_finish`].
pub fn slow_recipe() -> String {
    format!("[test.slow]\nroot = ['sh']\nrun = 'echo started; {GATE}'\n")
}

#[track_caller]
pub fn slow_passes_on(client: Process, worker: &str) {
    assert_eq!(client.finish().ok().field("slow", "host"), worker);
}
