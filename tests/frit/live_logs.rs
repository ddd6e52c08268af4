//! A step's log can be read while it runs, and after it was stopped.

use std::process::{Command, Stdio};

use nix::sys::signal::Signal;

use crate::farm::process::Process;
use crate::gate::{self, GATE};
use crate::harness::{FRIT, Project, tool, wait_until};

/// `slow` prints a line, and goes on as the test says.
fn project(settings: &str) -> Project {
    Project::new(&format!("[test.slow]\nroot = ['sh']\n{settings}\nrun = 'echo started; {GATE}'\n"))
}

fn start(project: &Project, arguments: &[&str]) -> Process {
    Process::start(project, &mut project.command(arguments))
}

#[test]
fn verbose_prints_each_line_after_its_cell_while_the_step_runs() {
    let project = project("");
    let run = start(&project, &["-v", "--json", "test"]);
    run.await_saying("slow | started\n");
    gate::open(&project.here, r"printf '\033[31mred\033[2J\nno end' >&2");
    let ran =
        run.finish().ok().says("slow | started\nslow | red\nslow | no end\n").has("slow", "ran");
    assert!(!ran.stderr.contains('\x1b'), "{ran}");
    let stored = project.frit(&["log", "slow"]).ok().stdout;
    assert_eq!(stored, "started\n\x1b[31mred\x1b[2J\nno end");
}

#[test]
fn the_lines_of_steps_that_run_together_stay_whole_and_in_order() {
    // Long enough for a wide pipe, and for the log to be hashed as it grows.
    let project = Project::new(
        "[axes]\nn = ['1', '2']\n[build.count]\nmatrix = ['n']\nroot = ['sh']\n\
         env.N = '${{ n }}'\nrun = 'seq -w ${N}000001 ${N}700000'",
    );
    let ran = project.frit(&["build", "-v", "-j2"]).ok();
    for n in [1, 2] {
        let expected =
            String::from_iter((1..=700_000).map(|it| format!("{}\n", n * 1_000_000 + it)));
        let (cell, prefix) = (format!("count:n={n}"), format!("count:n={n} | "));
        let lines = ran.stderr.split_inclusive('\n').filter_map(|line| line.strip_prefix(&prefix));
        assert!(String::from_iter(lines) == expected);
        assert!(project.frit(&["log", &cell]).ok().stdout == expected);
    }
    project.frit(&["verify"]).ok();
    assert!(!project.frit(&["build", "--rerun", "count:n=1"]).ok().stderr.contains("1700000"));
}

#[test]
fn a_flag_after_the_reference_of_frit_run_is_the_programs() {
    let project = Project::new("");
    let echo = |words: &[&str]| project.frit(&[&["run"], words].concat()).ok().stdout;
    assert_eq!(echo(&["sh/bin/echo", "-v", "x"]), "-v x\n");
    assert_eq!(echo(&["-v", "-j", "1", "sh/bin/echo", "--offline", "--verbose"]), "--verbose\n");
    assert_eq!(echo(&["sh/bin/echo", "-x", "-v"]), "-x -v\n");
}

#[test]
fn another_terminal_follows_a_step_through_its_tries() {
    let project = project("retries = 1");
    let run = start(&project, &["test"]);
    gate::await_script(&project.here);
    wait_until("the log has its line", || project.frit(&["log", "slow"]).stdout == "started\n");
    project.frit(&["log", "slow"]).ok().says("slow is running");
    assert_eq!(project.json(&["log", "slow"]).document()["runs"][0]["state"], "running");

    let follower = start(&project, &["log", "-f", "slow"]);
    wait_until("it shows the line", || follower.stdout() == "started\n");
    gate::open(&project.here, "echo first; exit 1");
    wait_until("it shows the next try", || follower.stdout() == "started\nfirst\nstarted\n");
    gate::open(&project.here, "echo second; exit 2");
    run.finish().exits(1);
    let followed = follower.finish().ok().says("has started again").says("exited with status 2");
    assert_eq!(followed.stdout, "started\nfirst\nstarted\nsecond\n");
    assert_eq!(project.frit(&["log", "-f", "slow"]).ok().stdout, followed.stdout);
}

#[test]
fn following_waits_for_a_step_only_while_another_frit_may_start_it() {
    let project = Project::new(&format!(
        "[build.first]\nroot = ['sh']\nrun = '{GATE}'\n\
         [test.second]\nroot = ['sh']\ninputs = {{ first = 'first' }}\nshards = 2\n\
         run = 'echo shard $FRIT_SHARD'\n\
         [build.never]\nroot = ['sh']\nrun = 'true'\n"
    ));
    project.frit(&["log", "-f", "second"]).exits(1).says("has no log");
    let run = start(&project, &["test"]);
    gate::await_script(&project.here);
    let followers = ["second", "never", "never"].map(|step| start(&project, &["log", "-f", step]));
    followers.iter().for_each(|follower| follower.await_saying("waiting for"));
    gate::open(&project.here, "true");
    run.finish().ok();
    let [second, never, also_never] = followers.map(Process::finish);
    let shown = second.ok().stdout;
    assert_eq!(["shard 0\n", "shard 1\n"].map(|line| shown.matches(line).count()), [1, 1]);
    never.exits(1).says("has no log");
    also_never.exits(1);
}

#[test]
fn a_step_keeps_its_log_when_frit_is_interrupted_or_killed() {
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGKILL] {
        let project = project("");
        let run = start(&project, &["test"]);
        gate::await_script(&project.here);
        let follower = start(&project, &["log", "-f", "slow"]);
        wait_until("it shows the line", || follower.stdout() == "started\n");
        run.signal(signal);
        run.finish();
        follower.finish().ok().says("slow was interrupted");
        assert_eq!(project.frit(&["log", "slow"]).ok().says("was interrupted").stdout, "started\n");
        assert_eq!(project.json(&["log", "slow"]).document()["runs"][0]["failure"], "interrupted");
        project.json(&["plan", "slow"]).has("slow", "pending");

        project.recipe("[test.slow]\nroot = ['sh']\nrun = 'echo quick'");
        project.frit(&["log", "slow"]).ok().says("the step has changed since");
        project.frit(&["test"]).ok();
        assert_eq!(project.frit(&["log", "slow"]).ok().stdout, "quick\n");
    }
}

#[test]
fn a_step_that_fail_fast_ends_keeps_its_log_until_gc() {
    let project = Project::new(&format!(
        "[build.bad]\nroot = ['sh']\nrun = '{GATE}'\n\
         [build.endless]\nroot = ['sh']\nrun = 'echo so far; sleep 100000'"
    ));
    let run = start(&project, &["build", "-v", "-j2", "--fail-fast"]);
    run.await_saying("endless | so far");
    gate::open(&project.here, "exit 1");
    run.finish().exits(1);
    assert_eq!(project.frit(&["log", "endless"]).ok().stdout, "so far\n");
    project.frit(&["gc"]).ok();
    project.frit(&["log", "endless"]).exits(1).says("has no log");
}

#[test]
fn a_terminal_shows_the_last_line_and_ninjas_count_as_a_bar() {
    let project = Project::new(&format!(
        "[build.slow]\nroot = ['sh']\nrun = 'echo configuring; {GATE}; rm go; {GATE}'\n"
    ));
    let (frit, mut script) = (project.command(&[]), Command::new(tool("script")));
    script.env_clear().envs(frit.get_envs().filter_map(|(name, value)| Some((name, value?))));
    script.current_dir(project.dir()).env("TERM", "xterm").stdin(Stdio::piped());
    script.args(["-qec", &format!("stty rows 30 cols 100; {FRIT} build"), "/dev/null"]);
    let terminal = Process::start(&project, &mut script);
    let shows = |text: &str| console::strip_ansi_codes(&terminal.stdout()).contains(text);
    wait_until("it shows the line", || shows("running slow") && shows("  configuring"));
    gate::open(&project.here, "echo '[100/400] Building a.o'; echo 'a.c: a warning'");
    wait_until("it shows the bar", || shows("[====>           ] 100/400 a.c: a warning"));
    gate::open(&project.here, "true");
    terminal.finish().ok();
}
