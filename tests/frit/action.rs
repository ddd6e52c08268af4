//! The scripts of the GitHub action and of a release, run as a runner would run them.

use std::fs;
use std::process::Command;

use crate::harness::{FRIT, Project, Ran, tool};

const TOP: &str = env!("CARGO_MANIFEST_DIR");

struct Runner(Project);

impl Runner {
    /// With a release of this frit, where the action looks for the tag v0.1.0.
    fn new(recipe: &str) -> Self {
        let project = Project::new(recipe);
        // It stands for the program, which is large when it is not optimised.
        project.write("../program", format!("#!/bin/sh\nexec '{FRIT}' \"$@\"\n"));
        let runner = Self(project);
        let mut package = Command::new(format!("{TOP}/scripts/package-release"));
        package.args(["x86_64-linux", &runner.release(), &runner.0.outside("program")]);
        Ran::from(package.env("TAG", "v9.9.9").output().unwrap()).exits(1).says("Cargo.toml says");
        Ran::from(package.env_remove("TAG").output().unwrap()).ok();
        runner.0.write("../path", "");
        runner
    }

    fn release(&self) -> String {
        self.0.outside("team/frit/releases/download/v0.1.0")
    }

    /// Runs one of the action's scripts. `prefix` is a command to run it with.
    fn step(&self, prefix: &[&str], script: &str, inputs: &[(&str, &str)]) -> Ran {
        let project = &self.0;
        let mut command = Command::new(tool("env"));
        command.args(prefix).arg(format!("{TOP}/packaging/action/{script}.sh"));
        let path = format!("{}:{}", project.read("../path").trim(), std::env::var("PATH").unwrap());
        command.current_dir(project.dir()).env_clear().env("PATH", path);
        command.env("HOME", &project.here.home).env("FRIT_LOCK_DIR", &project.here.home);
        command.envs([
            ("RUNNER_OS", "Linux"),
            ("RUNNER_ARCH", "X64"),
            ("FROM", ""),
            ("VERSION", ""),
        ]);
        command.envs([("ACTION_REPOSITORY", "team/frit"), ("ACTION_REF", "v0.1.0")]);
        command.env("GITHUB_SERVER_URL", format!("file://{}", project.outside("")));
        command.env("RUNNER_TEMP", project.outside("")).env("GITHUB_PATH", project.outside("path"));
        command.env("GITHUB_STEP_SUMMARY", project.outside("summary"));
        command.envs(inputs.iter().copied()).output().unwrap().into()
    }
}

#[test]
fn the_action_installs_a_release_and_writes_the_summary() {
    let runner = Runner::new(
        "[vars]\nbranch = ''\n[test.check]\nroot = ['sh']\nenv = { B = '${{ vars.branch }}' }\nrun = 'echo \"$B\"; false'",
    );
    runner.step(&[], "install", &[]).ok();
    runner.step(&[], "prepare", &[("PREPARE", "auto")]).ok();
    runner.step(&[], "run", &[("COMMAND", " \n")]).ok();
    let command = "test\n  --set 'branch=a $(touch made); *'";
    runner.step(&[], "run", &[("COMMAND", command)]).exits(1);
    assert_eq!(
        runner.0.frit(&["log", "check", "--set=branch=a $(touch made); *"]).stdout,
        "a $(touch made); *\n"
    );
    assert!(!runner.0.path("made").exists());
    assert!(runner.0.read("../summary").contains("check"));
    runner.step(&[], "run", &[("COMMAND", "test 'open")]).exits(1).says("unmatched");
}

#[test]
fn the_action_refuses_a_release_that_is_absent_or_damaged() {
    let runner = Runner::new("");
    runner.step(&[], "install", &[("VERSION", "v0.0.1")]).exits(1).says("check the action's");
    runner.step(&[], "install", &[("RUNNER_OS", "macOS")]).exits(1).says("no release for macOS");
    fs::write(format!("{}/frit-x86_64-linux.tar.gz", runner.release()), "cut short").unwrap();
    runner.step(&[], "install", &[("FROM", &runner.release())]).exits(1).says("its checksum");
    assert_eq!(runner.0.read("../path"), "");
}

#[test]
fn a_runner_without_sandboxes_gets_the_remedy_in_its_summary() {
    let runner = Runner::new("");
    runner.step(&[], "install", &[]).ok();
    let forbid = "echo 0 > /proc/sys/user/max_user_namespaces; exec \"$0\"";
    runner
        .step(&["unshare", "-r", "sh", "-c", forbid], "prepare", &[("PREPARE", "false")])
        .exits(3);
    assert!(runner.0.read("../summary").contains("\n             help: "));
}
