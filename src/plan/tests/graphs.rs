//! Matrices, binding, roots and diffs.

use std::fmt::Write;

use insta::assert_snapshot;

use super::{load, plan, targets};
use crate::plan::{Planner, Target};
use crate::recipe::Kind;

const MATRIX: &str = r#"
[axes]
os = ["a", "b/c"]
opt = [0, 2]
[build.cc]
matrix = ["os", "opt"]
exclude = [{ os = "b/c", opt = 0 }]
run = ""
[test.bound]
matrix = ["os"]
root = "cc:opt=2/bin"
run = ""
[test.gathers]
inputs = { all = "cc:opt=*,os=*", some = "cc:opt=*,os=a/lib" }
run = ""
"#;

#[test]
fn only_the_cells_that_are_needed_are_planned() {
    assert_snapshot!(plan(MATRIX, &["bound:os=b%2Fc"]), @r"
    cc:os=b%2Fc,opt=2
    bound:os=b%2Fc /cc:os=b%2Fc,opt=2/bin
    ");
}

#[test]
fn gathering_nests_in_matrix_order() {
    assert_snapshot!(plan(MATRIX, &["gathers"]), @r"
    cc:os=a,opt=0
    cc:os=a,opt=2
    cc:os=b%2Fc,opt=2
    gathers all={a/0<-cc:os=a,opt=0 a/2<-cc:os=a,opt=2 b%2Fc/2<-cc:os=b%2Fc,opt=2} some={0<-cc:os=a,opt=0/lib 2<-cc:os=a,opt=2/lib}
    ");
}

#[test]
fn a_selection_says_whether_each_cell_was_named() {
    let project = load(MATRIX).unwrap();
    let mut planner = Planner::new(&project).unwrap();
    let mut wanted = targets(&["cc:opt=2", "cc:opt=2,os=a", "cc:opt=2,os=a/bin"]);
    wanted.push(Target::Kind(Kind::Build));
    let selected = planner.advance(&wanted).unwrap().selected;
    let lines = selected.iter().map(|one| {
        format!("{} [{}] {}\n", planner.graph()[one.node].label(), one.sub_path, one.fully_named)
    });
    assert_snapshot!(lines.collect::<String>(), @r"
    cc:os=a,opt=2 [] true
    cc:os=b%2Fc,opt=2 [] false
    cc:os=a,opt=2 [bin] true
    cc:os=a,opt=0 [] false
    ");
}

#[test]
fn runtimes_lie_beneath_their_holders_in_roots_only() {
    let recipes = r#"
[build]
libc.run = ""
tools.run = ""
zlib = { run = "", runtime = ["libc"] }
python = { run = "", runtime = ["zlib"] }
perl = { run = "", runtime = ["libc"] }
both = { run = "", root = ["tools", "python/usr", "perl"] }
on-top = { run = "", root = ["python", "libc"] }
as-input = { run = "", inputs = { python = "python" } }
"#;
    assert_snapshot!(plan(recipes, &["both", "on-top", "as-input"]), @r"
    tools
    libc
    zlib
    python
    perl
    both /tools /libc /zlib /python/usr /perl
    on-top /zlib /python /libc
    as-input python=python
    ");
    let project = load(recipes).unwrap();
    let mut planner = Planner::new(&project).unwrap();
    let python = planner.advance(&targets(&["python"])).unwrap().selected[0].node;
    assert_eq!(planner.graph().closure([python]), [python]);
}

#[test]
fn a_step_may_name_other_cells_of_itself() {
    let recipes = r#"
[axes.stage]
1 = { root = [] }
2 = { root = "gcc:stage=1" }
3 = { root = ["gcc:stage=2/usr"] }
[build.gcc]
matrix = ["stage"]
root = ["${{ stage.root }}"]
run = ""
"#;
    assert_snapshot!(plan(recipes, &["gcc:stage=3"]), @r"
    gcc:stage=1
    gcc:stage=2 /gcc:stage=1
    gcc:stage=3 /gcc:stage=2/usr
    ");
}

#[test]
fn axes_and_variables_belong_to_their_file() {
    let recipes = r#"
project.include = "*/*.toml"
vars = { own = "top", shared = "top" }
axes = { own = ["top"], shared = ["top"] }
--- sub/recipe.toml
vars.own = "sub"
axes.own = ["sub"]
[build.b]
matrix = ["own", "shared"]
env = { OWN = "${{ vars.own }}", SHARED = "${{ vars.shared }}" }
run = ""
--- .hidden/other.toml
not a recipe
--- frit-out/other.toml
not a recipe
"#;
    assert_snapshot!(plan(recipes, &["b"]), @"b:own=sub,shared=top $OWN=sub $SHARED=top");
}

const DIFFS: &str = r#"
[axes]
rev = ["base", "head", "next"]
mode = ["checked", "release"]
set = ["x", "y"]
[build.replay]
matrix = ["rev", "mode", "set"]
exclude = [{ rev = "base", set = "y" }]
run = ""
[diff.asm]
of = "replay:mode=checked"
axis = "rev"
[diff.each]
matrix = ["mode"]
of = "replay"
axis = "rev"
head = ["head", "next"]
group = ["mode"]
"#;

#[test]
fn the_other_axes_of_a_diff_are_partitions() {
    assert_snapshot!(plan(DIFFS, &["asm"]), @r"
    replay:rev=base,mode=checked,set=x
    replay:rev=head,mode=checked,set=x
    replay:rev=head,mode=checked,set=y
    asm
      [set=x] replay:rev=base,mode=checked,set=x | replay:rev=head,mode=checked,set=x
      [set=y] - | replay:rev=head,mode=checked,set=y
    ");
}

#[test]
fn a_reference_selects_cells_and_partitions_of_a_diff() {
    assert_snapshot!(plan(DIFFS, &["each:set=x,mode=release"]), @r"
    replay:rev=base,mode=release,set=x
    replay:rev=head,mode=release,set=x
    replay:rev=next,mode=release,set=x
    each:mode=release,set=x
      [mode=release,set=x] replay:rev=base,mode=release,set=x | replay:rev=head,mode=release,set=x | replay:rev=next,mode=release,set=x
    ");
    assert_snapshot!(plan(DIFFS, &["asm:sett=x"]), @r"
    error: `asm` has no axis `sett`
     |
     = help: did you mean `set`?
    ");
}

#[test]
fn a_long_chain_needs_no_deep_stack() {
    let mut recipes = "[build.s0]\nrun = ''\n".to_owned();
    (1..10_000)
        .for_each(|n| writeln!(recipes, "[build.s{n}]\nrun = ''\nroot = 's{}'", n - 1).unwrap());
    assert_eq!(plan(&recipes, &["s9999"]).lines().count(), 10_000);
}
