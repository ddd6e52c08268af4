//! What is in a key and what is left out, for every key that a recipe can hold.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::process::Command;

use toml::Table;

use crate::harness::{Project, Ran, tool};
use crate::origins::sha256;
use Effect::{Changes, LeftOut, NoHit};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Effect {
    Changes,
    LeftOut,
    /// The key changes, or this host cannot tell it.
    NoHit,
}

/// The kinds of step, the key, what the step needs around it, two values (`""` for none), and the effect.
type Case = (&'static str, &'static str, &'static str, [&'static str; 2], Effect);

const SCRIPTS: &str = "fetch build test bench";
const URL: &str = "url = 'https://one.test/a.tar'\nsha256 = '${{ vars.ones }}'";
const VENDOR: &str = "[{ url = 'https://one.test', suite = 'stable', key = 'vendor.gpg' }]";
/// It starts as an OpenPGP key does.
const VENDOR_KEY: &[u8] = b"\x98key";
const CONDA: &str = "conda = ['lit']";
const IMAGE: &str = "image = 'one.test/ci:1'";
const DEBIAN: &str = "debian = 'zlib'\nsuite = 'trixie'";

#[rustfmt::skip]
const CASES: &[Case] = &[
    ("source packages fetch build test bench diff", "matrix", "", ["", "['one']"], LeftOut),
    ("source packages fetch build test bench diff", "exclude", "matrix = ['two']", ["[{ two = 'a' }]", "[{ two = 'b' }]"], LeftOut),
    ("source packages fetch build test bench diff", "extends", "", ["", "'nothing'"], LeftOut),
    (SCRIPTS, "extends", "", ["", "'debug'"], Changes),
    (SCRIPTS, "run", "", ["'true'", "'true '"], Changes),
    (SCRIPTS, "shell", "", ["", "'sh -e'"], Changes),
    (SCRIPTS, "shell", "", ["['sh', '-e -u']", "['sh', '-e', '-u']"], Changes),
    (SCRIPTS, "root", "", ["['sh']", "['sh', 'files/a']"], Changes),
    (SCRIPTS, "root", "", ["['files/a', 'files/b']", "['files/b', 'files/a']"], Changes),
    (SCRIPTS, "inputs", "", ["{ x = 'files/a' }", "{ x = 'files/b' }"], Changes),
    (SCRIPTS, "inputs", "", ["{ x = 'files/a' }", "{ y = 'files/a' }"], Changes),
    (SCRIPTS, "inputs", "", ["{ x = 'files/a' }", "{ x = 'files/a/text' }"], Changes),
    (SCRIPTS, "workdir", "inputs.x = 'files'", ["", "'x'"], Changes),
    (SCRIPTS, "env", "", ["", "{ A = '' }"], Changes),
    (SCRIPTS, "env", "", ["{ A = 'BC' }", "{ AB = 'C' }"], Changes),
    ("packages fetch build test", "system", "", ["", "'aarch64-linux'"], Changes),
    ("bench", "system", "", ["", "'aarch64-linux'"], NoHit),
    ("fetch test bench", "requires", "", ["", "['gpu']"], Changes),
    ("build", "requires", "", ["", "['gpu']"], LeftOut),
    (SCRIPTS, "host", "", ["", "['cpu']"], Changes),
    ("build test bench", "profiles", "", ["", "['msvc']"], NoHit),
    (SCRIPTS, "metrics", "", ["", "'other.csv'"], Changes),
    (SCRIPTS, "cores", "", ["", "'all'"], LeftOut),
    (SCRIPTS, "memory", "", ["", "'1GiB'"], LeftOut),
    (SCRIPTS, "timeout", "", ["", "'1h'"], LeftOut),
    ("build", "runtime", "", ["", "['files']"], LeftOut),
    ("build", "incremental", "", ["", "true"], Changes),
    ("build", "caches", "", ["", "['ccache']"], LeftOut),
    ("build", "shared_caches", "", ["", "['ccache']"], LeftOut),
    ("test", "results", "", ["'a.xml'", "'b.xml'"], Changes),
    ("test", "shards", "", ["", "2"], Changes),
    ("test", "shards", "", ["2", "3"], Changes),
    ("test", "retries", "", ["", "2"], LeftOut),
    ("test", "xfail", "results = 'a.xml'", ["", "[{ tests = '*' }]"], LeftOut),
    ("test", "xfail_file", "results = 'a.xml'", ["", "'files/xfail.toml'"], LeftOut),
    ("test bench", "devices", "", ["", "['null']"], Changes),
    ("bench", "rounds", "", ["", "3"], Changes),
    ("bench", "revision", "", ["", "'files'"], LeftOut),
    ("source", "path", "", ["'files/a'", "'files/b'"], Changes),
    ("source", "url", URL, ["", "['https://two.test/a.tar', 'file:a.tar']"], LeftOut),
    ("source", "sha256", URL, ["", "'${{ vars.twos }}'"], Changes),
    ("source", "unpack", URL, ["", "false"], Changes),
    ("source", "strip", URL, ["", "1"], Changes),
    ("source", "subdir", URL, ["", "'a'"], Changes),
    ("source", "only", URL, ["", "['a']"], Changes),
    ("source", "skip", URL, ["", "['a']"], Changes),
    ("source", "patches", URL, ["['a.patch']", "['b.patch']"], Changes),
    ("source", "patches", URL, ["['a.patch', 'b.patch']", "['b.patch', 'a.patch']"], Changes),
    ("source", "only", "", ["", "['a']"], Changes),
    ("source", "git", "", ["'first'", "'second'"], Changes),
    ("source", "ref", "git = 'first'", ["", "'HEAD~'"], Changes),
    ("source", "commit_file", "git = 'first'", ["", "'REVISION'"], Changes),
    ("source", "commit_file", "git = 'first'", ["'REVISION'", "'a/REVISION'"], Changes),
    ("source", "submodules", "git = 'first'", ["", "true"], Changes),
    ("source", "subdir", "git = 'first'", ["", "'a'"], Changes),
    ("source", "debian", DEBIAN, ["", "'zstd'"], Changes),
    ("source", "suite", DEBIAN, ["", "'forky'"], Changes),
    ("source", "version", DEBIAN, ["", "'0.9'"], Changes),
    ("source", "strip", DEBIAN, ["", "0"], Changes),
    ("source", "image", IMAGE, ["", "'one.test/ci:2'"], Changes),
    ("source", "system", IMAGE, ["", "'aarch64-linux'"], Changes),
    ("source", "skip", IMAGE, ["", "['usr']"], Changes),
    ("packages", "suite", "", ["", "'forky'"], Changes),
    ("packages", "repositories", "", ["", VENDOR], Changes),
    ("packages", "install", "", ["", "['make']"], Changes),
    ("packages", "base", "", ["", "false"], Changes),
    ("packages", "conda", CONDA, ["", "['cmake']"], Changes),
    ("packages", "channels", CONDA, ["", "['ours']"], Changes),
    ("packages", "dependencies", CONDA, ["", "false"], Changes),
    ("packages", "system", CONDA, ["", "'x86_64-windows'"], Changes),
    ("diff", "of", "", ["", "'metrics:mode=x'"], Changes),
    ("diff", "axis", "", ["", "'mode'"], Changes),
    ("diff", "base", "", ["", "'z'"], Changes),
    ("diff", "head", "", ["", "['y', 'z']"], Changes),
    ("diff", "group", "", ["", "['mode']"], Changes),
    ("diff", "aggregate", "", ["", "{ size = 'geomean' }"], Changes),
    ("diff", "replay", "", ["", "'replay --one'"], Changes),
    ("diff", "max_differing", "", ["1", "2"], LeftOut),
    ("diff", "max_missing", "", ["", "'50%'"], LeftOut),
    ("diff", "fail_row_above", "", ["", "{ size = '1000%' }"], LeftOut),
    ("diff", "fail_above", "", ["", "{ size = '1000%' }"], LeftOut),
];

const AROUND: &str = r#"
[vars]
ones = "1111111111111111111111111111111111111111111111111111111111111111"
twos = "2222222222222222222222222222222222222222222222222222222222222222"

[axes]
one = ["only"]
two = ["a", "b"]
rev = ["x", "y", "z"]
mode = ["x", "y"]

[template.nothing]

[template.debug]
env = { DEBUG = "1" }

[source.files]
path = "files"

[source.metrics]
matrix = ["rev", "mode"]
path = "metrics/${{ rev }}${{ mode }}"
"#;

/// The least that a step of each kind needs.
fn least(kind: &str, case: &Case) -> &'static str {
    let (_, key, around, ..) = *case;
    match kind {
        "source" if key == "git" || !(around.is_empty() || around.starts_with("matrix")) => "",
        "source" => "path = 'files'",
        "packages" if around == CONDA => "",
        "packages" => "suite = 'trixie'",
        "diff" => "of = 'metrics'\naxis = 'rev'\nbase = 'x'\nhead = 'y'",
        _ => "root = ['sh']\nrun = 'true'",
    }
}

fn step(kind: &str, case: &Case, value: &str) -> Table {
    let (_, key, around, ..) = *case;
    let changed = if value.is_empty() { String::new() } else { format!("{key} = {value}") };
    [least(kind, case), around, &changed]
        .iter()
        .flat_map(|text| text.parse::<Table>().unwrap())
        .collect()
}

/// Pins for every Debian question that the cases ask, each answered by a file of its own.
fn lock() -> String {
    let file = |number: usize| {
        format!(
            "{{ name = 'p', version = '1', path = 'pool/p.tar.xz', size = 1, sha256 = '{number:064}' }}"
        )
    };
    let mut lock = "version = 1\n".to_owned();
    let date = "date = '2026-01-01T00:00:00Z'";
    let sources = [
        ("zlib", "trixie", ""),
        ("zstd", "trixie", ""),
        ("zlib", "forky", ""),
        ("zlib", "trixie", "version = '0.9'"),
    ];
    for (number, (package, suite, version)) in sources.into_iter().enumerate() {
        let file = file(number);
        writeln!(
            lock,
            "[[debian]]\npackage = '{package}'\nsuite = '{suite}'\n{version}\n{date}\nfile = {file}"
        )
        .unwrap();
    }
    let roots = [
        ("trixie", "amd64", true, "[]"),
        ("forky", "amd64", true, "[]"),
        ("trixie", "arm64", true, "[]"),
        ("trixie", "amd64", false, "[]"),
        ("trixie", "amd64", true, "['make']"),
    ];
    for (number, (suite, architecture, base, install)) in roots.into_iter().enumerate() {
        let question = format!(
            "suite = '{suite}'\narchitecture = '{architecture}'\nbase = {base}\ninstall = {install}"
        );
        writeln!(lock, "[[packages]]\n{question}\n{date}\nfiles = [{}]", file(number)).unwrap();
    }
    let id = sha256(format!("https://one.test\nstable\nmain\n{}", sha256(VENDOR_KEY)).as_bytes());
    let question = format!(
        "suite = 'trixie'\nrepositories = [{{ id = '{id}', suite = 'stable', origin = '' }}]\n\
         architecture = 'amd64'\nbase = true\ninstall = []"
    );
    writeln!(lock, "[[packages]]\n{question}\n{date}\nfiles = [{}]", file(roots.len())).unwrap();
    for (number, (tag, cpu)) in [(1, "amd64"), (2, "amd64"), (1, "arm64")].into_iter().enumerate() {
        let question = format!("name = 'one.test/ci:{tag}'\nplatform = 'linux/{cpu}'");
        let layer = format!("{{ sha256 = '{number:064}', size = 1 }}");
        writeln!(lock, "[[image]]\n{question}\nsha256 = '{:064}'\nenv = []\nlayers = [{layer}]", 0)
            .unwrap();
    }
    let conda = [
        ("conda-forge", "linux-64", "lit", true),
        ("conda-forge", "linux-64", "cmake", true),
        ("ours", "linux-64", "lit", true),
        ("conda-forge", "linux-64", "lit", false),
        ("conda-forge", "win-64", "lit", true),
    ];
    for (number, (channel, platform, spec, dependencies)) in conda.into_iter().enumerate() {
        let file =
            file(number).replace("path", &format!("build = '0', channel = '{channel}', path"));
        let question =
            format!("channels = ['{channel}']\nplatform = '{platform}'\nspecs = ['{spec}']");
        writeln!(lock, "[[conda]]\n{question}\ndependencies = {dependencies}\nfiles = [{file}]")
            .unwrap();
    }
    lock
}

fn add_files(project: &Project) {
    project.write("frit.lock", lock());
    project.write("vendor.gpg", VENDOR_KEY);
    for name in ["a", "b"] {
        project.write(&format!("files/{name}/text"), name);
        project.write(
            &format!("{name}.patch"),
            format!("--- /dev/null\n+++ b/{name}\n@@ -0,0 +1 @@\n+{name}\n"),
        );
    }
    for (value, cell) in ["xx", "xy", "yx", "yy", "zx", "zy"].into_iter().enumerate() {
        let row = format!(r#"{{"name": "f", "metric": "size", "value": {}}}"#, value + 1);
        project.write(&format!("metrics/{cell}/metrics.jsonl"), row);
    }
    for repository in ["first", "second"] {
        let git = |arguments: &[&str]| {
            let mut command = Command::new(tool("git"));
            command.env_clear().args([
                "-c",
                "user.name=Test",
                "-c",
                "user.email=test@example.test",
            ]);
            Ran::from(
                command.current_dir(project.path(repository)).args(arguments).output().unwrap(),
            )
            .ok()
        };
        for version in ["old", "new"] {
            project.write(&format!("{repository}/a/text"), format!("{repository} {version}"));
            git(&["init"]);
            git(&["add", "."]);
            git(&["commit", "--message", version]);
        }
    }
}

fn key_of(ran: &Ran, name: &str) -> Option<String> {
    let step = ran.steps().into_iter().find(|(_, step)| step["name"] == name);
    step.unwrap_or_else(|| panic!("no step `{name}` in {ran}")).1["key"].as_str().map(str::to_owned)
}

/// Names are not in keys, so both sides of every case can be steps of one project.
fn check_cases(kind: &str) {
    let cases: Vec<&Case> =
        CASES.iter().filter(|case| case.0.split(' ').any(|own| own == kind)).collect();
    let name = |number: usize, side: usize| format!("case-{number}-{side}");
    let mut steps = Table::new();
    for (number, case) in cases.iter().enumerate() {
        steps
            .extend([0, 1].map(|side| (name(number, side), step(kind, case, case.3[side]).into())));
    }
    let names: Vec<String> = steps.keys().cloned().collect();
    let project = Project::new(&format!("project.include = ['cases.toml']\n{AROUND}"));
    project.write("cases.toml", Table::from_iter([(kind.to_owned(), steps.into())]).to_string());
    project.here.settings("devices.null = { nodes = ['/dev/null'], probe = ['true'] }\n");
    add_files(&project);
    // A diff has a key only once its partitions are compared.
    let mut arguments =
        vec![if kind == "diff" { "diff" } else { "plan" }, "--offline", "--label", "gpu"];
    arguments.extend(names.iter().map(String::as_str));
    let ran = project.json(&arguments);
    for (number, (_, key, _, values, effect)) in cases.into_iter().enumerate() {
        let [before, after] = [0, 1].map(|side| key_of(&ran, &name(number, side)));
        let what = format!("`{key}` of a {kind} step, from {:?} to {:?}", values[0], values[1]);
        assert!(
            before.is_some() && (after.is_some() || *effect == NoHit),
            "no key for {what}: {ran}"
        );
        assert_eq!(before == after, *effect == LeftOut, "{what} should be {effect:?}");
    }
}

#[test]
fn keys_of_sources_and_packages() {
    ["source", "packages"].into_iter().for_each(check_cases);
}

#[test]
fn keys_of_scripts() {
    SCRIPTS.split(' ').for_each(check_cases);
}

#[test]
fn keys_of_diffs() {
    check_cases("diff");
}

/// The schema comes from the parser's own table, so a new recipe key fails here until it has a case.
#[test]
fn every_recipe_key_has_a_case() {
    let schema = Project::new("").frit(&["schema"]).ok().document();
    let keys_in = |table: &serde_json::Value| {
        table["properties"]
            .as_object()
            .into_iter()
            .flat_map(|keys| keys.keys().cloned())
            .collect::<BTreeSet<_>>()
    };
    let mut known = BTreeSet::new();
    let sections = schema["properties"].as_object().unwrap();
    for (kind, section) in sections.iter().filter(|(kind, _)| *kind != "template") {
        known.extend(
            keys_in(&section["additionalProperties"]).iter().map(|key| format!("{kind}.{key}")),
        );
    }
    let covered = CASES
        .iter()
        .flat_map(|(kinds, key, ..)| kinds.split(' ').map(move |kind| format!("{kind}.{key}")));
    assert_eq!(known, covered.collect());
    assert_eq!(
        keys_in(&schema["properties"]["project"]),
        PROJECT_CASES.iter().map(|(key, ..)| key.to_string()).collect()
    );
}

const PROJECT_CASES: &[(&str, &str, Effect)] = &[
    ("name", "'other'", LeftOut),
    ("format", "1", LeftOut),
    ("system", "'aarch64-linux'", Changes),
    ("suite", "'forky'", LeftOut),
    ("include", "['*.recipe']", LeftOut),
    ("caches", "['../cache']", LeftOut),
    ("trust", "[]", LeftOut),
    ("emulators", "{ x86_64-windows = 'src' }", LeftOut),
];

const CLEAN: &str = r#"
[axes.opt]
fast = { flag = "-O2" }

[source.src]
path = "."

[build.compile]
matrix = ["opt"]
root = ["sh"]
inputs = { src = "src", also = "src/main.c" }
env = { A = "1", FLAG = "${{ opt.flag }}" }
run = """
echo one
echo two
"""
"#;

fn planned_key(project: &Project, name: &str) -> String {
    key_of(&project.json(&["plan", name]).ok(), name).unwrap()
}

fn with_source(recipe: &str) -> Project {
    let project = Project::new(recipe);
    project.write("main.c", "int main;\n");
    project
}

#[test]
fn keys_of_the_project() {
    let project = with_source(CLEAN);
    let clean = planned_key(&project, "compile");
    for (key, value, effect) in PROJECT_CASES {
        project.recipe(&format!("project.{key} = {value}\n{CLEAN}"));
        assert_eq!(planned_key(&project, "compile") == clean, *effect == LeftOut, "{key}");
    }
}

#[test]
fn how_a_recipe_is_written_and_where_it_lies_are_left_out() {
    let clean = planned_key(&with_source(CLEAN), "compile");
    let reordered = CLEAN
        .replace(r#"src = "src", also = "src/main.c""#, r#"also = "src/./main.c", src = "src/""#)
        .replace(r#"A = "1", FLAG = "${{ opt.flag }}""#, r#"FLAG = '-O2', A = 1"#);
    let renamed = CLEAN.replace("opt", "level").replace("fast", "quick").replace("compile", "cc");
    let spellings = [
        ("a byte order mark", format!("\u{feff}{CLEAN}"), "compile"),
        ("CRLF", CLEAN.replace('\n', "\r\n"), "compile"),
        ("comments", CLEAN.replace("]\n", "]  # a comment\n\n"), "compile"),
        ("key order", reordered, "compile"),
        ("other names", renamed, "cc"),
    ];
    for (what, recipe, name) in spellings {
        // Each is in a folder of its own, with a store of its own.
        assert_eq!(planned_key(&with_source(&recipe), name), clean, "{what}");
    }
}

#[test]
fn the_kind_is_in_the_key() {
    let kinds = SCRIPTS.split(' ');
    let keys = kinds.map(|kind| {
        planned_key(&with_source(&CLEAN.replace("[build.", &format!("[{kind}."))), "compile")
    });
    assert_eq!(keys.collect::<BTreeSet<_>>().len(), 4);
}

#[test]
fn a_runtime_is_in_the_key_of_the_roots_that_it_joins_and_not_of_inputs() {
    let recipe = |runtime: &str| {
        format!(
            r#"
source.libs.path = "libs"
build.tool = {{ root = ["sh"], run = "true", runtime = [{runtime}] }}
build.in-root = {{ root = ["sh", "tool"], run = "true" }}
build.as-input = {{ root = ["sh"], inputs = {{ tool = "tool" }}, run = "true" }}
"#
        )
    };
    let project = Project::new(&recipe(""));
    project.write("libs/libz.so", "z");
    project.frit(&["build"]).ok();
    project.recipe(&recipe("'libs'"));
    assert_eq!(project.json(&["build"]).ok().ran(), ["in-root"]);
}
