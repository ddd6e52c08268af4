//! Cells with one key share a pass. A failure is shared only between cells with the same limits.

use crate::gate::{self, GATE};
use crate::harness::{Project, Ran, wait_until};

/// Calls `check` twice, on two tests that run `script` and differ only in their settings. It gets
/// the name of the generous one, which is first in the recipe once and last once.
fn in_either_order(script: &str, strict: &str, generous: &str, check: impl Fn(&Project, &str)) {
    for (name, settings) in [("b", [strict, generous]), ("a", [generous, strict])] {
        let step = |name, settings| {
            format!("[test.{name}]\nroot = ['sh']\n{settings}\nrun = '''{script}'''\n")
        };
        check(&Project::new(&(step("a", settings[0]) + &step("b", settings[1]))), name);
    }
}

#[track_caller]
fn assert_passed(run: &Ran, name: &str) {
    assert_eq!(run.field("a", "key"), run.field("b", "key"));
    assert!(["ran", "cached"].contains(&&*run.field(name, "status")), "`{name}` in {run}");
}

fn the_generous_one_passes(project: &Project, name: &str) {
    assert_passed(&project.json(&["test"]), name);
}

#[test]
fn a_short_timeout_does_not_fail_a_cell_with_a_long_one() {
    in_either_order("sleep 1.5", "timeout = '1s'", "timeout = '10m'", the_generous_one_passes);
}

/// Where frit cannot enforce `memory`, both cells pass.
#[test]
fn a_small_memory_limit_does_not_fail_a_cell_with_a_large_one() {
    let hungry = "dd if=/dev/zero of=/dev/null bs=100M count=1";
    in_either_order(hungry, "memory = '32MiB'", "memory = '512MiB'", the_generous_one_passes);
}

#[test]
fn a_cell_without_retries_does_not_fail_one_that_has_them() {
    in_either_order(GATE, "", "retries = 2", |project, name| {
        let mut frit = project.command(&["--json", "test", "-j1"]).spawn().unwrap();
        let mut tries = ["exit 1", "exit 1"].into_iter();
        wait_until("the run ends", || {
            if gate::is_reached(&project.here) {
                gate::open(&project.here, tries.next().unwrap_or("true"));
            }
            frit.try_wait().unwrap().is_some()
        });
        assert_passed(&frit.wait_with_output().unwrap().into(), name);
    });
}

#[test]
fn a_pass_that_only_one_cell_excuses_is_pushed_and_excuses_no_other() {
    let script = r"printf '1..1\nnot ok 1 wave\n' > /out/tap; exit 1";
    let excused = "results = 'tap'\nxfail = [{ tests = 'wave' }]";
    in_either_order(script, "results = 'tap'", excused, |project, name| {
        let strict = if name == "a" { "b" } else { "a" };
        let (cache, key) = (project.outside("cache"), project.here.key());
        let run = project.json(&["test", "--cache", &cache, "--push"]).exits(1);
        assert_passed(&run.has(strict, "failed"), name);

        let other = |name| {
            project.machine("other").json(&["test", name, "--cache", &cache, "--trust", &key])
        };
        other(name).ok().has(name, "fetched");
        other(strict).exits(1).has(strict, "failed");
    });
}
