//! Machines that refuse sandboxes, each made in a user namespace of the test's own; `frit doctor`.

use serde_json::Value;

use super::{User, is_root, step};
use crate::harness::{Project, Ran, tool};

const NO_NAMESPACES: &str =
    r#"exec unshare -Ur sh -ec 'echo 0 > /proc/sys/user/max_user_namespaces; exec "$@"' sh "$@""#;

/// As Docker does.
const HIDDEN_PROC: &str =
    r#"exec unshare -Urm sh -ec 'mount -o bind /dev/null /proc/uptime; exec "$@"' sh "$@""#;

/// One entry of `frit doctor --json`.
#[track_caller]
pub(super) fn check(doctor: &Ran, name: &str) -> Value {
    let checks = doctor.document()["checks"].as_array().unwrap().clone();
    checks
        .into_iter()
        .find(|check| check["name"] == name)
        .unwrap_or_else(|| panic!("no `{name}` in {doctor}"))
}

fn project() -> Project {
    Project::new(&step("a", "", "id -u > /out/user"))
}

#[test]
fn doctor_passes_a_machine_that_runs_steps() {
    for user in [User::Caller, User::Ordinary] {
        let doctor = user.frit(&project(), &["doctor", "--json"]).ok();
        for name in ["store", "user namespaces", "sandbox"] {
            assert_eq!(check(&doctor, name)["ok"], true, "{doctor}");
        }
    }
}

#[test]
fn doctor_names_a_store_that_cannot_be_used() {
    let doctor = project().frit(&["doctor", "--store", "frit.toml/store"]).exits(3);
    assert!(doctor.stdout.starts_with("FAILED   store"), "{doctor}");
}

#[test]
fn a_refusal_names_the_call_and_the_remedy_and_nothing_runs() {
    for (machine, call, remedy) in [
        (NO_NAMESPACES, "(unshare)", "max_user_namespaces"),
        (HIDDEN_PROC, "mount /proc", "systempaths=unconfined"),
    ] {
        let project = project();
        User::Ordinary.launch(&project, machine, &["build", "a"]).exits(3).says(call).says(remedy);
        assert!(!project.path("frit-out/a/user").exists());
        let doctor = User::Ordinary.launch(&project, machine, &["doctor"]).exits(3);
        assert!(doctor.stdout.contains(call) && doctor.stdout.contains(remedy), "{doctor}");
    }
}

#[test]
fn fetching_works_without_namespaces() {
    let project = project();
    let (builder, cache) = (project.machine("builder"), project.outside("cache"));
    let key = builder.key();
    builder
        .frit(&["build", "a", "--cache", &cache, "--push", "--out", &project.outside("built")])
        .ok();
    let fetch = ["build", "a", "--json", "--cache", &cache, "--trust", &key];
    User::Ordinary.launch(&project, NO_NAMESPACES, &fetch).ok().has("a", "fetched");
    assert_eq!(project.read("frit-out/a/user"), "1000\n");
}

#[test]
fn the_root_of_a_container_with_one_id_may_run_steps_unless_it_is_the_hosts() {
    let one_id = r#"exec unshare -Ur "$@""#;
    let rootless = project();
    User::Ordinary.launch(&rootless, one_id, &["build", "a"]).ok();
    assert_eq!(rootless.read("frit-out/a/user"), "1000\n");

    let ran = User::Caller.launch(&project(), one_id, &["build", "a"]);
    match is_root() {
        true => ran.exits(3).says("maps no other id"),
        false => ran.ok(),
    };
}

#[test]
fn nobody_in_a_container_may_run_steps_unless_it_is_the_hosts_root() {
    // Busybox's own `unshare` can map only root.
    let unshare = tool("unshare");
    let nobody = &format!(r#"exec {} --map-user=65534 --map-group=65534 "$@""#, unshare.display());
    User::Ordinary.launch(&project(), nobody, &["build", "a"]).ok();
    let ran = User::Caller.launch(&project(), nobody, &["build", "a"]);
    match is_root() {
        true => ran.exits(3).says("maps no other id"),
        false => ran.ok(),
    };
}

#[test]
fn root_is_refused_the_store_of_another_user() {
    let project = project();
    User::Ordinary.frit(&project, &["build", "a"]).ok();
    // Only a suite that root runs has two users. Anyone else is the store's owner.
    let expected = if is_root() { 3 } else { 0 };
    for arguments in [&["build", "--rerun"][..], &["gc", "--all"], &["verify", "--repair"]] {
        let ran = project.frit(arguments).exits(expected);
        assert_eq!(ran.stderr.contains("a store of its own"), is_root(), "{ran}");
    }
    std::fs::remove_dir_all(project.here.store()).unwrap();
    let mut sudo = project.command(&["build"]);
    Ran::from(sudo.env("SUDO_UID", super::SOMEONE.to_string()).output().unwrap()).exits(expected);
    assert_eq!(project.here.store().exists(), !is_root());
}
