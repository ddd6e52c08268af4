//! What the keys of a step evaluate to.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::{targets, write};
use crate::model::size::ByteSize;
use crate::plan::{Planner, Target, Work};
use crate::recipe::{Kind, Origin, Project, ScriptSpec, Source};
use crate::sys::RealPath;

fn work(dir: &Path, sets: &[(&str, &str)], reference: &str) -> Work {
    let sets: Vec<_> =
        sets.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    let project = Project::load(dir, &sets).unwrap();
    let mut planner = Planner::new(&project).unwrap();
    let selected = planner.advance(&targets(&[reference])).unwrap().selected;
    planner.graph()[selected[0].node].work.clone()
}

fn script(dir: &Path, sets: &[(&str, &str)], reference: &str) -> Arc<ScriptSpec> {
    match work(dir, sets, reference) {
        Work::Script(script) => Arc::clone(&script.spec),
        other => panic!("{other:?}"),
    }
}

fn source(dir: &Path, reference: &str) -> Arc<Source> {
    match work(dir, &[], reference) {
        Work::Source(source) => source,
        other => panic!("{other:?}"),
    }
}

const TEST: &str = r#"
[vars]
version = 3.10
labels = ["x"]
[axes.driver]
soft = { labels = [], cores = 2, known = "a/*" }
gpu = { labels = ["gpu", "${{ vars.labels }}"], cores = "all", known = ["b", "c"] }
[test.t]
matrix = ["driver"]
requires = "${{ driver.labels }}"
cores = "${{ driver.cores }}"
memory = "8GiB"
timeout = "20m"
shell = "bash -eu"
results = "/out/junit.xml"
env = { V = "v${{ vars.version }} ${{ '${{' }} }}" }
xfail = [{ tests = "${{ driver.known }}", when = { driver = ["gpu"] }, reason = "why" }]
run = """
one
two
"""
"#;

#[test]
fn an_expression_keeps_its_type_and_lists_are_spliced() {
    let dir = write(TEST);
    let (soft, gpu) =
        (script(dir.path(), &[], "t:driver=soft"), script(dir.path(), &[], "t:driver=gpu"));
    assert_eq!((soft.cores.of(64), gpu.cores.of(64)), (2, 64));
    assert!(soft.requires.is_empty() && soft.xfail.is_empty());
    assert_eq!(gpu.requires, ["gpu", "x"]);
    assert_eq!(
        gpu.xfail.iter().map(|xfail| (&*xfail.tests, &*xfail.reason)).collect::<Vec<_>>(),
        [("b", "why"), ("c", "why")]
    );
    assert_eq!(gpu.env["V"], "v3.10 ${{ }}");
    assert_eq!(
        (gpu.memory, gpu.timeout),
        (Some(ByteSize(8 << 30)), Some(Duration::from_secs(1200)))
    );
    assert_eq!(gpu.shell.as_deref().unwrap(), ["bash", "-eu"]);
    assert_eq!(gpu.results[0].to_string(), "junit.xml");
}

#[test]
fn set_values_are_not_expanded_and_the_last_wins() {
    let sets = [("version", "1"), ("version", "${{ driver }}"), ("labels", "p, q")];
    let gpu = script(write(TEST).path(), &sets, "t:driver=gpu");
    assert_eq!(gpu.env["V"], "v${{ driver }} ${{ }}");
    assert_eq!(gpu.requires, ["gpu", "p", "q"]);
}

#[test]
fn marks_and_line_ends_change_nothing() {
    let dir = write(TEST);
    let clean = script(dir.path(), &[], "t");
    let windows = format!("\u{feff}{}", TEST.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [windows.into_bytes(), utf16] {
        std::fs::write(dir.path().join("frit.toml"), bytes).unwrap();
        assert_eq!(script(dir.path(), &[], "t"), clean);
    }
}

#[test]
fn paths_are_relative_to_the_file_that_holds_them() {
    let dir = write(
        r#"
project = { include = ["**/r.toml"], caches = ["./cache", "s3://bucket/x"] }
axes.rev = { base = { patches = [] }, head = { patches = ["fix.patch"] } }
--- a/b/r.toml
[source]
local = { git = "./repo", matrix = "rev", patches = ["own.patch", "${{ rev.patches }}"] }
remote = { git = "git@host.test:a/b" }
deb = { debian = "zlib", suite = "trixie" }
file = { url = "file:x y.tar", sha256 = "E3B0C44298FC1C149AFBF4C8996FB92427AE41E4649B934CA495991B7852B855" }
"#,
    );
    let top = dir.path().real_path().unwrap();
    let at = |path: &str| {
        top.join(path).components().collect::<std::path::PathBuf>().display().to_string()
    };
    assert_eq!(Project::find(&top.join("a/b")).unwrap(), top);
    assert_eq!(Project::load(&top, &[]).unwrap().caches, [at("cache"), "s3://bucket/x".to_owned()]);
    assert_eq!(source(&top, "local:rev=base").patches, [top.join("a/b/own.patch")]);
    let head = source(&top, "local:rev=head");
    assert_eq!(head.patches, [top.join("a/b/own.patch"), top.join("fix.patch")]);
    assert!(
        matches!(&head.origin, Origin::Git { url, written, .. } if *url == at("a/b/repo") && written == "./repo")
    );
    assert!(
        matches!(&source(&top, "remote").origin, Origin::Git { url, .. } if url == "git@host.test:a/b")
    );
    let file = source(&top, "file");
    assert!(
        matches!(&file.origin, Origin::Url { mirrors, .. } if *mirrors == [url::Url::from_file_path(top.join("a/b/x y.tar")).unwrap().to_string()])
    );
    assert_eq!((file.strip, source(&top, "deb").strip), (0, 1));
}

#[test]
fn the_shipped_recipes_can_be_planned() {
    let progress = Project::load(&Path::new(env!("CARGO_MANIFEST_DIR")).join("recipes"), &[])
        .and_then(|project| Planner::new(&project)?.advance(&Kind::ALL.map(Target::Kind)));
    let progress = progress.unwrap_or_else(|error| panic!("{}", error.render(false)));
    assert!(!progress.selected.is_empty());
}

/// Channels store these digests, so they must never change.
#[test]
fn the_digests_of_recipes_are_pinned() {
    let project = super::load(include_str!("../../../tests/fixtures/recipe-digests.toml")).unwrap();
    let digest = |label| crate::plan::recipe_digest(&project, label).unwrap().to_string();
    for (label, pinned) in [
        ("plain", "11cbc498ee7bad1ab934954697eb40f00d4442c88213c80923f1da0180be3f52"),
        ("full:opt=a%2Fb", "a6ab1aebb71527fe06434de32c245b8ad40b81433784d4c75a11438f738e8550"),
        ("timed", "61c535bfec596939d3e15c14613f75633e9e15bdc1742249a2c2b0a8c9cb76ef"),
        ("cmp", "6a609799526bedc06b77d7693c3fbece85a3e62623adedcd87344663a42a463e"),
        ("deb", "c011d072df9933170e069db17f0dd07b2a4d9a425ff927fcaaaa78f49894d1b5"),
        ("dir", "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"),
        ("tar", "c386d8e8d07342f2e39e189c8e6c57bb205bb373fe4e3a6f69404a8bb767b417"),
        ("repo", "f48491696c1c3a4bbd0fc57ee8276b86d9f79ba924910ee5f485997761311ea7"),
        ("pkg", "1a1cb35e0f9ae94ffcbd3e962b19bf84f30ea6f58f64c6537d9fac3cb45a2f3e"),
    ] {
        assert_eq!(digest(label), pinned, "{label}");
    }
}
