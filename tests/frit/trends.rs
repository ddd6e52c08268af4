//! The history over a repository's commits: trends, the histories of cases, and the page of both.

use std::process::Command;

use serde_json::{Value, json};

use crate::browser::Page;
use crate::cases::RUNNER;
use crate::git::Repository;
use crate::harness::{Project, Ran, tool};

const RECIPE: &str = r#"
[project]
format = 2

[vars]
rev = "HEAD"

[axes]
driver = ["amd", "intel"]
side = { base = { ref = "main...HEAD" }, head = { ref = "HEAD" } }

[source.src]
git = "../vm"
ref = "${{ vars.rev }}"

[build.vm]
root = ["sh"]
inputs.src = "src"
run = "test ! -e /in/src/broken; cp /in/src/time /in/src/cases-* /out"

[bench.perf]
root = ["sh"]
inputs.vm = "vm"
rounds = 3
metrics = "m.csv"
run = 'printf "name,metric,value\nnbody,count,$(cat /in/vm/time)\njson,count,123457201\n" > /out/m.csv'

[source.sides]
matrix = ["side"]
git = "../vm"
ref = "${{ side.ref }}"

[build.code]
matrix = ["side"]
root = ["sh"]
inputs.src = "sides"
metrics = "m.csv"
run = 'printf "name,metric,value\nmain,size,$(cat /in/src/time)\n" > /out/m.csv'

[diff.sizes]
of = "code"
axis = "side"

[test.suite]
matrix = ["driver"]
inputs.cases = "vm/cases-${{ driver }}"
"#;

struct Lab {
    project: Project,
    repository: Repository,
    commits: Vec<String>,
}

impl Lab {
    fn new() -> Self {
        let project = Project::new(&format!("{RECIPE}{RUNNER}"));
        Self { repository: Repository::new(&project, "vm"), project, commits: Vec::new() }
    }

    /// All commits have one date, as after a rebase. `failing` are the cases that fail on `amd`.
    fn commit(&mut self, time: u32, failing: &str) {
        let line =
            |case| format!("{case} {}ok\n", if failing.contains(case) { "not " } else { "" });
        self.repository.write("time", &time.to_string());
        self.repository.write("cases-amd", &["a", "b", "c"].map(line).concat());
        self.repository.write("cases-intel", "a ok\nb ok\nc ok\n");
        self.repository.git(&["add", "--all"]);
        let mut git = Command::new(tool("git"));
        git.current_dir(&self.repository.0).env("GIT_COMMITTER_DATE", "2026-03-01T12:00:00Z");
        git.args([
            "-c",
            "user.name=t",
            "-c",
            "user.email=t@localhost",
            "commit",
            "--allow-empty",
            "-m",
            "work",
        ]);
        Ran::from(git.output().unwrap()).ok();
        self.commits.push(self.repository.git(&["rev-parse", "HEAD"]));
    }

    fn range(&self, good: usize, bad: usize) -> String {
        format!("{:.10}..{:.10}", self.commits[good], self.commits[bad])
    }

    fn frit(&self, line: &str) -> Ran {
        self.project.frit(&Vec::from_iter(line.split(' ')))
    }

    fn trend(&self, step: &str, more: &str) -> Value {
        self.frit(format!("--json history --trends {step} {more}").trim()).ok().document()["trends"]
            [0]
        .clone()
    }

    fn page(&self, more: &str) -> Page {
        self.frit(format!("report --out page.html {more}").trim()).ok();
        Page::open(&self.project.path("page.html"))
    }
}

/// Ten commits on `main`. Case `a` breaks at 2, is reverted at 3, breaks at 4 and is mended at 8.
/// `b` breaks at 7. The program slows at 6. A pull request then forks at 8, slows it more, and breaks `c`.
fn ten_commits() -> Lab {
    let mut lab = Lab::new();
    for (number, failing) in
        ["", "", "a", "", "a", "a", "a", "ab", "b", "b"].into_iter().enumerate()
    {
        lab.commit(if number < 6 { 100 } else { 144 }, failing);
        lab.frit("test").exits(i32::from(!failing.is_empty()));
    }
    for _ in 0..3 {
        lab.frit("test --rerun").exits(1);
    }
    // Newest first, so that only git knows the order.
    for commit in lab.commits.iter().rev() {
        lab.frit(&format!("bench --set rev={commit}")).ok();
    }
    lab.repository.git(&["checkout", "-b", "topic", &lab.commits[8]]);
    lab.commit(576, "bc");
    lab.frit("test --series pr-7").exits(1);
    lab.frit("bench --series pr-7").ok();
    lab.frit("diff --series pr-7").ok();
    lab
}

#[test]
fn the_terminal_and_the_page_name_the_commit_of_a_slowdown_and_of_each_broken_case() {
    let lab = ten_commits();
    let shown = lab.frit("history --trends perf --series main").ok().stdout;
    for line in ["geometric mean count +20.00%", "nbody count +44.00%"] {
        assert!(shown.contains(&format!("WORSE since {}: {line}", lab.range(5, 6))), "{shown}");
    }
    assert!(shown.matches("since").count() == 2 && !shown.contains("pr-7"), "{shown}");
    let of_request = &lab.trend("perf", "--series pr-7")["lines"][0];
    let compared = json!({"revision": of_request["points"][0]["revision"], "base": lab.commits[8], "over_base": {"count": 2.0}});
    assert_eq!((&of_request["points"][0], &of_request["values"][0]), (&compared, &json!([2.4])));
    let of_diff = &lab.trend("sizes", "")["lines"][0]["points"][0];
    assert_eq!(
        (&of_diff["base"], &of_diff["over_base"]),
        (&json!(lab.commits[8]), &json!({"size": 4.0}))
    );

    let cases = lab.frit("history --case [abc] suite:driver=amd").ok().stdout;
    let rows = Vec::from_iter(
        cases.lines().skip(1).map(|line| Vec::from_iter(line.split_whitespace()).join(" ")),
    );
    let row = |case, series, rest: &str| format!("{case} {series} suite:driver=amd {rest}");
    let failed = |good, bad| format!("FAILED {}", lab.range(good, bad));
    assert_eq!(
        rows,
        [
            row("a", "main", "passed"),
            row("a", "pr-7", "passed"),
            row("b", "main", &failed(6, 7)),
            row("b", "pr-7", &failed(6, 7)),
            row("c", "main", "passed"),
            row("c", "pr-7", &failed(8, 10)),
        ]
    );
    lab.frit("history --case d*").exits(2).says("no case in the history matches `d*`");

    let mut page = lab.page("--series main");
    assert_eq!(page.texts(".cell"), ["1 FAILED, 2 passed", "3 passed"]);
    assert!(page.texts("#tests .detail p.quiet")[0].contains("series main"));
    let strip = page.value(
        "[...document.querySelectorAll('.earlier button')].map(it => it.className[0]).join('')",
    );
    // Commit 1 changed nothing, so its cached pass is no news. The reruns of 9 are one mark.
    assert_eq!(strip, "gbgbbbbbb");
    assert_eq!(page.texts("#cases td.name"), ["b", "a", "c"]);
    assert_eq!(page.texts("#cases td small"), [format!("since {}", lab.range(6, 7))]);
    assert_eq!(page.texts(".shifts td.name")[1], lab.range(5, 6));
    assert_eq!(page.texts(".large .shift").len(), 1);

    let mut page = lab.page("");
    assert!(page.texts("#tests .detail p.quiet")[0].contains("series pr-7"));
    page.enter("#cases select", "pr-7");
    assert_eq!(page.texts("#cases td small")[1], format!("since {}", lab.range(8, 10)));

    // A driver that has left the recipe counts nowhere.
    lab.project.write("frit.toml", lab.project.read("frit.toml").replace(r#""amd", "#, ""));
    let mut page = lab.page("");
    assert_eq!(
        (page.texts(".cell"), page.texts("#cases td small")),
        (vec!["3 passed".to_owned()], vec![])
    );
}

#[test]
fn the_page_works_on_a_phone_by_keyboard_and_from_its_address() {
    let lab = ten_commits();
    let mut page = lab.page("");
    page.call(
        "Emulation.setDeviceMetricsOverride",
        json!({"width": 390, "height": 800, "deviceScaleFactor": 2, "mobile": true}),
    );
    crate::harness::wait_until("the plots are drawn anew", || {
        page.value("document.querySelector('.large .lines').viewBox.baseVal.width < 390") == true
    });
    assert_eq!(page.value("document.documentElement.scrollWidth"), 390);
    let scale = "it.getBoundingClientRect().width / it.viewBox.baseVal.width";
    assert!(page.with(".large .lines", "", scale).as_f64().unwrap() > 0.95);

    page.click(".card", "json");
    assert!(page.texts(".reading")[0].contains("123,457,201"));
    let labels = page.texts(".large .lines text");
    assert_eq!(std::collections::BTreeSet::from_iter(&labels).len(), labels.len(), "{labels:?}");
    let corner = "it.scrollIntoView(); const box = it.getBoundingClientRect(); ({x: box.left + 20, y: box.top + 50})";
    let finger = page.with(".large .lines", "", corner);
    page.call("Input.dispatchTouchEvent", json!({"type": "touchStart", "touchPoints": [finger]}));
    page.call("Input.dispatchTouchEvent", json!({"type": "touchEnd", "touchPoints": []}));
    assert_eq!(page.texts(".reading code")[0], lab.commits[0][..10]);
    let press = |page: &mut Page, key: &str| {
        page.call("Input.dispatchKeyEvent", json!({"type": "keyDown", "key": key}))
    };
    page.with(".large .lines", "", "it.focus()");
    press(&mut page, "ArrowRight");
    assert_eq!(page.texts(".reading code")[0], lab.commits[1][..10]);

    page.click("#cases th button", "Case");
    page.with("#cases tbody tr", "", "it.focus()");
    press(&mut page, "ArrowDown");
    press(&mut page, "Enter");
    page.enter("#trends input[placeholder='Filter the plots']", "nbody");
    page.click(".cell", "3 passed");
    let view = |page: &mut Page| {
        [".reading", ".card b", "#cases td.name", "[aria-current=true] .name", "#tests h4.name"]
            .map(|it| page.texts(it))
    };
    let (sent, address) = (view(&mut page), page.value("location.hash"));
    assert_eq!(sent[3], ["b"]);
    let mut colleague = Page::open(&lab.project.path("page.html"));
    assert_ne!(view(&mut colleague), sent);
    colleague.value(&format!("new Promise(done => {{ addEventListener('hashchange', () => done()); location.hash = {address} }})"));
    assert_eq!(view(&mut colleague), sent);
}

#[test]
fn revisions_fill_in_the_past_leave_a_gap_and_go_on_where_they_stopped() {
    let mut lab = Lab::new();
    for number in 0..7 {
        match number {
            3 => lab.repository.write("broken", ""),
            4 => drop(lab.repository.git(&["rm", "broken"])),
            _ => {}
        }
        lab.commit(100 + number, "");
    }
    lab.repository.git(&["tag", "v1", &lab.commits[2]]);
    let measure = |more: &str| {
        lab.frit(&format!("--json bench --source src --revisions {}..main{more}", lab.commits[0]))
    };
    let statuses = |ran: Ran| {
        Value::from_iter(
            ran.document()["revisions"].as_array().unwrap().iter().map(|it| it["status"].clone()),
        )
    };
    assert_eq!(statuses(measure(" --every 2").ok()), json!(["measured", "measured", "measured"]));
    let rest = measure("").exits(1).says("FAILED vm");
    assert_eq!(statuses(rest), json!(["measured", "known", "gap", "known", "measured", "known"]));
    measure("").ok().says("commits measured: 0");

    let trend = lab.trend("perf", "--reference v1");
    let (line, commits) = (&trend["lines"][0], trend["revisions"].as_array().unwrap());
    assert_eq!(
        Value::from_iter(commits.iter().map(|it| it["commit"].clone())),
        json!(lab.commits[1..])
    );
    assert_eq!(line["points"][2]["gap"], "`vm` failed: exited with status 1");
    assert_eq!((&line["values"][0][1], &line["values"][0][2]), (&json!(1), &Value::Null));
    assert_eq!(line["points"][3]["base"], lab.commits[2]);
    assert_eq!(lab.page("").texts(".large .gap"), ["×"]);

    // Another machine has a line of its own, and its own past to fill in.
    std::fs::write(lab.project.here.home.join(".config/frit/config.toml"), "name = 'other'")
        .unwrap();
    measure(" --every 6").ok().says("commits measured: 1");
    let lines = lab.trend("perf", "--reference v1")["lines"].clone();
    assert_eq!((&lines[1]["machine"], &lines[1]["reference"]), (&json!("other"), &Value::Null));

    lab.frit("history --trends --reference v2").exits(2).says("no git source has");
    lab.frit("history --trends --reference main~6").exits(2).says("has not been measured");
    for (flags, message) in [
        ("src --revisions main", "write OLD..NEW"),
        ("src --revisions v1...main", "write OLD..NEW"),
        ("src --revisions main..v1", "`v1` does not come after `main`"),
        ("src --revisions v0..main", "no branch, tag or commit `v0`"),
        ("src --revisions v1..main --every 0", "--every"),
        ("sides --revisions v1..main", "is not made from `sides`"),
    ] {
        lab.frit(&format!("bench --source {flags}")).exits(2).says(message);
    }
}

#[test]
fn a_case_is_flaky_where_reruns_of_a_commit_disagree() {
    let lab = Lab::new();
    let entry = |minute: u32, commit: &str, outcome: Option<&str>| {
        let cases = outcome.map_or(json!({}), |outcome| json!({"a": outcome}));
        let counts =
            json!({"passed": 1, "failed": 0, "skipped": 0, "xfail": 0, "xpass": 0, "flaky": 0});
        json!({
            "date": format!("2026-03-01T12:0{minute}:00Z"), "series": "main", "machine": "m", "step": "suite",
            "cell": {"driver": "amd"}, "commit": {"id": commit, "date": format!("2026-03-0{commit}T00:00:00Z")},
            "test": {"ok": outcome != Some("failed"), "counts": counts, "cases": cases},
        })
    };
    let entries = [
        entry(0, "1", Some("flaky")),
        entry(1, "2", None),
        entry(2, "3", Some("failed")),
        entry(3, "3", None),
    ];
    lab.project.write("old.json", json!({"version": 1, "entries": entries}).to_string());
    lab.frit("history --import old.json").ok();
    let state = &lab.frit("--json history --case a").ok().document()["cases"][0]["cells"][0];
    assert_eq!(
        [&state["outcome"], &state["flaky"], &state["results"]],
        [&json!("passed"), &json!(2), &json!(3)]
    );
}
