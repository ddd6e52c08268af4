//! Frit's verdict on what real test runners write, and on the statuses that they exit with.
//!
//! A runner runs on this machine, on a sample from `tests/fixtures/runners`. A step then repeats its
//! report, its log and its exit status.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::harness::{Project, Ran, files_under, tool};
use crate::test_results::counts;

struct Sample(Project);

impl Sample {
    fn new(name: &str) -> Self {
        let project = Project::new("");
        let folder =
            Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/runners").join(name);
        fs::create_dir(project.path("sample")).unwrap();
        for file in files_under(&folder) {
            let relative = file.strip_prefix(&folder).unwrap().display();
            project.write(&format!("sample/{relative}"), fs::read(&file).unwrap());
        }
        Self(project)
    }

    /// Runs shell text that starts with a program, as the given shard. It writes the file `report`.
    #[track_caller]
    fn run_shard(&self, shard: usize, command: &str, status: i32) -> &Self {
        tool(command.split(' ').next().unwrap());
        let mut shell = Command::new("sh");
        shell.args(["-c", command]).current_dir(self.0.path("sample"));
        let ran = Ran::from(shell.output().unwrap()).exits(status);
        let kept = |name| format!("ran/{shard}/{name}");
        self.0.write(&kept("log"), ran.stdout + &ran.stderr);
        self.0.write(&kept("status"), status.to_string());
        let (written, kept) = (self.0.path("sample/report"), self.0.path(&kept("report")));
        if written.exists() {
            fs::rename(written, kept).unwrap();
        }
        self
    }

    #[track_caller]
    fn run(&self, command: &str, status: i32) -> &Self {
        self.run_shard(0, command, status)
    }

    fn judge(&self, xfail: &[&str]) -> Ran {
        let shards = fs::read_dir(self.0.path("ran")).unwrap().count();
        self.0.recipe(&format!(
            "[source.ran]\npath = 'ran'\n[test.t]\nroot = ['sh']\ninputs = {{ ran = 'ran' }}\n\
             results = 'report'\nshards = {shards}\nxfail = [{{ tests = {xfail:?} }}]\n\
             run = 'cd /in/ran/${{FRIT_SHARD:-0}}; cp * /out; cat log; exit $(cat status)'\n"
        ));
        self.0.json(&["test"])
    }
}

#[test]
fn pytest_with_reruns() {
    let (sample, pytest) = (Sample::new("pytest"), "pytest --junit-xml report --reruns 2");
    let run = sample.run(&format!("{pytest} -k 'not quits'"), 1).judge(&["test_math.test_known"]);
    assert_eq!(counts(&run.ok(), "t"), json!({"passed": 1, "flaky": 1, "xfail": 2, "skipped": 1}));
    sample.judge(&[]).exits(1).says("1 of 5 tests failed");
    sample.run(pytest, 2).judge(&["test_math.test_known"]).exits(1).says("status 2");
}

#[test]
fn node_with_junit_and_with_tap() {
    let sample = Sample::new("node");
    sample.run("node --test --test-reporter=junit > report", 1);
    sample.judge(&[]).exits(1).says("parser :: test.same");
    let run = sample.judge(&["parser :: *"]).ok();
    assert_eq!(counts(&run, "t"), json!({"passed": 1, "xfail": 2, "skipped": 1}));

    let run = sample.run("node --test --test-reporter=tap > report", 1).judge(&["parser"]).ok();
    assert_eq!(counts(&run, "t"), json!({"passed": 1, "xfail": 1}));
}

#[test]
fn ctest() {
    let sample = Sample::new("ctest");
    sample.run("ctest --output-junit report", 8).judge(&["known"]).exits(1).says("\n  lost\n");
    let run = sample.judge(&["known", "lost"]).ok();
    assert_eq!(counts(&run, "t"), json!({"passed": 2, "xfail": 2, "skipped": 2}));
    sample.run("ctest --output-junit report -R none", 0).judge(&[]).exits(1);
}

#[test]
fn googletest() {
    let sample = Sample::new("gtest");
    sample.run("g++ tests.cc -lgtest_main -lgtest -pthread", 0);
    let filtered =
        |filter| format!("env ./a.out --gtest_output=xml:report --gtest_filter={filter}");
    let run = sample.run(&filtered("Math.*"), 1).judge(&["Math.Known"]).ok();
    assert_eq!(counts(&run, "t"), json!({"passed": 1, "xfail": 1, "skipped": 2}));
    sample.run(&filtered("Device.*"), 1).judge(&["*"]).exits(1);
}

#[test]
fn catch2() {
    let sample = Sample::new("catch2");
    sample.run("catch2-c++ tests.cc", 0);
    let filtered = |filter| format!("env ./a.out -r junit -o report '{filter}'");
    let run = sample.run(&filtered("[usual]"), 42).judge(&["*.known"]).ok();
    assert_eq!(counts(&run, "t"), json!({"passed": 1, "xfail": 2, "skipped": 1}));
    assert_eq!(
        counts(&sample.run(&filtered("may fail"), 0).judge(&[]).ok(), "t"),
        json!({"xfail": 1})
    );
    sample.run(&filtered("should fail"), 42).judge(&[]).exits(1);
}

#[test]
fn lit_with_one_file_in_two_suites() {
    let sample = Sample::new("lit");
    for (flag, expected) in [
        ("-o", json!({"passed": 2, "xfail": 2, "skipped": 1})),
        ("--xunit-xml-output", json!({"passed": 3, "xfail": 1, "skipped": 1})),
    ] {
        sample.run(&format!("lit one two {flag} report"), 1);
        sample.judge(&[]).exits(1).says("\n  two :: same.test\n");
        sample.judge(&["same.test"]).exits(1).says("one :: same.test (passed, but");
        assert_eq!(counts(&sample.judge(&["two :: same.test"]).ok(), "t"), expected);
    }
}

#[test]
fn lit_that_stops_early_or_gets_an_empty_shard() {
    let sample = Sample::new("lit");
    sample.run("lit two -o report -j1 --order lexical --max-failures 1", 1);
    sample.judge(&["same.test"]).exits(1).says("lit stopped early");

    for (shard, status) in [1, 0, 0].into_iter().enumerate() {
        let picks = format!("--order lexical --num-shards 3 --run-shard {}", shard + 1);
        sample.run_shard(shard, &format!("lit two -o report {picks}"), status);
    }
    assert_eq!(counts(&sample.judge(&["same.test"]).ok(), "t"), json!({"passed": 1, "xfail": 1}));
}

#[test]
fn nextest_with_retries() {
    let sample = Sample::new("nextest");
    let manifest =
        "package = { name = 'demo', edition = '2021' }\nlib.path = 'lib.rs'\n[workspace]";
    sample.0.write("sample/Cargo.toml", manifest);
    let run = "cargo-nextest nextest run --offline --target-dir target; status=$?
        mv target/nextest/default/junit.xml report; exit $status";
    let run = sample.run(run, 100).judge(&["demo::known"]).ok();
    let counts = counts(&run, "t");
    assert_eq!(["passed", "flaky", "xfail"].map(|status| &counts[status]), [1, 1, 1]);
}

#[test]
fn perl_exits_with_its_number_of_failures() {
    let run = Sample::new("perl").run("perl math.t > report", 2).judge(&["a", "c"]);
    assert_eq!(counts(&run.ok(), "t"), json!({"passed": 1, "xfail": 2}));
}
