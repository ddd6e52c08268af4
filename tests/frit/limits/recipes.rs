//! The limits of recipes.

use std::fs::File;

use super::{capped, within};
use crate::harness::Project;

#[test]
fn a_recipe_may_have_16_mib_and_no_more() {
    let project = Project::new("");
    project.write("frit.toml", "#".repeat(16 << 20));
    capped(&project, &["list"]).ok();
    for size in [(16 << 20) + 1, 1 << 40] {
        File::options().write(true).open(project.path("frit.toml")).unwrap().set_len(size).unwrap();
        capped(&project, &["list"]).exits(2).says("larger than 16 MiB");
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
    assert_eq!(capped(&project, &["--json", "list", "wide:a=999,b=999"]).ok().steps().len(), 1);
    project.write("frit.toml", axes(&["a", "b"]) + "[build.one-more]\nrun = ''");
    capped(&project, &["list", "one-more"]).exits(2).says("more than 1,000,000 cells");
    project.write("frit.toml", axes(&["a", "b", "c", "d", "e", "f", "g", "h"]));
    capped(&project, &["list"]).exits(2).says("more than 1,000,000 cells");
}

/// The recipe that `make` gives for `limit` is accepted, and the one for the next number is not.
#[track_caller]
fn holds(limit: usize, message: &str, make: impl Fn(usize) -> String) {
    let project = Project::new(&make(limit));
    capped(&project, &["list"]).ok();
    project.recipe(&make(limit + 1));
    capped(&project, &["list"]).exits(2).says(message);
}

fn each(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(line).collect()
}

#[test]
fn a_matrix_may_have_64_axes() {
    holds(64, "at most 64 axes", |count| {
        let axes = each(count, |n| format!("axes.a{n} = ['x']\n"));
        format!("{axes}[build.a]\nrun = ''\nmatrix = [{}]", each(count, |n| format!("'a{n}',")))
    });
}

#[test]
fn counts_times_and_names_have_ends() {
    for (kind, key) in [("build", "cores"), ("test", "shards"), ("bench", "rounds")] {
        holds(10_000, "10000", |count| format!("[{kind}.a]\nrun = ''\n{key} = {count}"));
    }
    holds(365, "a length of time", |days| format!("[build.a]\nrun = ''\ntimeout = '{days}d'"));
    holds(200, "up to 200 letters", |bytes| format!("[build.{}]\nrun = ''", "n".repeat(bytes)));
}

#[test]
fn expressions_may_nest_16_deep_and_yield_64_mib() {
    holds(16, "nested more than 16 deep", |depth| {
        let chain = each(depth, |n| format!("vars.v{} = '-${{{{ vars.v{n} }}}}'\n", n + 1));
        format!("vars.v0 = ''\n{chain}[build.a]\nrun = ''\nenv.A = '-${{{{ vars.v{depth} }}}}'")
    });
    // Each expression also counts a few bytes of its own.
    holds(64, "more than 64 MiB", |count| {
        let (mib, all) = ("x".repeat((1 << 20) - 100), "${{ vars.mib }}".repeat(count));
        format!("vars.mib = '{mib}'\n[build.a]\nrun = ''\nenv.A = '{all}'")
    });
}

#[test]
fn listed_axes_may_nest_16_deep() {
    holds(16, "the axis `a0`", |depth| {
        let step = |n: usize| match n {
            0 => "axes.a0 = 'list'\n".to_owned(),
            _ => format!(
                "axes.a{n} = 's{n}:a{0}=x'\nbuild.s{n} = {{ matrix = ['a{0}'], run = '' }}\n",
                n - 1
            ),
        };
        let last = format!("build.top = {{ matrix = ['a{}'], run = '' }}", depth - 1);
        format!("build.list.run = ''\n{}{last}", each(depth, step))
    });
}

#[test]
fn a_list_of_values_may_have_64_mib_and_a_million_entries() {
    let project = Project::new(
        "axes.item = 'list/items.json'\nsource.list.path = 'items.json'\n\
         build.each = { matrix = ['item'], run = '' }",
    );
    let list = || capped(&project, &["list", "each", "--discover"]);
    let padded = |size: usize| format!("[1]{}", " ".repeat(size - 3));
    project.write("items.json", padded(64 << 20));
    list().ok();
    project.write("items.json", padded((64 << 20) + 1));
    list().exits(2).says("over the limit of 64 MiB");
    project.write("items.json", format!("[{}0]", "0,".repeat(1_000_000)));
    list().exits(2).says("more than 1,000,000 cells");
}

#[test]
fn cells_may_name_each_other_ten_million_times() {
    let values = |count: u32| Vec::from_iter(0..count);
    let project = Project::new(&format!(
        "axes = {{ n = {:?}, layer = {:?} }}\nbuild.part = {{ matrix = ['layer'], run = '' }}\n\
         build.tool = {{ runtime = [{}], run = '' }}\n\
         build.user = {{ matrix = ['n'], inputs.tool = 'tool', run = '' }}",
        values(10_000),
        values(999),
        each(999, |n| format!("'part:layer={n}',")),
    ));
    within(1024, project.command(&["list", "user"])).exits(2).says("more than 10,000,000 times");
}

#[test]
fn a_reference_with_very_many_axes_is_refused() {
    let axes = each(300_000, |n| format!("a{n}=x,"));
    let project = Project::new(&format!("[build.a]\nrun = ''\nroot = ['sh:{axes}a0=y']"));
    capped(&project, &["list"]).exits(2).says("the axis `a0` is named twice");
}

#[test]
fn a_lock_may_have_64_mib() {
    let project = Project::new("");
    project.write("frit.lock", " ".repeat(64 << 20));
    capped(&project, &["plan", "sh"]).ok();
    for size in [(64 << 20) + 1, 1 << 40] {
        File::options().write(true).open(project.path("frit.lock")).unwrap().set_len(size).unwrap();
        capped(&project, &["plan", "sh"]).exits(2).says("larger than 64 MiB");
    }
}
