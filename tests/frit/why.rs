//! `frit why`.

use sha2::{Digest, Sha256};

use crate::git::git;
use crate::harness::{Machine, Project};
use crate::origins::Repository;

const RECIPE: &str = r#"
[vars]
flags = "-O0"

[source.src]
path = "src"

[build.program]
root = ["sh"]
inputs = { src = "src" }
env = { FLAGS = "${{ vars.flags }}" }
incremental = true
run = "echo $FLAGS | cat - /in/src/lib/b.c > /out/program"

[test.uses]
root = ["sh", "program"]
shards = 2
run = "grep -q O0 /program"
"#;

fn sources(recipe: &str) -> Project {
    let project = Project::new(recipe);
    project.write("src/a.c", "a1\n");
    project.write("src/lib/b.c", "b1\n");
    project
}

/// What `frit why` prints, less the time of the earlier result.
#[track_caller]
fn why(machine: &Machine, arguments: &[&str]) -> String {
    let text = machine.frit(&[&["why"], arguments].concat()).ok().stdout;
    let timeless = |line: &str| format!("{}\n", line.split(" at 2").next().unwrap());
    text.lines().map(timeless).collect()
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "expected `{part}` in:\n{text}");
    }
}

#[test]
fn an_edit_is_followed_through_the_inputs_before_and_after_the_rebuild() {
    let project = sources(RECIPE);
    assert_has(&why(&project.here, &["program"]), &["program will run", "no earlier result"]);
    project.frit(&["test"]).ok();
    project.write("src/lib/b.c", "b2\n");
    let expected = "\
uses may run, after `program`
  since the result from here
    `program` will run
      `src` changed
        lib/b.c changed
          @@ -1 +1 @@
          -b1
          +b2
";
    assert_eq!(why(&project.here, &["uses"]), expected);
    assert_eq!(project.json(&["test"]).ok().ran(), ["program", "uses"]);
    let after = expected.replace("may run, after `program`", "is up to date");
    assert_eq!(why(&project.here, &["uses"]), after.replace("will run", "changed"));

    let document = project.json(&["why", "program"]).ok().document();
    let file = &document["steps"][0]["reasons"][0]["reasons"][0];
    assert!(file["about"] == "file" && file["name"] == "lib/b.c", "{document}");
}

#[test]
fn a_step_that_waits_for_an_input_names_its_own_changes_too() {
    let project = sources(RECIPE);
    project.frit(&["test"]).ok();
    project.recipe(&RECIPE.replace("grep -q", "grep").replace("shards = 2", "shards = 3"));
    let expected = [
        "the script changed",
        "+grep O0 /program",
        "`shard.of` changed from 2 to 3",
        "the variable FLAGS changed from \"-O0\" to \"-O2\"",
    ];
    assert_has(&why(&project.here, &["uses", "--set", "flags=-O2"]), &expected);
}

#[test]
fn an_input_that_was_built_many_times_since_is_still_explained() {
    let project = sources(RECIPE);
    project.frit(&["test"]).ok();
    for flags in ["flags=-O1", "flags=-O2", "flags=-O3"] {
        project.frit(&["build", "program", "--set", flags]).ok();
    }
    let text = why(&project.here, &["uses", "--set", "flags=-O3"]);
    assert_has(&text, &["uses will run", "FLAGS changed from \"-O0\" to \"-O3\""]);
}

#[test]
fn a_failure_is_a_reason_and_so_is_what_led_to_it() {
    let project = sources(RECIPE);
    project.frit(&["test"]).ok();
    project.frit(&["test", "--set", "flags=-O2"]).exits(1);
    let text = why(&project.here, &["uses", "--set", "flags=-O2"]);
    assert_has(&text, &["it failed last time", "FLAGS changed"]);
}

#[test]
fn a_patch_to_a_debian_source_is_named_by_file_also_after_an_incremental_build() {
    let debian = "debian = \"hello\"\nsuite = \"test\"";
    let project = Project::new(&RECIPE.replace("path = \"src\"", debian));
    let mut repository = Repository::new(&project);
    repository.source("hello", "1.0", &["hello-1.0/lib/b.c: b1", "hello-1.0/a.c: a1"]);
    repository.publish(1);
    project.frit(&["build", "program", "--incremental"]).ok();
    project.write("fix.patch", "--- a/lib/b.c\n+++ b/lib/b.c\n@@ -1 +1 @@\n-b1\n+b2\n");
    project
        .recipe(&RECIPE.replace("path = \"src\"", &format!("{debian}\npatches = [\"fix.patch\"]")));

    let named = ["the patches changed", "lib/b.c changed", "+b2"];
    for flags in [&[][..], &["--incremental"]] {
        let text = why(&project.here, &[&["program"], flags].concat());
        assert_has(&text, &named);
        assert!(text.starts_with("program will run") && !text.contains("a.c"), "{text}");
    }
    project.json(&["build", "program", "--incremental"]).ok().has("program", "ran");
    let text = why(&project.here, &["program", "--incremental"]);
    assert_has(&text, &[&named[..], &["program is up to date"]].concat());
    let text = why(&project.here, &["program"]);
    assert_has(&text, &[&named[..], &["will run", "was made with --incremental"]].concat());
}

#[test]
fn a_package_is_named_with_its_versions() {
    let libs = "[packages.libs]\nsuite = 'test'\ninstall = ['libx']\nbase = false\n";
    let project = Project::new(&format!("{libs}[build.it]\nroot = ['libs', 'sh']\nrun = 'true'"));
    let mut repository = Repository::new(&project);
    repository.package("libx", "1.0", "amd64", "", &["./usr/lib/libx.so: 1.0"]);
    repository.publish(1);
    project.frit(&["build"]).ok();
    repository.package("libx", "1.1", "amd64", "", &["./usr/lib/libx.so: 1.1"]);
    repository.publish(2);
    project.frit(&["lock", "--update", "libs"]).ok();
    assert_has(&why(&project.here, &["it"]), &["the package libx changed from 1.0 to 1.1"]);
    project.frit(&["build"]).ok();
    assert_has(&why(&project.here, &["it"]), &["the package libx changed from 1.0 to 1.1"]);
}

/// A project whose `src` is a repository, and whose tests the machine `ci` has pushed.
fn pushed_by_ci(recipe: &str) -> (Project, [String; 4]) {
    let (project, commit) = (sources(recipe), ["commit", "--message", "first"]);
    for arguments in [&["init"][..], &["add", "."], &commit] {
        git(&project.path("src"), arguments);
    }
    let (ci, cache) = (project.machine("ci"), project.outside("cache"));
    let key = ci.key();
    ci.frit(&["test", "--cache", &cache, "--push"]).ok();
    (project, ["--cache".into(), cache, "--trust".into(), key])
}

#[test]
fn a_miss_against_ci_names_the_file_of_a_git_source() {
    let worktree = RECIPE.replace("path = \"src\"", "git = \"src\"\nref = \":worktree\"");
    let (project, cache) = pushed_by_ci(&worktree);
    let arguments = [&["uses"][..], &cache.each_ref().map(String::as_str)].concat();
    assert_has(&why(&project.here, &arguments), &["uses is up to date in a cache"]);
    project.write("src/lib/b.c", "b2\n");
    let text = why(&project.machine("laptop"), &arguments);
    assert_has(&text, &["since the cache's result from ci", "lib/b.c changed"]);
    let text = why(&project.here, &[&arguments[..], &["--against", "store"]].concat());
    assert_has(&text, &["no earlier result in this store"]);
}

#[test]
fn a_miss_against_ci_names_the_files_of_a_path_source() {
    let (project, cache) = pushed_by_ci(RECIPE);
    project.write("src/lib/b.c", "b2\n");
    project.write("src/c.c", "c1\n");
    // Git no longer knows what has changed.
    for arguments in [&["add", "."][..], &["commit", "--message", "second"]] {
        git(&project.path("src"), arguments);
    }
    let arguments = [&["program"][..], &cache.each_ref().map(String::as_str)].concat();
    let expected = "\
program will run
  since the cache's result from ci
    `src` changed
      c.c is new
      lib/b.c changed
";
    assert_eq!(why(&project.here, &arguments), expected);
    project.frit(&["why", "program", "--against", "cache"]).exits(2).says("no cache");
}

#[test]
fn a_miss_against_ci_names_the_file_in_a_part_of_a_path_source() {
    let part = RECIPE.replace("src = \"src\"", "lib = \"src/lib\"").replace("/in/src/", "/in/");
    let (project, cache) = pushed_by_ci(&part);
    project.write("src/a.c", "a2\n");
    project.write("src/lib/b.c", "b2\n");
    let arguments = [&["program"][..], &cache.each_ref().map(String::as_str)].concat();
    let text = why(&project.here, &arguments);
    assert!(text.contains("lib/b.c changed") && !text.contains("a.c"), "{text}");
}

#[test]
fn the_files_of_a_path_source_stay_out_of_the_cache() {
    let project = sources(RECIPE);
    let digests = (0..4096u32).map(|number| Sha256::digest(number.to_be_bytes()));
    let noise: Vec<u8> = digests.flatten().collect();
    project.write("src/private", &noise);
    project.here.key();
    let ran = project.json(&["test", "--cache", &project.outside("cache"), "--push"]).ok();
    assert!(ran.document()["bytes_up"].as_u64().unwrap() < noise.len() as u64 / 4, "{ran}");
}

#[test]
fn diffs_and_gathered_inputs_name_only_the_cell_that_changed() {
    let project = Project::new(
        "[axes]\nrev = ['base', 'head']\n[source.rows]\npath = 'rows'\n\
         [build.copy]\nmatrix = ['rev']\nroot = ['sh']\ninputs = { rows = 'rows/${{ rev }}' }\n\
         run = 'cp /in/rows /out/metrics.jsonl'\n\
         [build.all]\nroot = ['sh']\ninputs = { copies = 'copy:rev=*' }\nrun = 'true'\n\
         [diff.sizes]\nof = 'copy'\naxis = 'rev'",
    );
    let row =
        |value: u32| format!("{{\"name\": \"f\", \"metric\": \"size\", \"value\": {value}}}\n");
    project.write("rows/base", row(1));
    project.write("rows/head", row(2));
    project.frit(&["build", "all", "sizes"]).ok();
    project.write("rows/head", row(3));
    for _before_and_after in 0..2 {
        for step in ["all", "sizes"] {
            let text = why(&project.here, &[step]);
            assert_has(&text, &["`copy:rev=head`", "`rows/head` changed", "\"value\": 3"]);
            assert!(!text.contains("rev=base") && !text.contains("parts"), "{text}");
        }
        project.frit(&["build", "all", "sizes"]).ok();
    }
}
