//! `frit report --run-id` loses nothing that went wrong in a job.

use crate::harness::{Project, Ran};

const RECIPE: &str = r#"
[vars]
status = "0"

[axes.device]
cpu = { labels = [] }
gpu = { labels = ["gpu"] }

[test.suite]
root = ["sh"]
env = { STATUS = "${{ vars.status }}" }
run = "echo > /out/file; exit $STATUS"

[test.draw]
matrix = ["device"]
root = ["sh"]
requires = "${{ device.labels }}"
run = "true"
"#;

fn project() -> Project {
    let project = Project::new(RECIPE);
    project.here.key();
    project
}

fn frit(project: &Project, line: &str) -> Ran {
    let shared = ["--run-id", "1", "--cache", &project.outside("cache")];
    project.frit(&Vec::from_iter(line.split(' ').chain(shared)))
}

#[test]
fn an_error_of_a_job_counts_until_that_job_is_run_again() {
    for (job, status, merged) in
        [("test suite --out taken", 2, 1), ("test suite --junit taken/x", 3, 3)]
    {
        let project = project();
        project.write("taken", "");
        frit(&project, job).exits(status);
        frit(&project, "test suite").ok();
        frit(&project, "report suite --junit junit.xml").exits(merged).says("in a job: ");
        assert!(project.read("junit.xml").contains("<error"));
        std::fs::remove_file(project.path("taken")).unwrap();
        frit(&project, job).ok();
        frit(&project, "report suite").ok();
    }
}

#[test]
fn a_job_that_could_not_begin_is_reported() {
    let project = project();
    frit(&project, "test suite").ok();
    frit(&project, "test suite --channel absent").exits(3);
    frit(&project, "report suite").exits(3).says("no cache has it");
}

#[test]
fn a_pass_of_something_else_hides_no_failure() {
    let project = project();
    frit(&project, "test suite --set status=1").exits(1);
    frit(&project, "test suite").ok();
    frit(&project, "report suite").exits(1).says("FAILED suite");
}

#[test]
fn a_job_that_is_mended_replaces_its_failure() {
    let project = project();
    project.recipe(&RECIPE.replace(r#"status = "0""#, r#"status = "1""#));
    frit(&project, "test suite").exits(1);
    project.recipe(RECIPE);
    frit(&project, "test suite").ok();
    frit(&project, "report suite").ok();
}

#[test]
fn a_cell_that_no_job_could_run_is_named() {
    let project = project();
    frit(&project, "test").ok();
    frit(&project, "report --markdown grid.md").ok().says("warning: no host ran 1 cell");
    assert!(project.read("grid.md").contains("no host ran 1 cell"));
    frit(&project, "report --require-all").exits(3);
    frit(&project, "report --since 1d").ok().says("have no effect with --run-id");
}
