//! A lab on a good day: placement, results, diffs, benches, and who is let in.

use std::fs;
use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use nix::sys::signal::Signal;
use sha2::{Digest, Sha256};

use super::lab::{Lab, Process};
use crate::emulation::arm64_program;
use crate::harness::{Project, Ran, files_under, tool};

const RECIPE: &str = r#"
[axes]
compiler = ["dxc", "glslang"]
suite = ["0", "1", "2", "3"]
rev = ["base", "head"]

[axes.vendor]
amd = { devices = [] }
nvidia = { devices = ["soft"] }

[source.program]
path = "program"

[build.toolchain]
matrix = ["compiler"]
requires = ["builder"]
root = ["sh"]
cores = "all"
env = { NAME = "${{ compiler }}" }
run = 'echo "$NAME" > /out/name; head -c 3000000 /dev/urandom > /out/bulk'

[test.shaders]
matrix = ["compiler", "vendor", "suite"]
requires = ["gpu-${{ vendor }}-card"]
devices = "${{ vendor.devices }}"
root = ["sh", "toolchain"]
env = { SUITE = "${{ suite }}" }
results = "report.tap"
run = 'printf "1..1\nok 1 %s\n" "$(cat /name)" > /out/report.tap'

[test.arm]
matrix = ["suite"]
system = "aarch64-linux"
root = ["sh", "program"]
inputs = { all = "toolchain:compiler=*/name" }
env = { SUITE = "${{ suite }}" }
run = "/greet; cat /in/all/dxc /in/all/glslang"

[build.broken]
root = ["sh"]
run = "echo no such header; exit 7"

[test.after-broken]
root = ["sh", "broken"]
run = "true"

[test.red]
root = ["sh"]
results = "report.tap"
run = 'printf "1..2\nok 1 a\nnot ok 2 b\n" > /out/report.tap; exit 1'

[test.dice]
root = ["sh"]
run = "cat /proc/sys/kernel/random/uuid"

[test.late]
requires = ["intel"]
host = ["cpu"]
root = ["sh"]
inputs = { name = "toolchain:compiler=dxc/name" }
run = "cat /in/name"

[build.sizes]
matrix = ["rev"]
root = ["sh"]
env = { REV = "${{ rev }}" }
run = '''
[ $REV = base ] && size=100 || size=90
echo '{"name": "main", "metric": "size", "value": '$size'}' > /out/metrics.jsonl
'''

[diff.size]
of = "sizes"
axis = "rev"

[bench.speed]
matrix = ["rev"]
root = ["sh"]
rounds = 3
run = '''echo '{"name": "loop", "metric": "time", "value": 2}' > /out/metrics.jsonl'''

[diff.time]
of = "speed"
axis = "rev"
"#;

#[test]
fn a_lab_runs_a_pipeline() {
    tool("qemu-aarch64-static");
    let mut lab = Lab::new(RECIPE, &["builder", "amd", "nvidia", "arm", "intel"]);
    lab.project.write("program/greet", arm64_program());
    lab.project.chmod("program/greet", 0o755);
    let driver = lab.project.outside("driver");
    fs::write(&driver, "1.0").unwrap();
    let device = format!("[devices.soft]\nfiles = {{ '/driver' = '{driver}' }}");
    lab.project.machine("nvidia").settings(&device);
    let workers = [
        lab.worker("builder", &["--label", "builder"]),
        lab.worker("amd", &["--label", "gpu-amd-card"]),
        lab.worker("nvidia", &["--label", "gpu-nvidia-card"]),
        lab.worker("arm", &["--emulate"]),
    ];
    each_toolchain_is_built_once(&lab, &workers);
    a_workers_driver_is_in_the_key(&lab, &driver);
    failures_are_shown_and_not_cached(&lab);
    a_rerun_has_its_own_log(&lab);
    diffs_and_benches_run(&lab);
    an_order_past_its_limit_is_not_sent(&lab);
    a_missing_worker_is_named_and_awaited(&lab);
    drop(workers);
    tls_and_tokens_are_required(&mut lab);
}

fn each_toolchain_is_built_once(lab: &Lab, workers: &[Process; 4]) {
    let ran = lab.json(&["test", "shaders", "arm", "--emulate"]).ok();
    assert_eq!(ran.ran().len(), 22, "{ran}");
    for (label, step) in ran.steps() {
        let host = match step["name"].as_str().unwrap() {
            "toolchain" => "builder",
            "shaders" => step["cell"]["vendor"].as_str().unwrap(),
            "arm" => "arm",
            _ => "here",
        };
        assert_eq!(step["host"], host, "for {label}");
    }
    assert_eq!(ran.step("shaders:compiler=dxc,suite=0,vendor=amd")["tests"]["passed"], 1);
    let builds = workers.each_ref().map(|worker| worker.stderr().matches("took toolchain").count());
    assert_eq!(builds, [2, 0, 0, 0]);
    assert!(ran.document()["bytes_down"].as_u64().unwrap() < 1_000_000, "{ran}");
    assert_eq!(log(lab, "arm:suite=0"), "arm\ndxc\nglslang\n");
    assert_eq!(lab.status()["workers"].as_array().unwrap().len(), 4);

    let native = lab.json(&["test", "arm:suite=0", "--farm-wait=0s"]);
    native.exits(3).has("arm:suite=0", "unplaced").says("needs aarch64-linux, which no worker has");
}

fn log(lab: &Lab, reference: &str) -> String {
    let document = lab.json(&["log", reference]).ok().document();
    document["runs"][0]["logs"][0].as_str().unwrap().to_owned()
}

fn a_workers_driver_is_in_the_key(lab: &Lab, driver: &str) {
    let cell = "shaders:compiler=dxc,suite=0,vendor=nvidia";
    let before = lab.json(&["test", cell]).ok().has(cell, "fetched");
    fs::write(driver, "2.0").unwrap();
    let after = lab.json(&["test", cell]).ok();
    assert_eq!(after.ran(), [cell]);
    assert_ne!(before.field(cell, "key"), after.field(cell, "key"));
}

fn failures_are_shown_and_not_cached(lab: &Lab) {
    for _ in 0..2 {
        let ran = lab.json(&["test", "after-broken", "red"]).exits(1).says("no such header");
        let ran = ran.has("broken", "failed").has("after-broken", "skipped").has("red", "failed");
        assert_eq!(ran.step("red")["tests"]["failed"], 1);
    }
    assert_eq!(log(lab, "broken"), "no such header\n");
    let elsewhere =
        lab.start(&lab.project.machine("other"), &["build", "broken", "--farm=", "--no-build=*"]);
    elsewhere.finish().exits(3).says("no trusted cache has it");
}

fn a_rerun_has_its_own_log(lab: &Lab) {
    lab.json(&["test", "dice"]).ok().has("dice", "ran");
    let first = log(lab, "dice");
    lab.json(&["test", "dice"]).ok().has("dice", "cached");
    lab.json(&["test", "dice", "--rerun"]).ok().has("dice", "ran");
    assert_ne!(log(lab, "dice"), first);
}

fn diffs_and_benches_run(lab: &Lab) {
    let ran = lab.json(&["diff"]).ok();
    let summary: serde_json::Value =
        serde_json::from_str(&lab.project.read("frit-out/size/summary.json")).unwrap();
    assert_eq!(summary["totals"]["size"]["improved"], 1);
    let local = lab.project.machine("alone").json(&["diff", "size"]).ok();
    assert_eq!(ran.field("size", "output"), local.field("size", "output"));
    let hosts = ["base", "head"].map(|rev| ran.field(&format!("speed:rev={rev}"), "host"));
    assert!(hosts[0] == hosts[1] && hosts[0] != "here", "{ran}");
    assert_eq!(lab.json(&["bench"]).ok().ran(), ["speed:rev=base", "speed:rev=head"]);
}

fn an_order_past_its_limit_is_not_sent(lab: &Lab) {
    let script = "#".repeat(7 << 19);
    lab.project.recipe(&format!("[build.long]\nroot = ['sh']\nrun = '{script}'"));
    let build = lab.command(&lab.project.here, &["build", "long"]);
    crate::limits::within(512, build).exits(3).says("over the limit of 3.5 MiB");
    lab.project.recipe(RECIPE);
}

/// The toolchain's files are gone from the cache by then, so the builder must also make them anew.
fn a_missing_worker_is_named_and_awaited(lab: &Lab) {
    let unplaced = lab.json(&["test", "late", "--farm-wait=0s"]).exits(3).has("late", "unplaced");
    assert_eq!(unplaced.steps().len(), 1, "its inputs were resolved: {unplaced}");
    lab.json(&["test", "late", "--farm-wait=1s"]).exits(3).says("no worker has intel");
    let client = lab.start(&lab.project.here, &["test", "late", "--farm-wait=2m"]);
    client.await_saying("no worker has intel, which `late` needs");
    let blobs = files_under(lab.project.outside("cache/v1/blobs").as_ref());
    blobs.iter().for_each(|blob| fs::remove_file(blob).unwrap());
    let worker = lab.worker("intel", &["--label", "intel", "--max-size", "1KiB"]);
    let ran = client.finish().ok().has("late", "ran").has("toolchain:compiler=dxc", "ran");
    assert_eq!(ran.field("late", "host"), "intel");

    worker.signal(Signal::SIGTERM);
    worker.finish().ok();
    let left = lab.project.machine("intel").json(&["gc", "--all", "--dry-run"]).ok().document();
    assert!(left["bytes_freed"].as_u64().unwrap() <= 1024, "{left}");
}

fn tls_and_tokens_are_required(lab: &mut Lab) {
    let [cert, key, secret] =
        ["cert.pem", "key.pem", "secret"].map(|name| lab.project.outside(name));
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    fs::write(&cert, made.cert.pem()).unwrap();
    fs::write(&key, made.signing_key.serialize_pem()).unwrap();
    fs::write(&secret, SECRET).unwrap();
    lab.script("stop-engine").ok();
    lab.start_engine(|config| {
        let tls =
            format!("false\n    credentials: {{tls-server-key: {key}, tls-server-cert: {cert}}}");
        let jwt = format!("method: jwt\n  algorithm: hs256\n  secret: {secret}");
        config.replace("mode: true", &format!("mode: {tls}")).replace("method: none", &jwt)
    });
    lab.farm = lab.farm.replace("grpc:", "grpcs:");
    let token = format!("{}={}", lab.farm.replace("grpcs:", "https:"), token());
    let client = |adjust: &dyn Fn(&mut Command)| -> Ran {
        let mut command = lab.command(&lab.project.here, &["--json", "test", "dice", "--rerun"]);
        adjust(&mut command);
        Process::start(&lab.project, &mut command).finish()
    };
    let admitted = |command: &mut Command| {
        command.env("SSL_CERT_FILE", &cert).env("FRIT_TOKENS", &token);
    };
    client(&|_| ()).exits(3).says("certificate");
    client(&|command| _ = command.env("SSL_CERT_FILE", &cert)).exits(3).says("authentication");

    let stranger = lab.worker_with("stranger", &[], admitted);
    client(&admitted).exits(3).says("its signer is not trusted");
    stranger.signal(Signal::SIGTERM);
    stranger.finish().ok();
    let _builder = lab.worker_with("builder", &[], admitted);
    client(&admitted).ok().has("dice", "ran");
}

const SECRET: [u8; 64] = [b's'; 64];

/// A JSON Web Token, signed with HMAC-SHA256.
fn token() -> String {
    let parts = [r#"{"alg":"HS256","typ":"JWT"}"#, r#"{"sub":"tests","exp":4102444800}"#];
    let text = parts.map(|part| BASE64.encode(part)).join(".");
    let pass = |pad: u8, bytes: &[u8]| {
        Sha256::digest([&SECRET.map(|byte| byte ^ pad)[..], bytes].concat())
    };
    format!("{text}.{}", BASE64.encode(pass(0x5c, &pass(0x36, text.as_bytes()))))
}

#[test]
fn a_wrong_call_is_refused_before_anything_runs() {
    let project = Project::new("[build.a]\nroot = ['sh']\nrun = 'true'");
    project.here.key();
    let cache = format!("--cache={}", project.outside("cache"));
    // Bound, so that it is ours; nobody listens on it.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let farm = format!("--farm=grpc://{}", socket.local_addr().unwrap());
    project.frit(&["build", &farm, &cache]).exits(3).says("is not available");
    project.frit(&["build", &farm]).exits(2).says("needs a cache");
    project.frit(&["build", &farm, &cache, "--check"]).exits(2).says("does not work on a farm");
    project.frit(&["build", "--farm=nowhere", &cache]).exits(2).says("grpc://HOST:PORT");
    project.frit(&["worker", &farm]).exits(2).says("a worker needs a cache");
}
