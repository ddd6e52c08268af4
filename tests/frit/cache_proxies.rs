//! `frit serve` behind nginx, which keeps answers or changes headers.

use std::fs;

use crate::cache::{RANDOM, TOOLCHAIN};
use crate::cache_servers::{Cache, Daemon, Exchange, Faulty, Served, nginx, noise, request};
use crate::harness::Project;

fn proxied(project: &Project, directives: &str) -> (Cache, Served, Daemon) {
    let (server, mut cache) = (Served::start(project, &[]), Cache::folder(project));
    let proxy = nginx(&format!("location / {{ proxy_pass {}; {directives} }}", server.url));
    cache.url = format!("http://{}", proxy.address);
    cache.push_url = cache.url.clone();
    (cache, server, proxy)
}

#[test]
fn a_proxy_that_keeps_all_it_may_hides_no_push_and_no_collection() {
    let project = Project::new(TOOLCHAIN);
    project.write("src/large", noise(1, 600_000));
    let (cache, _server, _proxy) = proxied(&project, "proxy_cache kept; proxy_cache_valid any 1h;");
    for round in ["first", "second"] {
        let runner = project.machine(round);
        cache.frit(&runner, &["test", "--no-build", "tool"]).exits(3);
        cache.frit(&project.here, &["build", "--push"]).ok();
        cache.frit(&runner, &["test", "--no-build", "tool"]).ok().has("check", "ran");
        cache.frit(&project.here, &["gc", "--all"]).ok();
        assert!(cache.objects("blobs").is_empty());
    }
}

#[test]
fn a_proxy_can_ask_whether_its_copy_of_a_blob_is_current() {
    let project = Project::new(RANDOM);
    let (server, cache) = (Served::start(&project, &[]), Cache::folder(&project));
    cache.frit(&project.here, &["build", "--push"]).ok();
    let blob = &cache.objects("blobs")[0];
    let path = format!("/{}", blob.strip_prefix(&cache.folder).unwrap().display());
    let get = |headers: &[&str]| request(server.address(), "GET", &path, headers, b"");
    let tag = get(&[]).1.lines().find_map(|line| line.strip_prefix("etag:")).unwrap().to_owned();
    let ask = || get(&[&format!("If-None-Match:{tag}")]).0;
    assert_eq!(ask(), 304);
    fs::write(blob, "repaired").unwrap();
    assert_eq!(ask(), 200);
    fs::remove_file(blob).unwrap();
    assert_eq!(ask(), 404);
}

#[test]
fn a_look_up_asks_proxies_for_a_fresh_answer() {
    let project = Project::new(RANDOM);
    let server = Faulty::start(project.dir(), Exchange::honestly);
    project.frit(&["build", "random", "--cache", &server.url]).ok();
    assert!(server.requests()[0].contains("cache-control: no-cache"));
}

#[test]
fn ignored_conditions_are_found_before_any_lease_record_or_entry() {
    for header in ["If-None-Match", "If-Match"] {
        let project = Project::new(RANDOM);
        let (cache, _server, _proxy) = proxied(&project, &format!("proxy_set_header {header} '';"));
        let why = "it ignores `If-None-Match` or `If-Match`";
        cache.frit(&project.here, &["build", "--push"]).exits(3).says(why);
        // With all built, nothing takes the lease of a key.
        cache.frit(&project.here, &["build"]).ok();
        cache.frit(&project.here, &["publish", "main", "random"]).exits(3).says(why);
        let count = |folder| cache.objects(folder).len();
        assert_eq!(["leases", "records", "channels"].map(count), [1, 0, 0]);
    }
}

#[test]
fn a_weak_entity_tag_will_do_and_a_missing_one_is_named() {
    let project = Project::new(RANDOM);
    let publish = |directives: &str| {
        let (cache, _server, _proxy) = proxied(&project, directives);
        cache.frit(&project.here, &["publish", "main", "random"])
    };
    let weaken = "proxy_hide_header ETag; add_header ETag W/$upstream_http_etag;";
    publish(weaken).ok();
    publish(weaken).ok();
    publish("proxy_hide_header ETag;").exits(3).says("no `ETag`");
}

#[test]
fn a_proxy_that_limits_uploads_is_named() {
    let project = Project::new(TOOLCHAIN);
    project.write("src/large", noise(1, 30_000));
    let (cache, _server, _proxy) = proxied(&project, "client_max_body_size 20k;");
    cache.frit(&project.here, &["build", "--push"]).exits(3).says("must take uploads of 20 MiB");
}
