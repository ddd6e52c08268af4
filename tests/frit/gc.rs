//! `gc` where it is hardest: on a full disk, through `frit serve`, and in a container.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use crate::cache_servers::{Backend, Cache};
use crate::harness::{FRIT, Project, Ran, files_under, tool};

const DAY: Duration = Duration::from_secs(24 * 3600);

/// Each `v` gives 100 kB that do not compress.
const NOISE: &str = r#"
[vars]
v = "0"

[build.noise]
root = ["sh"]
env = { V = "${{ vars.v }}" }
run = "head -c 100000 /dev/urandom > /out/noise"
"#;

/// Runs `script` with mounts of its own, with frit as `$0` and an empty folder as `$DISK`.
fn with_mounts(project: &Project, script: &str) -> Ran {
    let disk = project.outside("disk");
    fs::create_dir_all(&disk).unwrap();
    let mut command = Command::new(tool("unshare"));
    // An ordinary user may mount only in a user namespace, and keeps that right across exec this way.
    if !nix::unistd::geteuid().is_root() {
        command.args(["--map-current-user", "--keep-caps"]);
    }
    let plain = project.command(&[]);
    command.env_clear().envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.args(["--mount", "busybox", "sh", "-ec", script, FRIT]).current_dir(project.dir());
    command.env("DISK", disk).output().unwrap().into()
}

/// Runs `script` once `$DISK/cache` holds three builds, and the disk has not a byte to spare.
/// `serve OPTIONS` starts a server and sets `$URL`, and `count FOLDER` counts the cache's objects.
fn on_a_full_disk(script: &str) -> Ran {
    let project = Project::new(NOISE);
    project.here.key();
    let start = r#"
        serve() {
            mkfifo url
            "$0" serve "$DISK/cache" --listen 127.0.0.1:0 "$@" > url &
            trap "kill $!" EXIT
            read -r URL < url
        }
        count() { find "$DISK/cache/v1/$1" -type f | wc -l; }
        fill() { cat /dev/zero >> "$DISK/filler" || true; }
        mount -t tmpfs -o size=1m tmpfs "$DISK"
        for v in 1 2 3; do "$0" build --set v=$v --cache "$DISK/cache" --push; done
        fill"#;
    with_mounts(&project, &format!("{start}\n{script}"))
}

#[test]
fn a_folder_on_a_full_disk_is_collected() {
    let ran = on_a_full_disk(
        r#""$0" build --set v=4 --cache "$DISK/cache" --push || echo "push: $?"
        "$0" gc --cache "$DISK/cache" --max-size 250kB
        count blobs
        "$0" build --set v=3 --cache "$DISK/cache" --store ../other --no-build noise
        rm -r "$DISK"/cache/v1/records/*
        fill
        find "$DISK/cache/v1/blobs" -type f | head -n 1 | xargs touch -d 2020-01-01
        "$0" gc --cache "$DISK/cache"
        count blobs"#,
    );
    assert_eq!(ran.ok().says("is full").says("frit gc --cache").stdout, "push: 3\n2\n0\n");
}

#[test]
fn a_server_with_a_full_disk_is_collected() {
    let ran = on_a_full_disk(
        r#"serve
        "$0" build --set v=4 --cache "$URL" --push || echo "push: $?"
        "$0" gc --cache "$URL" --all
        count records
        "$0" build --set v=4 --cache "$URL" --push"#,
    );
    assert_eq!(ran.ok().says("is full").says("removed 4 results").stdout, "push: 3\n0\n");
}

#[test]
fn a_server_evicts_from_a_full_disk() {
    let ran = on_a_full_disk(
        r#"serve --max-size 150kB
        for try in $(seq 1200); do [ "$(count blobs)" = 1 ] || sleep 0.1; done
        count blobs"#,
    );
    assert_eq!(ran.ok().stdout, "1\n");
}

fn set_age(file: &Path, age: Duration) {
    fs::File::open(file).unwrap().set_modified(SystemTime::now() - age).unwrap();
}

#[test]
fn collecting_through_a_server_is_no_use_of_a_record() {
    let project = Project::new(NOISE);
    let cache = Cache::new(&project, Backend::Serve);
    let push = |days: u32| {
        let ran = cache.frit(&project.here, &["build", "--push", "--set", &format!("v={days}")]);
        (cache.record(&ran.ok().field("noise", "key")), days)
    };
    let records = [30, 10, 50, 20, 40].map(push);
    records.iter().for_each(|(record, days)| set_age(record, DAY * *days));
    let left_by = |options: &[&str]| {
        cache.frit(&project.here, &[&["gc"], options].concat()).ok();
        Vec::from_iter(records.iter().filter(|(record, _)| record.exists()).map(|(_, days)| *days))
    };
    assert_eq!(left_by(&["--all", "--dry-run"]).len(), 5);
    assert_eq!(left_by(&["--max-size", "350kB"]), [30, 10, 20]);
    assert_eq!(left_by(&["--older-than", "15d"]), [10]);
}

#[test]
fn what_a_failed_push_left_goes_before_any_record() {
    let project = Project::new(NOISE);
    let cache = Cache::folder(&project);
    let push = |v| {
        let ran = cache.frit(&project.here, &["build", "--push", "--set", v]).ok();
        cache.record(&ran.field("noise", "key"))
    };
    let (whole, failed) = (push("v=1"), push("v=2"));
    fs::remove_file(failed).unwrap();
    let gc = |options: &[&str]| cache.frit(&project.here, &[&["gc"], options].concat()).ok();
    let kept = gc(&["--all", "--dry-run"]).document()["bytes_kept"].as_u64().unwrap();
    assert!(kept > 100_000, "the push may still be under way");
    cache.objects("blobs").iter().for_each(|blob| set_age(blob, Duration::from_secs(120)));
    assert_eq!(gc(&[]).document()["bytes_freed"], 0);
    let freed = gc(&["--max-size", "150kB"]).document()["bytes_freed"].as_u64().unwrap();
    assert!(freed > 100_000 && whole.exists());
}

#[test]
fn a_dry_run_works_on_a_full_store() {
    let script = r#"
        mount -t tmpfs -o size=16m tmpfs "$DISK"
        "$0" build --store "$DISK"
        cat /dev/zero > "$DISK/filler" || true
        "$0" gc --all --dry-run --store "$DISK"
        cat /dev/zero >> "$DISK/filler" || true
        "$0" gc --all --store "$DISK""#;
    with_mounts(&Project::new(NOISE), script).ok().says("would remove 2").says("removed 2");
}

/// It has a checkout and a state folder, and prints what its last run left in that.
const COUNTING: &str = r#"
[vars]
v = "0"

[source.data]
path = "data"

[build.count]
root = ["sh"]
inputs = { data = "data" }
caches = ["runs"]
env = { V = "${{ vars.v }}" }
run = "touch /cache/runs/$V; echo /in/data/* /cache/runs/* > /out/seen"
"#;

fn counting() -> Project {
    let project = Project::new(COUNTING);
    project.write("data/a", "a");
    project.write("data/b", "b");
    project.frit(&["build"]).ok();
    project
}

#[test]
fn a_store_in_a_layer_of_an_image_is_collected() {
    let script = r#"
        mount -t tmpfs tmpfs "$DISK"
        mkdir "$DISK/upper" "$DISK/work" "$DISK/all"
        layers="lowerdir=$HOME/.cache,upperdir=$DISK/upper,workdir=$DISK/work"
        mount -t overlay -o "$layers,userxattr" overlay "$DISK/all"
        export FRIT_STORE="$DISK/all/frit"
        "$0" gc --all
        (cd "$FRIT_STORE/v1"; find areas checkouts files -type f; find . -name '*.removed')
        "$0" build --set v=1
        cat frit-out/count/seen
        "$0" verify"#;
    assert_eq!(
        with_mounts(&counting(), script).ok().stdout,
        "/in/data/a /in/data/b /cache/runs/1\n"
    );
}

#[test]
fn a_folder_that_gc_was_killed_in_removing_is_not_used() {
    let project = counting();
    let root = project.here.store().join("v1");
    let named = |folder: &str, name: &str| -> PathBuf {
        files_under(&root.join(folder)).into_iter().find(|file| file.ends_with(name)).unwrap()
    };
    let (in_checkout, in_state) = (named("checkouts", "a"), named("areas", "0"));
    let state = in_state.ancestors().find(|path| path.parent() == Some(&root.join("areas")));
    for folder in [in_checkout.parent().unwrap(), state.unwrap()] {
        fs::write(root.join(folder.file_name().unwrap()).with_extension("removed"), "").unwrap();
    }
    fs::remove_file(in_checkout).unwrap();
    project.frit(&["build", "--set", "v=1"]).ok();
    assert_eq!(project.read("frit-out/count/seen"), "/in/data/a /in/data/b /cache/runs/1\n");
}
