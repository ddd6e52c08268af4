//! Steps whose inits run one after another in the same memory.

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

#[test]
fn a_killed_init_or_usher_fails_its_own_step_and_no_other() {
    for kills_usher in [false, true] {
        let sleeper = Sleeper::new();
        let first = step("first", "", &format!("exec {}", sleeper.command()));
        let project = Project::new(&(first + &steps("echo $N > /out/n")));
        let frit = project.command(&["build", "-j1", "--json"]).spawn().unwrap();
        wait_until("the step runs", || sleeper.is_alive());
        let init = parent_in(&sleeper.status().unwrap());
        let usher = parent_in(&fs::read_to_string(format!("/proc/{init}/status")).unwrap());
        kill(Pid::from_raw(if kills_usher { usher } else { init }), Signal::SIGKILL).unwrap();

        let ran = Ran::from(frit.wait_with_output().unwrap()).exits(3).has("first", "failed");
        assert_eq!(ran.says("its first process was killed").ran().len(), STEPS);
        assert!(!sleeper.is_alive() && !fs::exists(format!("/proc/{usher}")).unwrap());
    }
}
