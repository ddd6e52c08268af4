//! Each step has an init of its own, and nothing that happens to it reaches another step.

use std::collections::BTreeSet;
use std::fs;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{Sleeper, User, step};
use crate::harness::{Project, Ran, wait_until};

/// Three times as many as there are spare inits.
const STEPS: usize = 18;

fn steps(script: &str) -> String {
    (0..STEPS)
        .map(|n| step(&format!("s{n}"), &format!("env = {{ N = \"{n}\" }}"), script))
        .collect()
}

#[test]
fn a_step_can_neither_read_its_init_nor_leave_it_changed_for_the_next() {
    let script = "cat /proc/self/oom_score_adj /proc/self/coredump_filter > /out/inherited\n\
                  for file in mem environ maps; do ! head -c1 /proc/1/$file || exit 9; done\n\
                  echo 777 > /proc/1/oom_score_adj || true\n\
                  echo 1 > /proc/1/coredump_filter || true";
    let (plain, one_id) = (r#"exec "$@""#, r#"exec unshare -Ur "$@""#);
    for (user, launch) in [(User::Caller, plain), (User::Ordinary, plain), (User::Ordinary, one_id)]
    {
        let project = Project::new(&steps(script));
        user.launch(&project, launch, &["build", "-j1"]).ok();
        let inherited = |n| project.read(&format!("frit-out/s{n}/inherited"));
        let seen: BTreeSet<String> = (0..STEPS).map(inherited).collect();
        assert_eq!(seen.len(), 1, "{launch}: {seen:?}");
    }
}

#[test]
fn each_log_is_its_own_steps_whether_or_not_the_last_one_printed() {
    let project = Project::new(&steps("[ $((N % 3)) != 0 ] || echo step $N"));
    project.frit(&["build", "-j1"]).ok();
    for n in 0..STEPS {
        let expected = if n % 3 == 0 { format!("step {n}\n") } else { String::new() };
        assert_eq!(project.frit(&["log", &format!("s{n}")]).ok().stdout, expected);
    }
}

fn parent_in(status: &str) -> i32 {
    let line = status.lines().find_map(|line| line.strip_prefix("PPid:"));
    line.unwrap().trim().parse().unwrap()
}

/// Builds a step that never ends and then all the others, and kills an ancestor of the first one's
/// script: 1 is its init, 2 the launcher. Returns the run, and the pid of that init.
fn kill_ancestor(generation: usize) -> (Ran, i32) {
    let sleeper = Sleeper::new();
    let first = step("first", "", &format!("exec {}", sleeper.command()));
    let project = Project::new(&(first + &steps("echo $N > /out/n")));
    let frit = project.command(&["build", "-j1", "--json"]).spawn().unwrap();
    wait_until("the step runs", || sleeper.is_alive());
    let init = parent_in(&sleeper.status().unwrap());
    let launcher = parent_in(&fs::read_to_string(format!("/proc/{init}/status")).unwrap());
    kill(Pid::from_raw([init, launcher][generation - 1]), Signal::SIGKILL).unwrap();

    let ran = Ran::from(frit.wait_with_output().unwrap()).exits(3).has("first", "failed");
    assert!(!sleeper.is_alive());
    (ran.says("its first process was killed"), init)
}

#[test]
fn a_killed_init_fails_its_own_step_and_no_other() {
    let (ran, init) = kill_ancestor(1);
    assert_eq!(ran.ran().len(), STEPS);
    assert!(!fs::exists(format!("/proc/{init}")).unwrap());
}

#[test]
fn a_killed_launcher_ends_the_running_step_and_is_named_for_those_that_cannot_start() {
    kill_ancestor(2).0.says("the launcher was killed");
}

#[test]
fn a_step_has_the_callers_setting_for_huge_pages() {
    let project = Project::new(&step("a", "", "grep THP_enabled /proc/self/status > /out/seen"));
    project.frit(&["build"]).ok();
    let ours = fs::read_to_string("/proc/self/status").unwrap();
    assert!(ours.contains(&project.read("frit-out/a/seen")));
}
