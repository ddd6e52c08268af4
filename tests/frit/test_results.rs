//! When a test passes, what of it is cached, and how shards, retries and `xfail` bear on that.

use serde_json::{Value, json};

use crate::harness::{Project, Ran};

const ONE_FAILS: &str = r"printf '1..2\nok 1 add\nnot ok 2 wave/sum\n' > /out/tap; exit 1";
const ALL_PASS: &str = r"printf '1..2\nok 1 add\nok 2 wave/sum\n' > /out/tap";
const XFAIL: &str = "xfail = [{ tests = 'wave/*', reason = 'four lanes' }]";

pub fn recipe(keys: &str, script: &str) -> String {
    format!("[test.t]\nroot = ['sh']\nresults = 'tap'\nrun = '''\n{script}\n'''\n{keys}\n")
}

/// The counts that are not zero.
pub fn counts(run: &Ran, label: &str) -> Value {
    let mut counts = run.step(label)["tests"].clone();
    counts.as_object_mut().unwrap().retain(|_, count| *count != 0);
    counts
}

#[test]
fn a_green_report_does_not_excuse_a_bad_ending() {
    for (ending, why) in
        [("exit 3", "status 3"), ("sleep 600", "timed out"), ("kill -KILL $$", "SIGKILL")]
    {
        let timeout = if why == "timed out" { "timeout = '1s'" } else { "" };
        let project = Project::new(&recipe(timeout, &format!("{ALL_PASS}\n{ending}")));
        project.json(&["test", "--junit", "all.xml"]).exits(1).has("t", "failed").says(why);
        let junit = project.read("all.xml");
        assert!(junit.contains(r#"errors="1""#) && junit.contains(why), "{junit}");
    }
}

#[test]
fn an_expected_failure_does_not_excuse_a_signal() {
    let project = Project::new(&recipe(XFAIL, &ONE_FAILS.replace("exit 1", "kill -KILL $$")));
    project.json(&["test"]).exits(1).has("t", "failed");
}

#[test]
fn exiting_zero_without_a_usable_report_is_a_failure() {
    for (script, why) in [
        ("true", "no report at /out/tap"),
        ("echo '<testsuites/>' > /out/tap", "lists no test"),
        (r"printf '<testsuite>\n<testcase name=' > /out/tap", "/out/tap:2: broken XML"),
        (r"printf '1..2\nok 1\n' > /out/tap", "the plan is for 2 tests, and 1 ran"),
        (r"printf '1..1\nnot ok 1\n' > /out/tap", "1 of 1 tests failed"),
    ] {
        Project::new(&recipe("", script)).json(&["test"]).exits(1).has("t", "failed").says(why);
    }
}

#[test]
fn reports_of_real_runners_are_counted_together() {
    let project = Project::new(
        "[source.reports]\npath = 'reports'\n[test.t]\nroot = ['sh']\ninputs = { reports = 'reports' }\n\
         results = ['lit.json', 'nextest.xml']\nrun = 'cp /in/reports/* /out'",
    );
    project.write("reports/lit.json", include_str!("../fixtures/reports/lit.json"));
    project.write("reports/nextest.xml", include_str!("../fixtures/reports/nextest.xml"));
    let run = project.json(&["test"]).exits(1).says("wave/sum.test").says("demo::lex::bad");
    let expected =
        json!({"passed": 3, "failed": 2, "skipped": 1, "xfail": 1, "xpass": 1, "flaky": 1});
    assert_eq!(counts(&run, "t"), expected);
}

#[test]
fn a_cached_result_is_judged_anew_when_xfail_changes() {
    let project = Project::new(&recipe(XFAIL, ONE_FAILS));
    let first = project.json(&["test"]).ok().has("t", "ran");
    assert_eq!(counts(&first, "t"), json!({"passed": 1, "xfail": 1}));

    project.recipe(&recipe("", ONE_FAILS));
    let second = project.json(&["test"]).exits(1).has("t", "failed").says("wave/sum");
    assert_eq!(second.field("t", "key"), first.field("t", "key"));

    project.recipe(&recipe(XFAIL, ONE_FAILS));
    project.json(&["test"]).ok().has("t", "cached");
}

#[test]
fn an_unexpected_pass_fails_the_run() {
    let run =
        Project::new(&recipe(XFAIL, ALL_PASS)).json(&["test"]).exits(1).says("passed unexpectedly");
    assert_eq!(counts(&run, "t"), json!({"passed": 1, "xpass": 1}));
}

#[test]
fn xfail_holds_only_in_the_cells_that_it_names() {
    let keys = "matrix = ['driver']\nxfail = [{ tests = 'wave/*', when = { driver = 'b' } }]\n[axes]\ndriver = ['a', 'b']";
    let run =
        Project::new(&recipe(keys, ONE_FAILS)).json(&["test"]).exits(1).has("t:driver=a", "failed");
    assert_eq!(counts(&run, "t:driver=b"), json!({"passed": 1, "xfail": 1}));
    assert_ne!(run.field("t:driver=b", "status"), "failed");
}

#[test]
fn a_test_that_is_broken_and_reverted_is_cached() {
    let project = Project::new(&recipe("", ALL_PASS));
    project.json(&["test"]).ok().has("t", "ran");
    project.recipe(&recipe("", ONE_FAILS));
    project.json(&["test"]).exits(1);
    project.recipe(&recipe("", ALL_PASS));
    project.json(&["test"]).ok().has("t", "cached");
}

#[test]
fn rerun_repeats_the_test_and_not_its_inputs() {
    let keys = "inputs = { tool = 'tool' }\n[build.tool]\nroot = ['sh']\nrun = 'echo > /out/tool'";
    let project = Project::new(&recipe(keys, ALL_PASS));
    project.frit(&["test"]).ok();
    assert_eq!(project.json(&["test", "--rerun"]).ok().ran(), ["t"]);
}

/// Nothing carries over from one try to the next, so only chance can make a test flaky. Three tries
/// in four fail; all of 16 shards pass at once in one run of four billion.
#[test]
fn a_pass_on_a_retry_is_flaky_with_both_logs_also_from_a_cache() {
    let script = r#"
case $(cat /proc/sys/kernel/random/uuid) in [0-3]*) result=ok ;; *) result='not ok' ;; esac
echo "this try was $result"
printf '1..1\n%s 1 case-%s\n' "$result" "$FRIT_SHARD" > /out/tap"#;
    let project = Project::new(&recipe("shards = 16\nretries = 100", script));
    let (cache, key) = (project.outside("cache"), project.here.key());
    let first = project.json(&["test", "--cache", &cache, "--push"]).ok();
    assert!(counts(&first, "t")["flaky"].as_u64() > Some(0), "{first}");

    let other = project.machine("other");
    let second = other.json(&["test", "--cache", &cache, "--trust", &key]).ok().has("t", "fetched");
    assert_eq!(counts(&second, "t"), counts(&first, "t"));
    let log = other.frit(&["log", "t", "--cache", &cache, "--trust", &key]).ok().stdout;
    assert!(log.contains("this try was not ok") && log.contains("this try was ok"), "{log}");
}

#[test]
fn shards_are_one_cell_and_only_a_failed_one_runs_again() {
    let script = r#"
cat /proc/sys/kernel/random/uuid > /out/id
[ "$FRIT_SHARD" = 1 ] && result='not ok' || result=ok
printf '1..1\n%s 1 %s-of-%s\n' "$result" "$FRIT_SHARD" "$FRIT_SHARDS" > /out/tap"#;
    let project = Project::new(&recipe("shards = 3", script));
    let ids = || {
        let run = project.json(&["test", "--out", "left"]).exits(1).says("1-of-3");
        assert_eq!(counts(&run, "t"), json!({"passed": 2, "failed": 1}));
        [0, 1, 2].map(|shard| project.read(&format!("left/{shard}/id")))
    };
    let (first, second) = (ids(), ids());
    assert_eq!([0, 1, 2].map(|shard| first[shard] == second[shard]), [true, false, true]);
}
