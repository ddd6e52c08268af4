//! What a released version wrote must open whole in every later one.
//!
//! `tests/fixtures/format-1.tar.gz` is never made again. It holds a project with its lock, a cache
//! that the project was pushed to, the signer's public key, and a store that fetched from that cache.
//! The files of the project's shell are left out, so nothing in it can be rebuilt.

use std::fs::File;

use crate::harness::{Machine, Project, Ran};

fn unpacked() -> Project {
    let project = Project::new("");
    let archive =
        File::open(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1.tar.gz")).unwrap();
    tar::Archive::new(flate2::read::GzDecoder::new(archive)).unpack(project.dir()).unwrap();
    project
}

fn assert_opens(project: &Project, machine: &Machine, place: [&str; 2], status: &str) {
    let key = project.read("key");
    let frit = |arguments: &[&str]| -> Ran {
        machine.frit(&[arguments, &place, &["--locked", "--trust", key.trim()]].concat())
    };
    let ran = frit(&["build", "greeting", "checks", "--json", "--no-build", "*"])
        .ok()
        .has("greeting", status);
    assert_eq!(ran.step("checks")["tests"]["passed"], 1);
    assert_eq!(project.read("frit-out/greeting/link"), "hello, vendored\n");
    assert_eq!(frit(&["log", "greeting"]).ok().says("ran on builder").stdout, "greeting\n");
    frit(&["verify"]).ok();
}

#[test]
fn a_store_and_a_lock_of_format_1_open() {
    let project = unpacked();
    assert_opens(&project, &project.here, ["--store", "store"], "cached");
}

#[test]
fn a_cache_of_format_1_opens() {
    let project = unpacked();
    assert_opens(&project, &project.here, ["--cache", "cache"], "fetched");
}
