//! A mistake in a recipe or a reference is shown where it is, exits with 2, and runs nothing.

use std::fs::File;

use crate::harness::Project;

const GOOD: &str = r#"
[axes]
tier = ["one", "jit"]

[build.cpython]
matrix = ["tier"]
root = ["sh"]
run = "true"
"#;

/// Asks for the good step, in a project that also has `mistake`.
#[track_caller]
fn refused(mistake: &str, message: &str) {
    let project = Project::new(&format!("{GOOD}{mistake}"));
    let ran = project.json(&["build", "cpython"]).exits(2).says(message).says("--> frit.toml:");
    assert_eq!(ran.document()["ok"], false);
    assert!(ran.steps().is_empty(), "{ran}");
    assert!(!project.path("frit-out").exists());
}

#[test]
fn a_mistake_is_quoted_from_its_file_with_a_hint() {
    let project = Project::new(&format!("project.include = ['*/*.toml']\n{GOOD}"));
    project.write("tests/recipe.toml", "[test.suite]\r\nrun = 'true'\r\nroot = [\"cpyton\"]\r\n");
    let ran = project.frit(&["build"]).exits(2);
    assert_eq!(ran.stdout, "");
    insta::assert_snapshot!(ran.stderr, @r#"
    error: no step is named `cpyton`
     --> tests/recipe.toml:3:9
      |
    3 | root = ["cpyton"]
      |         ^^^^^^^^
      |
      = help: did you mean `cpython`?
    "#);
}

#[test]
fn a_mistake_in_any_step_stops_all() {
    refused("[test.t]\nrun = 'true'\ntimout = '1s'", "did you mean `timeout`?");
    refused(
        "[test.t]\nrun = 'true'\nroot = ['cpython']",
        "the axis `tier` of `cpython` is not bound",
    );
    refused("[test.t]\nrun = 'echo ${{ tier }}'", "pass it through `env`");
    refused("[build.a]\nrun = ''\nroot = ['b']\n[build.b]\nrun = ''\nroot = ['a']", "a -> b -> a");
    refused("[test.t]\nrun = 'true", "not valid TOML");
    refused("[test.t]\nrun\u{a0}= 'true'", "a space that is not a plain one, U+00A0");
    refused("[test.t]\nrun = \u{201c}true\u{201d}", "a curly quote");
    refused("[test.t]\rrun = 'true'", "a carriage return");
}

#[test]
fn a_wrong_reference_on_the_command_line_gets_a_hint() {
    let project = Project::new(GOOD);
    project.frit(&["build", "cpyhton"]).exits(2).says("did you mean `cpython`?");
    project.frit(&["build", "cpython:teir=jit"]).exits(2).says("did you mean `tier`?");
    project.frit(&["build", "cpython:tier=two"]).exits(2).says("the values are `one`, `jit`");
    project.frit(&["build", "cpython:jit"]).exits(2).says("expected `axis=value`");
    project.frit(&["build", "cpython/../x"]).exits(2).says("not a path inside a tree");
    project.frit(&["build", "--set", "head=x"]).exits(2).says("names no variable");
}

#[test]
fn without_a_project_it_says_how_to_start_one() {
    let project = Project::new("");
    std::fs::remove_file(project.path("frit.toml")).unwrap();
    project.frit(&["build"]).exits(2).says("`frit init`");
}

#[test]
fn a_recipe_that_is_not_text_is_refused() {
    let project = Project::new("");
    project.write("frit.toml", b"[vars]\nname = 'caf\xe9'\n");
    project.frit(&["list"]).exits(2).says("frit.toml:2:").says("save the recipe as UTF-8");
    project.write("frit.toml", format!("a = {}", "[".repeat(100_000)));
    project.frit(&["list"]).exits(2).says("not valid TOML");
}

#[test]
fn a_recipe_may_have_16_mib_and_no_more() {
    let project = Project::new("");
    project.write("frit.toml", "#".repeat(16 << 20));
    project.frit(&["list"]).ok();
    for size in [(16 << 20) + 1, 1 << 40] {
        File::options().write(true).open(project.path("frit.toml")).unwrap().set_len(size).unwrap();
        project.frit(&["list"]).exits(2).says("larger than 16 MiB");
    }
}

#[test]
fn a_project_may_have_a_million_cells_and_no_more() {
    let project = Project::new("");
    let axes = |names: &[&str]| {
        let values: Vec<u32> = (0..1000).collect();
        let axes: String = names.iter().map(|name| format!("axes.{name} = {values:?}\n")).collect();
        format!("{axes}[build.wide]\nmatrix = {names:?}\nrun = ''\n")
    };
    project.write("frit.toml", axes(&["a", "b"]));
    assert_eq!(project.json(&["list", "wide:a=999,b=999"]).ok().steps().len(), 1);
    project.write("frit.toml", axes(&["a", "b"]) + "[build.one-more]\nrun = ''");
    project.frit(&["list", "one-more"]).exits(2).says("more than 1,000,000 cells");
    project.write("frit.toml", axes(&["a", "b", "c", "d", "e", "f", "g", "h"]));
    project.frit(&["list"]).exits(2).says("more than 1,000,000 cells");
}
