//! What an `xfail` does not excuse, what a retry counts for, and what is said of either.

use serde_json::json;

use crate::gate::{self, GATE};
use crate::harness::{Project, Ran};
use crate::test_results::{counts, recipe};

const KNOWN: &str = "xfail = [{ tests = 'known' }]";
const REPORT: &str = r"printf '1..2\nok 1 fine\nnot ok 2 known\n' > /out/tap";

/// Runs a test whose tries do what `tries` say.
fn with_tries(project: &Project, tries: &[&str]) -> Ran {
    let frit = project.command(&["--json", "test", "--junit", "all.xml"]).spawn().unwrap();
    tries.iter().for_each(|commands| gate::open(&project.here, commands));
    frit.wait_with_output().unwrap().into()
}

#[test]
fn an_xfail_does_not_excuse_a_crash_a_missing_runner_or_a_later_command() {
    for (ending, why) in [
        ("sh -c 'kill -SEGV $$'; echo ended", "signal 11"),
        ("second-runner", "cannot find"),
        ("false || true; sh -c 'exit 3'", "RUNNER || test $? = 3"),
    ] {
        let project = Project::new(&recipe(KNOWN, &format!("{REPORT}\n{ending}")));
        project.json(&["test", "--junit", "all.xml"]).exits(1).has("t", "failed").says(why);
        assert!(project.read("all.xml").contains(r#"errors="1""#));
        project.json(&["test"]).exits(1).has("t", "failed");
    }
}

#[test]
fn a_crash_is_not_excused_for_an_equal_cell_either() {
    let script = format!("{REPORT}; exit 139");
    let excusing = recipe(KNOWN, &script).replace("[test.t]", "[test.u]");
    let project = Project::new(&(recipe("", &script) + &excusing));
    project.json(&["test"]).exits(1).has("t", "failed").has("u", "failed");
}

#[test]
fn a_retry_passes_only_by_itself() {
    let cut_off = r"printf '1..100\nok 1 a\n' > /out/tap; exit 1";
    let both_fail = r"printf '1..2\nnot ok 1 fine\nnot ok 2 known\n' > /out/tap; exit 1";
    for (tries, why) in [
        ([cut_off, "echo '<testsuite/>' > /out/tap"], "lists no test"),
        ([cut_off, "echo 1..0 > /out/tap"], "ran no test"),
        ([both_fail, r"printf '1..1\nok 1 fine\n' > /out/tap; exit 1"], "lists no failure"),
    ] {
        let project = Project::new(&recipe(&format!("retries = 1\n{KNOWN}"), GATE));
        with_tries(&project, &tries).exits(1).says(why);
    }
}

#[test]
fn a_pass_on_a_retry_is_flaky_although_no_case_failed() {
    let with_report = recipe("retries = 1", GATE);
    let without = with_report.replace("results = 'tap'", "");
    for (recipe, expected) in
        [(with_report, json!({"passed": 1, "flaky": 1})), (without, json!({"flaky": 1}))]
    {
        let project = Project::new(&recipe);
        let run = with_tries(&project, &["kill -SEGV $$", r"printf '1..1\nok\n' > /out/tap"]).ok();
        assert_eq!(counts(&run, "t"), expected);
        assert!(project.read("all.xml").contains("<flakyFailure"));
        assert_eq!(counts(&project.json(&["test"]).ok().has("t", "cached"), "t"), expected);
    }
}

#[test]
fn a_pattern_that_matches_in_no_shard_gets_a_warning() {
    let script = r"printf '1..1\nnot ok 1 case-%s\n' $FRIT_SHARD > /out/tap; exit 1";
    let keys = "shards = 2\nxfail = [{ tests = ['case-0', 'case-1', 'gone'] }]";
    let project = Project::new(&recipe(keys, script));
    for status in ["ran", "cached"] {
        let warning = "warning: no case of `t` matches the `xfail` of `gone`; ";
        project.json(&["test"]).ok().has("t", status).says(warning);
    }
    project.recipe(&recipe(keys, &format!("[ $FRIT_SHARD = 0 ]\n{script}")));
    let run = project.json(&["test"]).exits(1);
    assert!(!run.stderr.contains("warning"), "{run}");
}

#[test]
fn a_shard_may_list_no_case_if_another_has_one() {
    let project = Project::new("");
    let run = |first: &str, second: &str| {
        let script = format!("if [ $FRIT_SHARD = 0 ]; then {first}; else {second}; fi");
        project.recipe(&recipe("shards = 2", &script));
        project.json(&["test"])
    };
    let (one, none) = (r"printf '1..1\nok\n' > /out/tap", r#"echo '{"tests": []}' > /out/tap"#);
    assert_eq!(counts(&run(one, none).ok(), "t"), json!({"passed": 1}));
    run(none, none).exits(1).says("no shard lists a test");
    run(one, "true").exits(1).says("shard 2 of 2: it wrote no report");
}

#[test]
fn a_message_keeps_its_lines_and_spells_out_no_tab() {
    let script =
        r"printf '<testsuite><error>one\n\ttwo</error></testsuite>' > /out/tap; printf 'a\tb'";
    let project = Project::new(&recipe("", script));
    let run = project.frit(&["test", "--markdown", "all.md"]).exits(1).says("one\n      two");
    let log = project.frit(&["log", "t"]).says("one\n      two");
    for text in [run.stderr, log.stderr, project.read("all.md")] {
        assert!(![r"\n", r"\t", "\u{fffd}"].iter().any(|odd| text.contains(odd)), "{text}");
    }
}

#[test]
fn format_2_refuses_a_report_that_is_not_utf_8() {
    let latin = recipe("", r"printf '1..1\nok 1 gr\366\337e\n' > /out/tap");
    Project::new(&latin).json(&["test"]).ok();
    let project = Project::new(&format!("[project]\nformat = 2\n{latin}"));
    project.json(&["test"]).exits(1).says("/out/tap:2: this is not UTF-8 text; have the runner");
}

#[test]
fn a_glob_too_large_to_compile_is_a_mistake_in_the_recipe() {
    let keys = format!("xfail = [{{ tests = '{}' }}]", "?".repeat(400_000));
    let run = Project::new(&recipe(&keys, REPORT)).frit(&["test"]).exits(2);
    run.says("this glob is too large").says("frit.toml:7");
    let include = format!("[project]\ninclude = ['{}']\n", "?".repeat(400_000));
    Project::new(&include).frit(&["test"]).exits(2).says("frit.toml:2");
}
