//! `xfail_file`, and `frit test --accept`.

use crate::cases::RUNNER;
use crate::harness::Project;

const CELLS: [&str; 4] = ["dxc-cpu", "dxc-gpu", "clang-cpu", "clang-gpu"];

fn grid() -> Project {
    let project = Project::new(&format!(
        r#"
[axes]
compiler = ["dxc", "clang"]
driver = ["cpu", "gpu"]

[source.tree]
path = "."

[test.suite]
matrix = ["compiler", "driver"]
inputs.cases = "tree/${{{{ compiler }}}}-${{{{ driver }}}}"
xfail_file = "xfail.toml"
{RUNNER}"#
    ));
    failing(&project, ["", "", "", ""]);
    project
}

/// For each of [`CELLS`], which of the cases `a` to `d` fail.
fn failing(project: &Project, cases: [&str; 4]) {
    for (cell, failing) in CELLS.iter().zip(cases) {
        let line =
            |case| format!("{case} {}ok\n", if failing.contains(case) { "not " } else { "" });
        project.write(cell, format!("{}{cell} ok\n", ["a", "b", "c", "d"].map(line).concat()));
    }
}

#[test]
fn failures_are_accepted_for_exactly_their_cells_and_nothing_runs_again() {
    let project = grid();
    failing(&project, ["a", "ac", "ab", "ab"]);
    let tree = project.json(&["test"]).exits(1).field("tree", "output");
    let accepted =
        project.json(&["test", "--accept"]).ok().says("3 cases are now expected to fail");
    assert_eq!(accepted.ran(), Vec::<String>::new());
    assert_eq!(
        project.read("xfail.toml"),
        r#"[[xfail]]
tests = "a"

[[xfail]]
tests = "b"
when = { compiler = "clang" }

[[xfail]]
tests = "c"
when = { compiler = "dxc", driver = "gpu" }
"#
    );
    let again = project.json(&["test"]).ok();
    assert_eq!((again.ran(), again.field("tree", "output")), (vec![], tree));
    std::fs::remove_file(project.path("xfail.toml")).unwrap();
    project.frit(&["test"]).exits(1);
}

#[test]
fn entries_that_pass_go_and_reasons_comments_and_line_ends_stay() {
    let project = grid();
    let written = "\u{feff}# Known failures.\n\n# The driver's fault.\n[[xfail]]\n\
        tests = [\"a\", \"b\"]\nreason = \"no waves\" # since May\n\n[[xfail]]\ntests = \"c\"\n";
    project.write("xfail.toml", written.replace('\n', "\r\n"));
    failing(&project, ["a", "a", "ab", "ab"]);
    project.frit(&["test", "--accept"]).ok().says("2 cases are no longer expected to fail");
    let expected = "\u{feff}# Known failures.\n\n# The driver's fault.\n[[xfail]]\n\
        tests = [\"a\"]\nreason = \"no waves\" # since May\n\n\
        [[xfail]]\ntests = \"b\"\nwhen = { compiler = \"clang\" }\nreason = \"no waves\"\n";
    assert_eq!(project.read("xfail.toml"), expected.replace('\n', "\r\n"));
}

#[test]
fn cells_and_cases_that_did_not_run_keep_their_entries() {
    let project = grid();
    project.write("xfail.toml", "[[xfail]]\ntests = ['a', 'b']\n");
    failing(&project, ["", "ab", "ab", "ab"]);
    project.frit(&["test", "suite:compiler=dxc,driver=cpu", "--case", "a", "--accept"]).ok();
    project.frit(&["test", "suite:compiler=clang", "suite:driver=gpu"]).ok();
    let whole = project.json(&["test"]).exits(1).step("suite:compiler=dxc,driver=cpu");
    assert_eq!(whole["tests"]["xpass"], 1);
}

#[test]
fn a_crash_is_never_accepted() {
    let project = grid();
    project.write("frit.toml", project.read("frit.toml").replace("exit $status", "kill -SEGV $$"));
    failing(&project, ["a"; 4]);
    project.frit(&["test", "--accept"]).exits(1).says("--accept cannot mend");
    assert!(!project.path("xfail.toml").exists());
}

#[test]
fn a_damaged_file_is_named_and_stays_as_it_was() {
    let project = grid();
    failing(&project, ["a"; 4]);
    for (text, message) in [
        ("[[xfail]]\ntests = \"a\n", "xfail.toml:2"),
        ("[[xfail]]\ntest = 'a'\n", "has no key `test`"),
        ("[[xfial]]\ntests = 'a'\n", "has no section `xfial`"),
        ("[[xfail]]\ntests = 'a'\nwhen = { compiler = 'gcc' }\n", "`gcc`"),
        ("<<<<<<< HEAD\n[[xfail]]\n=======\n>>>>>>> main\n", "xfail.toml:1"),
    ] {
        project.write("xfail.toml", text);
        project.frit(&["test", "--accept"]).exits(2).says(message);
        assert_eq!(project.read("xfail.toml"), text);
    }
    project.write("frit.toml", project.read("frit.toml").replace("xfail_file", "# "));
    project.frit(&["test", "--accept"]).exits(2).says("has no `xfail_file`");
}
