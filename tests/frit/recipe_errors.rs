//! A mistake in a recipe or a reference is shown where it is, exits with 2, and runs nothing.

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
