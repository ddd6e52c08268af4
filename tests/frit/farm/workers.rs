//! A worker that is killed, is asked to stop, or has to wait.

use std::collections::BTreeMap;
use std::fs;

use nix::sys::signal::Signal;

use super::lab::{Lab, lose_file, slow_passes_on, slow_recipe};
use super::process::Process;
use crate::gate::{self, GATE};
use crate::harness::{files_under, wait_until};

#[test]
fn the_step_of_a_killed_worker_goes_to_another() {
    let lab = Lab::new(&slow_recipe(), &["one", "two"]);
    let one = lab.worker("one", &[]);
    let client = lab.client("here");
    lab.await_start("one");
    let _two = lab.worker("two", &[]);
    drop(one);
    wait_until("the step dies with its worker", || !lab.is_running_on("one"));
    lab.let_finish("two");
    slow_passes_on(client, "two");
}

#[test]
fn a_worker_that_is_asked_to_stop_finishes_its_step() {
    let lab = Lab::new(&slow_recipe(), &["one"]);
    let worker = lab.worker("one", &[]);
    let client = lab.client("here");
    lab.await_start("one");
    worker.signal(Signal::SIGTERM);
    worker.await_saying("draining");
    lab.let_finish("one");
    slow_passes_on(client, "one");
    worker.finish().ok();
}

/// `slow` takes all the cores of the machine that runs it.
fn slow_and_other(settings: &str) -> Lab {
    let recipe = format!(
        "[test.slow]\nroot = ['sh']\ncores = 'all'\n{settings}\nrun = '{GATE}'\n\
         [build.other]\nroot = ['sh']\nrun = 'echo other > /out/word'"
    );
    Lab::new(&recipe, &["worker", "holder"])
}

#[test]
fn a_worker_that_waits_for_a_lease_runs_other_steps_meanwhile() {
    let lab = slow_and_other("");
    let holder = lab.start(&lab.project.machine("holder"), &["test", "--push", "--farm="]);
    lab.await_start("holder");

    let mut command = lab.command(&lab.project.machine("worker"), &["worker", "-j", "2"]);
    let worker = Process::start(&lab.project, &mut command);
    let client = lab.start(&lab.project.here, &["test", "--farm-wait", "forever"]);
    worker.await_saying("slow is waiting for holder");
    lab.json(&["build", "other"]).ok().has("other", "ran");

    drop(holder);
    lab.let_finish("worker");
    slow_passes_on(client, "worker");
}

/// Has `holder` run `slow` on the device `card`, and starts a worker that shares the card with it.
fn holder_and_worker(lab: &Lab) -> (Process, Process) {
    let machines = ["holder", "worker"].map(|name| lab.project.machine(name));
    machines.iter().for_each(|it| it.settings("[devices.card]\nnodes = ['/dev/null']"));
    let holder = lab.start(&machines[0], &["test", "--farm="]);
    lab.await_start("holder");

    // With one folder for locks, the two are on one host.
    let mut command = lab.command(&machines[1], &["worker", "-j", "2"]);
    let worker = Process::start(&lab.project, command.env("FRIT_LOCK_DIR", &machines[0].home));
    worker.await_saying("listed in the cache");
    (holder, worker)
}

#[test]
fn a_worker_that_waits_for_a_device_runs_other_steps_meanwhile() {
    let lab = slow_and_other("devices = ['card']");
    let (holder, worker) = holder_and_worker(&lab);
    let client = lab.client("here");
    worker.await_saying("slow is waiting for a device");
    lab.json(&["build", "other"]).ok().has("other", "ran");
    assert!(!lab.is_running_on("worker"));

    lab.let_finish("holder");
    holder.finish().ok();
    lab.let_finish("worker");
    slow_passes_on(client, "worker");
}

#[test]
fn a_worker_fetches_an_input_again_that_vanished_while_its_step_waited() {
    let lab = slow_and_other("devices = ['card']\ninputs = { other = 'other' }");
    let (holder, worker) = holder_and_worker(&lab);
    let client = lab.client("here");
    worker.await_saying("slow is waiting for a device");
    let machine = lab.project.machine("worker");
    lose_file(&machine, "other\n");

    lab.let_finish("holder");
    holder.finish().ok();
    gate::open(&machine, "cat /in/other/word");
    slow_passes_on(client, "worker");
    assert_eq!(lab.log("slow"), "other\n");
}

/// Some buckets take one write a second to a name, so no object may be written by all workers.
#[test]
fn a_listed_worker_renews_only_an_object_of_its_own() {
    let lab = Lab::new("", &["one", "two"]);
    let _workers = ["one", "two"].map(|name| lab.worker(name, &[]));
    let objects = || {
        let files = files_under(lab.project.outside("cache/v1/leases").as_ref()).into_iter();
        BTreeMap::from_iter(files.filter_map(|it| Some((it.clone(), fs::read_to_string(it).ok()?))))
    };
    let before = objects();
    let changed =
        || before.iter().filter(|(path, text)| objects().get(*path) != Some(text)).count();
    wait_until("both have renewed their heartbeats", || changed() >= 2);
    let (list, text) = before.iter().find(|(_, text)| text.contains("\"workers\"")).unwrap();
    assert_eq!(&objects()[list], text);

    // Once the entries are old, the heartbeats alone show who lives.
    let mut old: serde_json::Value = serde_json::from_str(text).unwrap();
    let workers = old["workers"].as_object_mut().unwrap();
    for worker in workers.values_mut() {
        worker["seen"] = (worker["seen"].as_u64().unwrap() - 600).into();
    }
    workers.insert("dead".into(), workers.values().next().unwrap().clone());
    fs::write(list, old.to_string()).unwrap();
    assert_eq!(lab.status()["workers"].as_array().unwrap().len(), 2);
}
