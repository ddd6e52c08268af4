//! Very large files and very many files, on their way through a build, a cache and another store.

use std::path::Path;
use std::time::Duration;

use crate::harness::{Machine, Project, Ran, files_under};

/// Far less than the data: whatever held all of it would pass this many times over.
const MOST_MEMORY: u64 = 512 << 20;

fn within_memory(machine: &Machine, arguments: &[&str]) -> Ran {
    let mut child = machine.command(arguments).spawn().unwrap();
    let mut peak = 0;
    while child.try_wait().unwrap().is_none() {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let kib = status.lines().find_map(|line| {
            line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse::<u64>().ok()
        });
        peak = peak.max(kib.unwrap_or(0) << 10);
        std::thread::sleep(Duration::from_millis(20));
    }
    assert!((1..MOST_MEMORY).contains(&peak), "{arguments:?} took {peak} bytes");
    child.wait_with_output().unwrap().into()
}

/// Builds and pushes on one machine, and checks on another. Returns the number of files in the cache.
fn travels(make: &str, check: &str) -> usize {
    let project = Project::new(&format!(
        "[build.data]\nroot = ['sh']\nrun = 'cd /out; {make}'\n[test.made]\nroot = ['sh']\ninputs = {{ data = 'data' }}\nrun = 'cd /in/data; {check}'"
    ));
    let (cache, key) = (project.outside("cache"), project.here.key());
    within_memory(&project.here, &["test", "--cache", &cache, "--push"]).ok();
    let arguments = ["test", "--rerun", "--no-build", "data", "--cache", &cache, "--trust", &key];
    within_memory(&project.machine("runner"), &arguments).ok();
    files_under(Path::new(&cache)).len()
}

#[test]
fn a_file_of_5_gib_takes_little_memory() {
    travels(
        "truncate -s 5368709120 large; echo end >> large",
        "test $(stat -c %s large) = 5368709124; test $(tail -c 4 large) = end",
    );
}

#[test]
fn a_hundred_thousand_files_take_few_requests() {
    let objects = travels(
        "for n in $(seq 100000); do echo $n > $n; done",
        "test $(ls | wc -l) = 100000; test $(cat 777) = 777",
    );
    assert!(objects < 200, "the cache has {objects} objects");
}
