//! Cells, the references between them, and the values that reach their scripts.

use crate::harness::Project;

const COMPILERS: &str = r#"
[vars]
note = "default"

[axes]
target = ["x64", "arm/v8"]

[axes.mode]
checked = { flag = "-DCHECK" }
release = { flag = "" }

[build.cc]
matrix = ["target", "mode"]
exclude = [{ target = "arm/v8", mode = "release" }]
root = ["sh"]
env = { ID = "${{ target }} ${{ mode.flag }}", NOTE = "${{ vars.note }}" }
run = 'mkdir /out/bin; echo "$ID" > /out/bin/id; echo "$NOTE" > /out/note'

[build.bound]
matrix = ["target"]
root = ["sh"]
inputs = { id = "cc:mode=checked/bin/id" }
run = "cp /in/id /out"

[build.gathered]
root = ["sh"]
inputs = { all = "cc:mode=*,target=*/bin" }
run = "cd /in/all; grep -r . * | sort > /out/found"
"#;

#[test]
fn an_axis_that_the_command_line_leaves_out_means_all_values() {
    let project = Project::new(COMPILERS);
    let ran = project.json(&["build", "cc:mode=checked"]).ok();
    assert_eq!(ran.ran(), ["cc:mode=checked,target=arm/v8", "cc:mode=checked,target=x64"]);
    assert_eq!(project.json(&["build", "cc"]).ok().ran(), ["cc:mode=release,target=x64"]);
    project.frit(&["build", "cc:target=arm%2Fv8,mode=release"]).exits(2).says("`exclude`");
}

#[test]
fn axes_of_one_name_bind_and_only_those_cells_run() {
    let project = Project::new(COMPILERS);
    let ran = project.json(&["build", "bound:target=arm%2Fv8", "--out", "got"]).ok();
    assert_eq!(ran.ran(), ["bound:target=arm/v8", "cc:mode=checked,target=arm/v8"]);
    assert_eq!(project.read("got/id"), "arm/v8 -DCHECK\n");
}

#[test]
fn gathering_gives_a_folder_for_each_value_in_matrix_order() {
    let project = Project::new(COMPILERS);
    project.frit(&["build", "gathered"]).ok();
    let found =
        "arm%2Fv8/checked/id:arm/v8 -DCHECK\nx64/checked/id:x64 -DCHECK\nx64/release/id:x64 \n";
    assert_eq!(project.read("frit-out/gathered/found"), found);
}

#[test]
fn a_sub_path_depends_on_that_part_alone() {
    let project = Project::new(COMPILERS);
    project.frit(&["build", "bound:target=x64"]).ok();
    let ran = project.json(&["build", "bound:target=x64", "--set", "note=other"]).ok();
    assert_eq!(ran.ran(), ["cc:mode=checked,target=x64"]);
}

#[test]
fn a_variable_reaches_the_script_as_text() {
    let project = Project::new(COMPILERS);
    let note = "$(exit 1); \"${{ target }}\" a=b";
    project
        .frit(&[
            "build",
            "cc:target=x64,mode=release",
            "--set",
            &format!("note={note}"),
            "--out",
            "got",
        ])
        .ok();
    assert_eq!(project.read("got/note"), format!("{note}\n"));
}

#[test]
fn cells_that_are_equal_run_once() {
    let project = Project::new(
        "axes.n = [1, 2, 3]\n[build.same]\nmatrix = ['n']\nroot = ['sh']\nrun = 'true'",
    );
    let ran = project.json(&["build"]).ok();
    assert_eq!(ran.ran().len(), 1);
    assert_eq!(ran.field("same:n=1", "key"), ran.field("same:n=3", "key"));
}

#[test]
fn stages_of_one_step_build_on_each_other_with_their_runtime() {
    let project = Project::new(
        r#"
[axes.stage]
1 = { below = "sh" }
2 = { below = ["cc:stage=1"] }

[build.cc]
matrix = ["stage"]
root = ["${{ stage.below }}"]
runtime = ["sh"]
env = { STAGE = "${{ stage }}" }
run = '{ cat /stages || true; echo "$STAGE"; } > /out/stages'
"#,
    );
    project.frit(&["build", "cc:stage=2", "--out", "got"]).ok();
    assert_eq!(project.read("got/stages"), "1\n2\n");
}
