//! `--case` and `--last-failed`: partial runs, which never stand in for the suite.

use std::process::Command;

use crate::cache_servers::Cache;
use crate::harness::{Project, Ran, tool};

/// Each line of the input `cases` is a name and `ok` or `not ok`. The runner logs those that it runs.
pub const RUNNER: &str = r#"
root = ["sh"]
results = "report"
run = """
count=0 status=0
while read -r name result; do
    echo "$name" | grep -Eq "${FRIT_CASES_REGEX:-.}" || continue
    count=$((count + 1))
    echo "ran $name"
    echo "$result $count - $name" >> /out/report
    [ "$result" = ok ] || status=1
done < /in/cases
echo "1..$count" >> /out/report
exit $status
"""
"#;

fn suite(cases: &str, more: &str) -> Project {
    let project = Project::new(&format!(
        "[source.cases]\npath = 'cases'\n[test.suite]\ninputs.cases = 'cases/cases'\n{RUNNER}{more}"
    ));
    project.write("cases", cases);
    project
}

/// How many cases passed, and how many failed.
#[track_caller]
fn counts(ran: &Ran) -> [u64; 2] {
    ["passed", "failed"].map(|outcome| ran.step("suite")["tests"][outcome].as_u64().unwrap())
}

#[test]
fn a_partial_pass_is_no_pass_of_the_suite_anywhere() {
    let project = suite("wave/sum ok\nwave/vote ok\ntypes/half not ok\n", "");
    let cache = Cache::folder(&project);
    let whole = project.json(&["test"]).exits(1);
    let history = project.frit(&["--json", "history"]).ok().stdout;

    let partial = cache.frit(&project.here, &["test", "--case", "wave/*", "--push"]).ok();
    assert_eq!(counts(&partial), [2, 0]);
    assert_ne!(partial.field("suite", "key"), whole.field("suite", "key"));
    assert!(!cache.record(&partial.field("suite", "key")).exists());
    assert_eq!(project.frit(&["--json", "history"]).ok().stdout, history);
    assert!(project.frit(&["log", "suite"]).ok().stdout.contains("ran types/half"));
    assert_eq!(counts(&project.json(&["test"]).exits(1)), [2, 1]);

    project.frit(&["test", "--case", "wave/*", "--outcomes", "job.json"]).ok();
    project.frit(&["report", "--from", "job.json"]).exits(1).says("suite");
}

#[test]
fn a_pass_of_the_suite_survives_a_partial_run() {
    let project = suite("a ok\nb ok\n", "");
    project.json(&["test"]).ok();
    assert_eq!(counts(&project.json(&["test", "--case", "a", "--rerun"]).ok()), [1, 0]);
    assert_eq!(counts(&project.json(&["test"]).ok().has("suite", "cached")), [2, 0]);
}

#[test]
fn only_matching_cases_are_judged_if_the_script_runs_them_all() {
    let project = suite("a ok\nb not ok\n", "");
    project.write("frit.toml", project.read("frit.toml").replace("${FRIT_CASES_REGEX:-.}", "."));
    assert_eq!(counts(&project.json(&["test", "--case", "a"]).ok()), [1, 0]);
    assert_eq!(counts(&project.json(&["test", "--case", "b"]).exits(1)), [0, 1]);
    project.write("frit.toml", project.read("frit.toml").replace("exit $status", "kill -SEGV $$"));
    project.frit(&["test", "--case", "a"]).exits(1);
}

#[test]
fn a_pattern_that_matches_nothing_fails_each_time() {
    let project = suite("a ok\nb ok\n", "[test.plain]\nroot = ['sh']\nrun = 'true'");
    for _ in 0..2 {
        project.frit(&["test", "--case", "c*"]).exits(1).says("no case matches `c*`");
        project.frit(&["test", "--case", "a", "--case", "c"]).exits(1).says("no case matches `c`");
    }
    project.frit(&["test", "plain", "--case", "a"]).exits(2).says("`plain` has no cases");
    project.frit(&["test", "--case", " "]).exits(2).says("it is empty");
    project.frit(&["test", "--case", "$(touch /out/x)'\""]).exits(1).says("no case matches");
}

#[test]
fn last_failed_runs_what_the_last_whole_run_failed() {
    let project = suite("a ok\ndiv[0] not ok\ndiv0 ok\nc not ok\n", "");
    project.frit(&["test", "--last-failed"]).exits(1).says("all cases count");
    assert_eq!(counts(&project.json(&["test", "--last-failed"]).exits(1)), [0, 2]);
    project.write("cases", "a not ok\ndiv[0] ok\ndiv0 ok\nc ok\n");
    for _ in 0..2 {
        assert_eq!(counts(&project.json(&["test", "--last-failed"]).ok()), [2, 0]);
    }
    project.frit(&["test"]).exits(1);
    assert_eq!(counts(&project.json(&["test", "--last-failed"]).exits(1)), [0, 1]);
}

/// The first block of code under that heading of the manual.
fn documented(heading: &str) -> &'static str {
    let section = include_str!("../../docs/cases.md").split(&format!("### {heading}\n")).nth(1);
    section.unwrap().split("```").nth(1).unwrap().split_once('\n').unwrap().1
}

#[test]
fn real_runners_choose_cases_as_the_manual_says() {
    let project = suite("", "");
    project.write(
        "frit.toml",
        project.read("frit.toml").replace("count=0", "echo \"$FRIT_CASES_REGEX\" >&2; count=0"),
    );
    let lit = "import lit.formats\nconfig.name = 's'\nconfig.suffixes = ['.test']\nconfig.test_format = lit.formats.ShTest()";
    let cmake = "project(p NONE)\nenable_testing()\nadd_test(a.b+ true)\nadd_test(axbb false)";
    let python = "import pytest\n@pytest.mark.parametrize('n', [0, 1])\ndef test_div(n):\n    assert n == 0\n";
    for (path, text) in [
        ("lit/suite/lit.cfg.py", lit),
        ("lit/suite/wave/sum.test", "RUN: true"),
        ("lit/suite/old-wave/sum.test", "RUN: false"),
        ("pytest/conftest.py", documented("pytest")),
        ("pytest/unit/test_math.py", python),
        ("ctest/CMakeLists.txt", cmake),
    ] {
        project.write(path, text);
    }
    for (runner, command, case) in [
        ("lit", documented("lit").replace("/in/", ""), "wave/sum.test"),
        ("pytest", "pytest --junit-xml /out/report.xml".to_owned(), "unit.test_math.test_div[0]"),
        ("ctest", format!("cmake .\n{}", documented("CTest")), "a.b+"),
    ] {
        tool(runner);
        let told = project.frit(&["test", "-v", "--case", case]).exits(1);
        let regex = told.stderr.lines().find_map(|line| Some(line.split_once(" | ")?.1)).unwrap();
        let run = |regex: Option<&str>| {
            let mut shell = Command::new("sh");
            shell.args(["-euc", &command.replace("/out/", "")]).current_dir(project.path(runner));
            Ran::from(shell.envs(regex.map(|it| ("FRIT_CASES_REGEX", it))).output().unwrap())
        };
        let everything = run(None);
        assert!(everything.code != Some(0), "{everything}");
        run(Some(regex)).ok();
        let report = ["report.xml", "report.json"].map(|name| project.path(runner).join(name));
        let report =
            std::fs::read_to_string(report.iter().find(|it| it.exists()).unwrap()).unwrap();
        assert!(report.contains(case.rsplit("math.").next().unwrap()), "{report}");
    }
}
