//! The smaller commands, and what all commands have in common.

use crate::harness::Project;

const GREETER: &str = r#"
[vars]
first = "hello"
second = "world"

[build.greeter]
root = ["sh"]
runtime = ["sh"]
env = { WORDS = "${{ vars.first }} ${{ vars.second }}" }
run = '''
echo building
mkdir -p /out/usr/bin
printf '#!/bin/sh\necho %s "$@"; exit ${1:-0}\n' "$WORDS" > /out/usr/bin/greet
chmod +x /out/usr/bin/greet
'''

[test.greeting]
root = ["greeter"]
run = "greet"
"#;

#[test]
fn plan_says_what_would_run_and_runs_nothing() {
    let project = Project::new(GREETER);
    let plan = project.frit(&["plan"]).ok().says("2 to run");
    assert!(
        plan.stdout.contains("will run  build     greeter\nmay run   test      greeting"),
        "{plan}"
    );
    let key = project.json(&["plan"]).ok().has("greeter", "pending").field("greeter", "key");
    assert_eq!(project.json(&["build"]).ok().has("greeter", "ran").field("greeter", "key"), key);
    project.json(&["plan"]).ok().has("greeter", "cached").has("greeting", "pending");
}

#[test]
fn run_builds_a_program_and_passes_on_its_output_and_status() {
    let project = Project::new(GREETER);
    assert_eq!(project.frit(&["run", "greeter", "--", "greet"]).ok().stdout, "hello world\n");
    assert_eq!(
        project.frit(&["run", "greeter/usr/bin/greet", "9"]).exits(9).stdout,
        "hello world 9\n"
    );
    project.frit(&["run", "greeter", "--", "absent"]).exits(1).says("absent");
    project.frit(&["run", "greeter"]).exits(2).says("no program is named");
}

#[test]
fn log_shows_the_last_run_and_says_when_the_step_has_changed() {
    let project = Project::new(GREETER);
    project.frit(&["log", "greeter"]).exits(1).says("has no log");
    project.frit(&["build"]).ok();
    assert_eq!(project.frit(&["log", "greeter"]).ok().says("ran on here").stdout, "building\n");
    project.frit(&["log", "greeter", "--set", "first=bye"]).ok().says("has changed since");
    assert_eq!(
        project.json(&["log", "greeter"]).ok().document()["runs"][0]["logs"][0],
        "building\n"
    );
}

#[test]
fn options_count_on_both_sides_of_the_command() {
    let project = Project::new(GREETER);
    let ran =
        project.frit(&["--set", "first=good", "run", "--set", "second=night", "greeter", "greet"]);
    assert_eq!(ran.ok().stdout, "good night\n");
}

#[test]
fn the_project_is_found_from_a_folder_inside_it_or_with_dash_c() {
    let project = Project::new(GREETER);
    project.write("deep/inside/file", "");
    let mut command = project.command(&["build", "--json"]);
    let inside: crate::harness::Ran =
        command.current_dir(project.path("deep/inside")).output().unwrap().into();
    inside.ok().has("greeter", "ran");
    project.json(&["-C", "deep", "build"]).ok().has("greeter", "cached");
    project.frit(&["-C", "absent", "build"]).exits(2).says("absent");
}

#[test]
fn json_is_one_document_also_when_nothing_could_run() {
    let project = Project::new(GREETER);
    for arguments in [&["build", "greter"][..], &["build", "--no-such-flag"], &["build", "--push"]]
    {
        let document = project.json(arguments).exits(2).document();
        assert_eq!((&document["version"], &document["ok"]), (&1.into(), &false.into()));
        assert_eq!(document["steps"], serde_json::json!([]));
    }
}

#[test]
fn a_mistake_in_the_settings_names_its_line_and_shows_no_token() {
    let project = Project::new(GREETER);
    project.here.settings("tokens = 'hunter2'");
    let ran = project.frit(&["build"]).exits(2).says("config.toml:3");
    assert!(!ran.stderr.contains("hunter2"), "{ran}");
}

#[test]
fn init_writes_a_valid_project_and_overwrites_nothing() {
    let project = Project::new("");
    project.frit(&["init"]).exits(2).says("exists already");
    project.frit(&["init", "new \"one\""]).ok();
    let listed = project.frit(&["-C", "new \"one\"", "list"]).ok();
    assert!(listed.stdout.contains("greeting"), "{listed}");
}
