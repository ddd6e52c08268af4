//! The limits of a diff besides `fail_above`, and the top of its summary.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Project, Ran};

/// Each line of a collection is a method's name, its size and its code. With a name, the script
/// prints that method alone.
const RECIPE: &str = r#"
[vars]
flavor = "plain"

[axes]
rev = ["base", "head"]
collection = ["big", "small"]

[source.code]
path = "code"

[build.replay]
matrix = ["rev", "collection"]
root = ["sh"]
inputs = { methods = "code/${{ rev }}-${{ collection }}" }
env = { FLAVOR = "${{ vars.flavor }}" }
metrics = "rows.csv"
run = """
[ $# = 0 ] || { grep -F "$1 " /in/methods; echo "$FLAVOR $2"; exit; }
echo name,metric,value,listing,tags > /out/rows.csv
count=0
while read -r name size code; do
    count=$((count + 1))
    [ -z "$code" ] || echo "$code" > /out/$count.s
    for metric in size score; do echo "$name,$metric,$size,${code:+$count.s},opt=full"; done
done < /in/methods >> /out/rows.csv
"""

[diff.asm]
of = "replay"
axis = "rev"
"#;

const SMALL: &str = "it's$(x) 10 add\nlong 30 mul and more\n";

fn big() -> String {
    String::from_iter((0..300).map(|number| format!("f{number} 100 nop\n")))
}

fn project(format: u32, keys: &str) -> Project {
    let project = Project::new(&format!("project.format = {format}\n{RECIPE}{keys}"));
    for rev in ["base", "head"] {
        project.write(&format!("code/{rev}-big"), big());
        project.write(&format!("code/{rev}-small"), SMALL);
    }
    project
}

fn summary(project: &Project) -> Value {
    serde_json::from_str(&project.read("frit-out/asm/summary.json")).unwrap()
}

#[test]
fn a_change_of_equal_size_differs_and_its_command_replays_it_alone() {
    for format in [1, 2] {
        let project = project(format, "max_differing = 0\nreplay = '/bin/sh /frit/script'");
        assert!(
            project
                .frit(&["diff"])
                .ok()
                .stdout
                .contains("Zero diffs: all 302 listings are the same.")
        );
        project.write("code/head-small", SMALL.replace("add", "sub").replace("mul", "div"));
        let ran = project.frit(&["diff", "--set", "flavor=a b"]).exits(1);
        let ran = ran.says("2 listings differ in `head`; `max_differing` allows 0");
        assert!(ran.stdout.contains("Diffs: 2 of 302 listings differ."), "{ran}");
        assert_eq!(summary(&project)["totals"]["size"]["differing"], 2);
        assert!(project.read("frit-out/asm/comment.md").contains("-add\n+sub"));

        let printed = ran.stdout.lines().find_map(|line| line.strip_prefix("frit shell ")).unwrap();
        let mut words = Command::new("sh");
        let words = Ran::from(
            words.args(["-c", &format!("printf '%s\\n' shell {printed}")]).output().unwrap(),
        );
        let replayed = project.frit(&Vec::from_iter(words.stdout.lines())).ok();
        assert_eq!(replayed.stdout, "it's$(x) 10 sub\na b opt=full\n");

        project.write(
            "frit.toml",
            project.read("frit.toml").replace("max_differing = 0", "max_differing = 2"),
        );
        assert!(project.json(&["diff", "--set", "flavor=a b"]).ok().ran().is_empty());
    }
}

#[test]
fn listings_that_cannot_be_compared_open_no_gate() {
    let project = project(1, "max_differing = 0");
    project.write("code/head-small", SMALL.replace(" add", ""));
    project.frit(&["diff"]).exits(1).says("1 listing differs");
    for rev in ["base", "head"] {
        project.write(&format!("code/{rev}-small"), "a 1\n");
    }
    project.frit(&["diff"]).exits(1).says("`max_differing` cannot judge `head` (collection=small)");
}

#[test]
fn a_partition_that_has_lost_its_rows_fails_a_gate_in_format_2() {
    let lost = |format, keys| {
        let project = project(format, keys);
        project.write("code/head-small", "long 30 mul and more\nnew 7 ret\n");
        (project.frit(&["diff"]), project)
    };
    let (ran, project) = lost(2, "fail_above = { size = '1%' }");
    let ran = ran.exits(1).says("(50.00%)").says("(collection=small); `max_missing` allows 1%");
    assert!(
        ran.stdout.contains("lacks 2 of the base's 604 rows (0.33%); in collection=small, 50.00%."),
        "{ran}"
    );
    let total = &summary(&project)["totals"]["size"];
    assert_eq!((&total["only_base_sum"], &total["only_head_sum"]), (&json!(10), &json!(7)));
    lost(2, "").0.ok();
    lost(2, "fail_above = { size = '1%' }\nmax_missing = '50%'").0.ok();
    lost(1, "fail_above = { size = '1%' }").0.ok();
    lost(1, "max_missing = '49%'").0.exits(1);
}

#[test]
fn a_gate_that_cannot_judge_fails_in_format_2() {
    for (format, status) in [(1, 0), (2, 1)] {
        let project = project(format, "fail_above = { size = '1%' }");
        project.write("code/base-small", "");
        let ran = project.frit(&["diff"]).exits(status);
        assert_eq!(
            ran.stderr.contains("cannot judge `head` (collection=small)"),
            format == 2,
            "{ran}"
        );
    }
    let project = project(2, "fail_row_above = { sise = '1%' }");
    project.frit(&["diff"]).exits(1).says("`fail_row_above` names `sise`");
    let foreign = "system = 's390x-linux'\nmetrics =";
    project.write(
        "frit.toml",
        project.read("frit.toml").replace("sise", "size").replace("metrics =", foreign),
    );
    project.frit(&["diff", "--rerun", "--set", "flavor=new"]).exits(3).says("needs s390x-linux");
}

#[test]
fn one_row_that_doubles_is_stopped_whatever_the_total_does() {
    let project = project(1, "fail_above = { size = '1%' }\nfail_row_above = { size = '20%' }");
    project.write("code/head-small", SMALL.replace("10", "12"));
    project.frit(&["diff"]).ok();
    project.write("code/head-small", SMALL.replace("10", "20").replace("30", "1"));
    project
        .frit(&["diff"])
        .exits(1)
        .says("`it's$(x)` (opt=full, collection=small) changed by +100.00%");
}

#[test]
fn a_benchmark_must_worsen_significantly_and_too_few_rounds_are_no_pass() {
    let recipe = |rounds: u32, head: &str| {
        format!(
            "project.format = 2\naxes.rev = {{ base = {{ time = 100 }}, head = {{ time = {head} }} }}\n\
             [bench.perf]\nmatrix = ['rev']\nroot = ['sh']\nrounds = {rounds}\nmetrics = 'm.csv'\n\
             env.TIME = '${{{{ rev.time }}}}'\n\
             run = 'printf \"name,metric,value\\nnbody,time,$TIME\\nrest,time,5\\n\" > /out/m.csv'\n\
             [diff.speed]\nof = 'perf'\naxis = 'rev'\nfail_row_above = {{ time = '20%' }}"
        )
    };
    Project::new(&recipe(3, "115")).frit(&["diff"]).ok();
    Project::new(&recipe(3, "130")).frit(&["diff"]).exits(1).says("`nbody` changed by +30.00%");
    let short = recipe(2, "900").replace("fail_row_above", "fail_above");
    Project::new(&short).frit(&["diff"]).exits(1).says("there is not enough data");
}

#[test]
fn a_geometric_mean_weighs_each_row_alike() {
    let project = project(1, "aggregate = { score = 'geomean' }\nfail_above = { score = '50%' }");
    for (rev, big, small) in
        [("base", "a 1000\n", "b 1\nzero 0\n"), ("head", "a 1000\n", "b 4\nzero 2\n")]
    {
        project.write(&format!("code/{rev}-big"), big);
        project.write(&format!("code/{rev}-small"), small);
    }
    let ran = project.frit(&["diff"]).exits(1).says("`score` of `head` changed by +100.00%");
    assert!(ran.stdout.contains("leaves out 1 row with a value of 0 or less"), "{ran}");
    let totals = &summary(&project)["totals"];
    assert!((totals["score"]["geomean"]["ratio"].as_f64().unwrap() - 2.0).abs() < 1e-12);
    assert!(totals["size"]["geomean"].is_null());
}

#[test]
fn a_bad_limit_is_named_with_its_line() {
    for (keys, message) in [
        ("max_differing = -1", "-1"),
        ("max_differing = '1%'", "1%"),
        ("max_missing = 0.01", "a percentage"),
        ("max_missing = '101%'", "from 0% to 100%"),
        ("fail_row_above = '20%'", "a table"),
        ("aggregate = { size = 'mean' }", "`sum` or `geomean`"),
    ] {
        project(2, keys).frit(&["diff"]).exits(2).says(message).says("--> frit.toml:");
    }
}
