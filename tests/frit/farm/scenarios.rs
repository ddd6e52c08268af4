//! Every way in which a step's life can go, with the same outcome on one machine and on a farm.

use std::fs;

use super::lab::lose_file;
use super::site::{Site, play_at_both_sites};
use crate::gate::{self, GATE};
use crate::harness::{Ran, files_under};

/// Makes a test of each scenario, which plays it at both sites.
macro_rules! table {
    ($($scenario:ident),* $(,)?) => {
        mod at_both_sites {
            $(#[test]
            fn $scenario() {
                super::play_at_both_sites(&super::recipe(), super::$scenario);
            })*
        }
    };
}

table![
    pass,
    failure,
    retry,
    timeout,
    excused_failure,
    input_lost_from_the_cache,
    input_lost_from_the_store,
    lost_race,
    rerun,
    failed_rerun,
    check,
    bench,
    deep_output,
];

/// A scenario says what each script with a gate does, so that one key can pass and then fail.
fn recipe() -> String {
    RECIPE.replace("GATE", GATE)
}

const RECIPE: &str = r#"
[build.made]
root = ["sh"]
run = "GATE"

[test.uses]
root = ["sh"]
inputs = { made = "made" }
run = "cat /in/made/word"

[build.copy]
root = ["sh"]
inputs = { made = "made" }
run = "cp /in/made/word /out"

[test.plain]
root = ["sh"]
run = "GATE # plain"

[test.flaky]
root = ["sh"]
results = "tap"
retries = 2
run = "GATE # flaky"

[test.endless]
root = ["sh"]
timeout = "1s"
run = "echo still going; sleep 1000"

[test.strict]
root = ["sh"]
results = "tap"
run = "GATE # with a report"

[test.excused]
root = ["sh"]
results = "tap"
xfail = [{ tests = "wave" }]
run = "GATE # with a report"

[bench.speed]
root = ["sh"]
rounds = 2
run = "GATE # timed"
"#;

const ONE: &str = "echo one > /out/word";
const TWO: &str = "echo two > /out/word";
const WAVE_PASSES: &str = r"printf '1..2\nok 1 add\nok 2 wave\n' > /out/tap";
const WAVE_FAILS: &str = r"printf '1..2\nok 1 add\nnot ok 2 wave\n' > /out/tap; exit 1";

#[track_caller]
fn assert_not_cached(site: &Site, command: &str) {
    site.fetch(command).exits(3).says("no trusted cache has it");
}

#[track_caller]
fn assert_fails_with(run: &Ran, label: &str, message: &str) {
    let step = run.step(label);
    assert_eq!(
        (&step["status"], &step["error"]["blame"]),
        (&"failed".into(), &"step".into()),
        "{run}"
    );
    assert!(step["error"]["message"].as_str().unwrap().contains(message), "{run}");
}

/// Checks what a new store gets as the output of `made`.
#[track_caller]
fn assert_cache_has(site: &Site, word: &str) {
    site.fetch("build made --out fetched").ok().has("made", "fetched");
    assert_eq!(site.lab.project.read("fetched/word"), word);
}

fn pass(site: &Site) {
    assert_eq!(site.run("test uses", &[ONE]).ok().ran(), ["made", "uses"]);
    assert_eq!(site.lab.log("uses"), "one\n");
    site.run("test uses", &[]).ok().has("made", "cached").has("uses", "cached");
    site.fetch("test uses").ok().has("uses", "fetched");
    assert_cache_has(site, "one\n");
}

fn failure(site: &Site) {
    for _ in 0..2 {
        let run = site.run("test uses", &["echo no such header; exit 7"]).exits(1);
        assert_fails_with(&run, "made", "status 7");
        run.says("no such header").has("uses", "skipped");
    }
    assert_eq!(site.lab.log("made"), "no such header\n");
    assert_not_cached(site, "build made");
}

fn retry(site: &Site) {
    let run = site.run("test flaky", &[WAVE_FAILS; 3]).exits(1);
    assert_fails_with(&run, "flaky", "1 of 2 tests failed");
    assert_not_cached(site, "test flaky");

    let run = site.run("test flaky", &[WAVE_FAILS, WAVE_PASSES]).ok().has("flaky", "ran");
    assert_eq!(run.step("flaky")["tests"]["flaky"], 1);
    let fetched = site.fetch("test flaky").ok().has("flaky", "fetched");
    assert_eq!(fetched.step("flaky")["tests"], run.step("flaky")["tests"]);
}

fn timeout(site: &Site) {
    let run = site.run("test endless", &[]).exits(1).says("still going");
    assert_fails_with(&run, "endless", "timed out after 1s");
    assert_not_cached(site, "test endless");
}

/// `strict` has the key of `excused` and no `xfail`, so the same record fails it.
fn excused_failure(site: &Site) {
    let run = site.run("test excused", &[WAVE_FAILS]).ok().has("excused", "ran");
    assert_eq!(run.step("excused")["tests"]["xfail"], 1);
    site.fetch("test excused").ok().has("excused", "fetched");

    let strict = site.run("test strict", &[]).exits(1).has("strict", "failed");
    assert_eq!(strict.field("strict", "key"), run.field("excused", "key"));
    assert_eq!(strict.step("strict")["tests"]["failed"], 1);
}

/// The cache has the record of `made`, and no longer its files.
fn input_lost_from_the_cache(site: &Site) {
    let blobs = || files_under(site.lab.project.outside("cache/v1/blobs").as_ref());
    site.run_rival("build made --push", &[ONE]).ok();
    blobs().iter().for_each(|blob| fs::remove_file(blob).unwrap());

    assert_eq!(site.run("build copy", &[ONE]).ok().ran(), ["copy", "made"]);
    assert_eq!(site.lab.project.read("frit-out/copy/word"), "one\n");
    assert_cache_has(site, "one\n");
}

/// A file vanishes from the store of the machine that runs the scripts. The cache still has it.
fn input_lost_from_the_store(site: &Site) {
    site.run("build made", &[ONE]).ok();
    lose_file(&site.runner, "one\n");

    assert_eq!(site.run("build copy", &[]).ok().ran(), ["copy"]);
    assert_eq!(site.lab.project.read("frit-out/copy/word"), "one\n");
    site.runner.frit(&["verify"]).ok();
}

/// The rival pushes an output that it built earlier, while the same step runs here.
fn lost_race(site: &Site) {
    let winner = site.run_rival("build made --out rivals", &[ONE]).ok().field("made", "output");
    let client = site.start("build copy");
    gate::await_script(&site.runner);
    site.run_rival("build made --out rivals --push", &[]).ok();

    let run = site.finish(client, &site.runner, &[TWO]).ok();
    assert_eq!(run.field("made", "output"), winner);
    assert_eq!(site.lab.project.read("frit-out/copy/word"), "one\n");
    assert_eq!(site.run("build made", &[]).ok().field("made", "output"), winner);
    let on_runner = site.lab.start(&site.runner, &["build", "made", "--farm=", "--no-build=*"]);
    assert_eq!(on_runner.finish().ok().field("made", "output"), winner);
    assert_cache_has(site, "one\n");
}

fn rerun(site: &Site) {
    site.run("test plain", &["echo first"]).ok().has("plain", "ran");
    site.run("test plain --rerun", &["echo second"]).ok().has("plain", "ran");
    assert_eq!(site.lab.log("plain"), "second\n");
    site.run("test plain", &[]).ok().has("plain", "cached");
    site.fetch("test plain").ok().has("plain", "fetched");
}

/// The pass is withdrawn from every store that took part, and from the cache.
fn failed_rerun(site: &Site) {
    site.run("test plain", &["true"]).ok();
    assert_fails_with(&site.run("test plain --rerun", &["exit 4"]).exits(1), "plain", "status 4");
    assert_not_cached(site, "test plain");
    assert_fails_with(&site.run("test plain", &["exit 5"]).exits(1), "plain", "status 5");

    site.run("test plain", &["true"]).ok().has("plain", "ran");
    site.fetch("test plain").ok().has("plain", "fetched");
}

fn check(site: &Site) {
    let recorded = site.run("build made", &[ONE]).ok().field("made", "output");
    site.run("build made --check", &[ONE]).ok().says("the same bytes");
    let run = site.run("build made --check", &[TWO]).exits(1).says("-one\n").says("+two\n");
    assert_fails_with(&run, "made", "not reproducible");
    assert_eq!(site.lab.project.read("frit-out/made/word"), "two\n");

    assert_eq!(site.run("build made", &[]).ok().field("made", "output"), recorded);
    assert_cache_has(site, "one\n");
}

/// Each run measures every round anew.
fn bench(site: &Site) {
    let round = r#"echo '{"name": "loop", "metric": "time", "value": 2}' > /out/metrics.jsonl"#;
    for _ in 0..2 {
        site.run("bench", &[round, round]).ok().has("speed", "ran");
    }
    assert_fails_with(&site.run("bench", &[round, "exit 6"]).exits(1), "speed", "status 6");
    site.run_rival("bench", &[round, round]).ok().has("speed", "ran");
}

/// Near the limit of 512 levels, with several entries on each.
fn deep_output(site: &Site) {
    let deep =
        format!("{ONE}; cd /out; for n in $(seq 500); do mkdir d e; echo $n > f; cd d; done");
    assert_eq!(site.run("test uses", &[&deep]).ok().ran(), ["made", "uses"]);
    assert_cache_has(site, "one\n");
    assert_eq!(site.lab.project.read(&format!("fetched/{}f", "d/".repeat(499))), "500\n");
}
