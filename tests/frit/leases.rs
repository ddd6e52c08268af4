//! Of many jobs that miss the same build, one runs it.

use std::io::{BufRead, BufReader};
use std::process::Child;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::cache_servers::{Backend, Cache};
use crate::harness::{Project, Ran, wait_until};

const SLOW: &str = "[build.slow]\nroot = ['sh']\nrun = 'sleep 2; head -c 9 /dev/urandom > /out/x'";

fn start(project: &Project, cache: &Cache, name: &str, lease_time: &str) -> Child {
    let out = project.outside(&format!("out-{name}"));
    let mut command = cache.command(&project.machine(name), &["build", "--push", "--out", &out]);
    command.env("FRIT_LEASE_TIME", lease_time).spawn().unwrap()
}

fn finish(child: Child) -> Ran {
    child.wait_with_output().unwrap().into()
}

fn one_of_many_builds(backend: Backend, count: usize) {
    let project = Project::new(SLOW);
    let cache = Cache::new(&project, backend);
    let jobs: Vec<_> =
        (0..count).map(|index| start(&project, &cache, &format!("job{index}"), "60s")).collect();
    let runs: Vec<_> = jobs.into_iter().map(|job| finish(job).ok()).collect();
    assert_eq!(runs.iter().filter(|run| run.ran() == ["slow"]).count(), 1);
    assert!(runs.iter().all(|run| run.field("slow", "output") == runs[0].field("slow", "output")));
}

#[test]
fn one_of_twenty_builds_through_a_folder() {
    one_of_many_builds(Backend::Folder, 20);
}

#[test]
fn one_of_several_builds_through_a_server() {
    one_of_many_builds(Backend::Serve, 6);
}

#[test]
fn one_of_several_builds_through_s3() {
    one_of_many_builds(Backend::S3, 6);
}

/// A holder that is stopped in its tracks, and a job that has said that it waits for it.
fn holder_and_waiter(project: &Project, cache: &Cache, lease_time: &str) -> (Child, Child) {
    let holder = start(project, cache, "holder", "60s");
    let is_lease = |file: &std::path::PathBuf| file.file_name().unwrap().len() == 64;
    wait_until("the lease is taken", || cache.objects("leases").iter().any(is_lease));
    // The folder's lock is free once this gets it, so the holder is not stopped with it.
    std::fs::File::open(cache.folder.join("v1/lock")).unwrap().lock().unwrap();
    signal(&holder, Signal::SIGSTOP);
    let mut waiter = start(project, cache, "waiter", lease_time);
    let mut lines = BufReader::new(waiter.stderr.as_mut().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().contains("waiting for holder")));
    (holder, waiter)
}

fn signal(child: &Child, signal: Signal) {
    kill(Pid::from_raw(child.id() as i32), signal).unwrap();
}

#[test]
fn a_waiter_takes_over_from_a_silent_holder_which_then_takes_its_output() {
    let project = Project::new(SLOW);
    let (holder, waiter) = holder_and_waiter(&project, &Cache::folder(&project), "500ms");
    let winner = finish(waiter).ok().has("slow", "ran");
    signal(&holder, Signal::SIGCONT);
    assert_eq!(finish(holder).ok().field("slow", "output"), winner.field("slow", "output"));
}

#[test]
fn an_interrupted_holder_releases_its_lease() {
    let project = Project::new(SLOW);
    let (holder, waiter) = holder_and_waiter(&project, &Cache::folder(&project), "1h");
    signal(&holder, Signal::SIGINT);
    signal(&holder, Signal::SIGCONT);
    finish(holder).exits(130);
    finish(waiter).ok();
}

#[test]
fn a_waiter_can_be_interrupted() {
    let project = Project::new(SLOW);
    let (mut holder, waiter) = holder_and_waiter(&project, &Cache::folder(&project), "1h");
    signal(&waiter, Signal::SIGINT);
    finish(waiter).exits(130);
    holder.kill().unwrap();
    holder.wait().unwrap();
}

#[test]
fn a_holder_renews_its_lease() {
    let project = Project::new("[build.slow]\nroot = ['sh']\nrun = 'sleep 1000'");
    let cache = Cache::folder(&project);
    let mut holder = start(&project, &cache, "holder", "600ms");
    let renewals = |file: &std::path::PathBuf| {
        serde_json::from_slice::<serde_json::Value>(&std::fs::read(file).ok()?).ok()?["renewals"]
            .as_u64()
    };
    wait_until("the lease is renewed", || {
        cache.objects("leases").iter().any(|file| renewals(file) > Some(2))
    });
    holder.kill().unwrap();
    holder.wait().unwrap();
}
