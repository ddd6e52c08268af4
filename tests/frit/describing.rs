//! The commands that describe a project, or frit itself, and run nothing.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Project, Ran, tool};

const RECIPE: &str = r#"
[axes]
rev = ["base", "head"]
set = ["a/b", 'say "<b>"']
case = "cases"

[build.replay]
matrix = ["rev", "set"]
root = ["sh"]
run = "exit 1"

[diff.sizes]
of = "replay"
axis = "rev"

[build.cases]
root = ["sh"]
run = "touch /out/one /out/two"

[test.gpu]
matrix = ["case"]
root = ["sh"]
system = "aarch64-linux"
requires = ["gpu"]
run = "exit 1"
"#;

#[test]
fn list_prints_a_reference_for_each_cell_and_tells_what_it_cannot_know() {
    let project = Project::new(RECIPE);
    let ran = project.frit(&["list"]).ok().says("`gpu` are not known until `cases` has run");
    insta::assert_snapshot!(ran.stdout, @r#"
    source    sh
    build     replay:rev=base,set=a%2Fb
    build     replay:rev=base,set=say "<b>"
    build     replay:rev=head,set=a%2Fb
    build     replay:rev=head,set=say "<b>"
    build     cases
    diff      sizes
    "#);
    assert_eq!(project.json(&["list"]).ok().document()["unlisted"], json!(["gpu"]));
    assert!(!project.here.store().exists());
}

#[test]
fn discovery_runs_only_the_steps_that_list_axes() {
    let project = Project::new(RECIPE);
    let ran = project.json(&["list", "--kind", "test", "--discover"]).ok();
    let entry = |case: &str| {
        json!({
            "reference": format!("gpu:case={case}"), "name": "gpu", "cell": { "case": case }, "kind": "test",
            "system": "aarch64-linux", "requires": ["gpu"], "devices": [],
        })
    };
    assert_eq!(
        ran.document(),
        json!({ "version": 1, "ok": true, "steps": [entry("one"), entry("two")], "unlisted": [] })
    );
    project.frit(&["list", "--discover"]).ok();
    project.recipe(&RECIPE.replace("touch", "false"));
    assert_eq!(project.json(&["list", "--discover"]).exits(1).document()["ok"], false);
}

#[test]
fn the_partitions_of_a_diff_are_references_too() {
    for group in ["", "matrix = ['set']\ngroup = ['set']"] {
        let project =
            Project::new(&RECIPE.replace("axis = \"rev\"", &format!("axis = 'rev'\n{group}")));
        let partition =
            project.json(&["list", "sizes"]).ok().document()["steps"][0]["partitions"][0].clone();
        assert_eq!(partition, "sizes:set=a%2Fb");
        let drawn = project.frit(&["graph", "--cells", partition.as_str().unwrap()]).ok().stdout;
        assert!(drawn.contains("replay:rev=head,set=a%2Fb") && !drawn.contains("say"), "{drawn}");
    }
}

#[test]
fn graph_draws_a_box_for_each_step() {
    insta::assert_snapshot!(Project::new(RECIPE).frit(&["graph"]).ok().stdout, @r#"
    digraph frit {
      rankdir=LR
      node [shape=box]
      n0 [label="sh\nsource"]
      n1 [label="replay\nbuild, 4 cells"]
      n2 [label="cases\nbuild"]
      n3 [label="sizes\ndiff"]
      n4 [label="gpu\ntest, cells not known", style=dashed]
      n0 -> n1
      n0 -> n2
      n1 -> n3
      n2 -> n4
    }
    "#);
}

#[test]
fn graphviz_shows_every_value_as_it_is() {
    let project = Project::new(
        r#"
        [axes]
        value = ['"] n0 -> n0 ["', '<b>x</b>', '\N\l', 'ends in \', '&lt; &#65;', '{a|b}', 'é 漢']
        [build.node]
        matrix = ["value"]
        root = ["sh"]
        run = "true"
        "#,
    );
    project.write("graph.dot", project.frit(&["graph", "--cells"]).ok().stdout);
    let mut dot = Command::new(tool("dot"));
    let laid_out = dot.arg("-Tjson").arg(project.path("graph.dot")).output().unwrap();
    let laid_out = Ran::from(laid_out).ok().document();

    let meant = project.json(&["graph", "--cells"]).ok().document();
    let list = |value: &Value| value.as_array().unwrap().clone();
    let first_line = |shape: &Value| {
        list(&shape["_ldraw_"]).iter().find_map(|stroke| stroke.get("text").cloned()).unwrap()
    };
    let shown: Vec<_> = list(&laid_out["objects"]).iter().map(first_line).collect();
    let labels: Vec<_> = list(&meant["nodes"]).iter().map(|node| node["label"].clone()).collect();
    assert_eq!((shown, list(&laid_out["edges"]).len()), (labels, 7));
}

#[test]
fn values_stay_text_in_mermaid() {
    let cell = "replay:rev=base,set=say \"<b>\"";
    let ran = Project::new(RECIPE).frit(&["graph", "--cells", "--format", "mermaid", cell]).ok();
    insta::assert_snapshot!(ran.stdout, @r#"
    flowchart LR
      n0["sh<br>source"]
      n1["replay#58;rev=base,set=say#32;#34;#60;b#62;#34;<br>build"]
      n0 --> n1
    "#);
}

#[test]
fn the_schema_needs_no_project_and_has_each_kind_with_its_own_keys() {
    let project = Project::new("not a recipe");
    let schema = project.frit(&["schema"]).ok().document();
    let step = |kind: &str| &schema["properties"][kind]["additionalProperties"];
    assert_eq!(step("test")["anyOf"], json!([{"required": ["run"]}, {"required": ["extends"]}]));
    assert!(step("template")["properties"]["xfail"].is_object());
    assert!(
        step("test")["properties"]["xfail"].is_object()
            && step("build")["properties"]["xfail"].is_null()
    );
}

#[test]
fn bash_completes_commands_and_their_flags() {
    let script = Project::new("").frit(&["completions", "bash"]).ok().stdout;
    let ask = r#"
        COMP_WORDS=(frit gra); COMP_CWORD=1; _frit frit gra frit; echo "${COMPREPLY[@]}"
        COMP_WORDS=(frit graph --cel); COMP_CWORD=2; _frit frit --cel graph; echo "${COMPREPLY[@]}"
    "#;
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("ask");
    std::fs::write(&file, script + ask).unwrap();
    let answer = Command::new(tool("bash")).arg(file).output().unwrap();
    assert_eq!(Ran::from(answer).ok().stdout, "graph\n--cells\n");
}

#[test]
fn there_is_a_manual_page_for_each_command() {
    let project = Project::new("");
    assert!(project.frit(&["man"]).ok().stdout.contains(".TH frit 1"));
    project.frit(&["man", "--out", "share/man1"]).ok();
    assert!(project.read("share/man1/frit-build.1").contains(r"\-\-rerun"));
}
