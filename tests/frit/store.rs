//! The store across processes, crashes, damage, a full disk and `gc`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Duration;

use crate::harness::{FRIT, Project, Ran, files_under, tool, wait_until};

/// A chain whose last output can be checked: `sum` holds the numbers from 1 to `steps`.
fn chain(steps: usize) -> String {
    let mut recipe =
        "[vars]\nsalt = ''\n[build.s0]\nroot = ['sh']\nrun = 'touch /out/sum'\n".to_owned();
    for n in 1..=steps {
        recipe += &format!(
            "[build.s{n}]\nroot = ['sh']\ninputs = {{ last = 's{}' }}\nenv = {{ SALT = '${{{{ vars.salt }}}}' }}\n\
             run = 'cp /in/last/sum /out; echo {n} >> /out/sum; for i in 1 2 3; do echo $SALT {n} $i > /out/$i; done'\n",
            n - 1
        );
    }
    recipe
}

fn assert_chain(project: &Project, steps: usize) {
    let expected: String = (1..=steps).map(|n| format!("{n}\n")).collect();
    assert_eq!(project.read(&format!("frit-out/s{steps}/sum")), expected);
}

fn stored(project: &Project, text: &str) -> Option<PathBuf> {
    let files = files_under(&project.here.store().join("v1/files"));
    files.into_iter().find(|path| fs::read(path).is_ok_and(|bytes| bytes == text.as_bytes()))
}

fn finish(child: Child) -> Ran {
    child.wait_with_output().unwrap().into()
}

const TEXT: &str = "[vars]\nword = 'one'\n[build.text]\nroot = ['sh']\nenv = { WORD = '${{ vars.word }}' }\nrun = 'echo $WORD > /out/file'\n";

#[test]
fn processes_that_want_one_key_run_it_once() {
    let project = Project::new("[test.slow]\nroot = ['sh']\nrun = 'sleep 0.5'");
    let children: Vec<Child> =
        (0..6).map(|_| project.command(&["test", "--json"]).spawn().unwrap()).collect();
    let ran: usize = children.into_iter().map(|child| finish(child).ok().ran().len()).sum();
    assert_eq!(ran, 1);
}

#[test]
fn a_build_succeeds_while_gc_runs_in_a_loop() {
    let project = Project::new(&chain(30));
    // The second build starts with hits, whose bytes `gc` can take from under it.
    project.frit(&["build", "s15"]).ok();
    let mut build = project.command(&["build", "s30"]).spawn().unwrap();
    while build.try_wait().unwrap().is_none() {
        project.frit(&["gc", "--all"]).ok();
    }
    finish(build).ok();
    assert_chain(&project, 30);
    project.frit(&["verify"]).ok();
}

#[test]
fn gc_does_not_wait_for_a_running_step_nor_take_its_inputs() {
    let project = Project::new(&format!(
        "{TEXT}[build.patient]\nroot = ['sh']\ninputs = {{ text = 'text' }}\ncaches = ['gate']\n\
         run = 'touch /cache/gate/started; until [ -e /cache/gate/open ]; do sleep 0.05; done; cp /in/text/file /out'"
    ));
    let build = project.command(&["build", "patient"]).spawn().unwrap();
    let started = || {
        files_under(&project.here.store().join("v1/areas"))
            .into_iter()
            .find(|path| path.ends_with("started"))
    };
    wait_until("the step has started", || started().is_some());
    project.frit(&["gc", "--all"]).ok();
    fs::write(started().unwrap().with_file_name("open"), "").unwrap();
    finish(build).ok();
    assert_eq!(project.read("frit-out/patient/file"), "one\n");
}

#[test]
fn gc_keeps_the_last_result_of_each_cell() {
    let project = Project::new(TEXT);
    project.frit(&["build"]).ok();
    project.frit(&["build", "--set", "word=two"]).ok();
    project.frit(&["gc", "--dry-run"]).ok().says("would remove 1 results");
    assert!(stored(&project, "one\n").is_some());
    assert_eq!(project.json(&["gc"]).ok().document()["records_removed"], 1);
    assert!(stored(&project, "one\n").is_none());
    project.json(&["build", "--set", "word=two"]).ok().has("text", "cached");
    project.json(&["build"]).ok().has("text", "ran");
}

#[test]
fn gc_goes_by_age_and_down_to_a_size() {
    let big = |name| {
        format!(
            "[build.{name}]\nroot = ['sh']\nrun = 'yes {name} | head -c 10000000 > /out/file'\n"
        )
    };
    let project = Project::new(&(big("old") + &big("new")));
    project.frit(&["build", "old"]).ok();
    project.frit(&["build", "new"]).ok();
    assert_eq!(project.json(&["gc", "--older-than", "1h"]).ok().document()["records_removed"], 0);
    let kept =
        project.json(&["gc", "--max-size", "15MB"]).ok().document()["bytes_kept"].as_u64().unwrap();
    let on_disk: u64 = files_under(&project.here.store().join("v1/files"))
        .iter()
        .map(|path| path.metadata().unwrap().len())
        .sum();
    assert!(on_disk <= kept && kept <= 15_000_000, "{on_disk} on disk, {kept} kept");
    project.json(&["plan"]).ok().has("new", "cached").has("old", "pending");
    project.frit(&["gc", "--older-than", "0s"]).ok();
    assert_eq!(files_under(&project.here.store().join("v1/files")), Vec::<PathBuf>::new());
}

#[test]
fn verify_finds_a_changed_file_and_repair_has_it_made_again() {
    let project = Project::new(TEXT);
    project.frit(&["build"]).ok();
    let path = stored(&project, "one\n").unwrap();
    fs::write(&path, "two\n").unwrap();
    assert!(project.frit(&["verify"]).exits(3).stdout.contains(path.to_str().unwrap()));
    project.frit(&["verify", "--repair"]).ok();
    project.frit(&["verify"]).ok().says("no damage");
    project.json(&["build", "--out", "again"]).ok().has("text", "ran");
    assert_eq!(project.read("again/file"), "one\n");
}

#[test]
fn a_file_that_was_deleted_from_the_store_is_made_again_when_it_is_needed() {
    let project = Project::new(&format!(
        "{TEXT}[build.copy]\nroot = ['sh']\ninputs = {{ text = 'text' }}\nrun = 'cp /in/text/file /out'"
    ));
    project.frit(&["build", "text"]).ok();
    fs::remove_file(stored(&project, "one\n").unwrap()).unwrap();
    assert_eq!(project.json(&["build", "copy"]).ok().ran(), ["copy", "text"]);
    project.frit(&["verify"]).ok();
}

#[test]
fn a_ruined_index_is_named_and_repaired() {
    let project = Project::new(TEXT);
    project.frit(&["build"]).ok();
    fs::write(project.here.store().join("v1/index.sqlite"), [b'x'; 8192]).unwrap();
    project.frit(&["build"]).exits(3).says("frit verify --repair");
    project.frit(&["verify", "--repair"]).ok();
    project.json(&["build"]).ok().has("text", "ran");
}

#[test]
fn a_kill_at_any_moment_leaves_entries_whole_or_absent() {
    let project = Project::new(&chain(12));
    for round in 0..24u64 {
        let salt = format!("salt={}", round / 4);
        let arguments: &[&str] =
            if round % 4 == 3 { &["gc", "--all"] } else { &["build", "s12", "--set", &salt] };
        let mut child = project.command(arguments).spawn().unwrap();
        std::thread::sleep(Duration::from_millis(
            round * 37 % if round % 4 == 3 { 30 } else { 400 },
        ));
        child.kill().unwrap();
        child.wait().unwrap();
        project.frit(&["verify"]).ok();
    }
    project.frit(&["build", "s12", "--set", "salt=5"]).ok();
    assert_chain(&project, 12);
}

/// What was not synced may be empty or old after a power loss: here, all that the build added.
#[test]
fn files_that_lost_their_rows_in_a_power_loss_are_not_believed() {
    let project = Project::new(&chain(3));
    project.frit(&["build", "s1"]).ok();
    let (store, before) = (project.here.store().join("v1"), project.outside("before"));
    let copy = |from: &Path, to: &Path| Command::new("cp").arg("-a").args([from, to]).status();
    assert!(copy(&store, before.as_ref()).unwrap().success());
    project.frit(&["build", "s3"]).ok();
    for file in files_under(&store) {
        let old = Path::new(&before).join(file.strip_prefix(&store).unwrap());
        if file.file_name().unwrap().to_str().unwrap().starts_with("index.sqlite") {
            fs::write(&file, fs::read(old).unwrap_or_default()).unwrap();
        } else if file.starts_with(store.join("files")) && !old.exists() {
            fs::write(&file, vec![0; file.metadata().unwrap().len() as usize]).unwrap();
        }
    }
    for boot in Vec::from_iter(fs::read_dir(store.join("checkouts")).unwrap().flatten()) {
        fs::rename(boot.path(), store.join("checkouts/an-earlier-boot")).unwrap();
    }
    fs::remove_dir_all(project.path("frit-out")).unwrap();
    project.frit(&["verify"]).ok();
    assert_eq!(project.json(&["build", "s3"]).ok().ran(), ["s2", "s3"]);
    assert_chain(&project, 3);
    project.frit(&["verify"]).ok();
}

#[test]
fn a_record_is_written_only_after_its_files_are_synced() {
    let project = Project::new("[source.src]\npath = 'src'");
    project.write("src/file", "bytes");
    let (frit, trace) = (project.command(&[]), project.outside("trace"));
    let mut strace = Command::new(tool("strace"));
    strace.args([
        "-fy",
        "-s",
        "70000",
        "-e",
        "trace=fsync,fdatasync,syncfs,pwrite64",
        "-o",
        &trace,
    ]);
    strace.args([FRIT, "--json", "build", "src"]).current_dir(project.dir()).env_clear();
    strace.envs(frit.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let key = Ran::from(strace.output().unwrap()).ok().field("src", "key");
    let trace = fs::read_to_string(trace).unwrap();
    let (before, _) = trace.split_once(&key).expect("the record is written");
    let digest = crate::origins::sha256(b"bytes");
    let syncs =
        |line: &str| line.contains("syncfs(") || line.contains("sync(") && line.contains(&digest);
    assert!(before.lines().any(syncs));
}

#[test]
fn a_full_disk_is_a_clear_error_and_gc_frees_it() {
    let big = |name| {
        format!("[build.{name}]\nroot = ['sh']\nrun = 'yes {name} | head -c 4000000 > /out/file'\n")
    };
    let project = Project::new(
        &(big("first")
            + &big("second").replace("4000000", "9000000")
            + "[source.data]\npath = 'data'\n"),
    );
    project.write("data/file", vec![7; 3_000_000]);
    let disk = project.outside("disk");
    fs::create_dir(&disk).unwrap();
    let script = r#"
        mount -t tmpfs -o size=16m tmpfs "$FRIT_STORE"
        "$0" build first
        cat /dev/zero > "$FRIT_STORE/filler" || true
        "$0" build data || echo "full: $?"
        "$0" gc --all
        "$0" build second || echo "no room for its output"
        "$0" verify
        "$0" build second --no-build second || echo "no record of it"
        "$0" build data
        "$0" verify"#;
    let mut command = Command::new(tool("unshare"));
    // An ordinary user may mount only in a user namespace, and keeps that right across exec this way.
    if !nix::unistd::geteuid().is_root() {
        command.args(["--map-current-user", "--keep-caps"]);
    }
    command.args(["--mount", "busybox", "sh", "-ec", script, FRIT]).current_dir(project.dir());
    let ran: Ran =
        command.env("HOME", &project.here.home).env("FRIT_STORE", &disk).output().unwrap().into();
    assert_eq!(
        ran.ok().says("frit gc").says("no damage").stdout,
        "full: 3\nno room for its output\nno record of it\n"
    );
}
