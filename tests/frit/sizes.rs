//! Very large files and very many files, on their way through a build, a cache and another store.

use std::path::Path;

use crate::harness::{Project, files_under};
use crate::limits::within;

/// Far less than the data: whatever held all of it would pass this many times over.
const MOST_MIB: u64 = 512;

/// Builds and pushes on one machine, and checks on another. Returns the number of files in the cache.
fn travels(make: &str, check: &str) -> usize {
    let project = Project::new(&format!(
        "[build.data]\nroot = ['sh']\nrun = 'cd /out; {make}'\n[test.made]\nroot = ['sh']\ninputs = {{ data = 'data' }}\nrun = 'cd /in/data; {check}'"
    ));
    let (cache, key) = (project.outside("cache"), project.here.key());
    within(MOST_MIB, project.command(&["test", "--cache", &cache, "--push"])).ok();
    let arguments = ["test", "--rerun", "--no-build", "data", "--cache", &cache, "--trust", &key];
    within(MOST_MIB, project.machine("runner").command(&arguments)).ok();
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
