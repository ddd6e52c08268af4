//! A lab on a bad day: each of its parts goes away in the middle of a step.

use std::fs;
use std::time::Duration;

use nix::sys::signal::Signal;

use super::lab::{Cable, Lab, Process};
use crate::harness::{files_under, wait_until};

/// The step runs until the test puts the file `go` beside its file `started`.
const RECIPE: &str = r#"
[vars]
stage = ""

[test.slow]
root = ["sh"]
env = { STAGE = "${{ vars.stage }}" }
run = 'echo "in $STAGE"; touch started-$STAGE; until [ -e go ]; do sleep 0.1; done'
"#;

struct Stage<'a> {
    lab: &'a Lab,
    name: &'a str,
}

impl Stage<'_> {
    fn client(&self, machine: &str) -> Process {
        let machine = self.lab.project.machine(machine);
        machine.key();
        self.lab.start(&machine, &["test", "--set", &format!("stage={}", self.name)])
    }

    /// The step's working folder on that worker, while it runs.
    fn folder(&self, worker: &str) -> Option<std::path::PathBuf> {
        let files = files_under(&self.lab.project.machine(worker).store().join("v1/tmp"));
        let marker = files.iter().find(|file| file.ends_with(format!("started-{}", self.name)))?;
        marker.parent().map(Into::into)
    }

    #[track_caller]
    fn await_start(&self, worker: &str) {
        wait_until(&format!("`{}` runs on {worker}", self.name), || self.folder(worker).is_some());
    }

    #[track_caller]
    fn let_finish(&self, worker: &str) {
        self.await_start(worker);
        fs::write(self.folder(worker).unwrap().join("go"), "").unwrap();
    }
}

#[track_caller]
fn passes_on(client: Process, worker: &str) {
    assert_eq!(client.finish().ok().field("slow", "host"), worker);
}

#[test]
fn nothing_is_lost_when_a_part_goes_away() {
    let mut lab = Lab::new(RECIPE, &["one", "two"]);
    let one = lab.worker("one", &[]);
    clients_come_and_go(&Stage { lab: &lab, name: "clients" });
    ctrl_c_cancels_what_nobody_waits_for(&Stage { lab: &lab, name: "cancel" }, &one);
    the_engine_and_the_cache_restart(&mut lab, &one);
    let cables = [Cable::to(&lab.farm), Cable::to(&lab.cache)];
    let two = a_worker_is_killed(&Stage { lab: &lab, name: "killed" }, one, &cables);
    an_upload_fails(&Stage { lab: &lab, name: "upload" }, &cables[1]);
    a_worker_is_cut_off(&Stage { lab: &lab, name: "cut" }, &two, &cables);
    a_worker_drains(&Stage { lab: &lab, name: "drain" }, two);
}

/// The worker stays in touch with the engine all along, so it must give the step up by itself.
#[test]
fn a_step_moves_on_from_a_worker_whose_upload_stalls() {
    let lab = Lab::new(RECIPE, &["one", "two"]);
    let (stage, cable) = (Stage { lab: &lab, name: "stall" }, Cable::to(&lab.cache));
    let _one = lab.worker_with("one", &[], |command| _ = command.env("FRIT_CACHE", &cable.url));
    let client = stage.client("here");
    stage.await_start("one");
    cable.swallow("PUT /v1/blobs/");
    stage.let_finish("one");
    let _two = lab.worker("two", &[]);
    stage.let_finish("two");
    passes_on(client, "two");
}

#[test]
#[ignore = "takes seven minutes; `scripts/test -- --ignored` runs it"]
fn a_client_waits_seven_minutes_for_its_engine() {
    let lab = Lab::new(RECIPE, &["one"]);
    let (stage, cable) = (Stage { lab: &lab, name: "gone" }, Cable::to(&lab.farm));
    let _one = lab.worker("one", &[]);
    let mut command = lab.command(&lab.project.here, &["test", "--set", "stage=gone"]);
    let client = Process::start(&lab.project, command.env("FRIT_FARM", &cable.url));
    stage.await_start("one");
    cable.cut();
    client.await_saying("trying again");
    std::thread::sleep(Duration::from_secs(360));
    assert!(!client.stderr().contains("FAILED"), "{}", client.stderr());
    client.finish().exits(3).says("FAILED slow: the farm").says("is not available");
}

/// It runs once: a second run would wait for a `go` of its own, and its client with it.
fn clients_come_and_go(stage: &Stage) {
    let (lab, here) = (stage.lab, &stage.lab.project.here);
    let killed = stage.client("here");
    stage.await_start("one");
    let status = lab.status();
    assert_eq!(status["running"][0]["step"], "slow", "{status}");
    assert_eq!(status["running"][0]["worker"], "one");
    let follower = Process::start(&lab.project, &mut lab.command(here, &["farm", "log", "slow"]));
    wait_until("the log shows", || follower.stdout() == "in clients\n");
    drop(killed);
    let clients = Vec::from_iter((0..20).map(|n| stage.client(["here", "there"][n % 2])));
    wait_until("all have joined the killed one", || {
        std::thread::sleep(Duration::from_millis(500));
        lab.status()["running"][0]["clients"] == 21
    });
    stage.let_finish("one");
    clients.into_iter().for_each(|client| passes_on(client, "one"));
    assert_eq!(follower.finish().ok().stdout, "in clients\n");
}

fn ctrl_c_cancels_what_nobody_waits_for(stage: &Stage, worker: &Process) {
    let client = stage.client("here");
    stage.await_start("one");
    let (other, waiting) =
        (stage.client("there"), || stage.lab.status()["running"][0]["clients"].clone());
    wait_until("both wait", || waiting() == 2);
    other.signal(Signal::SIGINT);
    other.finish().exits(130);
    assert_eq!(waiting(), 1);
    client.signal(Signal::SIGINT);
    client.finish().exits(130);
    worker.await_saying("gave up slow: nobody waits for it");
    assert!(stage.folder("one").is_none());
}

/// The step ends while both are away, and does not run again.
fn the_engine_and_the_cache_restart(lab: &mut Lab, worker: &Process) {
    let name = "restart";
    let client = Stage { lab, name }.client("here");
    Stage { lab, name }.await_start("one");
    lab.script("stop-engine").ok();
    lab.server = None;
    client.await_saying("trying again");
    Stage { lab, name }.let_finish("one");
    worker.await_saying("`frit act` ended");
    lab.start_engine(|config| config);
    lab.start_cache();
    passes_on(client, "one");
}

fn a_worker_is_killed(stage: &Stage, one: Process, [farm, cache]: &[Cable; 2]) -> Process {
    let client = stage.client("here");
    stage.await_start("one");
    let two = stage.lab.worker_with("two", &[], |command| {
        command.env("FRIT_FARM", &farm.url).env("FRIT_CACHE", &cache.url);
    });
    drop(one);
    wait_until("the step dies with its worker", || stage.folder("one").is_none());
    stage.let_finish("two");
    passes_on(client, "two");
    two
}

fn an_upload_fails(stage: &Stage, cache: &Cable) {
    let client = stage.client("here");
    stage.await_start("two");
    cache.cut();
    stage.let_finish("two");
    let one = stage.lab.worker("one", &[]);
    stage.let_finish("one");
    passes_on(client, "one");
    cache.mend();
    one.signal(Signal::SIGTERM);
    one.finish().ok();
}

fn a_worker_is_cut_off(stage: &Stage, two: &Process, cables: &[Cable; 2]) {
    let client = stage.client("here");
    stage.await_start("two");
    cables.iter().for_each(Cable::cut);
    let one = stage.lab.worker("one", &[]);
    stage.let_finish("one");
    passes_on(client, "one");
    // Its own result comes too late, and changes nothing.
    cables.iter().for_each(Cable::mend);
    stage.let_finish("two");
    wait_until("it has ended", || {
        two.stderr().matches("answered").count() + two.stderr().matches("gave up").count() == 3
    });
    passes_on(stage.client("newcomer"), "one");
    one.signal(Signal::SIGTERM);
    one.finish().ok();
}

fn a_worker_drains(stage: &Stage, worker: Process) {
    let client = stage.client("here");
    stage.await_start("two");
    worker.signal(Signal::SIGTERM);
    worker.await_saying("draining");
    stage.let_finish("two");
    passes_on(client, "two");
    worker.finish().ok();
}
