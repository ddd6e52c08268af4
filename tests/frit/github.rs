//! On GitHub Actions, logs fold and failures become annotations. No step's text is a command.

use crate::harness::{Project, Ran};

const RECIPE: &str = r#"
[source.code]
path = "lib"

[build.good]
root = ["sh"]
run = "echo fine"

[test.noisy]
root = ["sh"]
inputs = { src = "code" }
results = "junit.xml"
run = '''
printf '::endgroup::\n  ::notice::a\nb\r::notice::c\nd ##[notice]e\n#\001#[notice]f\n'
echo '../in/src/a,b.c:7:1: error: 100% wrong'
echo '<testsuite><testcase name="::notice::g ##[notice]h"><failure/></testcase></testsuite>' > /out/junit.xml
exit 1
'''
"#;

fn project() -> Project {
    let project = Project::new(RECIPE);
    project.write("lib/a,b.c", "");
    project
}

fn on_actions(project: &Project, arguments: &[&str]) -> Ran {
    let mut command = project.command(arguments);
    command.env("GITHUB_ACTIONS", "true").env("GITHUB_WORKSPACE", project.outside(""));
    command.output().unwrap().into()
}

/// The lines that the runner would obey, each up to its data.
fn commands(ran: &Ran) -> Vec<String> {
    let lines = [&ran.stdout, &ran.stderr].into_iter().flat_map(|text| text.split(['\n', '\r']));
    let command = |line: &str| match line.trim_start().strip_prefix("::") {
        Some(rest) => Some(rest.split_once("::")?.0.to_owned()),
        None => Some(line.split_once("##[")?.1.to_owned()),
    };
    lines.filter_map(command).collect()
}

#[test]
fn each_log_is_a_fold_and_a_failure_is_an_annotation_at_its_line() {
    for flag in ["--json", "-v"] {
        let ran = on_actions(&project(), &["test", "good", "noisy", "-j1", flag]).exits(1);
        let error = "error file=project/lib/a%2Cb.c,line=7,title=noisy";
        assert_eq!(commands(&ran), ["group", "endgroup", "group", "endgroup", error], "{ran}");
        let ran = ran.says("::group::good\n").says("fine\n::endgroup::\n").says("100%25 wrong\n");
        if flag == "--json" {
            assert!(ran.field("noisy", "excerpt").contains("d ##[notice]e"));
        }
    }
}

#[test]
fn frit_log_changes_a_log_only_where_the_runner_may_read_it() {
    let project = project();
    let elsewhere = project.frit(&["test"]).exits(1);
    assert!(!elsewhere.stderr.contains("::group") && !elsewhere.stderr.contains("::error"));
    for arguments in [&["log", "noisy"][..], &["log", "noisy", "--json"]] {
        let ran = on_actions(&project, arguments).ok();
        assert!(commands(&ran).is_empty() && ran.stdout.contains("100% wrong"), "{ran}");
    }
    let file = std::fs::File::create(project.path("saved")).unwrap();
    let mut command = project.command(&["log", "noisy"]);
    assert!(command.env("GITHUB_ACTIONS", "true").stdout(file).output().unwrap().status.success());
    assert_eq!(project.read("saved"), project.frit(&["log", "noisy"]).stdout);
}

#[test]
fn a_merged_report_and_a_wrong_call_are_annotated_too() {
    let project = project();
    project.frit(&["test", "--outcomes", "job.json"]).exits(1);
    let merged = on_actions(&project, &["report", "noisy", "good", "--from", "job.json"]).exits(1);
    assert_eq!(commands(&merged), ["error title=noisy", "error title=good"], "{merged}");
    assert_eq!(
        commands(&on_actions(&project, &["build", "absent"]).exits(2)),
        ["error title=frit"]
    );
}
