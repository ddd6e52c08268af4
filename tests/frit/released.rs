//! What a released version wrote must open whole in every later one.
//!
//! The archives in `tests/fixtures` are never made again; its README says what each holds. The
//! files of their shell are left out, so nothing in them can be rebuilt.

use std::fs::File;

use sha2::{Digest, Sha256};

use crate::harness::{Machine, Project, Ran};

const FIRST: &str = "format-1.tar.gz";
const SECOND: &str = "format-2.tar.gz";

fn unpacked(name: &str) -> Project {
    let project = Project::new("");
    let path = format!("{}/tests/fixtures/{name}", env!("CARGO_MANIFEST_DIR"));
    let archive = flate2::read::GzDecoder::new(File::open(path).unwrap());
    tar::Archive::new(archive).unpack(project.dir()).unwrap();
    project
}

/// Runs frit with no network and no change to the lock, and trusts the archive's signer.
fn frit(project: &Project, machine: &Machine, words: &str) -> Ran {
    let key = project.read("key");
    let more = ["--locked", "--offline", "--trust", key.trim()];
    machine.frit(&Vec::from_iter(words.split(' ').chain(more)))
}

fn assert_opens(name: &str, place: &str, status: &str) {
    let project = unpacked(name);
    let frit = |words: &str| frit(&project, &project.here, &format!("{words} {place}")).ok();
    let ran = frit("build greeting checks --json --no-build *").has("greeting", status);
    assert_eq!(ran.step("checks")["tests"]["passed"], 1);
    assert_eq!(project.read("frit-out/greeting/link"), "hello, vendored\n");
    assert_eq!(frit("log greeting").says("ran on builder").stdout, "greeting\n");
    frit("verify");
}

#[test]
fn each_released_store_and_lock_opens() {
    for name in [FIRST, SECOND] {
        assert_opens(name, "--store store", "cached");
    }
}

#[test]
fn each_released_cache_opens() {
    for name in [FIRST, SECOND] {
        assert_opens(name, "--cache cache", "fetched");
    }
}

#[test]
fn every_kind_of_pin_and_a_signing_key_open() {
    let project = unpacked(SECOND);
    let lock = project.read("frit.lock");
    for table in ["git", "debian", "packages", "conda", "image", "fetch"] {
        assert!(lock.contains(&format!("[[{table}]]")), "{table}");
    }
    project.write("sh/unused", "");
    frit(&project, &project.here, "lock --cache cache").ok();
    assert_eq!(project.read("frit.lock"), lock);
    let mut key = project.command(&["key"]);
    let printed = key.env("FRIT_SIGNING_KEY", project.read("signing-key")).output().unwrap();
    assert_eq!(Ran::from(printed).ok().stdout, project.read("key"));
}

#[test]
fn a_history_and_the_outcomes_of_runs_open() {
    let project = unpacked(SECOND);
    for place in ["--store store", "--cache cache"] {
        let history = frit(&project, &project.here, &format!("history --csv {place}")).ok();
        for row in [",loop,,time,42,", ",xfail,", ",size,90,"] {
            assert!(history.stdout.contains(row), "{row}: {history}");
        }
    }
    // A store files runs under the path of the project, which has moved.
    let runs = project.path("store/v1/runs");
    let old = runs.read_dir().unwrap().next().unwrap().unwrap().path();
    let new = Sha256::digest(project.dir().as_os_str().as_encoded_bytes());
    std::fs::rename(old, runs.join(data_encoding::HEXLOWER.encode(&new))).unwrap();
    for from in ["--run-id 7 --cache cache", "--from outcomes.json", "--store store"] {
        let report =
            frit(&project, &project.machine("new"), &format!("report checks --json {from}"));
        assert_eq!(report.ok().step("checks")["tests"]["xfail"], 1, "{from}");
    }
}

#[test]
fn a_channel_a_diff_and_a_delta_open() {
    let project = unpacked(SECOND);
    let frit = |machine: &str, words: &str| {
        frit(&project, &project.machine(machine), &format!("{words} --cache cache --no-build *"))
            .ok()
    };
    assert!(frit("first", "diff change").stdout.contains("-10.00%"));
    for last in ["1", "2"] {
        frit("first", &format!("build large --set last={last}"));
        assert!(project.read("frit-out/large/file").ends_with(&format!("\n300\n{last}\n")));
    }
    project.write("frit.toml", project.read("frit.toml").replace("echo greeting", "exit 1"));
    frit("second", "build greeting --channel nightly@1 --out published");
    assert_eq!(project.read("published/text"), "hello, vendored\n");
}

#[test]
fn a_working_set_opens() {
    let project = unpacked(SECOND);
    project
        .write("frit.toml", project.read("frit.toml").replace("path = \"sh\"", "path = \"../sh\""));
    project.write("src/word", "again\n");
    frit(&project, &project.here, "build compiled --cache cache").ok();
    assert_eq!(project.read("frit-out/compiled/seen"), "hello\nagain\n");
}

#[test]
fn a_list_of_copied_files_opens() {
    let project = unpacked(SECOND);
    let other = "[project]\nformat = 2\n[source.greeting]\npath = 'src'";
    project.write("frit.toml", other);
    project.frit(&["build", "greeting"]).ok();
    assert_eq!(project.read("frit-out/greeting/word"), "hello\n");
    assert!(!project.path("frit-out/greeting/link").is_symlink(), "the old copy was not known");
}
