//! However a step ends, nothing of it survives.

use std::process::Child;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{Sleeper, step};
use crate::harness::{Project, Ran, wait_until};

#[test]
fn a_daemon_that_holds_the_output_pipe_dies_with_the_script() {
    let daemon = Sleeper::new();
    let script = format!(
        "setsid sh -c 'trap \"\" TERM HUP; touch ready; exec {}' &\n\
         (while :; do echo more >> /out/growing; done) &\n\
         until [ -e ready ] && [ -e /out/growing ]; do sleep 0.01; done",
        daemon.command()
    );
    let project = Project::new(&step("a", "", &script));
    project.frit(&["build", "a"]).ok();
    assert!(!daemon.is_alive());
    // Had the writer lived on, the stored file would not match its digest.
    project.frit(&["verify"]).ok();
}

/// A running build whose script, and a daemon of it, ignore every signal that they can.
fn stubborn_build() -> (Project, Child, [Sleeper; 2]) {
    let sleepers = [Sleeper::new(), Sleeper::new()];
    let script = format!(
        "trap '' INT TERM HUP\nsetsid {} &\n{}",
        sleepers[0].command(),
        sleepers[1].command()
    );
    let project = Project::new(&step("a", "", &script));
    let frit = project.command(&["build", "a"]).spawn().unwrap();
    wait_until("the step runs", || sleepers.iter().all(Sleeper::is_alive));
    (project, frit, sleepers)
}

#[test]
fn ctrl_c_ends_every_process_of_a_step() {
    let (project, frit, sleepers) = stubborn_build();
    kill(Pid::from_raw(frit.id() as i32), Signal::SIGINT).unwrap();
    Ran::from(frit.wait_with_output().unwrap()).exits(130);
    assert!(!sleepers.iter().any(Sleeper::is_alive));
    let mut next = project.command(&["build", "a"]).spawn().unwrap();
    wait_until("the next run starts the step", || sleepers.iter().all(Sleeper::is_alive));
    next.kill().unwrap();
    next.wait().unwrap();
}

#[test]
fn sigkill_ends_them_too_and_the_next_run_needs_no_unlocking() {
    let (project, mut frit, sleepers) = stubborn_build();
    for _ in 0..2 {
        wait_until("the step runs", || sleepers.iter().all(Sleeper::is_alive));
        frit.kill().unwrap();
        // This also waits for all that hold frit's output.
        frit.wait_with_output().unwrap();
        wait_until("the step is dead", || !sleepers.iter().any(Sleeper::is_alive));
        frit = project.command(&["build", "a"]).spawn().unwrap();
    }
    frit.kill().unwrap();
    frit.wait().unwrap();
}

#[test]
fn a_timeout_asks_first_and_then_kills() {
    let stubborn = Sleeper::new();
    let script = format!(
        "(trap '' TERM; exec {}) &\n\
         (trap 'sleep 0.1; echo tidied $((40 + 2)); exit' TERM; sleep 1000 & wait) &\n\
         wait",
        stubborn.command()
    );
    let project = Project::new(&step("a", "timeout = '2s'", &script));
    project.frit(&["build", "a"]).exits(1).says("timed out after 2s").says("tidied 42");
    assert!(!stubborn.is_alive());
}

#[test]
fn a_signal_is_named() {
    let project = Project::new(&(step("a", "", "kill -SEGV $$") + &step("b", "", "kill -40 $$")));
    project.frit(&["build"]).exits(1).says("killed by SIGSEGV").says("killed by signal 40");
}

#[test]
fn signalling_everything_reaches_only_the_step_itself() {
    let bystander = Sleeper::new();
    let project = Project::new(&format!(
        "{}{}",
        step("a", "", &bystander.command()),
        step("b", "", "sleep 1000 & kill -KILL 1; kill -STOP 1; kill -KILL 0")
    ));
    let mut frit = project.command(&["build", "a"]).spawn().unwrap();
    wait_until("the bystander runs", || bystander.is_alive());
    project.frit(&["build", "b"]).exits(1).says("killed by SIGKILL");
    assert!(bystander.is_alive());
    frit.kill().unwrap();
    frit.wait().unwrap();
}

#[test]
fn a_memory_limit_is_enforced_or_said_not_to_be() {
    let hungry = "dd if=/dev/zero of=/dev/null bs=200M count=1 || echo 'going on'";
    let project = Project::new(
        &(step("a", "memory = '32MiB'", hungry) + &step("b", "memory = '32MiB'", "true")),
    );
    project.frit(&["build", "b"]).ok();
    let enforced =
        super::machines::check(&project.json(&["doctor"]), "memory limits")["ok"] == true;
    let ran = project.frit(&["build", "a"]);
    match enforced {
        true => ran.exits(1).says("ran out of memory"),
        false => ran.ok().says("not enforced"),
    };
}

#[test]
fn a_root_without_the_shell_is_the_steps_fault() {
    let project = Project::new(&step("a", "shell = ['/bin/bash']", "true"));
    project.frit(&["build", "a"]).exits(1).says("cannot start /bin/bash: No such file");
}
