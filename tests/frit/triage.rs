//! What a result tested, which failures are new, and the command that finds their commit.

use std::process::Command;

use serde_json::json;

use crate::cache_servers::Cache;
use crate::cases::RUNNER;
use crate::git::Repository;
use crate::harness::{Project, Ran};

fn project() -> (Project, Repository) {
    let project = Project::new(&format!(
        r#"
[vars]
rev = "main"

[source.src]
git = "../compiler"
ref = "${{{{ vars.rev }}}}"

[build.compiler]
root = ["sh"]
inputs.src = "src"
run = "cp /in/src/cases /out"

[test.suite]
inputs.cases = "compiler/cases"
{RUNNER}"#
    ));
    let repository = Repository::new(&project, "compiler");
    (project, repository)
}

#[test]
fn the_printed_command_finds_the_commit_of_one_case_while_another_always_fails() {
    let (project, repository) = project();
    let commit = |number: usize| {
        let sum = if number < 6 { "ok" } else { "not ok" };
        repository.commit("cases", &format!("always not ok\nwave/sum {sum}\nn{number} ok\n"))
    };
    let mut commits = vec![commit(0)];
    project.frit(&["test"]).exits(1);
    commits.extend((1..10).map(commit));

    let reports = ["--junit", "junit.xml", "--markdown", "summary.md"];
    let ran = project.frit(&[&["test"], &reports[..]].concat()).exits(1);
    project.frit(&["report", "--out", "page.html"]).ok();
    let (shown, tested) = (ran.to_string(), &commits[9][..12]);
    let range = format!("src {:.12}..{tested}", commits[0]);
    for text in ["new failure: wave/sum", "old failure: always", &range] {
        assert!(shown.contains(text), "{text}: {ran}");
    }
    for file in ["junit.xml", "summary.md"] {
        assert!(project.read(file).contains(tested) && project.read(file).contains("frit bisect"));
    }
    assert!(project.read("page.html").contains(tested));

    let printed = shown.lines().find_map(|line| line.trim().strip_prefix("frit bisect ")).unwrap();
    let mut words = Command::new("sh");
    words.args(["-c", &format!("printf '%s\\n' {printed}")]);
    let words = Ran::from(words.output().unwrap()).ok().stdout;
    let found = project.json(&Vec::from_iter(["bisect"].into_iter().chain(words.lines()))).ok();
    assert_eq!(found.document()["first_bad"]["commit"], commits[6]);

    let ends = ["bisect", "suite", "--source", "src", "--good", &commits[0], "--bad", "main"];
    project.frit(&ends).exits(2);
    project.frit(&[&ends[..], &["--case", "nothing"]].concat()).exits(2).says("no case matches");
}

#[test]
fn a_fresh_runner_compares_with_the_main_series_in_the_cache() {
    let (project, repository) = project();
    let cache = Cache::folder(&project);
    repository.commit("cases", "old not ok\nmended not ok\nbreaks ok\ngoes ok\n");
    cache.frit(&project.here, &["test", "--push"]).exits(1);
    let head = repository.commit("cases", "old not ok\nmended ok\nbreaks not ok\ncomes ok\n");
    // The first of these, being of another series, is no baseline for the second.
    for runner in ["one", "two"] {
        let arguments = ["test", "--push", "--series", "pr-7", "--set", "rev=HEAD"];
        let ran = cache.frit(&project.machine(runner), &arguments).exits(1);
        let changes = json!({"new_failures": ["breaks"], "fixed": ["mended"], "added": ["comes"], "removed": ["goes"]});
        assert_eq!(ran.step("suite")["changes"], changes);
        let source = json!([{"name": "src", "cell": {}, "commit": head, "dirty": false}]);
        assert_eq!(
            (&ran.document()["sources"], &ran.document()["set"]),
            (&source, &json!({"rev": "HEAD"}))
        );
    }
}

#[test]
fn a_result_names_the_commit_behind_its_channel_and_not_the_checkouts() {
    let (project, repository) = project();
    let cache = Cache::folder(&project);
    let published = repository.commit("cases", "a ok\n");
    cache.frit(&project.here, &["publish", "llvm", "compiler"]).ok();
    repository.commit("cases", "a not ok\n");
    let ran = cache.frit(&project.machine("runner"), &["test", "--channel", "llvm"]).ok();
    assert_eq!(ran.document()["channels"], json!(["llvm@1"]));
    assert_eq!(ran.document()["sources"][0]["commit"], published);
}
