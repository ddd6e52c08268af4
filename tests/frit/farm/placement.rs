//! Which worker gets a step, and what happens when none suits.

use std::fs;

use super::lab::Lab;
use crate::emulation::arm64_program;
use crate::harness::{files_under, tool};

const RECIPE: &str = r#"
[axes]
compiler = ["dxc", "glslang"]
suite = ["0", "1", "2", "3"]

[axes.vendor]
amd = { devices = [] }
nvidia = { devices = ["soft"] }

[source.program]
path = "program"

[build.toolchain]
matrix = ["compiler"]
requires = ["builder"]
root = ["sh"]
cores = "all"
env = { NAME = "${{ compiler }}" }
run = 'echo "$NAME" > /out/name; head -c 3000000 /dev/urandom > /out/bulk'

[test.shaders]
matrix = ["compiler", "vendor", "suite"]
requires = ["gpu-${{ vendor }}-card"]
devices = "${{ vendor.devices }}"
root = ["sh", "toolchain"]
env = { SUITE = "${{ suite }}" }
results = "report.tap"
run = 'printf "1..1\nok 1 %s\n" "$(cat /name)" > /out/report.tap'

[test.arm]
matrix = ["suite"]
system = "aarch64-linux"
root = ["sh", "program"]
inputs = { all = "toolchain:compiler=*/name" }
env = { SUITE = "${{ suite }}" }
run = "/greet; cat /in/all/dxc /in/all/glslang"

[test.late]
requires = ["intel"]
host = ["cpu"]
root = ["sh"]
inputs = { name = "toolchain:compiler=dxc/name" }
run = "cat /in/name"
"#;

/// Gives the machine `nvidia` its device, and returns the path of the driver.
fn install_driver(lab: &Lab) -> String {
    let driver = lab.project.outside("driver");
    fs::write(&driver, "1.0").unwrap();
    let device = format!("[devices.soft]\nfiles = {{ '/driver' = '{driver}' }}");
    lab.project.machine("nvidia").settings(&device);
    driver
}

#[test]
fn each_step_goes_to_a_worker_that_suits_and_each_toolchain_is_built_once() {
    tool("qemu-aarch64-static");
    let lab = Lab::new(RECIPE, &["builder", "amd", "nvidia", "arm"]);
    lab.project.write("program/greet", arm64_program());
    lab.project.chmod("program/greet", 0o755);
    install_driver(&lab);
    let workers = [
        lab.worker("builder", &["--label", "builder"]),
        lab.worker("amd", &["--label", "gpu-amd-card"]),
        lab.worker("nvidia", &["--label", "gpu-nvidia-card"]),
        lab.worker("arm", &["--emulate"]),
    ];
    let ran = lab.json(&["test", "shaders", "arm", "--emulate"]).ok();
    assert_eq!(ran.ran().len(), 22, "{ran}");
    for (label, step) in ran.steps() {
        let host = match step["name"].as_str().unwrap() {
            "toolchain" => "builder",
            "shaders" => step["cell"]["vendor"].as_str().unwrap(),
            "arm" => "arm",
            _ => "here",
        };
        assert_eq!(step["host"], host, "for {label}");
    }
    assert_eq!(ran.step("shaders:compiler=dxc,suite=0,vendor=amd")["tests"]["passed"], 1);
    let builds = workers.each_ref().map(|worker| worker.stderr().matches("took toolchain").count());
    assert_eq!(builds, [2, 0, 0, 0]);
    assert!(ran.document()["bytes_down"].as_u64().unwrap() < 1_000_000, "{ran}");
    assert_eq!(lab.log("arm:suite=0"), "arm\ndxc\nglslang\n");
    assert_eq!(lab.status()["workers"].as_array().unwrap().len(), 4);

    let native = lab.json(&["test", "arm:suite=0", "--farm-wait=0s"]);
    native.exits(3).has("arm:suite=0", "unplaced").says("needs aarch64-linux, which no worker has");
}

#[test]
fn a_workers_driver_is_in_the_key() {
    let lab = Lab::new(RECIPE, &["nvidia"]);
    let driver = install_driver(&lab);
    let _worker = lab.worker("nvidia", &["--label", "builder", "--label", "gpu-nvidia-card"]);
    let cell = "shaders:compiler=dxc,suite=0,vendor=nvidia";
    lab.json(&["test", cell]).ok().has(cell, "ran");
    let before = lab.json(&["test", cell]).ok().has(cell, "fetched");
    fs::write(driver, "2.0").unwrap();
    let after = lab.json(&["test", cell]).ok();
    assert_eq!(after.ran(), [cell]);
    assert_ne!(before.field(cell, "key"), after.field(cell, "key"));
}

/// The toolchain's files are gone from the cache by then, so the builder must also make them anew.
#[test]
fn a_missing_worker_is_named_and_awaited() {
    let lab = Lab::new(RECIPE, &["builder", "intel"]);
    let _builder = lab.worker("builder", &["--label", "builder", "--label", "gpu-amd-card"]);
    lab.json(&["test", "shaders:compiler=dxc,suite=0,vendor=amd"]).ok();

    let unplaced = lab.json(&["test", "late", "--farm-wait=0s"]).exits(3).has("late", "unplaced");
    assert_eq!(unplaced.steps().len(), 1, "its inputs were resolved: {unplaced}");
    lab.json(&["test", "late", "--farm-wait=1s"]).exits(3).says("no worker has intel");
    let client = lab.start(&lab.project.here, &["test", "late", "--farm-wait=2m"]);
    client.await_saying("no worker has intel, which `late` needs");
    let blobs = files_under(lab.project.outside("cache/v1/blobs").as_ref());
    blobs.iter().for_each(|blob| fs::remove_file(blob).unwrap());
    let worker = lab.worker("intel", &["--label", "intel", "--max-size", "1KiB"]);
    let ran = client.finish().ok().has("late", "ran").has("toolchain:compiler=dxc", "ran");
    assert_eq!(ran.field("late", "host"), "intel");

    worker.stop();
    let left = lab.project.machine("intel").json(&["gc", "--all", "--dry-run"]).ok().document();
    assert!(left["bytes_freed"].as_u64().unwrap() <= 1024, "{left}");
}
