//! The grid at the end of a run, its Markdown and JUnit forms, and the merger of several CI jobs.

use crate::harness::{Project, Ran};

const MATRIX: &str = r#"
[axes]
compiler = ["dxc", "glslang"]

[axes.driver]
lavapipe = { labels = [] }
swiftshader = { labels = [] }
nvidia = { labels = ["gpu-nvidia"] }

[build.compiler]
matrix = ["compiler"]
root = ["sh"]
env = { NAME = "${{ compiler }}" }
run = "echo $NAME > /out/name"

[test.shaders]
matrix = ["compiler", "driver"]
root = ["sh", "compiler"]
requires = "${{ driver.labels }}"
env = { DRIVER = "${{ driver }}" }
results = "tap"
xfail = [{ tests = "int64*", when = { driver = "swiftshader" }, reason = "no 64-bit types" }]
run = '''
case $DRIVER in swiftshader) int64="not ok";; *) int64=ok;; esac
case $(cat /name)-$DRIVER in glslang-swiftshader) wave="not ok";; *) wave=ok;; esac
echo the log of $DRIVER
printf '1..2\n%s 1 - int64.test\n%s 2 - wave/<sum>|.test\n' "$int64" "$wave" > /out/tap
'''
"#;

const GRID: &str = "
shaders     lavapipe   swiftshader         nvidia
  dxc       2 passed   1 passed, 1 xfail   needs gpu-nvidia
  glslang   2 passed   1 FAILED, 1 xfail   needs gpu-nvidia

FAILED shaders:compiler=glslang,driver=swiftshader  wave/<sum>|.test
";

#[test]
fn a_run_ends_with_the_grid() {
    let ran = Project::new(MATRIX).frit(&["test"]).exits(1).says(GRID);
    let ran = ran.says("  frit log shaders:compiler=glslang,driver=swiftshader\n");
    assert!(
        ran.stderr.lines().last().unwrap().starts_with("6 ran, 1 failed, 2 unplaced, "),
        "{ran}"
    );
    assert_eq!(ran.stdout, "");
}

#[test]
fn a_grid_that_is_too_wide_is_turned() {
    let drivers: Vec<String> = (0..20).map(|n| format!("driver-{n:02}")).collect();
    let axes = format!("[axes]\ncompiler = ['dxc']\ndriver = {drivers:?}\n");
    let project = Project::new(
        &(axes + "[test.draw]\nmatrix = ['compiler', 'driver']\nroot = ['sh']\nrun = 'true'"),
    );
    project
        .frit(&["test"])
        .ok()
        .says("draw          dxc\n  driver-00   passed\n  driver-01   passed\n");
}

#[test]
fn a_run_says_how_much_building_the_cache_saved() {
    let project = Project::new("[build.slow]\nroot = ['sh']\nrun = 'sleep 1'");
    assert!(!project.frit(&["build"]).ok().stderr.contains("saved"));
    project.frit(&["build"]).ok().says("; the cache saved ");
}

#[test]
fn markdown_goes_to_a_file_and_to_the_job_summary() {
    let project = Project::new(MATRIX);
    project.write("summary.md", "an earlier step\n");
    let mut command = project.command(&["test", "--markdown", "new/grid.md"]);
    Ran::from(command.env("GITHUB_STEP_SUMMARY", project.path("summary.md")).output().unwrap())
        .exits(1);
    let markdown = project.read("new/grid.md");
    assert!(
        markdown.starts_with(
            "| shaders | lavapipe | swiftshader | nvidia |\n| --- | --- | --- | --- |\n"
        ),
        "{markdown}"
    );
    assert!(
        markdown.contains("| glslang | 2 passed | **1 FAILED, 1 xfail** | needs gpu-nvidia |\n"),
        "{markdown}"
    );
    assert!(markdown.contains("- wave/&lt;sum&gt;\\|.test\n"), "{markdown}");
    assert_eq!(project.read("summary.md"), format!("an earlier step\n{markdown}\n"));
}

#[test]
fn a_broken_compiler_skips_its_cells_alone_and_junit_says_so() {
    let project = Project::new(&MATRIX.replace("echo $NAME >", "test $NAME = dxc; echo $NAME >"));
    project
        .frit(&["test", "--junit", "junit.xml"])
        .exits(1)
        .says("  dxc       2 passed")
        .says("  glslang   skipped    skipped");
    let junit = project.read("junit.xml");
    assert_eq!(junit.matches("<error").count(), 1, "{junit}");
    assert!(junit.contains("compiler:compiler=glslang"), "{junit}");
}

#[test]
fn the_jobs_of_a_run_merge_and_a_silent_one_is_named() {
    let project = Project::new(MATRIX);
    let cache = project.outside("cache");
    let (soft, hard, last) =
        (project.machine("soft"), project.machine("hard"), project.machine("last"));
    let (soft_key, hard_key) = (soft.key(), hard.key());
    let shared = ["--cache", &cache, "--run-id", "run/17"];
    let report = |more: &[&str]| {
        last.frit(
            &[&["report", "--trust", &soft_key, "--trust", &hard_key], &shared[..], more].concat(),
        )
    };

    soft.frit(&[&["test", "shaders:driver=lavapipe"], &shared[..]].concat()).ok();
    soft.frit(&[&["test", "shaders:driver=swiftshader"], &shared[..]].concat()).exits(1);
    let ran = report(&["--json", "--junit", "junit.xml"])
        .exits(1)
        .says("no job reported shaders:compiler=dxc,driver=nvidia");
    ran.has("shaders:compiler=dxc,driver=nvidia", "missing").says("| the log of swiftshader");
    assert_eq!(project.read("junit.xml").matches("<testsuite ").count(), 6);
    report(&["shaders:driver=lavapipe"]).exits(1).says("1 FAILED");

    hard.frit(&[&["test", "shaders:driver=nvidia", "--label", "gpu-nvidia"], &shared[..]].concat())
        .ok();
    // A later job that could not run these cells takes nothing away.
    soft.frit(&[&["test", "shaders:compiler=dxc"], &shared[..]].concat()).ok();
    let ran = report(&["--json"]).exits(1).says(&GRID.replace("needs gpu-nvidia", "2 passed"));
    assert_eq!(ran.field("shaders:compiler=dxc,driver=nvidia", "host"), "hard");

    last.frit(&[&["report"], &shared[..]].concat()).exits(1).says("no trusted job has reported");
}

#[test]
fn a_run_id_needs_a_cache_and_a_key_before_anything_runs() {
    let project = Project::new(MATRIX);
    project.frit(&["test", "--run-id", "1"]).exits(2).says("cache");
    project
        .frit(&["test", "--run-id", "1", "--cache", &project.outside("cache")])
        .exits(2)
        .says("frit key");
    project.json(&["plan"]).ok().has("compiler:compiler=dxc", "pending");
}
