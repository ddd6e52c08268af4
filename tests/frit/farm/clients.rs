//! Clients that join a running step, die, or are interrupted.

use std::time::Duration;

use nix::sys::signal::Signal;

use super::lab::{Lab, slow_passes_on, slow_recipe};
use super::process::Process;
use crate::harness::wait_until;

/// It runs once: a second run would wait at a gate of its own, and its client with it.
#[test]
fn twenty_clients_join_the_step_of_a_killed_one() {
    let lab = Lab::new(&slow_recipe(), &["one"]);
    let (_one, here) = (lab.worker("one", &[]), &lab.project.here);
    let killed = lab.client("here");
    lab.await_start("one");
    let status = lab.status();
    assert_eq!(status["running"][0]["step"], "slow", "{status}");
    assert_eq!(status["running"][0]["worker"], "one");
    let follower = Process::start(&lab.project, &mut lab.command(here, &["farm", "log", "slow"]));
    wait_until("the log shows", || follower.stdout() == "started\n");
    drop(killed);
    let clients = Vec::from_iter((0..20).map(|n| lab.client(["here", "there"][n % 2])));
    wait_until("all have joined the killed one", || {
        std::thread::sleep(Duration::from_millis(500));
        lab.status()["running"][0]["clients"] == 21
    });
    lab.let_finish("one");
    clients.into_iter().for_each(|client| slow_passes_on(client, "one"));
    assert_eq!(follower.finish().ok().stdout, "started\n");
}

#[test]
fn ctrl_c_cancels_a_step_once_nobody_waits_for_it() {
    let lab = Lab::new(&slow_recipe(), &["one"]);
    let worker = lab.worker("one", &[]);
    let client = lab.client("here");
    lab.await_start("one");
    let (other, waiting) = (lab.client("there"), || lab.status()["running"][0]["clients"].clone());
    wait_until("both wait", || waiting() == 2);
    other.signal(Signal::SIGINT);
    other.finish().exits(130);
    assert_eq!(waiting(), 1);
    client.signal(Signal::SIGINT);
    client.finish().exits(130);
    worker.await_saying("gave up slow: nobody waits for it");
    assert!(!lab.is_running_on("one"));
}
