//! The history: what a run adds to it, how it is filtered and printed, and how caches share it.

use std::path::Path;

use serde_json::{Value, json};

use crate::git::git;
use crate::harness::{Machine, Project, files_under};

const RECIPE: &str = r#"
[project]
name = "vm"

[axes]
tier = ["one", "jit"]

[bench.perf]
matrix = ["tier"]
root = ["sh"]
rounds = 2
run = '''
echo '{"name": "loop", "metric": "time", "value": 0.25, "unit": "seconds"}' > /out/metrics.jsonl
echo '{"name": "=1+1", "metric": "gain", "value": -3, "better": "higher"}' >> /out/metrics.jsonl
'''

[test.suite]
matrix = ["tier"]
root = ["sh"]
results = "tap"
run = "printf '1..2\nok 1 - add\nok 2 - div\n' > /out/tap"
"#;

fn entries(machine: &Machine, arguments: &[&str]) -> Vec<Value> {
    let listed = machine.json(&[&["history"], arguments].concat()).ok().document();
    listed["entries"].as_array().unwrap().clone()
}

fn commit(folder: &Path, text: &str) -> String {
    std::fs::create_dir_all(folder).unwrap();
    std::fs::write(folder.join("file"), text).unwrap();
    git(folder, &["init"]);
    git(folder, &["add", "file"]);
    git(folder, &["commit", "-m", text]);
    git(folder, &["rev-parse", "HEAD"])
}

#[test]
fn each_measurement_is_kept_and_gc_leaves_it() {
    let project = Project::new(RECIPE);
    project.frit(&["bench"]).ok();
    project.frit(&["bench", "perf:tier=jit", "--series", "pr-7"]).ok();
    project.frit(&["gc", "--all"]).ok();

    assert_eq!(entries(&project.here, &[]).len(), 3);
    let [entry] = &entries(&project.here, &["--series", "pr-7", "--name", "lo*"])[..] else {
        panic!("one entry is in that series")
    };
    assert_eq!((&entry["step"], &entry["cell"]), (&json!("perf"), &json!({"tier": "jit"})));
    assert_eq!((&entry["machine"], &entry["commit"]), (&json!("here"), &Value::Null));
    assert_eq!(
        entry["benchmarks"],
        json!([{"name": "loop", "metric": "time", "unit": "seconds", "better": "lower", "rounds": [0.25, 0.25]}])
    );
    for (filter, count) in [
        (&["perf:tier=one"][..], 1),
        (&["--since", "1h"], 3),
        (&["--until", "2020-01-01"], 0),
        (&["--machine", "there"], 0),
        (&["--metric", "size"], 0),
    ] {
        assert_eq!(entries(&project.here, filter).len(), count, "{filter:?}");
    }
    let table = project.frit(&["history", "perf:tier=one", "--metric", "time"]).ok().stdout;
    assert!(table.lines().count() == 2 && table.contains("250 ms"), "{table}");
    project.frit(&["history", "--since", "last week"]).exits(2).says("an age such as 30d");
}

#[test]
fn a_test_is_kept_when_it_runs_and_not_when_it_is_cached() {
    let project = Project::new(RECIPE);
    project.frit(&["build", "sh"]).ok();
    assert!(!project.here.store().join("v1/history.sqlite").exists());
    for _ in 0..2 {
        project.frit(&["test"]).ok();
        // The two cells are equal, so one run is the result of both.
        assert_eq!(entries(&project.here, &[]).len(), 2);
    }
    project.recipe(&RECIPE.replace("ok 2", "not ok 2"));
    project.frit(&["test", "suite:tier=jit"]).exits(1);
    let failed = entries(&project.here, &["--name", "div"]);
    assert_eq!(failed.len(), 1);
    assert_eq!(failed[0]["test"]["ok"], false);
    assert_eq!(failed[0]["test"]["cases"], json!({"div": "failed"}));
    assert!(project.frit(&["history"]).ok().stdout.contains("1 FAILED, 1 passed  div"));
}

#[test]
fn the_commit_is_that_of_the_revision_or_of_an_input_or_of_the_project() {
    let project = Project::new(&format!(
        r#"{RECIPE}
[axes.rev]
base = {{ ref = "HEAD~" }}
head = {{ ref = ":worktree" }}

[source.src]
matrix = ["rev"]
git = "../vm.git"
ref = "${{{{ rev.ref }}}}"

[build.vm]
matrix = ["rev"]
root = ["sh"]
inputs = {{ src = "src" }}
run = "cp /in/src/file /out"

[test.through-a-build]
root = ["sh", "vm:rev=base"]
run = "true"

[bench.named]
matrix = ["rev"]
root = ["sh"]
revision = "src"
rounds = 1
run = '''echo '{{"name": "a", "metric": "time", "value": 1}}' > /out/metrics.jsonl'''
"#
    ));
    let repository = Path::new(&project.outside("vm.git")).to_owned();
    let (base, head) = (commit(&repository, "base"), commit(&repository, "head"));
    let own = commit(project.dir(), "own");
    std::fs::write(repository.join("file"), "edited").unwrap();
    project.frit(&["build", "named", "through-a-build", "perf:tier=one"]).ok();
    project.write("file", "edited");
    project.frit(&["test", "suite:tier=one"]).ok();

    for (reference, id, dirty) in [
        ("named:rev=base", &base, false),
        ("named:rev=head", &head, true),
        ("through-a-build", &base, false),
        ("perf", &own, false),
        ("suite", &own, true),
    ] {
        let commit = &entries(&project.here, &[reference])[0]["commit"];
        assert_eq!((&commit["id"], &commit["dirty"]), (&json!(id), &json!(dirty)), "{reference}");
    }
    let of_head = entries(&project.here, &["--commit", &head[..8]]);
    assert_eq!(of_head.len(), 1);
    assert_eq!(of_head[0]["commit"]["axes"], json!(["rev"]));
}

#[test]
fn the_runs_of_many_machines_add_up_in_a_cache_each_once() {
    let project = Project::new(RECIPE);
    let cache = project.outside("cache");
    let [first, second, reader] = ["first", "second", "reader"].map(|name| project.machine(name));
    let (first_key, second_key) = (first.key(), second.key());
    let documents = || files_under(&Path::new(&cache).join("history")).len();

    first.frit(&["bench", "perf:tier=one"]).ok();
    // A push also sends what was measured earlier.
    first.frit(&["bench", "perf:tier=jit", "--cache", &cache, "--push"]).ok();
    assert_eq!(entries(&second, &["--cache", &cache, "--trust", &first_key]).len(), 2);
    second.frit(&["bench", "perf:tier=one", "--cache", &cache, "--push"]).ok();
    let pushed = documents();
    second.frit(&["history", "--cache", &cache, "--push"]).ok();
    assert_eq!(documents(), pushed);

    assert_eq!(entries(&reader, &["--cache", &cache]).len(), 0, "nobody is trusted");
    let own = entries(&reader, &["--cache", &cache, "--trust", &second_key]);
    assert_eq!(own.len(), 1, "what a machine fetched, it does not sign");
    for _ in 0..2 {
        let both = ["--cache", &cache, "--trust", &first_key, "--trust", &second_key];
        assert_eq!(entries(&reader, &both).len(), 3);
    }
    assert_eq!(entries(&reader, &[]).len(), 3);
}

#[test]
fn csv_has_numbers_as_numbers_and_no_formula() {
    let project = Project::new(RECIPE);
    project.frit(&["build", "perf:tier=one", "suite:tier=one", "--series", "@pr,\"7\""]).ok();
    let text = project.frit(&["history", "--csv"]).ok().stdout;
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    let rows: Vec<std::collections::BTreeMap<String, String>> =
        reader.deserialize().map(Result::unwrap).collect();
    let row = |metric: &str| rows.iter().find(|row| row["metric"] == metric).unwrap();
    assert_eq!((&*row("gain")["name"], &*row("gain")["value"]), ("'=1+1", "-3"));
    assert_eq!((&*row("time")["value"], &*row("time")["cell"]), ("0.25", "tier=one"));
    assert_eq!((&*row("passed")["value"], &*row("passed")["series"]), ("2", "'@pr,\"7\""));
}

#[test]
fn what_json_prints_can_be_imported_and_bad_input_adds_nothing() {
    let project = Project::new(RECIPE);
    project.frit(&["build", "perf", "suite"]).ok();
    let printed = project.json(&["history"]).ok().stdout;
    let other = project.machine("other");
    for (text, why) in [
        (printed.replace(r#""version":1"#, r#""version":2"#), "it has format 2"),
        (printed.replace(r#""step":"suite""#, r#""stop":"suite""#), "missing field `step`"),
    ] {
        project.write("bad.json", text);
        other.frit(&["history", "--import", "bad.json"]).exits(2).says(why);
    }
    project.write("good.json", &printed);
    other.frit(&["history", "--import", "good.json"]).ok().says("new entries: 4");
    other.frit(&["history", "--import", "good.json"]).ok().says("new entries: 0");
    assert_eq!(other.json(&["history"]).ok().stdout, printed);
}

#[test]
fn a_history_of_a_later_format_is_left_alone() {
    let project = Project::new(RECIPE);
    project.frit(&["bench"]).ok();
    let path = project.here.store().join("v1/history.sqlite");
    rusqlite::Connection::open(&path).unwrap().execute_batch("PRAGMA user_version = 2").unwrap();
    let before = std::fs::read(&path).unwrap();
    project.frit(&["history"]).exits(3).says("upgrade frit");
    project.frit(&["bench"]).exits(3).says("upgrade frit");
    assert!(std::fs::read(&path).unwrap() == before);
}
