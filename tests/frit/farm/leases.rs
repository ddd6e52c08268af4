//! A worker whose step another machine is building.

use super::lab::{Lab, Process};
use crate::harness::{files_under, wait_until};

/// `shared` never ends on one core, and ends at once on the worker's two.
const RECIPE: &str = r#"
[build.shared]
root = ["sh"]
cores = "all"
run = 'touch started; [ $FRIT_JOBS = 2 ] || sleep 1000'

[build.other]
root = ["sh"]
run = "true"
"#;

#[test]
fn a_worker_that_waits_for_a_lease_runs_other_steps_meanwhile() {
    let lab = Lab::new(RECIPE, &["worker", "holder"]);
    let machine = lab.project.machine("holder");
    let holder = lab.start(&machine, &["build", "shared", "--push", "--farm=", "-j", "1"]);
    let has_started = || files_under(&machine.store()).iter().any(|it| it.ends_with("started"));
    wait_until("the holder builds", has_started);

    let mut command = lab.command(&lab.project.machine("worker"), &["worker", "-j", "2"]);
    let worker = Process::start(&lab.project, &mut command);
    let client = lab.start(&lab.project.here, &["build", "shared", "--farm-wait", "forever"]);
    worker.await_saying("shared is waiting for holder");
    lab.json(&["build", "other"]).ok().has("other", "ran");

    drop(holder);
    assert_eq!(client.finish().ok().field("shared", "host"), "worker");
}
