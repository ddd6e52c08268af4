//! Devices: what is passed in, what goes into the key, and who holds one.

use std::fs;

use crate::harness::{Machine, Project, Ran, tool};

const ON_DEVICE: &str = r#"
[build.shader]
root = ["sh"]
run = "echo code > /out/code"

[test.draw]
root = ["sh", "shader"]
devices = ["soft"]
run = 'cat "$DRIVER"/version /firmware'
"#;

fn install_driver(project: &Project, machine: &Machine, more: &str) -> String {
    let driver = project.outside("driver");
    fs::create_dir_all(&driver).unwrap();
    fs::write(format!("{driver}/version"), "1.0\n").unwrap();
    fs::write(project.outside("firmware"), "blob\n").unwrap();
    machine.settings(&format!(
        "[devices.soft]\nfiles = {{ '/opt/driver' = '{driver}', '/firmware' = '{}' }}\nenv = {{ DRIVER = '/opt/driver' }}\n{more}",
        project.outside("firmware")
    ));
    driver
}

#[test]
fn a_new_driver_runs_its_tests_again_and_no_build() {
    let project = Project::new(ON_DEVICE);
    let probed = project.outside("probed");
    fs::write(&probed, "card A").unwrap();
    let driver = install_driver(&project, &project.here, &format!("probe = ['cat', '{probed}']"));
    assert_eq!(project.json(&["test"]).ok().ran(), ["draw", "shader"]);
    assert_eq!(project.frit(&["log", "draw"]).ok().stdout, "1.0\nblob\n");
    project.json(&["test"]).ok().has("draw", "cached");
    for (path, text) in
        [(format!("{driver}/version"), "2.0\n"), (format!("{driver}/more"), ""), (probed, "card B")]
    {
        fs::write(&path, text).unwrap();
        assert_eq!(project.json(&["test"]).ok().ran(), ["draw"], "after a change of {path}");
    }
}

#[test]
fn a_device_that_is_not_offered_is_unplaced_and_one_that_fails_its_probe_exits_3() {
    let project = Project::new(&format!("{ON_DEVICE}[test.plain]\nroot = ['sh']\nrun = 'true'"));
    assert_eq!(
        project.json(&["test"]).ok().has("draw", "unplaced").says("needs device soft").ran(),
        ["plain"]
    );
    install_driver(
        &project,
        &project.here,
        "probe = ['sh', '-c', 'echo the card fell off the bus >&2; exit 1']",
    );
    project.json(&["test"]).exits(3).says("`soft` failed its probe").says("fell off the bus");
    install_driver(&project, &project.here, "nodes = ['/dev/no-such-card']");
    project.frit(&["test"]).exits(3).says("/dev/no-such-card");
}

#[test]
fn a_driver_that_changes_under_a_test_leaves_no_record() {
    let project = Project::new(
        "[test.draw]\nroot = ['sh']\ndevices = ['soft']\nrun = 'until grep -q 2 /firmware; do sleep 0.05; done'",
    );
    let probed = project.outside("probed");
    install_driver(&project, &project.here, &format!("probe = ['touch', '{probed}']"));
    let test = project.command(&["test"]).spawn().unwrap();
    crate::harness::wait_until("the device is probed", || fs::exists(&probed).unwrap());
    fs::write(project.outside("firmware"), "2\n").unwrap();
    Ran::from(test.wait_with_output().unwrap()).exits(3).says("changed after it was probed");
    fs::write(project.outside("firmware"), "blob\n").unwrap();
    project.json(&["plan"]).ok().has("draw", "pending");
}

#[test]
fn a_device_is_held_by_one_step_at_a_time_across_processes() {
    let project = Project::new(
        "[axes]\nn = ['1', '2']\n[test.draw]\nmatrix = ['n']\nroot = ['sh']\ndevices = ['soft']\nenv = { N = '${{ n }}' }\n\
         run = 'cut -d\" \" -f1 /proc/uptime; sleep 0.3; cut -d\" \" -f1 /proc/uptime'",
    );
    let machines = [project.machine("one"), project.machine("two")];
    machines
        .iter()
        .for_each(|machine| drop(install_driver(&project, machine, "nodes = ['/dev/null']")));
    let start = |machine: &Machine| {
        machine.command(&["test", "-j2"]).env("FRIT_LOCK_DIR", &project.here.home).spawn().unwrap()
    };
    for child in machines.each_ref().map(start) {
        Ran::from(child.wait_with_output().unwrap()).ok();
    }
    let logs = machines.map(|machine| machine.frit(&["log", "draw"]).ok().stdout).concat();
    let times: Vec<f64> = logs.lines().map(|line| line.parse().unwrap()).collect();
    let mut spans: Vec<&[f64]> = times.chunks(2).collect();
    spans.sort_by(|a, b| a[0].total_cmp(&b[0]));
    assert_eq!(spans.len(), 4);
    assert!(spans.concat().is_sorted(), "{spans:?}");
}

/// The host's own lavapipe, with the libraries that it loads, as NVIDIA's driver would come.
#[test]
fn a_profile_passes_the_hosts_software_driver_in() {
    let project = Project::new(
        "[test.vulkan]\nroot = ['sh']\ndevices = ['lavapipe']\nrun = '/host/vulkaninfo --summary'",
    );
    let vulkaninfo = tool("vulkaninfo").canonicalize().unwrap();
    let prefix = vulkaninfo.parent().unwrap().parent().unwrap();
    let find = |name: &str| {
        let folders = [
            prefix.join("lib"),
            prefix.join(format!("lib/{}-linux-gnu", std::env::consts::ARCH)),
            prefix.join("lib64"),
        ];
        let found = folders.into_iter().map(|folder| folder.join(name)).find(|path| path.exists());
        found.unwrap_or_else(|| panic!("{name} is not beside vulkaninfo; scripts/test installs it"))
    };
    let (driver, loader) = (find("libvulkan_lvp.so"), find("libvulkan.so.1"));
    let mut files = std::collections::BTreeMap::new();
    for program in [&vulkaninfo, &driver, &loader] {
        let listed = std::process::Command::new(tool("ldd")).arg(program).output().unwrap().stdout;
        for line in String::from_utf8(listed).unwrap().lines() {
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                [name, "=>", path, _] if !name.starts_with('/') => {
                    files.insert(format!("/host/{name}"), path.to_owned())
                }
                [path, ..] if path.starts_with('/') => {
                    files.insert(path.to_owned(), path.to_owned())
                }
                _ => None,
            };
        }
    }
    let manifest = project.outside("icd.json");
    fs::write(&manifest, r#"{"file_format_version": "1.0.0", "ICD": {"library_path": "/host/driver.so", "api_version": "1.3.0"}}"#).unwrap();
    for (place, path) in [
        ("vulkaninfo", vulkaninfo),
        ("driver.so", driver),
        ("libvulkan.so.1", loader),
        ("icd.json", manifest.into()),
    ] {
        files.insert(format!("/host/{place}"), path.display().to_string());
    }
    let files: String =
        files.iter().map(|(place, path)| format!("'{place}' = '{path}'\n")).collect();
    let env = "env = { LD_LIBRARY_PATH = '/host', VK_DRIVER_FILES = '/host/icd.json' }";
    project.here.settings(&format!("[devices.lavapipe]\n{env}\n[devices.lavapipe.files]\n{files}"));
    project.frit(&["test"]).ok();
    let log = project.frit(&["log", "vulkan"]).ok();
    assert!(log.stdout.contains("llvmpipe"), "{log}");
}

#[test]
fn doctor_probes_each_device_and_names_the_remedy() {
    let project = Project::new("");
    install_driver(&project, &project.here, "[devices.gone]\ncard = '0000:ff:1f.7'");
    let report = project.json(&["doctor", "--label", "gpu-qualcomm"]).ok().document();
    let check = |name: &str| {
        let mut checks = report["checks"].as_array().unwrap().iter();
        checks.find(|check| check["name"] == name).unwrap_or_else(|| panic!("{name}: {report}"))
    };
    assert_eq!(check("device soft")["detail"], "host files: 2");
    assert!(check("device gone")["detail"].as_str().unwrap().contains("no card has the address"));
    assert!(check("device qualcomm")["remedy"].as_str().unwrap().contains("remove the label"));
}
