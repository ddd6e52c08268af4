//! `frit serve`: tokens, TLS, checked uploads, eviction, metrics and stopping.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::cache::{RANDOM, TOOLCHAIN};
use crate::cache_servers::{Cache, Served, noise, request};
use crate::harness::{Project, Ran, files_under, wait_until};
use crate::origins::sha256;

/// The name of the blob that holds `abc`.
const ABC: &str = "/v1/blobs/ba/ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

fn served(project: &Project, options: &[&str]) -> (Served, Cache) {
    let (server, mut cache) = (Served::start(project, options), Cache::folder(project));
    (cache.url, cache.push_url) = (server.url.clone(), server.url.clone());
    (server, cache)
}

#[test]
fn a_read_token_cannot_write_and_no_token_leaks() {
    let project =
        Project::new(&format!("{RANDOM}[build.env]\nroot = ['sh']\nrun = 'env | tee /out/env'"));
    project.write("read", "old-r34d\nr34d\n");
    project.write("write", "wr1te\n");
    let (server, cache) = served(&project, &["--read-tokens", "read", "--write-tokens", "write"]);
    let run = |name: &str, token: &str, arguments: &[&str]| {
        let mut command = cache.command(&project.machine(name), arguments);
        let ran = Ran::from(
            command.env("FRIT_TOKENS", format!("{}={token}", server.url)).output().unwrap(),
        );
        assert!(!ran.to_string().contains("r34d") && !ran.to_string().contains("wr1te"), "{ran}");
        ran
    };
    run("nobody", "", &["build"]).exits(3).says("401");
    run("reader", "r34d", &["build", "--push"]).exits(3).says("403");
    run("reader", "r34d", &["gc", "--all"]).ok();
    assert!(files_under(&cache.folder).is_empty());
    run("writer", "wr1te", &["build", "--push"]).ok();
    run("reader", "r34d", &["gc", "--all"]).exits(3).says("403");
    let configured = project.machine("configured");
    configured.settings(&format!("tokens.'{}' = 'r34d'", server.url));
    cache.frit(&configured, &["build", "--no-build", "*"]).ok();
    for file in files_under(&cache.folder).into_iter().chain([project.path("frit-out/env/env")]) {
        let text = String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned();
        assert!(!text.contains("wr1te") && !text.contains("frit-secret"));
    }
    assert_eq!(request(server.address(), "GET", "/health", &[], b"").0, 200);
    assert_eq!(request(server.address(), "GET", "/metrics", &[], b"").0, 401);
    project.write("empty", "\n");
    project.frit(&["serve", "x", "--write-tokens", "empty"]).exits(2).says("holds no token");
}

#[test]
fn it_speaks_tls() {
    let project = Project::new(RANDOM);
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    project.write("cert.pem", made.cert.pem());
    project.write("key.pem", made.signing_key.serialize_pem());
    let (server, cache) = served(&project, &["--tls-cert", "cert.pem", "--tls-key", "key.pem"]);
    let _silent = TcpStream::connect(server.address()).unwrap();
    let run = |name: &str, arguments: &[&str]| {
        let mut command = cache.command(&project.machine(name), arguments);
        Ran::from(command.env("SSL_CERT_FILE", project.path("cert.pem")).output().unwrap())
    };
    run("builder", &["build", "--push"]).ok();
    run("runner", &["build", "--no-build", "*"]).ok();
    cache
        .frit(&project.machine("wary"), &["build", "--no-build", "*"])
        .exits(3)
        .says("certificate");
    project.frit(&["serve", "x", "--tls-cert", "key.pem", "--tls-key", "key.pem"]).exits(2);
}

#[test]
fn uploads_are_checked() {
    let project = Project::new("");
    let server = Served::start(&project, &[]);
    let status = |method, path: &str, headers, body| {
        request(server.address(), method, path, headers, body).0
    };
    assert_eq!(status("PUT", ABC, &[], b"abd"), 400);
    assert_eq!(status("PUT", &ABC.replace("blobs", "records"), &[], b"{}\n"), 400);
    assert_eq!(status("PUT", ABC, &["Content-Length: 99999999"], b""), 413);
    for path in ["/v1/../x", "/v1/blobs/%2e%2e/%2e%2e/x", "/v1/channels/../1", "/v1/lock", "/x"] {
        assert_eq!(status("PUT", path, &[], b""), 404, "{path}");
    }
    assert!(files_under(project.outside("cache").as_ref()).is_empty());
    assert_eq!(status("PUT", ABC, &[], b"abc"), 201);
    assert_eq!(status("PUT", ABC, &["If-None-Match: *"], b"abc"), 412);
    assert_eq!(status("GET", ABC, &["Range: bytes=3-"], b""), 416);
    let (status, text) = request(server.address(), "GET", ABC, &["Range: bytes=1-1"], b"");
    assert!(status == 206 && text.ends_with("\r\n\r\nb"), "{text}");
}

#[test]
fn the_least_recently_used_is_evicted() {
    let project = Project::new(TOOLCHAIN);
    let (server, cache) = served(&project, &["--max-size", "1MiB"]);
    let push = |seed| {
        project.write("src/file", noise(seed, 400_000));
        cache.record(
            &cache.frit(&project.here, &["build", "tool", "--push"]).ok().field("tool", "key"),
        )
    };
    let (used, unused) = (push(1), push(2));
    // The newest record of a cell is read by its next push, so `unused` must not be that.
    project.recipe(&TOOLCHAIN.replace("tool", "other"));
    let path = format!("/{}", used.strip_prefix(&cache.folder).unwrap().display());
    assert_eq!(request(server.address(), "GET", &path, &[], b"").0, 200);
    project.write("src/file", noise(3, 400_000));
    cache.frit(&project.here, &["build", "other", "--push"]).ok();
    let metrics = || request(server.address(), "GET", "/metrics", &[], b"").1;
    wait_until("records are evicted", || {
        !metrics().contains("\nfrit_cache_evicted_records_total 0\n")
    });
    assert!(used.exists() && !unused.exists());
    assert!(
        cache.objects("").iter().map(|file| file.metadata().unwrap().len()).sum::<u64>() < 1 << 20
    );
    assert!(metrics().contains("frit_cache_requests_total{method=\"PUT\",status=\"201\"}"));
}

/// A connection that has sent `bytes`, and says no more.
fn stalled(server: &Served, bytes: impl AsRef<[u8]>) -> TcpStream {
    let mut stream = TcpStream::connect(server.address()).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
    stream.write_all(bytes.as_ref()).unwrap();
    stream
}

fn upload_head(size: usize) -> String {
    format!("PUT {ABC} HTTP/1.1\r\nHost: x\r\nContent-Length: {size}\r\n\r\n")
}

#[test]
fn stalled_uploads_hold_up_no_other() {
    let project = Project::new(TOOLCHAIN);
    project.write("src/large", noise(1, 900_000));
    let (server, cache) = served(&project, &["--idle-timeout", "1h"]);
    // Together they announce twice the memory that the server has for uploads.
    let begun = upload_head(20 << 20) + &"x".repeat(300_000);
    let _stalled = Vec::from_iter((0..26).map(|_| stalled(&server, &begun)));
    cache.frit(&project.here, &["build", "--push"]).ok();
    cache.frit(&project.machine("runner"), &["test", "--no-build", "tool"]).ok();
}

#[test]
fn a_connection_is_closed_wherever_its_client_stalls() {
    let project = Project::new("");
    let bytes = vec![7; 20 << 20];
    let blob = format!("v1/blobs/{}/{}", &sha256(&bytes)[..2], sha256(&bytes));
    project.write(&format!("../cache/{blob}"), &bytes);
    let server = Served::start(&project, &["--idle-timeout", "1s"]);
    let sockets = || {
        let open = fs::read_dir(format!("/proc/{}/fd", server.child.id())).unwrap().flatten();
        let targets = open.flat_map(|file| fs::read_link(file.path()));
        targets.filter(|target| target.to_string_lossy().starts_with("socket:")).count()
    };
    let before = sockets();
    let not_reading = stalled(&server, format!("GET /{blob} HTTP/1.1\r\nHost: x\r\n\r\n"));
    let clients = [
        ("", ""),
        ("GET /health HTTP/1.1\r\nHo", ""),
        ("GET /health HTTP/1.1\r\nHost: x\r\n\r\n", "HTTP/1.1 200"),
        (&(upload_head(3) + "a"), "HTTP/1.1 408"),
    ];
    for (mut stream, expected) in clients.map(|(sent, answer)| (stalled(&server, sent), answer)) {
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        assert!(answer.starts_with(expected), "{answer}");
    }
    wait_until("the download is given up", || sockets() == before);
    drop(not_reading);
    project.frit(&["serve", "x", "--idle-timeout", "0s"]).exits(2).says("from 1s to 1h");
}

#[test]
fn it_stops_cleanly_and_says_when_it_cannot_start() {
    let project = Project::new("");
    let mut server = Served::start(&project, &[]);
    project.frit(&["serve", "x", "--listen", server.address()]).exits(3).says("cannot listen");
    kill(Pid::from_raw(server.child.id() as i32), Signal::SIGTERM).unwrap();
    assert_eq!(server.child.wait().unwrap().code(), Some(0));
}
