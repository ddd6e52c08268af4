//! What pyperf, hyperfine and Google Benchmark write as the tests run.

use std::process::Command;

use serde_json::Value;

use crate::harness::{Project, Ran, tool};

/// A diff of the file `measured` with itself.
const RECIPE: &str = "
[project]
format = 2
[axes]
rev = ['base', 'head']
[source.file]
path = 'measured'
[build.copy]
matrix = ['rev']
root = ['sh']
inputs = { file = 'file' }
metrics = 'measured'
run = 'cp /in/file/measured /out'
[diff.same]
of = 'copy'
axis = 'rev'
";

/// Runs a command line in the project's folder.
#[track_caller]
fn run(project: &Project, line: &str) {
    tool(line.split(' ').next().filter(|word| !word.starts_with("./")).unwrap_or("bash"));
    let mut bash = Command::new(tool("bash"));
    Ran::from(bash.args(["-euc", line]).current_dir(project.dir()).output().unwrap()).ok();
}

#[track_caller]
fn totals(project: &Project) -> Value {
    project.frit(&["diff"]).ok();
    let summary: Value = serde_json::from_str(&project.read("frit-out/same/summary.json")).unwrap();
    summary["totals"].clone()
}

fn json(project: &Project, path: &str) -> Value {
    serde_json::from_str(&project.read(path)).unwrap()
}

fn keys(object: &Value) -> Vec<&str> {
    object.as_object().unwrap().keys().map(String::as_str).collect()
}

#[track_caller]
fn assert_close(found: &Value, expected: f64) {
    assert!((found.as_f64().unwrap() / expected - 1.0).abs() < 1e-9, "{found} for {expected}");
}

#[test]
fn pyperf_is_read_plain_and_compressed() {
    let project = Project::new(RECIPE);
    let timeit = "pyperf timeit --processes 1 --values 1 --warmups 1 --loops 1 pass";
    run(&project, &format!("{timeit} --name one --append suite.json"));
    run(&project, &format!("{timeit} --name two --append suite.json; cp suite.json measured"));
    let suite = json(&project, "suite.json");
    let value = |index: usize| suite["benchmarks"][index]["runs"][0]["values"][0].as_f64().unwrap();
    let plain = totals(&project);
    assert_close(&plain["time"]["base"], value(0) + value(1));
    assert_eq!((&plain["time"]["same"], &plain["time"]["unit"]), (&2.into(), &"seconds".into()));

    run(&project, "pyperf convert suite.json --output a.json.gz; mv a.json.gz measured");
    assert_eq!(totals(&project), plain);
    run(&project, "truncate --size=-10 measured");
    project.frit(&["diff"]).exits(1).says("this gzip file is damaged");

    run(&project, &format!("{timeit} --tracemalloc --output memory.json; mv memory.json measured"));
    assert_eq!(totals(&project)["memory"]["unit"], "bytes");
}

#[test]
fn hyperfine_is_read_with_its_parameters_and_not_with_failures() {
    let project = Project::new(RECIPE);
    let hyperfine = |arguments: &str| {
        run(&project, &format!("hyperfine -N --runs 3 --export-json measured {arguments}"));
    };
    hyperfine("-L n 1,2 'true {n}'");
    let results = json(&project, "measured")["results"].clone();
    let median = |index: usize| results[index]["median"].as_f64().unwrap();
    let time = totals(&project)["time"].clone();
    assert_close(&time["base"], median(0) + median(1));
    assert!(time["tags"].as_object().is_none_or(|tags| tags.is_empty()), "{time}");

    hyperfine("-L opt O0,O2 --prepare 'true {opt}' true");
    assert_eq!(keys(&totals(&project)["time"]["tags"]["opt"]), ["O0", "O2"]);

    hyperfine("--ignore-failure true 'sh -c \"test -e ran || { touch ran; exit 7; }\"'");
    project.frit(&["diff"]).exits(1).says("exited with status 7, so its time is no measurement");
    hyperfine("--ignore-failure 'sh -c \"kill -9 $$\"'");
    project.frit(&["diff"]).exits(1).says("so its time is no measurement");
}

#[test]
fn google_benchmark_is_read_with_counters_aggregates_skips_and_errors() {
    let project = Project::new(RECIPE);
    project.write("suite.cc", include_str!("../fixtures/metrics/suite.cc"));
    run(&project, "benchmark-c++ suite.cc -o suite");
    let suite = |flags: &str| {
        run(&project, &format!("./suite --benchmark_out=measured {flags} || test -s measured"));
    };
    let repeated = "--benchmark_repetitions=3";
    for flags in ["", repeated, &format!("{repeated} --benchmark_report_aggregates_only")] {
        suite(&format!("--benchmark_filter=-broken {flags}"));
        let totals = totals(&project);
        let metrics = ["cpu_time", "items_per_second", "spills", "time", "time_counter"];
        assert_eq!(keys(&totals), metrics, "{flags}");
        assert_eq!(totals["time"]["same"], 2);
        assert_close(&totals["time"]["base"], 0.25 + 0.5);
        assert_close(&totals["spills"]["base"], 10.0 + 20.0);
        assert_close(&totals["items_per_second"]["base"], 400.0 + 200.0);
        assert_eq!(totals["items_per_second"]["better"], "higher");
        assert_eq!(totals["spills"]["better"], "lower");

        suite(flags);
        project.frit(&["diff"]).exits(1).says("failed: no input");
    }
}
