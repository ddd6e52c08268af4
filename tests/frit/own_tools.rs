//! `--with` and `--mount` of `frit run` and `frit shell`, and what they show of the processors.

use std::os::unix::fs::MetadataExt;

use crate::harness::{Project, Ran, files_under};

const RECIPE: &str = r#"
[axes]
size = ["small", "large"]

[build.library]
root = ["sh"]
run = "echo from the runtime > /out/library"

[build.tool]
matrix = ["size"]
root = ["sh"]
runtime = ["library"]
run = "echo tool > /out/tool; echo tool > /out/shared"

[build.broken]
root = ["sh"]
run = "exit 1"

[build.program]
root = ["sh"]
run = "echo program > /out/shared; mkdir /out/build; cp /bin/busybox /out/build/echo"
"#;

fn enter(project: &Project, command: &str, flags: &[&str], script: &str) -> Ran {
    project.frit(&[&[command, "program"], flags, &["--", "sh", "-c", script]].concat())
}

#[test]
fn with_adds_an_output_and_its_runtime_beneath_the_program() {
    let project = Project::new(RECIPE);
    let (flags, script) = (["--with", "tool:size=small"], "cat /tool /library /shared");
    let stdout = |command| enter(&project, command, &flags, script).ok().stdout;
    assert_eq!(stdout("run"), "tool\nfrom the runtime\nprogram\n");
    assert_eq!(stdout("shell"), "tool\nfrom the runtime\ntool\n");
    enter(&project, "run", &[], "test ! -e /tool").ok();
    assert_eq!(project.frit(&["run", "program/build/echo", "hidden"]).ok().stdout, "hidden\n");
}

#[test]
fn a_wrong_with_stops_the_command() {
    let project = Project::new(RECIPE);
    for command in ["run", "shell"] {
        enter(&project, command, &["--with", "tol"], "true").exits(2).says("`tool`");
        enter(&project, command, &["--with", "tool"], "true").exits(2).says("has 2 cells");
    }
    project.json(&["plan", "program"]).ok().has("program", "pending");
    let ran = enter(&project, "run", &["--with", "broken"], "echo entered").exits(1);
    assert_eq!(ran.stdout, "");
}

#[test]
fn a_mounted_folder_is_writable_and_its_new_files_are_its_owners() {
    let project = Project::new(RECIPE);
    project.write("my work/scratch.c", "scratch\n");
    project.chmod("my work/scratch.c", 0o600);
    let folder = project.path("my work").canonicalize().unwrap();
    let same = format!("'{}'", folder.display());
    let places = [
        ("run", "my work", &*same),
        ("shell", "my work", &*same),
        ("run", "my work:/deep/in/the/root", "/deep/in/the/root"),
        ("shell", "my work/:/in/mine", "/in/mine"),
        ("shell", "my work:/build", "/build"),
    ];
    for (index, (command, mount, inside)) in places.into_iter().enumerate() {
        let script = format!("cd {inside} && cat scratch.c > made{index} && : > /tmp/other");
        enter(&project, command, &["--mount", mount], &script).ok();
        assert_eq!(project.read(&format!("my work/made{index}")), "scratch\n");
    }
    let owner = |path: &std::path::Path| path.metadata().map(|it| (it.uid(), it.gid())).unwrap();
    assert!(files_under(&folder).iter().all(|file| owner(file) == owner(&folder)));

    let arguments = ["run", "program", "--mount", "..:/work", "--", "sh", "-c", "pwd"];
    let mut from_inside = project.command(&arguments);
    assert_eq!(
        Ran::from(from_inside.current_dir(&folder).output().unwrap()).ok().stdout,
        "/work/my work\n"
    );
}

#[test]
fn a_wrong_mount_is_refused_before_anything_is_built() {
    let project = Project::new(RECIPE);
    project.write("work/file", "");
    for (mount, message) in [
        ("absent", "cannot use the folder `absent`"),
        (":/work", "cannot use the folder ``"),
        ("work:relative", "PATH starts with /"),
        ("work/file", "is not a folder"),
        ("work:/", "needs / for itself"),
        ("work:/proc/x", "needs /proc/x for itself"),
        ("work:/a/../proc", "--mount work:/a/../proc"),
    ] {
        enter(&project, "run", &["--mount", mount], "true").exits(2).says(message);
    }
    let twice = ["--mount", "work:/a", "--mount", "work:/a/b"];
    enter(&project, "shell", &twice, "true").exits(2).says("overlaps the mount at /a");
    assert!(!project.path("absent").exists());
    project.json(&["plan", "program"]).ok().has("program", "pending");
}

#[test]
fn only_benches_and_the_users_programs_see_the_processors() {
    let look = "test -e $SYSFS_PATH/devices/system/cpu/online && test -e /sys/bus/event_source/devices/software/type && ! mkdir /sys/x";
    let metric = r#"echo '{"name": "a", "metric": "time", "value": 1}' > /out/metrics.jsonl"#;
    let project = Project::new(&format!(
        "{RECIPE}[bench.look]\nroot = ['sh']\nrun = '''{look} && {metric}'''\n[test.blind]\nroot = ['sh']\nrun = 'test -z \"$(ls /sys)\"'"
    ));
    enter(&project, "run", &[], look).ok();
    enter(&project, "shell", &[], look).ok();
    project.frit(&["bench"]).ok();
    project.frit(&["test"]).ok();
}

#[test]
fn a_copy_of_a_dynamic_program_names_the_command_that_starts_it() {
    let project = Project::new(&format!(
        "{RECIPE}[source.host]\npath = 'host'\n[build.dynamic]\nmatrix = ['size']\nroot = ['sh']\ninputs = {{ host = 'host' }}\nrun = 'cp -r /in/host /out/bin'"
    ));
    project.write("host/ls", std::fs::read(crate::harness::tool("ls")).unwrap());
    project.chmod("host/ls", 0o755);
    project
        .frit(&["build", "dynamic:size=small"])
        .ok()
        .says("frit run 'dynamic:size=small/bin/ls'");
    for quiet in ["dynamic:size=small", "program"] {
        assert!(!project.frit(&["build", quiet]).ok().stderr.contains("frit run"));
    }
}
