//! A flag or argument that can do nothing is refused or warned of, and so is a cell that never ran.

use crate::harness::{Project, Ran};

const RECIPE: &str = r#"
[vars]
word = "hello"

[axes.device]
cpu = { labels = [] }
gpu = { labels = ["gpu"] }

[build.tool]
root = ["sh"]
incremental = true
run = "echo > /out/file"

[test.plain]
root = ["sh"]
run = "echo > /out/file"

[test.draw]
matrix = ["device"]
root = ["sh"]
requires = "${{ device.labels }}"
run = "true"
"#;

fn frit(project: &Project, line: &str) -> Ran {
    project.frit(&Vec::from_iter(line.split(' ')))
}

#[test]
fn what_does_nothing_is_warned_of_once() {
    let project = Project::new(RECIPE);
    for (line, warning) in [
        ("test plain --check", "--check has no effect"),
        ("build sh --rerun", "--rerun has no effect"),
        ("test plain --incremental", "--incremental has no effect"),
        ("why plain --emulate", "--emulate has no effect"),
        ("build --reuse-base", "--reuse-base has no effect"),
        ("build --series pr-1", "--series has no effect"),
        ("build --no-build sh", "matches no step with a script"),
        ("build --farm-wait 1s", "--farm-wait has no effect on `frit build` without --farm"),
        ("build --farm= --farm-wait 1s", "without --farm"),
        ("shell plain --rerun -- echo", "--rerun has no effect on `frit shell`"),
        ("test tool", "no test is among the steps"),
        ("bench", "the project has no bench step"),
        ("test draw", "no host ran 1 cell"),
        ("plan tool/file", "the path in `tool/file` has no effect"),
        ("history plain absent", "no result matches `absent`"),
        ("report absent plain", "no result matches `absent`"),
        ("lock --update sh", "--update sh has no effect"),
        ("verify --cache somewhere", "--cache has no effect on `frit verify`"),
        ("-C . key", "-C has no effect on `frit key`"),
        ("list --channel main", "without --discover"),
        ("graph --json --format dot", "--format has no effect on `frit graph` with --json"),
    ] {
        let ran = frit(&project, line).ok().says(warning);
        assert_eq!(ran.stderr.matches("warning:").count(), 1, "{line}: {ran}");
    }
}

#[test]
fn what_works_and_what_a_variable_sets_get_no_warning() {
    let project = Project::new(RECIPE);
    for line in [
        "build --incremental",
        "build --check --offline --locked -j1",
        "test plain --rerun --series pr-1 --set word=bye",
        "test plain/file --out copy",
        "test draw --label gpu",
        "list --discover --label gpu",
        "verify",
    ] {
        let mut command = project.command(&Vec::from_iter(line.split(' ')));
        command.env("FRIT_FARM_WAIT", "1s").env("FRIT_SERIES", "nightly").env("FRIT_LABEL", "x");
        let ran = Ran::from(command.output().unwrap()).ok();
        assert!(!ran.stderr.contains("warning"), "{line}: {ran}");
    }
}

#[test]
fn what_would_mislead_is_refused_before_anything_runs() {
    let project = Project::new(RECIPE);
    for (line, error) in [
        ("test plain/one.test", "`--case GLOB` chooses cases"),
        ("bisect plain/one.test --source sh --good a --bad b", "`--case GLOB` chooses cases"),
        ("test --junit report --markdown ./report", "is named twice"),
        ("report --trace page --out page", "is named twice"),
        ("lock --set word=bye", "cannot be used with --set"),
        ("worker --offline --farm grpc://127.0.0.1:1", "cannot be used with --offline"),
        ("farm status --offline", "`frit farm status` cannot be used with --offline"),
    ] {
        frit(&project, line).exits(2).says(error);
    }
    project.json(&["plan"]).ok().has("plain", "pending");
}
