//! The log of a step that runs on a worker.

use nix::sys::signal::Signal;

use super::lab::{Lab, slow_recipe};
use super::process::Process;
use crate::gate;
use crate::harness::wait_until;

#[test]
fn it_reaches_the_client_another_terminal_and_another_machine_while_the_step_runs() {
    let recipe = slow_recipe() + "[build.quick]\nroot = ['sh']\nrun = 'echo at once'\n";
    let lab = Lab::new(&recipe, &["one"]);
    let (_one, here) = (lab.worker("one", &[]), &lab.project.here);
    lab.json(&["build", "quick", "-v"]).ok().says("quick | at once\n");

    let client = lab.start(here, &["test", "-v"]);
    client.await_saying("slow | started\n");
    let followers = [(here.clone(), "--farm="), (lab.project.machine("there"), "--locked")];
    let followers = followers.map(|(machine, flag)| {
        Process::start(&lab.project, &mut lab.command(&machine, &["log", "-f", "slow", flag]))
    });
    wait_until("both show the line", || followers.iter().all(|it| it.stdout() == "started\n"));
    gate::open(&lab.project.machine("one"), "echo ended");
    let ran = client.finish().ok().says("slow | ended\n");
    assert_eq!(ran.stderr.matches("slow | ").count(), 2, "{ran}");
    for follower in followers {
        assert_eq!(follower.finish().ok().stdout, "started\nended\n");
    }
}

#[test]
fn an_interrupted_client_keeps_what_had_come() {
    let lab = Lab::new(&slow_recipe(), &["one"]);
    let _one = lab.worker("one", &[]);
    let client = lab.start(&lab.project.here, &["test", "-v"]);
    client.await_saying("slow | started\n");
    client.signal(Signal::SIGINT);
    client.finish().exits(130);
    assert_eq!(lab.log("slow"), "started\n");
}
