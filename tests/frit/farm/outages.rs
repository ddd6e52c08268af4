//! The engine, the cache or the network goes away in the middle of a step.

use std::time::Duration;

use super::cable::Cable;
use super::engine::Engine;
use super::lab::{Lab, slow_passes_on, slow_recipe};
use super::process::Process;
use crate::harness::wait_until;

#[test]
fn a_step_that_ends_while_the_engine_and_the_cache_restart_does_not_run_again() {
    let (engine, mut lab) = (Engine::new(), Lab::without_farm(&slow_recipe(), &["one"]));
    lab.farm = engine.start(|config| config);
    let worker = lab.worker("one", &[]);
    let client = lab.client("here");
    lab.await_start("one");
    engine.stop();
    lab.server = None;
    client.await_saying("trying again");
    lab.let_finish("one");
    worker.await_saying("`frit act` ended");
    engine.start(|config| config);
    lab.start_cache();
    slow_passes_on(client, "one");
}

/// Starts the worker `two`, which reaches the engine and the cache through the returned cables.
fn worker_on_cables(lab: &Lab) -> (Process, [Cable; 2]) {
    let (farm, cache) = (Cable::to(&lab.farm), Cable::to(&lab.cache));
    let worker = lab.worker_with("two", &[], |command| {
        command.env("FRIT_FARM", &farm.url).env("FRIT_CACHE", &cache.url);
    });
    (worker, [farm, cache])
}

#[test]
fn a_step_moves_on_from_a_worker_whose_upload_fails_and_the_worker_recovers() {
    let lab = Lab::new(&slow_recipe(), &["one", "two"]);
    let (_two, [_, cache]) = worker_on_cables(&lab);
    let client = lab.client("here");
    lab.await_start("two");
    cache.cut();
    lab.let_finish("two");
    let one = lab.worker("one", &[]);
    lab.let_finish("one");
    slow_passes_on(client, "one");
    cache.mend();
    one.stop();

    let client = lab.start(&lab.project.here, &["test", "--rerun"]);
    lab.let_finish("two");
    client.finish().ok().has("slow", "ran");
}

/// The worker stays in touch with the engine all along, so it must give the step up by itself.
#[test]
fn a_step_moves_on_from_a_worker_whose_upload_stalls() {
    let lab = Lab::new(&slow_recipe(), &["one", "two"]);
    let cable = Cable::to(&lab.cache);
    let _one = lab.worker_with("one", &[], |command| _ = command.env("FRIT_CACHE", &cable.url));
    let client = lab.client("here");
    lab.await_start("one");
    cable.swallow("PUT /v1/blobs/");
    lab.let_finish("one");
    let _two = lab.worker("two", &[]);
    lab.let_finish("two");
    slow_passes_on(client, "two");
}

#[test]
fn a_step_moves_on_from_a_worker_that_is_cut_off() {
    let lab = Lab::new(&slow_recipe(), &["one", "two"]);
    let (two, cables) = worker_on_cables(&lab);
    let client = lab.client("here");
    lab.await_start("two");
    cables.iter().for_each(Cable::cut);
    let one = lab.worker("one", &[]);
    lab.let_finish("one");
    slow_passes_on(client, "one");
    // Its own result comes too late, and changes nothing.
    cables.iter().for_each(Cable::mend);
    lab.let_finish("two");
    wait_until("it has ended", || {
        two.stderr().matches("answered").count() + two.stderr().matches("gave up").count() == 1
    });
    slow_passes_on(lab.client("newcomer"), "one");
    one.stop();

    let client = lab.start(&lab.project.here, &["test", "--rerun"]);
    lab.let_finish("two");
    client.finish().ok().has("slow", "ran");
}

#[test]
#[ignore = "takes seven minutes; `scripts/test -- --ignored` runs it"]
fn a_client_waits_seven_minutes_for_its_engine() {
    let lab = Lab::new(&slow_recipe(), &["one"]);
    let cable = Cable::to(&lab.farm);
    let _one = lab.worker("one", &[]);
    let mut command = lab.command(&lab.project.here, &["test"]);
    let client = Process::start(&lab.project, command.env("FRIT_FARM", &cable.url));
    lab.await_start("one");
    cable.cut();
    client.await_saying("trying again");
    std::thread::sleep(Duration::from_secs(360));
    assert!(!client.stderr().contains("FAILED"), "{}", client.stderr());
    client.finish().exits(3).says("FAILED slow: the farm").says("is not available");
}
