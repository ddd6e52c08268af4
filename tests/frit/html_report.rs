//! `frit report` in a real browser, and the trace of a run.

use serde_json::{Value, json};

use crate::browser::Page;
use crate::harness::Project;

const MARKUP: &str = "</script><!--<img src=x onerror=document.title=1><b>&amp;";

const RECIPE: &str = r#"
[project]
name = "<i>vm</i>"

[vars]
outcome = "not ok"
markup = "</script><!--<img src=x onerror=document.title=1><b>&amp;"

[axes]
api = ["vulkan", "metal"]

[axes.rev]
base = { size = "10", time = "100" }
head = { size = "14", time = "150" }

[build.vm]
root = ["sh"]
run = "sleep 0.1; touch /out/vm"

[test.suite]
matrix = ["rev", "api"]
root = ["sh", "vm"]
env = { CELL = "${{ rev }}-${{ api }}", OUTCOME = "${{ vars.outcome }}", MARKUP = "${{ vars.markup }}" }
results = "tap"
run = '''
seq 50; echo "$MARKUP"
test $CELL = head-metal || OUTCOME=ok
printf '1..2\nok 1 - add\n%s 2 - %s\n' "$OUTCOME" "$MARKUP" > /out/tap
'''

[build.code]
matrix = ["rev"]
root = ["sh"]
env = { SIZE = "${{ rev.size }}", MARKUP = "${{ vars.markup }}" }
metrics = "sizes.csv"
run = '''
cd /out
echo "mov $SIZE, $MARKUP" > listing
echo name,metric,value,listing > sizes.csv
for n in 1 2 3 4; do echo "method$n,size,$((SIZE * n)),listing"; done >> sizes.csv
'''

[bench.perf]
matrix = ["rev"]
root = ["sh"]
env = { TIME = "${{ rev.time }}", MARKUP = "${{ vars.markup }}" }
rounds = 4
run = '''echo "{\"name\": \"$MARKUP\", \"metric\": \"time\", \"value\": $TIME}" > /out/metrics.jsonl'''

[diff.sizes]
of = "code"
axis = "rev"
base = "base"
head = "head"

[diff.speed]
of = "perf"
axis = "rev"
base = "base"
head = "head"
"#;

const FAILING: &str = "suite:rev=head,api=metal";

#[test]
fn the_page_shows_the_last_runs_and_their_text_stays_text() {
    let project = Project::new(RECIPE);
    project.frit(&["diff"]).ok();
    project.frit(&["test"]).exits(1);
    project.frit(&["report"]).ok().says("frit-out/report.html");
    let mut page = Page::open(&project.path("frit-out/report.html"));

    assert_eq!(page.texts("nav a"), ["Tests", "Cases", "Diffs", "Trends", "Timeline"]);
    assert_eq!(page.texts(".cell"), ["2 passed", "2 passed", "2 passed", "1 FAILED, 1 passed"]);
    assert_eq!(page.texts("#tests td.name"), [MARKUP]);
    let log = page.texts(".log").concat();
    assert!(log.starts_with("1\n2\n") && log.ends_with(MARKUP), "{log}");

    let methods = "#diffs article:first-of-type td.name";
    assert_eq!(page.texts(methods), ["method4", "method3", "method2", "method1"]);
    page.click("#diffs th button", "Difference");
    assert_eq!(page.texts(methods), ["method1", "method2", "method3", "method4"]);
    page.enter("#diffs input[type=search]", "METHOD4");
    assert_eq!(page.texts(methods), ["method4"]);
    page.enter("#diffs input[type=search]", "method99");
    assert!(page.texts("#diffs .foot").concat().contains("searches only these 4 largest changes"));
    page.enter("#diffs input[type=search]", "method4");
    page.click(methods, "method4");
    assert_eq!(page.texts(".listing .removed"), [format!("-mov 10, {MARKUP}\n")]);
    assert_eq!(page.texts(".listing .added"), [format!("+mov 14, {MARKUP}\n")]);

    assert_eq!(page.texts("#diffs .pill"), ["regressed"]);
    assert_eq!(page.texts("#diffs .distribution circle").len(), 8);
    page.click(".card", MARKUP);
    assert_eq!(page.texts("#trends .distribution circle").len(), 8);
    assert_eq!(page.texts("#timeline td.name")[0], "vm");

    assert_eq!(page.value("document.title"), "<i>vm</i> · Frit report");
    assert_eq!(page.value("document.images.length + document.scripts.length"), 2);

    let backgrounds = ["light", "dark"].map(|scheme| {
        let features = json!([{"name": "prefers-color-scheme", "value": scheme}]);
        page.call("Emulation.setEmulatedMedia", json!({"features": features}));
        page.value("getComputedStyle(document.body).backgroundColor")
    });
    assert_ne!(backgrounds[0], backgrounds[1]);
    page.click(".theme", "");
    assert_eq!(page.value("getComputedStyle(document.body).backgroundColor"), backgrounds[0]);
}

#[test]
fn the_page_has_every_failed_shards_log_the_gates_total_and_regressions_first() {
    let project = Project::new(
        r#"
[axes]
target = ["arm", "x64"]
rev = { base = { times = "100 100 100" }, head = { times = "50 100 200" } }

[test.split]
root = ["sh"]
shards = 3
run = "echo log of $FRIT_SHARD; test $FRIT_SHARD = 1"

[bench.perf]
matrix = ["rev", "target"]
root = ["sh"]
env.TIMES = "${{ rev.times }}"
rounds = 3
metrics = "m.csv"
run = 'printf "name,metric,value\nfaster,time,%s\nsame,time,%s\nslower,time,%s\n" $TIMES > /out/m.csv'

[diff.speed]
of = "perf"
axis = "rev"
group = ["target"]
"#,
    );
    project.frit(&["test"]).exits(1);
    project.frit(&["diff"]).ok();
    project.frit(&["report"]).ok();
    let mut page = Page::open(&project.path("frit-out/report.html"));
    assert_eq!(page.texts(".log"), ["== shard 1 of 3 ==\nlog of 0\n== shard 3 of 3 ==\nlog of 2"]);
    assert_eq!(page.texts("#diffs .pill"), ["regressed", "improved", "no change found"]);
    assert_eq!(
        page.texts("#diffs form td:nth-child(2)"),
        ["all groups", "target=arm", "target=x64"]
    );
}

#[test]
fn a_run_with_nothing_to_do_is_still_the_latest_word() {
    let project = Project::new(RECIPE);
    let status = || project.json(&["report"]).ok().field("suite:api=metal,rev=head", "status");
    project.frit(&["report"]).ok().says("nothing to report");
    project.frit(&["test", FAILING, "--set", "outcome=ok"]).ok();
    project.frit(&["test", FAILING]).exits(1);
    assert_eq!(status(), "failed");
    assert!(project.json(&["test", FAILING, "--set", "outcome=ok"]).ok().ran().is_empty());
    assert_eq!(status(), "cached");

    project.recipe(&RECIPE.replace("touch /out/vm", "false"));
    project.frit(&["test", FAILING]).exits(1);
    assert_eq!(status(), "skipped");
    project.frit(&["report", "--prefer", "tier"]).exits(2).says("tier=jit,tier2,tier1");
}

#[test]
fn the_jobs_of_a_ci_run_make_one_page_and_one_trace() {
    let project = Project::new(RECIPE);
    let (cache, key) = (project.outside("cache"), project.here.key());
    let shared = ["--cache", &cache, "--run-id", "7", "--trust", &key];
    project.frit(&[&["test"], &shared[..]].concat()).exits(1);
    project.frit(&[&["diff", "speed", "--push"], &shared[..]].concat()).ok();
    let report = ["report", "--out", "site/index.html", "--trace", "trace.json"];
    project.machine("last").frit(&[&report, &shared[..]].concat()).exits(1);

    let text = project.read("site/index.html");
    let block = text.split(r#"id="data">"#).nth(1).unwrap().split('<').next().unwrap();
    let data: Value = serde_json::from_str(block).unwrap();
    assert_eq!(data["grids"][0]["step"], "suite");
    assert_eq!(data["diffs"][0]["label"], "speed");
    assert_eq!(data["trends"][0]["step"], "perf");
    assert_eq!(project.read("trace.json").matches("process_name").count(), 2);
}

#[test]
fn a_trace_has_a_slice_for_each_step_and_marks_the_critical_path() {
    let project = Project::new(RECIPE);
    project.frit(&["test", "--trace", "trace.json", "-j", "4"]).exits(1);
    let trace: Value = serde_json::from_str(&project.read("trace.json")).unwrap();
    let events = trace["traceEvents"].as_array().unwrap().iter();
    let slices: Vec<&Value> = events.filter(|event| event["ph"] == "X").collect();
    let start = |slice: &Value| slice["ts"].as_u64().unwrap();
    let end = |slice: &Value| start(slice) + slice["dur"].as_u64().unwrap();

    let tests: Vec<&Value> = slices.iter().copied().filter(|it| it["cat"] == "test").collect();
    let vm = *slices.iter().find(|slice| slice["name"] == "vm").unwrap();
    assert!(tests.len() == 4 && tests.iter().all(|test| end(vm) <= start(test)), "{trace}");
    let last = *tests.iter().max_by_key(|test| end(test)).unwrap();
    let scripts = slices.iter().copied().filter(|slice| slice["cat"] != "source");
    assert_eq!(scripts.filter(|it| it["args"]["critical"] == true).collect::<Vec<_>>(), [vm, last]);
    for (index, slice) in slices.iter().enumerate() {
        let mut later = slices[index + 1..].iter().filter(|other| other["tid"] == slice["tid"]);
        assert!(later.all(|other| end(slice) <= start(other)), "{trace}");
    }
}

/// The JIT was measured only from revision 600 on, and the interpreter not at the last.
/// A tier takes as many seconds as its name is long.
fn long_history() -> String {
    let mut entries = Vec::new();
    for revision in 0..1000 {
        let time = std::time::UNIX_EPOCH + std::time::Duration::from_hours(480_000 + revision * 6);
        let date = humantime::format_rfc3339_seconds(time);
        let tiers = [("interp", 0..999), ("tier2", 0..1000), ("jit", 600..1000)];
        for (tier, _) in tiers.into_iter().filter(|(_, measured)| measured.contains(&revision)) {
            let benchmark = |index| {
                format!(
                    r#"{{"name":"b{index}","metric":"time","unit":"s","rounds":[{}]}}"#,
                    tier.len()
                )
            };
            entries.push(format!(
                r#"{{"date":"{date}","series":"main","machine":"lab","step":"perf",
                    "cell":{{"rev":"r{}","tier":"{tier}"}},"benchmarks":[{}],
                    "commit":{{"id":"{revision:04}","date":"{date}","axes":["rev"]}}}}"#,
                revision % 2,
                (0..50).map(benchmark).collect::<Vec<_>>().join(","),
            ));
        }
    }
    format!(r#"{{"version":1,"entries":[{}]}}"#, entries.join(","))
}

#[test]
fn a_thousand_revisions_are_plotted_by_configuration_or_by_preference() {
    let project = Project::new(RECIPE);
    project.write("history.json", long_history());
    project.frit(&["history", "--import", "history.json"]).ok();
    project.frit(&["report", "--out", "report.html", "--prefer", "tier=jit,tier2,interp"]).ok();
    assert!(project.read("report.html").len() < 4 << 20);
    let mut page = Page::open(&project.path("report.html"));
    let points =
        "[...it.querySelectorAll('.line')].map(line => line.getAttribute('d').split('L').length)";
    let reading = |page: &mut Page, side: &str| {
        let event = format!(
            "new PointerEvent('pointermove', {{clientX: it.getBoundingClientRect().{side}}})"
        );
        page.with(".large .lines", "", &format!("it.dispatchEvent({event})"));
        page.texts(".tip div")[1..].to_vec()
    };

    assert_eq!(page.texts(".card").len(), 51);
    assert_eq!(page.with(".card", "b49", points), json!([1000]));
    page.click(".card", "b49");
    assert_eq!(reading(&mut page, "left"), ["5 s tier=tier2"]);
    assert_eq!(reading(&mut page, "right"), ["3 s tier=jit"]);

    page.enter("select[name=Lines]", "each configuration");
    assert_eq!(page.texts(".legend button"), ["tier=interp", "tier=tier2", "tier=jit"]);
    assert_eq!(page.with(".card", "b49", points), json!([999, 1000, 400]));
    assert_eq!(page.texts(".large .distribution text.end"), ["tier=tier2", "tier=jit"]);
    page.click(".legend button", "interp");
    page.enter("select[name=Revisions]", "last 100");
    page.enter("#trends .controls input", "b4");
    assert_eq!(page.texts(".card").len(), 11);
    assert_eq!(page.with(".card", "b49", points), json!([100, 100]));
}
