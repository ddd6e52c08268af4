//! What a client gets back from its workers: failures, logs, diffs and benches.

use super::lab::Lab;

const RECIPE: &str = r#"
[axes]
rev = ["base", "head"]

[build.broken]
root = ["sh"]
run = "echo no such header; exit 7"

[test.after-broken]
root = ["sh", "broken"]
run = "true"

[test.red]
root = ["sh"]
results = "report.tap"
run = 'printf "1..2\nok 1 a\nnot ok 2 b\n" > /out/report.tap; exit 1'

[test.dice]
root = ["sh"]
run = "cat /proc/sys/kernel/random/uuid"

[build.sizes]
matrix = ["rev"]
root = ["sh"]
env = { REV = "${{ rev }}" }
run = '''
[ $REV = base ] && size=100 || size=90
echo '{"name": "main", "metric": "size", "value": '$size'}' > /out/metrics.jsonl
'''

[diff.size]
of = "sizes"
axis = "rev"

[bench.speed]
matrix = ["rev"]
root = ["sh"]
rounds = 3
run = '''echo '{"name": "loop", "metric": "time", "value": 2}' > /out/metrics.jsonl'''

[diff.time]
of = "speed"
axis = "rev"
"#;

#[test]
fn failures_are_shown_and_not_cached() {
    let lab = Lab::new(RECIPE, &["one"]);
    let _worker = lab.worker("one", &[]);
    for _ in 0..2 {
        let ran = lab.json(&["test", "after-broken", "red"]).exits(1).says("no such header");
        let ran = ran.has("broken", "failed").has("after-broken", "skipped").has("red", "failed");
        assert_eq!(ran.step("red")["tests"]["failed"], 1);
    }
    assert_eq!(lab.log("broken"), "no such header\n");
    let elsewhere =
        lab.start(&lab.project.machine("other"), &["build", "broken", "--farm=", "--no-build=*"]);
    elsewhere.finish().exits(3).says("no trusted cache has it");
}

#[test]
fn a_rerun_has_its_own_log() {
    let lab = Lab::new(RECIPE, &["one"]);
    let _worker = lab.worker("one", &[]);
    lab.json(&["test", "dice"]).ok().has("dice", "ran");
    let first = lab.log("dice");
    lab.json(&["test", "dice"]).ok().has("dice", "cached");
    lab.json(&["test", "dice", "--rerun"]).ok().has("dice", "ran");
    assert_ne!(lab.log("dice"), first);
}

#[test]
fn diffs_equal_local_ones_and_the_sides_of_a_bench_share_a_worker() {
    let lab = Lab::new(RECIPE, &["one", "two"]);
    let _workers = ["one", "two"].map(|name| lab.worker(name, &[]));
    let ran = lab.json(&["diff"]).ok();
    let summary: serde_json::Value =
        serde_json::from_str(&lab.project.read("frit-out/size/summary.json")).unwrap();
    assert_eq!(summary["totals"]["size"]["improved"], 1);
    let local = lab.project.machine("alone").json(&["diff", "size"]).ok();
    assert_eq!(ran.field("size", "output"), local.field("size", "output"));
    let hosts = ["base", "head"].map(|rev| ran.field(&format!("speed:rev={rev}"), "host"));
    assert!(hosts[0] == hosts[1] && hosts[0] != "here", "{ran}");
    assert_eq!(lab.json(&["bench"]).ok().ran(), ["speed:rev=base", "speed:rev=head"]);
}

#[test]
fn a_worker_runs_and_compares_in_the_clients_recipe_format() {
    let recipe = RECIPE.replace("/out/metrics.jsonl", "$FRIT_OUT/metrics.jsonl");
    let lab = Lab::new(&format!("[project]\nformat = 2\n{recipe}"), &["one"]);
    let _worker = lab.worker("one", &[]);
    assert_eq!(lab.json(&["diff", "size"]).ok().field("sizes:rev=head", "host"), "one");
}

#[test]
fn a_worker_starts_from_the_working_set_of_another() {
    use crate::shared_caches::{COMPILE, compiled};
    let lab = Lab::new(COMPILE, &["one", "two"]);
    let build = |worker: &str, more: &[&str]| {
        let _worker = lab.worker(worker, &[]);
        lab.start(&lab.project.here, &[&["build", "tool", "-v"], more].concat()).finish().ok()
    };
    lab.project.write("src/a", "first");
    assert_eq!(compiled(&build("one", &[])), ["a"]);
    lab.project.write("src/b", "second");
    assert_eq!(compiled(&build("two", &["--series", "pr-1"])), ["b"]);
    lab.project.write("src/c", "third");
    assert_eq!(compiled(&build("two", &[])), ["b", "c"]);
}
