//! Bench steps: measured alone, pinned and in turns, never cached, and judged by their rounds.

use std::fs::File;

use serde_json::Value;

use crate::harness::{Project, Ran, wait_until};

/// Each round reports its tier's time, and notes when and where it ran.
const RECIPE: &str = r#"
[axes.tier]
one = { time = "100" }
same = { time = "100" }
slow = { time = "110" }

[bench.perf]
matrix = ["tier"]
root = ["sh"]
env = { TIME = "${{ tier.time }}" }
rounds = 4
run = '''
cut -d ' ' -f 1 /proc/uptime > /out/began
grep Cpus_allowed_list /proc/self/status | cut -f 2 > /out/cpus
echo "measured $TIME"
sleep 0.02
echo "{\"name\": \"loop\", \"metric\": \"time\", \"samples\": [$TIME, $TIME, 999]}" > /out/metrics.jsonl
cut -d ' ' -f 1 /proc/uptime > /out/ended
'''

[build.noise]
root = ["sh"]
run = "cut -d ' ' -f 1 /proc/uptime > /out/began; sleep 1; cut -d ' ' -f 1 /proc/uptime > /out/ended"

[diff.tiers]
of = "perf"
axis = "tier"
base = "one"
head = ["same", "slow"]
"#;

const TIERS: [&str; 3] = ["one", "same", "slow"];

fn summary(project: &Project) -> Value {
    serde_json::from_str(&project.read("frit-out/tiers/summary.json")).unwrap()
}

fn clock(project: &Project, path: &str) -> f64 {
    project.read(&format!("frit-out/{path}")).trim().parse().unwrap()
}

#[test]
fn every_cell_is_measured_on_every_run_and_none_is_fetched() {
    let project = Project::new(RECIPE);
    let cache = project.outside("cache");
    project.here.key();
    for _ in 0..2 {
        let run = project.json(&["bench", "--cache", &cache, "--push"]).ok();
        assert_eq!(run.ran(), TIERS.map(|tier| format!("perf:tier={tier}")));
        assert_eq!(run.field("perf:tier=same", "host"), "here");
    }
    let printed = project.frit(&["bench", "perf:tier=slow"]).ok().stdout;
    assert!(printed.contains("perf:tier=slow, on here") && printed.contains("110"), "{printed}");
    assert_eq!(project.frit(&["log", "perf:tier=slow"]).ok().stdout, "measured 110\n".repeat(4));
}

#[test]
fn cells_take_turns_on_one_processor_after_all_other_steps() {
    let project = Project::new(RECIPE);
    project.frit(&["build", "perf", "noise", "-j", "4"]).ok();
    let mut turns = Vec::new();
    for (tier, round) in TIERS.into_iter().flat_map(|tier| (0..4).map(move |round| (tier, round))) {
        let cpus = project.read(&format!("frit-out/perf/{tier}/{round}/cpus"));
        assert!(
            cpus.trim().parse::<u32>().is_ok() && cpus == project.read("frit-out/perf/one/0/cpus"),
            "{cpus}"
        );
        let [began, ended] =
            ["began", "ended"].map(|file| clock(&project, &format!("perf/{tier}/{round}/{file}")));
        turns.push((began, ended, tier));
    }
    turns.sort_by(|a, b| a.0.total_cmp(&b.0));
    let order: Vec<_> = turns.iter().map(|turn| turn.2).collect();
    assert_eq!(order, ["one", "same", "slow", "slow", "same", "one"].repeat(2));
    assert!(
        turns.is_sorted_by(|a, b| a.1 <= b.0) && clock(&project, "noise/ended") <= turns[0].0,
        "{turns:?}"
    );
}

#[test]
fn a_bench_and_the_steps_of_another_process_never_overlap() {
    let (bench, build) = (["build", "perf:tier=one"], ["build", "noise"]);
    for (first, second) in [(bench, build), (build, bench)] {
        let project = Project::new(&RECIPE.replace("sleep 0.02", "sleep 0.3"));
        let other_store = project.outside("other-store");
        // With its source stored, the first process takes the machine for its script alone.
        project.frit(&["build", "sh"]).ok();
        let mut child = project.command(&first).spawn().unwrap();
        wait_until("the first process holds the machine", || {
            let lock = File::open(project.here.home.join("frit-machine.lock"));
            lock.is_ok_and(|lock| lock.try_lock().is_err()) || child.try_wait().unwrap().is_some()
        });
        project.frit(&[&second[..], &["--store", &other_store]].concat()).ok();
        Ran::from(child.wait_with_output().unwrap()).ok();

        let (ended, began) =
            if first == bench { ("perf/one/3", "noise") } else { ("noise", "perf/one/0") };
        assert!(
            clock(&project, &format!("{ended}/ended"))
                <= clock(&project, &format!("{began}/began"))
        );
    }
}

#[test]
fn a_diff_gives_each_head_a_ratio_and_a_verdict() {
    let project = Project::new(RECIPE);
    let printed = project.frit(&["diff"]).ok().stdout;
    assert!(
        printed.contains("Measured on here")
            && printed.contains("1.100")
            && printed.contains("REGRESSED"),
        "{printed}"
    );
    let summary = summary(&project);
    let [same, slow] = [0, 1].map(|head| &summary["comparisons"][head]["benchmarks"][0]);
    assert_eq!((&same["verdict"], &slow["verdict"]), (&"same".into(), &"regressed".into()));
    assert_eq!((&slow["head"], &slow["rounds"]), (&110.0.into(), &4.into()));
}

#[test]
fn a_gate_needs_enough_rounds_to_trip() {
    let gated = format!("{RECIPE}fail_above = {{ time = '5%' }}");
    let project = Project::new(&gated);
    project.frit(&["diff"]).exits(1).says("`time` of `slow` changed by +10.00%");
    project.recipe(&gated.replace("rounds = 4", "rounds = 2"));
    assert!(project.frit(&["diff"]).ok().stdout.contains("not enough data"));
}

#[test]
fn an_older_base_is_used_only_on_request_and_the_summary_says_so() {
    let project = Project::new(RECIPE);
    project.json(&["diff", "--reuse-base"]).ok().has("perf:tier=one", "ran");
    assert_eq!(summary(&project)["notes"].as_array().unwrap().len(), 1);
    project
        .json(&["diff", "--reuse-base"])
        .ok()
        .has("perf:tier=one", "cached")
        .has("perf:tier=same", "ran");
    assert!(
        project
            .read("frit-out/tiers/summary.md")
            .contains("perf:tier=one is an older measurement of 20")
    );
    project.json(&["diff"]).ok().has("perf:tier=one", "ran");
}

#[test]
fn a_cell_that_fails_drops_out_and_the_others_go_on() {
    for (script, why) in [
        ("exit 4", "round 1: exited with status 4"),
        ("exit 0", "round 1: there is no file /out/metrics.jsonl"),
    ] {
        let project =
            Project::new(&RECIPE.replace("sleep 0.02", &format!("[ $TIME = 100 ] || {script}")));
        project
            .json(&["diff"])
            .exits(1)
            .has("perf:tier=slow", "failed")
            .has("perf:tier=same", "ran")
            .says(why);
        let summary = summary(&project);
        assert_eq!(summary["failed"][0]["head"], "slow");
        assert_eq!(summary["comparisons"][0]["benchmarks"][0]["rounds"], 4);
    }
}

#[test]
fn the_json_of_a_harness_is_read() {
    let project = Project::new(
        "[source.sample]\npath = 'sample'\n[bench.perf]\nroot = ['sh']\ninputs = { sample = 'sample' }\n\
         rounds = 1\nmetrics = 'times.json'\nrun = 'cp /in/sample/times.json /out'",
    );
    project.write("sample/times.json", include_str!("../fixtures/metrics/hyperfine.json"));
    let printed = project.frit(&["bench"]).ok().stdout;
    assert!(printed.contains("sleep 0.002") && printed.contains("3.846 ms"), "{printed}");
}

#[test]
fn planning_measures_nothing() {
    let project = Project::new(RECIPE);
    project.json(&["plan", "tiers"]).ok();
    project.frit(&["log", "perf:tier=one"]).exits(1).says("has no log");
}
