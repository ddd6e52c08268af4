//! Diff steps: what they sum up, what a change makes them run again, and how they fail.

use serde_json::{Value, json};

use crate::harness::Project;

/// A "JIT" is the number of bytes that it adds to each method; a collection lists methods and sizes.
const RECIPE: &str = r#"
[axes]
rev = ["base", "head"]
target = ["x64", "arm64"]
collection = "collections"

[source.collections]
path = "collections"

[source.jit-src]
path = "jit"

[build.jit]
matrix = ["rev"]
root = ["sh"]
inputs = { src = "jit-src/${{ rev }}" }
run = "grep -v '^#' /in/src > /out/growth"

[build.replay]
matrix = ["rev", "target", "collection"]
root = ["sh"]
inputs = { jit = "jit", methods = "collections/${{ collection }}" }
env = { TARGET = "${{ target }}" }
run = '''
while read -r name size; do
  [ "$size" != crash ] || exit 9
  size=$((size + $(cat /in/jit/growth)))
  printf 'enter %s\nsize %s\n' "$TARGET" "$size" > "/out/$name.s"
  echo "{\"name\": \"$name\", \"metric\": \"size\", \"value\": $size, \"listing\": \"$name.s\"}"
done < /in/methods > /out/metrics.jsonl
'''

[diff.sizes]
of = "replay"
axis = "rev"
group = ["target"]
"#;

fn jit_project(more: &str) -> Project {
    let project = Project::new(&format!("{RECIPE}{more}"));
    project.write("jit/base", "0\n");
    project.write("jit/head", "2\n");
    project.write("collections/regex", "match 100\n");
    project.write("collections/sqlite", "exec 600\nfree 300\n");
    project
}

/// A diff of two files that the test writes, `rows/base` and `rows/head`.
fn file_project(base: impl AsRef<[u8]>, head: impl AsRef<[u8]>, script: &str) -> Project {
    let project = Project::new(&format!(
        "[axes]\nrev = ['base', 'head']\n[source.rows]\npath = 'rows'\n\
         [build.copy]\nmatrix = ['rev']\nroot = ['sh']\ninputs = {{ rows = 'rows/${{{{ rev }}}}' }}\n\
         metrics = 'm.csv'\nrun = 'cp /in/rows /out/m.csv; {script}'\n\
         [diff.sizes]\nof = 'copy'\naxis = 'rev'"
    ));
    project.write("rows/base", base);
    project.write("rows/head", head);
    project
}

fn summary(project: &Project) -> Value {
    serde_json::from_str(&project.read("frit-out/sizes/summary.json")).unwrap()
}

fn sums(totals: &Value) -> Value {
    json!([totals["size"]["base"], totals["size"]["head"], totals["size"]["regressed"]])
}

#[test]
fn partitions_merge_into_groups_and_one_summary() {
    let project = jit_project("");
    let printed = project.frit(&["diff"]).ok().stdout;
    assert!(
        printed.contains("2,012") && printed.contains("+0.60%") && printed.contains("target=arm64"),
        "{printed}"
    );

    let summary = summary(&project);
    assert_eq!(sums(&summary["totals"]), json!([2000, 2012, 6]));
    assert_eq!(summary["comparisons"][1]["group"], json!({"target": "arm64"}));
    assert_eq!(sums(&summary["comparisons"][1]["totals"]), json!([1000, 1006, 3]));
    for page in ["summary.md", "comment.md"] {
        assert!(project.read(&format!("frit-out/sizes/{page}")).contains("-size 600\n+size 602"));
    }
    project.json(&["diff"]).ok().has("sizes", "cached");
}

#[test]
fn a_change_reruns_only_what_it_touches() {
    let project = jit_project("");
    project.frit(&["diff"]).ok();

    project.write("collections/zlib", "inflate 50\n");
    let ran = project.json(&["diff"]).ok().ran();
    assert!(ran.len() == 5 && ran[..4].iter().all(|label| label.contains("zlib")), "{ran:?}");

    project.write("jit/head", "3\n");
    let ran = project.json(&["diff"]).ok().ran();
    assert!(ran.len() == 8 && ran.iter().all(|label| !label.contains("rev=base")), "{ran:?}");

    project.write("jit/head", "# the same binary\n3\n");
    assert_eq!(project.json(&["diff"]).ok().ran(), ["jit:rev=head"]);
}

#[test]
fn jobs_run_partitions_alone_and_the_merge_downloads_only_their_comparisons() {
    let project = jit_project("");
    let cache = project.outside("cache");
    let mut merge = vec!["diff", "--cache", &cache, "--no-build", "replay", "--no-build", "jit"];
    let keys = ["regex", "sqlite"].map(|collection| {
        let job = project.machine(collection);
        let key = job.key();
        let ran = job
            .json(&["diff", &format!("sizes:collection={collection}"), "--cache", &cache, "--push"])
            .ok()
            .ran();
        assert!(
            ran.iter().all(|label| label.starts_with("jit") || label.contains(collection)),
            "{ran:?}"
        );
        key
    });
    merge.extend(keys.iter().flat_map(|key| ["--trust", key]));
    assert_eq!(project.json(&merge).ok().ran(), ["sizes"]);
    assert_eq!(sums(&summary(&project)["totals"]), json!([2000, 2012, 6]));

    let is_metrics =
        |path: &std::path::PathBuf| std::fs::read(path).unwrap().starts_with(b"{\"name\"");
    let holds_metrics =
        |name| crate::harness::files_under(&project.machine(name).store()).iter().any(is_metrics);
    assert!(holds_metrics("sqlite") && !holds_metrics("here"));
}

#[test]
fn a_tripped_gate_fails_the_run_and_leaves_the_summary_usable() {
    let page = "[build.page]\nroot = ['sh']\ninputs = { page = 'sizes/summary.md' }\nrun = 'cp /in/page /out'";
    let project = jit_project(&format!("fail_above = {{ size = '0.5%' }}\n{page}"));
    project.frit(&["diff"]).exits(1).says("+0.60%").says("0.5%");
    assert_eq!(sums(&summary(&project)["totals"]), json!([2000, 2012, 6]));
    project.json(&["build", "page"]).exits(1).has("page", "ran");

    project.recipe(&format!("{RECIPE}fail_above = {{ size = '0.6%' }}"));
    project.json(&["diff"]).ok().has("sizes", "cached");
}

#[test]
fn each_cell_of_a_diff_has_its_own_summary() {
    let project = jit_project("");
    project.recipe(&RECIPE.replace("group = ", "matrix = "));
    project.json(&["diff"]).ok().has("sizes:target=x64", "ran");
    let summary: Value =
        serde_json::from_str(&project.read("frit-out/sizes/arm64/summary.json")).unwrap();
    assert_eq!(sums(&summary["totals"]), json!([1000, 1006, 3]));
}

#[test]
fn several_heads_are_each_compared_with_the_base() {
    let project = jit_project("");
    project
        .recipe(&(RECIPE.replace(r#""head"]"#, r#""head", "next"]"#) + "head = ['head', 'next']"));
    project.write("jit/next", "-1\n");
    project.frit(&["diff"]).ok();
    let summary = summary(&project);
    assert_eq!(summary["comparisons"].as_array().unwrap().len(), 4);
    assert_eq!(sums(&summary["totals"]), json!([2000, 2012, 6]));
    assert_eq!(sums(&summary["totals_by_head"]["next"]), json!([2000, 1994, 0]));
}

#[test]
fn a_failed_partition_fails_the_diff_and_heads_a_summary_of_the_rest() {
    let project = jit_project("");
    project.write("collections/broken", "main crash\n");
    for _ in 0..2 {
        project.json(&["diff"]).exits(1).has("sizes", "failed").says("2 of 6 partitions failed");
        let top = project.read("frit-out/sizes/summary.md");
        assert!(top.lines().nth(2).is_some_and(|line| line.contains("collection=broken") && line.contains("status 9")), "{top}");
        assert_eq!(sums(&summary(&project)["totals"]), json!([2000, 2012, 6]));
    }
}

#[test]
fn a_failed_build_is_named_as_the_cause() {
    let project = jit_project("");
    project.write("jit/head", "# nothing, so grep fails\n");
    project.json(&["diff"]).exits(1).has("sizes", "failed");
    assert!(
        summary(&project)["failed"][3]["reason"]
            .as_str()
            .unwrap()
            .starts_with("`jit:rev=head` failed")
    );
}

#[test]
fn a_side_that_is_excluded_leaves_its_rows_out_of_the_totals() {
    let project = jit_project("");
    project.recipe(
        &RECIPE.replace("env = ", "exclude = [{ rev = 'base', target = 'arm64' }]\nenv = "),
    );
    project.frit(&["diff"]).ok();
    let totals = &summary(&project)["totals"];
    assert_eq!((sums(totals), &totals["size"]["only_head"]), (json!([1000, 1006, 3]), &json!(3)));
}

#[test]
fn a_spreadsheets_csv_compares_with_json_lines() {
    let csv = "\u{feff}sep=;\r\nname;metric;value\r\ngröße;size;1.234,5\r\n";
    let csv: Vec<u8> = csv.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let project = file_project(csv, r#"{"name": "größe", "metric": "size", "value": 1300}"#, "");
    project.frit(&["diff"]).ok();
    assert_eq!(sums(&summary(&project)["totals"]), json!([1234.5, 1300, 1]));
}

#[test]
fn bad_metrics_fail_the_diff_with_cell_file_and_line() {
    let base = "name,metric,value,unit\na,size,1,bytes\n";
    for (head, script, why) in [
        (
            "name,metric,value\na,size,1\na,size,2\n",
            "",
            "copy:rev=head/m.csv:3: `a` has this `size` on line 2",
        ),
        ("name,metric,value\na,size,NaN\n", "", "copy:rev=head/m.csv:2: `a` measured NaN"),
        ("name,metric,value,unit\na,size,1,KiB\n", "", "but in `bytes` at copy:rev=base/m.csv:2"),
        (base, "rm /out/m.csv", "there is no file copy:rev=base/m.csv"),
    ] {
        file_project(base, head, script).json(&["diff"]).exits(1).has("sizes", "failed").says(why);
    }
}

#[test]
fn a_listing_is_never_read_through_a_link() {
    let rows = |size: u32| format!("name,metric,value,listing\n<b>|x,size,{size},link\n");
    let project = file_project(rows(1), rows(2), "ln -s m.csv /out/link");
    project.frit(&["diff"]).ok();
    let page = project.read("frit-out/sizes/summary.md");
    assert!(page.contains(r#"no listing at "link""#) && page.contains(r"&lt;b&gt;\|x"), "{page}");
}

#[test]
fn a_job_summary_with_many_diffs_fits_githubs_limit() {
    let rows = |size: u32| {
        let row = |n: u32| format!("{}{n},metric{},{}\n", "<".repeat(60), n % 8, size + n);
        String::from("name,metric,value\n") + &(0..400).map(row).collect::<String>()
    };
    let project = file_project(rows(100), rows(200), "");
    project.frit(&["diff", "--markdown", "one.md"]).ok();
    let count = (1 << 20) / project.read("one.md").len() + 2;
    let diff = |n| format!("[diff.d{n}]\nof = 'copy'\naxis = 'rev'\n");
    let gated = diff(count) + "fail_above = { metric0 = '1%' }\n";
    let recipe = project.read("frit.toml") + &(0..count).map(diff).collect::<String>() + &gated;
    project.write("frit.toml", recipe);
    for earlier in [0, 1_000_000] {
        project.write("summary.md", "x".repeat(earlier));
        let mut command = project.command(&["diff"]);
        command.env("GITHUB_STEP_SUMMARY", project.path("summary.md"));
        crate::harness::Ran::from(command.output().unwrap()).exits(1);
        let summary = project.read("summary.md");
        assert!(summary.len() <= 1 << 20, "{} bytes", summary.len());
        assert!(summary.contains(&format!("**FAILED** d{count}")));
        assert!(earlier == 0 || summary.contains("more diffs are left out"));
    }
}
