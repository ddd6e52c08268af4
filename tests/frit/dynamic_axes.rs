//! Axes whose values come from the output of a step.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::harness::Project;

const FOLDER: &str = r#"
[axes]
collection = "collections"

[source.collections]
path = "collections"

[build.replay]
matrix = ["collection"]
root = ["sh"]
inputs = { data = "collections/${{ collection }}" }
env = { NAME = "${{ collection }}" }
run = 'echo "$NAME: $(cat /in/data)" > /out/line'

[build.merged]
root = ["sh"]
inputs = { lines = "replay:collection=*/line" }
run = "cat /in/lines/* > /out/all"
"#;

/// The list for each target is whatever `lists/TARGET` says, by way of a script.
const JSON: &str = r#"
[axes]
target = ["x64", "arm"]
case = "index/cases.json"

[source.lists]
path = "lists"

[build.index]
matrix = ["target"]
root = ["sh"]
inputs = { list = "lists/${{ target }}" }
run = "grep . /in/list > /out/cases.json"

[test.case]
matrix = ["target", "case"]
root = ["sh"]
env = { SIZE = "${{ case.size }}" }
run = 'test "$SIZE" -gt 0'
"#;

#[test]
fn a_new_entry_runs_only_its_own_cell() {
    let project = Project::new(FOLDER);
    project.write("collections/a", "1");
    project.write("collections/b", "2");
    project.frit(&["build", "merged"]).ok();
    project.write("collections/c", "3");
    assert_eq!(project.json(&["build", "merged"]).ok().ran(), ["merged", "replay:collection=c"]);
    assert_eq!(project.read("frit-out/merged/all"), "a: 1\nb: 2\nc: 3\n");
}

#[test]
fn entry_names_stay_text() {
    let project = Project::new(FOLDER);
    let names = ["$(exit 1)", "${{ vars.x }}", "%2F", "*", "a,b=c:d"];
    names.iter().for_each(|name| project.write(&format!("collections/{name}"), "x"));
    project.frit(&["build", "merged"]).ok();
    assert_eq!(
        project.read("frit-out/merged/all"),
        names.map(|name| format!("{name}: x\n")).concat()
    );
    project.frit(&["build", "replay:collection=%2A", "--out", "got"]).ok();
    assert_eq!(project.read("got/line"), "*: x\n");
}

#[test]
fn no_entries_is_an_error_that_says_so() {
    let project = Project::new(FOLDER);
    std::fs::create_dir(project.path("collections")).unwrap();
    project.frit(&["build", "replay"]).exits(2).says("its list has no entries").says("frit.toml:3");
}

#[test]
fn a_name_that_is_not_text_is_refused() {
    let project = Project::new(FOLDER);
    project.write("collections/a", "1");
    std::fs::write(project.path("collections").join(OsStr::from_bytes(b"caf\xe9")), "2").unwrap();
    project.frit(&["build", "replay"]).exits(2).says("is not UTF-8");
}

#[test]
fn each_value_of_an_earlier_axis_has_its_own_list() {
    let project = Project::new(JSON);
    project.write("lists/x64", r#"[{"name": "sse", "size": 1}, {"name": "avx", "size": 2}]"#);
    project.write("lists/arm", r#"{"neon": {"size": 3}}"#);
    let ran = project.json(&["test", "case:target=arm"]).ok();
    assert_eq!(ran.ran(), ["case:case=neon,target=arm", "index:target=arm"]);
    let ran = project.json(&["test", "case:case=avx"]).ok();
    assert_eq!(ran.ran(), ["case:case=avx,target=x64", "index:target=x64"]);
    project.frit(&["test", "case:case=mmx"]).exits(2).says("has no value `mmx`");
}

#[test]
fn a_failed_list_names_the_cells_that_it_blocks_and_the_rest_run() {
    let project = Project::new(JSON);
    project.write("lists/x64", "");
    project.write("lists/arm", r#"{"neon": {"size": 3}}"#);
    let ran = project.json(&["test"]).exits(1).says("case:target=x64");
    ran.has("index:target=x64", "failed").has("case:case=neon,target=arm", "ran");
}

#[test]
fn a_missing_attribute_is_a_recipe_error() {
    let project = Project::new(JSON);
    project.write("lists/x64", r#"[{"name": "sse", "szie": 1}]"#);
    project
        .frit(&["test", "case:target=x64"])
        .exits(2)
        .says("has no attribute `size`")
        .says("`szie`");
}

#[test]
fn another_machine_learns_the_axis_from_a_cache() {
    let project = Project::new(JSON);
    project.write("lists/x64", r#"{"sse": {"size": 1}}"#);
    let (cache, key) = (project.outside("cache"), project.here.key());
    project.frit(&["test", "case:target=x64", "--cache", &cache, "--push"]).ok();
    let other = project.machine("other");
    let ran = other.json(&[
        "test",
        "case:target=x64",
        "--cache",
        &cache,
        "--trust",
        &key,
        "--no-build",
        "*",
    ]);
    ran.ok().has("case:case=sse,target=x64", "fetched");
}
