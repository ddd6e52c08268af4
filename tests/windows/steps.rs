//! What a step is given, how it ends, and what it cannot leave behind.

use crate::harness::{Project, is_open, wait_until};

#[test]
fn a_step_gets_its_folders_and_arguments_and_nothing_of_the_host() {
    let project = Project::new(
        r#"
        [source.src]
        path = "src"
        [build.look]
        extends = "python"
        inputs = { src = "src", "one.txt" = "src/a.txt" }
        shell = ["python", "-c", "import sys; exec(open(sys.argv[-1], encoding='utf-8').read())", 'a "b\" c\', "é %PATH%"]
        env = { Own = "value" }
        run = '''
import os
env = os.environ
read = lambda name: open(os.path.join(env["FRIT_IN"], name)).read()
assert sys.argv[1:-1] == ['a "b\\" c\\', "é %PATH%"], sys.argv
assert "SECRET" not in env and env["OWN"] == "value" and os.path.samefile(".", env["FRIT_BUILD"])
assert env["PATH"].startswith(env["FRIT_ROOT"]) and not os.listdir(env["TEMP"])
open(os.path.join(env["FRIT_OUT"], "both"), "w").write(read("src/a.txt") + read("one.txt"))
'''
        "#,
    );
    project.write("src/a.txt", "a");
    project.frit(&["build", "look"]).ok().says("ran look");
    assert_eq!(project.read("frit-out/look/both"), "aa");
    assert_eq!(project.frit(&["build", "look", "--json"]).ok().field("look", "status"), "cached");
    project.frit(&["build", "look", "--check"]).ok().says("the same bytes");
}

#[test]
fn every_way_to_fail_is_a_failure() {
    for (run, said) in [
        ("import os; os._exit(256)", "exited with status 256"),
        ("import faulthandler; faulthandler._read_null()", "crashed with status 0xC0000005"),
    ] {
        let project = Project::new(&format!("[test.a]\nextends = 'python'\nrun = '{run}'"));
        project.frit(&["test"]).exits(1).says(said);
    }
    Project::new("[test.a]\nroot = []\nrun = 'echo'")
        .frit(&["test"])
        .exits(2)
        .says("needs `shell`");
    let batch = "[test.a]\nroot = []\nshell = 'cmd /d /c call'\nrun = \"echo first\\nexit 3\"";
    Project::new(batch).frit(&["test"]).exits(1).says("exited with status 3").says("first");
}

/// Starts a process that holds the file `HELD` open for ever, and ends as `ending` says.
fn leaving_a_process(ending: &str, more: &str) -> Project {
    let project = Project::new("");
    project.recipe(&format!(
        r#"
        [build.a]
        extends = "python"
        env = {{ HELD = '{}' }}
        {more}
        run = """
import os, subprocess, sys, time
hold = "import os, time; file = open(os.environ['HELD'], 'w'); time.sleep(1000)"
subprocess.Popen([sys.executable, "-c", hold], creationflags=subprocess.DETACHED_PROCESS)
while not os.path.exists(os.environ["HELD"]): time.sleep(0.01)
{ending}
"""
        "#,
        project.outside("held").display()
    ));
    project
}

#[test]
fn no_process_outlives_its_step() {
    let project = leaving_a_process("", "");
    project.frit(&["build"]).ok();
    assert!(project.outside("held").exists() && !is_open(&project.outside("held")));

    let project = leaving_a_process("time.sleep(1000)", "timeout = '10s'");
    project.frit(&["build"]).exits(1).says("timed out after 10s");
    assert!(project.outside("held").exists() && !is_open(&project.outside("held")));
}

#[test]
fn a_killed_frit_leaves_no_process_and_no_damage() {
    let project = leaving_a_process("time.sleep(1000)", "");
    let (mut frit, held) =
        (project.command("here", &["build"]).spawn().unwrap(), project.outside("held"));
    wait_until("the step runs", || held.exists() || frit.try_wait().unwrap().is_some());
    // Another process can read the pins of this one, and leaves its files alone.
    project.frit(&["gc", "--all"]).ok();
    assert!(is_open(&held));
    frit.kill().unwrap();
    frit.wait().unwrap();
    wait_until("its processes end", || !is_open(&held));
    project.frit(&["verify"]).ok();
    project.frit(&["gc"]).ok();
    assert_eq!(std::fs::read_dir(project.outside("here/local/frit/v1/tmp")).unwrap().count(), 0);
}

#[test]
fn ctrl_c_ends_the_run_and_its_steps() {
    use std::os::windows::process::CommandExt;
    const NO_WINDOW: u32 = 0x0800_0000;

    // Only a process on frit's own console can send it the event.
    let driver = "import os, signal, subprocess, sys, time
signal.signal(signal.SIGINT, lambda *_: None)
frit = subprocess.Popen(sys.argv[2:])
while frit.poll() is None and not os.path.exists(sys.argv[1]): time.sleep(0.01)
import ctypes; ctypes.windll.kernel32.GenerateConsoleCtrlEvent(signal.CTRL_C_EVENT, 0)
try: sys.exit(frit.wait(30))
finally: frit.kill()";
    let project = leaving_a_process("time.sleep(1000)", "");
    let (frit, held) = (project.command("here", &["build"]), project.outside("held"));
    let mut python = std::process::Command::new(crate::harness::python_folder().join("python.exe"));
    python.args(["-c", driver]).arg(&held).arg(frit.get_program()).args(frit.get_args());
    frit.get_envs().for_each(|(name, _)| _ = python.env_remove(name));
    python.envs(frit.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let ran = python.current_dir(project.path("")).creation_flags(NO_WINDOW).output().unwrap();
    assert_eq!(ran.status.code(), Some(130), "{}", String::from_utf8_lossy(&ran.stderr));
    assert!(!is_open(&held));
}

#[test]
fn benches_are_measured_and_compared() {
    let project = Project::new(
        r#"
        [axes]
        rev = ["base", "head"]
        [bench.speed]
        extends = "python"
        matrix = ["rev"]
        env = { REV = "${{ rev }}" }
        rounds = 2
        run = """
import os
open(os.environ["FRIT_OUT"] + "/metrics.jsonl", "w").write('{"name": "a", "metric": "time", "value": 7}')
"""
        [diff.change]
        of = "speed"
        axis = "rev"
        "#,
    );
    assert!(project.frit(&["diff"]).ok().stdout.contains("time"));
}

#[test]
fn the_key_has_the_system_and_each_profile() {
    let project = Project::new(
        "[build.a]\nextends = 'python'\nrun = 'pass'
         [test.gpu]\nextends = 'python'\nprofiles = ['absent']\nrun = 'pass'",
    );
    let compiler = project.outside("cl.exe");
    project.settings("here", &format!("files.compiler = '{}'", compiler.display()));
    let key = |bytes| {
        std::fs::write(&compiler, bytes).unwrap();
        project.frit(&["build", "a", "--json"]).ok().field("a", "key")
    };
    let first = key("one");
    assert!(key("two") != first && key("one") == first);
    project.frit(&["test", "gpu"]).exits(3).says("needs profile absent");

    let doctor = project.frit(&["doctor"]).ok().stdout;
    assert!(doctor.contains(r#""isolation":"job object","version":"10."#), "{doctor}");
    if !doctor.contains(r#""wine":null"#) {
        project
            .recipe("[test.gpu]\nextends = 'python'\ndevices = ['warp', 'nvidia']\nrun = 'pass'");
        project.frit(&["test", "gpu"]).exits(3).says("needs device nvidia, device warp");
    }
}

#[test]
fn what_needs_linux_says_so() {
    let project = Project::new("[build.a]\nsystem = 'x86_64-linux'\nroot = []\nrun = 'true'");
    for command in ["shell", "run", "compdb"] {
        project.frit(&[command, "a"]).exits(2).says("needs Linux");
    }
    project.frit(&["build", "a", "--emulate"]).exits(3).says("needs x86_64-linux");
}
