//! Other engines, each imitated by a proxy before BuildGrid that reads the shipped configuration.

use std::fs;
use std::process::Command;

use super::lab::Lab;
use super::process::Process;
use crate::harness::{FRIT, Ran, tool, wait_until};

const TOP: &str = env!("CARGO_MANIFEST_DIR");

const RECIPE: &str = r#"
[build.compiler]
root = ["sh"]
run = "echo code > /out/code"

[test.draw]
root = ["sh", "compiler"]
requires = ["gpu-amd"]
devices = ["amd"]
run = "cat /code"

[test.elsewhere]
root = ["sh"]
requires = ["gpu-intel"]
run = "true"

[build.slow]
root = ["sh"]
run = "sleep 100"
"#;

struct Imitation {
    proxy: Process,
    origin: String,
    lab: Lab,
}

impl Imitation {
    /// With the workers `builder` and `amd`, which have no variable of frit's.
    fn of(engine: &str) -> Self {
        let mut lab = Lab::new(RECIPE, &["builder", "amd"]);
        let shipped = fs::read_to_string(format!("{TOP}/packaging/engines/config.toml")).unwrap();
        for name in ["builder", "amd"] {
            let machine = lab.project.machine(name);
            let own =
                shipped.replace("/var/lib/frit-worker/store", machine.store().to_str().unwrap());
            let own = own.replace("https://cache.example", &lab.cache);
            machine.settings(&match name {
                "amd" => {
                    own.replace("labels = []", "labels = ['gpu-amd']")
                        + "[devices.amd]\nnodes = ['/dev/null']"
                }
                _ => own,
            });
        }
        fs::create_dir(lab.project.outside("machines/bin")).unwrap();
        std::os::unix::fs::symlink(FRIT, lab.project.outside("machines/bin/frit")).unwrap();

        let mut command = Command::new(tool("buildgrid-python"));
        command.arg(format!("{TOP}/tests/fixtures/engines.py"));
        let proxy = command.args([engine, &lab.farm, &lab.project.outside("machines")]);
        let mut proxy = Process::start(&lab.project, proxy);
        wait_until("the proxy listens", || proxy.has_ended() || proxy.stdout().ends_with('\n'));
        let address = format!("127.0.0.1:{}", proxy.stdout().trim());
        lab.farm = format!("{engine}+grpc://{address}/{}", lab.farm.rsplit('/').next().unwrap());
        Self { proxy, origin: format!("http://{address}"), lab }
    }

    fn json(&self, arguments: &[&str]) -> Ran {
        let mut command =
            self.lab.command(&self.lab.project.here, &[&["--json"], arguments].concat());
        command.env("FRIT_TOKENS", format!("{}=secret", self.origin));
        let mut frit = Process::start(&self.lab.project, &mut command);
        wait_until("it ends", || frit.has_ended() || self.proxy.stderr().contains("Traceback"));
        assert!(frit.has_ended(), "the proxy has crashed");
        frit.finish()
    }

    /// What holds for every engine.
    fn runs_the_pipeline(self) -> Self {
        let ran = self.json(&["test", "draw"]).ok();
        assert_eq!([ran.field("compiler", "host"), ran.field("draw", "host")], ["builder", "amd"]);
        assert_eq!(
            Vec::from_iter(self.proxy.stdout().lines().skip(1)),
            ["builder 86400", "amd 86400"]
        );
        let status = self.json(&["farm", "status"]).ok().says("does not list its steps");
        assert_eq!(status.document()["lists_queue"], false);
        self.json(&["build", "slow", "--farm-timeout=25h"]).exits(3).says("--farm-timeout");
        self
    }
}

#[test]
fn buildbarn_matches_exactly_and_leaves_retries_to_the_client() {
    let farm = Imitation::of("buildbarn").runs_the_pipeline();
    let faults = farm.lab.project.outside("machines/faults");
    fs::write(&faults, "lost").unwrap();
    farm.json(&["test", "draw", "--rerun"]).ok().says("goes again: Worker disappeared");
    fs::write(&faults, "lost ".repeat(6)).unwrap();
    farm.json(&["test", "draw", "--rerun"]).exits(3).says("the farm gave it up");

    let ran = farm.json(&["test", "draw", "elsewhere", "--farm-wait=0s"]).exits(3);
    ran.has("elsewhere", "unplaced").says("gpu-intel");
    farm.json(&["worker"]).exits(2).says("takes no `frit worker`");
    farm.json(&["farm", "log", "draw"]).exits(2).says("give `-v`");
}

#[test]
fn buildfarm_ends_an_action_at_the_timeout_that_frit_sends() {
    let farm = Imitation::of("buildfarm").runs_the_pipeline();
    farm.json(&["build", "slow", "--farm-timeout=1s"]).exits(3).says("--farm-timeout");
}

#[test]
fn nativelink_gets_a_property_for_each_label() {
    let mut farm = Imitation::of("nativelink").runs_the_pipeline();
    farm.json(&["test", "elsewhere"]).exits(3).says("Unknown platform property 'label-gpu-intel'");
    farm.lab.farm = farm.lab.farm.replace("nativelink+", "");
    let as_buildgrid = farm.json(&["test", "draw", "--rerun", "--farm-wait=forever"]);
    as_buildgrid.exits(3).says("Unknown platform property 'label'");
    // It also lacks the call that lists operations, whatever the URL calls it.
    farm.json(&["farm", "status"]).ok().says("does not list its steps");
}

#[test]
fn buildbuddy_gets_a_pool_and_its_own_header() {
    let mut farm = Imitation::of("buildbuddy").runs_the_pipeline();
    farm.json(&["test", "elsewhere", "--farm-wait=1s"]).exits(3).has("elsewhere", "unplaced");
    farm.lab.farm = farm.lab.farm.replace("buildbuddy+", "");
    farm.json(&["test", "draw"]).exits(3).says("authentication");
    farm.lab.farm = format!("buildbuddies+{}", farm.lab.farm);
    farm.json(&["test", "draw"]).exits(2).says("write one of buildgrid, buildbarn");
}
