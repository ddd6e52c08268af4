//! The message for each kind of mistake. No target is asked for: all of these are found regardless.

use std::fmt::Write;

use insta::assert_snapshot;

use super::plan;

fn report(cases: &[&str]) -> String {
    let messages: Vec<String> = cases.iter().map(|recipes| plan(recipes, &[])).collect();
    for (recipes, message) in cases.iter().zip(&messages) {
        assert!(message.starts_with("error: "), "accepted:\n{recipes}");
    }
    messages.join("\n\n")
}

/// As [`report`], for lines in a step of `kind` that can name a few axes and steps.
fn report_in(kind: &str, cases: &[&str]) -> String {
    let around = r#"
axes = { tier = { one = { flag = "", list = [] }, jit = { flags = "" } }, rev = ["base", "head"], item = "cpython:tier=one" }
build.cpython = { matrix = ["tier"], run = "" }
build.replay = { matrix = ["rev", "tier"], exclude = [{ rev = "base", tier = "jit" }], run = "" }
"#;
    let run = if matches!(kind, "test" | "bench") { "run = ''" } else { "" };
    let cases: Vec<String> =
        cases.iter().map(|lines| format!("{around}[{kind}.x]\n{lines}\n{run}")).collect();
    report(&cases.iter().map(String::as_str).collect::<Vec<_>>())
}

#[test]
fn files() {
    assert_snapshot!(report(&[
        "[build.a]\nrun = \"open",
        "[build.a]\nrun = ''\n[build.a]",
        "[biuld.a]",
        "[[build.a]]\nrun = ''",
        "[build]\nrun = ''",
        "[project]\nformat = 3\nnovelty = 1",
        "[project]\nincludes = []",
        "[project]\ninclude = ['absent.toml']",
        "project.include = '*/*.toml'\n--- tool/Cargo.toml\n[package]",
        "project.include = 'b.toml'\nbuild.a.run = ''\n--- b.toml\ntest.a.run = ''",
        "[build.'a:b']\nrun = ''",
        "[build.python3.13]\nrun = ''",
        "[build.a]\nroot = []",
    ]));
}

#[test]
fn axes_and_expressions() {
    assert_snapshot!(report(&[
        "[axes.python]\n3.13 = { flag = '' }",
        "[axes.tier]\njit = '--jit'",
        "axes.a = []",
        "axes.a = ['x', 'x']",
        "axes.a = ['']",
        "axes.a = [{ name = 'x' }]",
        "axes.tier = ['x']\n[build.a]\nmatrix = ['teir']\nrun = ''",
        "[build.a]\nmatrix = { tier = ['x'] }\nrun = ''",
        "[build.a]\nrun = '''\nmake\necho ${{ tier }} done\n'''",
        "vars.head = ''\n[build.a]\nenv.A = '${{ vars.haed }}'\nrun = ''",
        "[build.a]\nenv.A = '${{ tier'\nrun = ''",
        "[build.a]\nenv.A = '${{ a || b }}'\nrun = ''",
        "vars.a = 'x${{ vars.a }}'\n[build.a]\nenv.A = '${{ vars.a }}'\nrun = ''",
    ]));
}

#[test]
fn script_keys() {
    assert_snapshot!(report_in(
        "test",
        &[
            "inptus = {}",
            "runtime = []",
            "env.A = '${{ tier }}'",
            "matrix = 'tier'\nenv.A = '${{ tier.flag }}'",
            "matrix = 'tier'\nenv.A = '-${{ tier.list }}'",
            "matrix = 'tier'\nexclude = [{ tier = 'jti' }]",
            "matrix = 'tier'\nxfail = [{ tests = '*', when = { rev = 'base' } }]",
            "exclude = [{}]",
            "xfail = [{ test = '*' }]",
            "timeout = 90",
            "timeout = '20M'",
            "memory = 'lots'",
            "cores = 0",
            "system = 'linux'",
            "host = ['gpu']",
            "results = '../junit.xml'",
            "inputs.src = 'cpython:tier=jit'\nworkdir = '/build'",
            "matrix = 'item'\nenv.A = '${{ item.any }}'\nshards = -1",
        ]
    ));
}

#[test]
fn references() {
    assert_snapshot!(report_in(
        "bench",
        &[
            "root = [\"cpyton\"]",
            "root = ['cpython']",
            "root = ['cpython:teir=jit']",
            "root = ['cpython:tier=two']",
            "root = ['cpython:tier']",
            "root = ['cpython:tier=jit/../x']",
            "inputs = ['cpython']",
            "matrix = ['rev', 'tier']\nroot = 'replay'",
            "matrix = 'item'\ninputs.a = 'cpyton/${{ item }}'",
            "revision = 'cpython:tier=jit'",
        ]
    ));
}

#[test]
fn sources() {
    assert_snapshot!(report_in(
        "source",
        &[
            "strip = 1",
            "path = '.'\ngit = '.'",
            "path = '.'\nref = 'main'",
            "url = 'https://host.test/a.tar'",
            "url = 'https://host.test/a.tar'\nsha256 = 'abc'",
            "url = 'ftp://host.test/a.tar'\nsha256 = 'abc'",
            "git = '.'\nref = '--all'",
            "path = '.'\nonly = ['[a']",
        ]
    ));
}

#[test]
fn diffs() {
    assert_snapshot!(report_in(
        "diff",
        &[
            "of = 'replay'\naxis = 'revision'",
            "of = 'replay'\naxis = 'tier'",
            "of = 'replay:rev=head'\naxis = 'rev'",
            "of = 'replay'\naxis = 'rev'\nhead = ['head', 'next']",
            "of = 'replay'\naxis = 'rev'\ngroup = ['rev']",
            "of = 'replay'\naxis = 'rev'\nfail_above = { size = 0.5 }",
        ]
    ));
}

#[test]
fn cycles() {
    assert_snapshot!(report(&[
        "[build]\na = { run = '', root = 'b' }\nb = { run = '', inputs.c = 'c' }\nc = { run = '', runtime = ['a'] }",
        "axes.n = [1, 2]\n[build.a]\nmatrix = 'n'\ninputs.all = 'a:n=*'\nrun = ''",
    ]));
}

#[test]
fn limits() {
    let values: Vec<u32> = (0..101).collect();
    let cells = format!(
        "vars.n = {values:?}\naxes = {{ a = '${{{{ vars.n }}}}', b = '${{{{ vars.n }}}}', c = '${{{{ vars.n }}}}' }}\n[build.x]\nmatrix = ['a', 'b', 'c']\nrun = ''"
    );
    let mut bomb = format!("[vars]\nv0 = '{}'\n", "x".repeat(10_000));
    (1..12).for_each(|n| {
        writeln!(bomb, "v{n} = '{}'", format!("${{{{ vars.v{} }}}}", n - 1).repeat(10)).unwrap()
    });
    bomb += "[build.x]\nenv.A = '${{ vars.v11 }}'\nrun = ''";
    assert_snapshot!(report(&[&cells, &bomb]));
}

#[test]
fn the_last_value_of_a_large_matrix_is_checked() {
    let mut recipes = "[build.x]\nmatrix = ['a', 'b']\nenv.A = '${{ a.flag }}'\nrun = ''\n[axes]\nb = [1, 2, 3]\n[axes.a]\n".to_owned();
    (0..1000).for_each(|n| writeln!(recipes, "v{n}.flag = ''").unwrap());
    recipes += "last = {}";
    assert!(
        plan(&recipes, &[])
            .starts_with("error: the value `last` of the axis `a` has no attribute `flag`")
    );
}
