//! The limits of what goes into a cache, and of what a server can make a client do.

use std::io::Write;

use super::sources::links;
use super::{capped, within};
use crate::cache::RANDOM;
use crate::cache_servers::{Cache, Faulty, Served, request};
use crate::harness::Project;
use crate::origins::sha256;

#[test]
fn a_server_takes_objects_of_20_mib_and_hints_of_64_kib() {
    let project = Project::new("");
    let server = Served::start(&project, &[]);
    let put = |path: &str, body: &[u8]| request(server.address(), "PUT", path, &[], body).0;
    let past = |path: &str, size: usize| {
        request(server.address(), "PUT", path, &[&format!("Content-Length: {}", size + 1)], b"").1
    };
    let bytes = vec![7; 20 << 20];
    let blob = format!("/v1/blobs/{}/{}", &sha256(&bytes)[..2], sha256(&bytes));
    assert_eq!([put(&blob, &bytes), put("/v1/leases/gc", &bytes[..64 << 10])], [201, 201]);
    assert!(past(&blob, 20 << 20).ends_with("the limit is 20 MiB\n"));
    assert!(past("/v1/leases/gc", 64 << 10).ends_with("the limit is 64 KiB\n"));
}

#[test]
fn a_record_past_20_mib_is_not_pushed() {
    // In the record, each of these takes six bytes.
    let script = format!("#{}", "\\e".repeat(3_500_000));
    let project = Project::new(&format!("[build.a]\nroot = ['sh']\nrun = \"{script}\""));
    let push = Cache::folder(&project).command(&project.here, &["build", "--push"]);
    within(512, push).exits(3).has("a", "ran").says("its record is larger than 20 MiB");
}

#[test]
fn a_folder_whose_listing_passes_96_mib_is_not_pushed() {
    let archive = links((0..24_530).map(|n| (format!("{n:05}"), "t".repeat(4095))));
    let archive = zstd::encode_all(&archive[..], 1).unwrap();
    let project =
        Project::new(&format!("[source.a]\nurl = 'file:a.tzst'\nsha256 = '{}'", sha256(&archive)));
    project.write("a.tzst", archive);
    let push = Cache::folder(&project).command(&project.here, &["publish", "main", "a"]);
    within(1024, push).exits(3).says("one of its folders has too many entries");
}

#[test]
fn max_unpacked_bounds_a_fetched_tree() {
    let project = Project::new("[build.a]\nroot = ['sh']\nrun = 'yes | head -c 1025 > /out/a'");
    let cache = Cache::folder(&project);
    cache.frit(&project.here, &["build", "--push"]).ok();
    let fetch = |limit: &str| {
        let runner = project.machine("runner");
        runner.settings(&format!("max-unpacked = '{limit}'"));
        within(512, cache.command(&runner, &["build", "--out", "fetched"]))
    };
    fetch("1KiB").exits(3).says("raise `max-unpacked`");
    assert!(fetch("1025B").ok().ran().is_empty());
}

#[test]
fn ten_redirects_are_followed() {
    let project = Project::new("[build.a]\nroot = ['sh']\nrun = ''");
    let warnings = |hops: usize| {
        let server = Faulty::start(project.dir(), move |exchange| {
            match exchange.path.matches("/on").count() < hops {
                true => {
                    exchange.answer(&format!("302 Found\r\nLocation: /on{}", exchange.path), 0, b"")
                }
                false => exchange.honestly(),
            }
        });
        capped(&project, &["plan", "--cache", &server.url]).ok().stderr
    };
    assert!(!warnings(10).contains("warning"));
    assert!(warnings(11).contains("it redirects more than 10 times"));
}

#[test]
fn a_wait_of_over_two_minutes_counts_as_an_outage() {
    let project = Project::new(RANDOM);
    let server = Faulty::start(project.dir(), |exchange| {
        exchange.answer("429 Too Many Requests\r\nRetry-After: 121", 0, b"");
    });
    capped(&project, &["build", "--cache", &server.url]).ok().says("429").says("going on without");
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn a_server_that_has_every_entry_of_a_list_is_not_believed() {
    let project = Project::new("");
    let server = Faulty::start(project.dir(), |exchange| exchange.answer("200 OK", 0, b""));
    capped(&project, &["channel", "main", "--cache", &server.url]).exits(3).says("has no end");
}

#[test]
fn an_endless_list_of_objects_is_cut_off_at_1_gib() {
    let project = Project::new("");
    let server = Faulty::start(project.dir(), |exchange| {
        if !exchange.path.contains("/list/") {
            return exchange.honestly();
        }
        exchange.answer("200 OK", usize::MAX >> 8, b"");
        while exchange.stream.write_all(&[b' '; 1 << 18]).is_ok() {}
    });
    let gc = project.command(&["gc", "--all", "--dry-run", "--cache", &server.url]);
    within(1280, gc).exits(3).says("is larger than 1 GiB");
}

#[test]
fn a_runner_looks_at_the_newest_64_entries_of_a_channel() {
    let project = Project::new(RANDOM);
    let cache = Cache::folder(&project);
    cache.frit(&project.here, &["publish", "main", "random"]).ok();
    let spoil =
        |number| std::fs::write(cache.folder.join(format!("v1/channels/main/{number}")), "");
    let channel = || within(512, cache.command(&project.here, &["channel", "main"]));
    (2..=64).try_for_each(spoil).unwrap();
    channel().ok().says("using `main@1`");
    spoil(65).unwrap();
    channel().exits(3).says("entry 65 is refused");
}

#[test]
fn a_channels_name_may_have_100_bytes_and_a_lease_must_last_100_ms() {
    let project = Project::new(RANDOM);
    let cache = Cache::folder(&project);
    let publish = |length: usize, lease: &str| {
        let mut command = cache.command(&project.here, &["publish", &"c".repeat(length), "random"]);
        command.env("FRIT_LEASE_TIME", lease);
        within(512, command)
    };
    publish(100, "100ms").ok();
    publish(101, "100ms").exits(2).says("up to 100 letters");
    publish(100, "99ms").exits(2).says("at least `100ms`");
}
