//! `frit shell`.

use std::io::Write;
use std::process::{Command, Stdio};

use crate::harness::{FRIT, Project, Ran, tool};

const BROKEN: &str = r#"
[build.input]
root = ["sh"]
run = "echo given > /out/file"

[build.broken]
root = ["sh"]
inputs = { input = "input" }
env = { WORD = "set" }
caches = ["ccache"]
run = "ls /cache/ccache; echo half > object; test -e /out/mended"
"#;

fn shell(project: &Project, more: &[&str], script: &str) -> Ran {
    project.frit(&[&["shell", "broken"], more, &["--", "sh", "-c", script]].concat())
}

#[test]
fn a_shell_has_the_steps_inputs_and_script_and_leaves_no_trace() {
    let project = Project::new(BROKEN);
    let ran = shell(
        &project,
        &[],
        "cat /in/input/file; echo $WORD; ls; touch /out/mended; sh -eu /frit/script; touch /cache/ccache/poison; exit 5",
    );
    assert_eq!(ran.exits(5).stdout, "given\nset\n");
    project.json(&["build", "broken"]).exits(1).has("input", "cached");
    assert_eq!(project.frit(&["log", "broken"]).ok().stdout, "");
}

#[test]
fn failed_starts_in_the_folder_that_the_failure_left() {
    let project = Project::new(BROKEN);
    shell(&project, &["--failed"], "true").exits(2).says("no failure of `broken`");
    project.frit(&["build"]).exits(1);
    assert_eq!(shell(&project, &["--failed"], "cat object").ok().stdout, "half\n");
    project.recipe(&BROKEN.replace("\"set\"", "\"new\""));
    shell(&project, &["--failed"], "test -e object").ok().says("has changed since it failed");
    project.frit(&["gc"]).ok();
    shell(&project, &["--failed"], "true").exits(2);
}

#[test]
fn a_shell_on_a_terminal_has_job_control() {
    let project = Project::new(BROKEN);
    let mut script = Command::new(tool("script"));
    script
        .args(["--quiet", "--return", "--command", "\"$FRIT\" shell broken", "/dev/null"])
        .current_dir(project.dir());
    script
        .env_clear()
        .env("FRIT", FRIT)
        .env("HOME", &project.here.home)
        .env("FRIT_LOCK_DIR", &project.here.home);
    let mut child =
        script.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut keyboard = child.stdin.take().unwrap();
    keyboard.write_all(b"sh -c 'kill -STOP $$; echo resumed-$((6*7))'\nfg\nexit 3\n").unwrap();
    let ran = Ran::from(child.wait_with_output().unwrap()).exits(3);
    assert!(ran.stdout.contains("Stopped") && ran.stdout.contains("resumed-42"), "{ran}");
    assert!(ran.stdout.contains("`/bin/sh -eu /frit/script` runs its script"), "{ran}");
}

const KEPT: &str = r#"
[source.src]
path = "src"

[build.broken]
root = ["sh"]
inputs = { src = "src" }
incremental = true
run = "cat /in/src/word >> made; cp made /out; grep -v bad /in/src/word"
"#;

#[test]
fn incremental_opens_the_kept_folder_and_the_next_build_undoes_the_shell() {
    let project = Project::new(KEPT);
    let build = |word: &str| {
        project.write("src/word", format!("{word}\n"));
        project.frit(&["build", "--incremental"])
    };
    let look = |script| shell(&project, &["--incremental"], script).ok();
    project.write("src/word", "bad\n");
    look("test ! -e made").says("no kept /build yet");
    build("bad").exits(1);
    assert_eq!(look("cat made").says("no run has passed").stdout, "bad\n");

    build("one").ok();
    project.write("src/word", "edited\n");
    let script = "test /in/src/word -nt made && cat made /in/src/word && echo poison >> made";
    assert_eq!(look(script).stdout, "one\nedited\n");
    build("bad").exits(1);
    assert_eq!(look("cat made; touch stray").stdout, "one\nbad\n");

    // A change that starts the next build clean must not cost the folder before then.
    project.write("src/new", "");
    look("test -e stray && test -e /in/src/new").says("/in/src/new is new");
    std::fs::remove_file(project.path("src/new")).unwrap();
    build("two").ok();
    assert_eq!(project.read("frit-out/broken/made"), "one\ntwo\n");
    look("test ! -e stray");
}
