//! A cache that lies, breaks or is down costs a warning and a build, and never a wrong result.

use std::fs;
use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::cache::{RANDOM, TOOLCHAIN};
use crate::cache_servers::{Backend, Cache, Exchange, Faulty, bytes, noise};
use crate::harness::{Project, Ran, files_under};

/// A project whose `tool`, with a large file and a small one, is in the cache under the key.
fn pushed() -> (Project, Cache, String) {
    let project = Project::new(TOOLCHAIN);
    project.write("src/large", noise(1, 600_000));
    project.write("src/small", "small");
    let cache = Cache::folder(&project);
    let key = cache.frit(&project.here, &["build", "tool", "--push"]).ok().field("tool", "key");
    (project, cache, key)
}

/// A project whose `tool` is in the cache, with a large file that is nowhere else.
fn pushed_random() -> (Project, Cache) {
    let project = Project::new(
        "[build.tool]\nroot = ['sh']\nrun = 'head -c 600000 /dev/urandom > /out/large'",
    );
    let cache = Cache::folder(&project);
    cache.frit(&project.here, &["build", "--push"]).ok();
    fs::remove_dir_all(project.path("frit-out")).unwrap();
    (project, cache)
}

fn fetch(project: &Project, cache: &Cache, url: &str) -> Ran {
    let mut command =
        project.machine("runner").command(&["build", "--json", "--no-build", "*", "--cache", url]);
    command
        .envs(cache.env.clone())
        .env("FRIT_TOKENS", format!("{url}=s3cret"))
        .output()
        .unwrap()
        .into()
}

fn replace(bytes: &[u8], old: &str, new: &str) -> Vec<u8> {
    let at = bytes.windows(old.len()).position(|window| window == old.as_bytes()).unwrap();
    [&bytes[..at], new.as_bytes(), &bytes[at + old.len()..]].concat()
}

#[test]
fn a_record_that_was_tampered_with_is_refused_and_then_replaced() {
    let (project, cache, key) = pushed();
    let good = fs::read(cache.record(&key)).unwrap();
    let (line, manifest) = good.split_at(good.iter().position(|&byte| byte == b'\n').unwrap() + 1);
    let other = cache.frit(&project.here, &["test", "--push"]).ok().field("check", "key");
    let listings = zstd::decode_all(manifest).unwrap();
    let with_manifest = |listings: &[u8]| [line, &zstd::encode_all(listings, 1).unwrap()].concat();
    let cases = [
        (replace(&good, r#""builder":"here""#, r#""builder":"evil""#), "signature is wrong"),
        (fs::read(cache.record(&other)).unwrap(), "another key"),
        (good[..100].to_vec(), "cut short"),
        (good[..good.len() - 10].to_vec(), "manifest is not readable"),
        (with_manifest(&replace(&listings, "small", "../..")), "wrong digest"),
        (with_manifest(&[0xff; 1 << 20]), "too large"),
        (vec![b' '; 21 << 20], "larger than 20 MiB"),
    ];
    let runner = project.machine("runner");
    let second = project.outside("second");
    cache.frit(&project.here, &["build", "tool", "--push", "--cache", &second]).ok();
    for (index, (record, why)) in cases.into_iter().enumerate() {
        fs::write(cache.record(&key), record).unwrap();
        let other = |name: &str| project.machine(&format!("{name}{index}"));
        cache.frit(&other("builds"), &["build", "tool"]).ok().says(why).has("tool", "ran");
        let both = ["build", "tool", "--cache", &cache.url, "--cache", &second];
        cache.frit(&other("goes-on"), &both).ok().says(why).has("tool", "fetched");
        cache
            .frit(&runner, &["build", "tool", "--no-build", "tool"])
            .exits(3)
            .says("warning: refused")
            .says(why);
    }
    runner.frit(&["verify"]).ok();
    let trusting = ["build", "tool", "--no-build", "tool"];
    Ran::from(runner.command(&trusting).envs(cache.env.clone()).output().unwrap()).exits(3);
    cache.frit(&project.here, &["build", "tool", "--push"]).ok();
    cache.frit(&runner, &["build", "tool"]).ok().has("tool", "fetched");
}

#[test]
fn wrong_bytes_never_enter_the_store() {
    let (project, cache) = pushed_random();
    let blob = &cache.objects("blobs")[0];
    let good = fs::read(blob).unwrap();
    let mut flipped = good.clone();
    flipped[300_000] ^= 1;
    // Frames of 64 MiB of zeros, as many as fit.
    let bomb = zstd::encode_all(&vec![0; 64 << 20][..], 1).unwrap().repeat(300);
    for (bytes, why) in
        [(&flipped[..], "wrong bytes"), (&good[..1000], "cut short"), (&bomb, "frame")]
    {
        fs::write(blob, bytes).unwrap();
        fetch(&project, &cache, &cache.url).exits(3).says(why);
        let is_large = |file: &std::path::PathBuf| file.metadata().unwrap().len() == 600_000;
        assert!(!files_under(&project.machine("runner").store()).iter().any(is_large));
    }
    project.machine("runner").frit(&["verify"]).ok();
}

#[test]
fn a_blob_with_wrong_bytes_is_healed_by_an_equal_build() {
    let project = Project::new("[build.tool]\nroot = ['sh']\nrun = 'seq 200000 > /out/large'");
    let cache = Cache::folder(&project);
    cache.frit(&project.here, &["build", "--push"]).ok();
    let blob = &cache.objects("blobs")[0];
    fs::write(blob, vec![0; blob.metadata().unwrap().len() as usize]).unwrap();
    cache
        .frit(&project.machine("healer"), &["build", "--push", "--out", "a"])
        .ok()
        .has("tool", "ran");
    cache.frit(&project.machine("later"), &["build", "--out", "b"]).ok().has("tool", "fetched");
}

#[test]
fn the_next_cache_stands_in_for_a_damaged_one() {
    let (project, cache) = pushed_random();
    let liar = Faulty::start(&cache.folder, |exchange| match exchange.path.contains("blobs") {
        true => exchange.answer("200 OK", 4, b"junk"),
        false => exchange.honestly(),
    });
    let arguments = ["build", "--no-build", "*", "--cache", &liar.url];
    cache.frit(&project.machine("runner"), &arguments).ok().says("warning: refused the files");
}

#[test]
fn trust_is_checked_on_every_hit() {
    let project = Project::new(RANDOM);
    let (key, runner) = (project.here.key(), project.machine("runner"));
    project.frit(&["build", "--push", "--cache", "../cache"]).ok();
    runner.frit(&["build", "--cache", "../cache", "--trust", &key, "--no-build", "*"]).ok();
    runner.frit(&["build", "--no-build", "*"]).exits(3);
    runner.json(&["build", "--cache", "../cache"]).ok().says("not trusted").has("random", "ran");
}

#[test]
fn a_push_replaces_a_record_that_it_does_not_trust() {
    let project = Project::new(RANDOM);
    let stranger = project.machine("stranger");
    stranger.key();
    stranger.frit(&["build", "--push", "--cache", "../cache"]).ok();
    let cache = Cache::folder(&project);
    cache.frit(&project.here, &["build", "--push"]).ok().has("random", "ran");
    assert_eq!(
        cache.frit(&project.machine("runner"), &["build"]).ok().field("random", "host"),
        "here"
    );
}

#[test]
fn keys_are_private_and_can_be_rotated() {
    use std::os::unix::fs::PermissionsExt;
    let project = Project::new(RANDOM);
    project.frit(&["build", "--push", "--cache", "../cache"]).exits(2).says("frit key");
    let (old, file) = (project.here.key(), project.here.home.join(".config/frit/signing-key"));
    assert_eq!(
        (project.here.key(), file.metadata().unwrap().permissions().mode() & 0o777),
        (old.clone(), 0o600)
    );
    project.frit(&["build", "random", "--push", "--cache", "../cache"]).ok();
    let secret = fs::read_to_string(&file).unwrap().trim().to_owned();
    let new = project.frit(&["key", "--rotate"]).ok().says(&old).stdout.trim().to_owned();
    project.frit(&["build", "--push", "--cache", "../cache", "--trust", &old]).ok();
    let both =
        ["build", "--no-build", "*", "--cache", "../cache", "--trust", &new, "--trust", &old];
    project.machine("runner").frit(&both[..7]).exits(3);
    project.machine("runner").frit(&both).ok();
    assert!(!project.frit(&["build", "--trust", &secret]).exits(2).stderr.contains(&secret));
    project.frit(&["build", "--trust", "nonsense"]).exits(2).says("not a public key");
}

#[test]
fn a_broken_download_goes_on_though_range_is_ignored() {
    let (project, cache) = pushed_random();
    let tries = AtomicUsize::new(0);
    let server = Faulty::start(&cache.folder, move |exchange| match exchange.file.clone() {
        Some(blob) if blob.len() > 500_000 && tries.fetch_add(1, Ordering::Relaxed) == 0 => {
            exchange.answer("200 OK", blob.len(), &blob[..300_000]);
        }
        _ => exchange.honestly(),
    });
    fetch(&project, &cache, &server.url).ok();
    assert!(server.requests().iter().any(|head| head.contains("range: bytes=300000-")));
}

#[test]
fn a_passing_failure_is_retried_and_a_wait_is_kept() {
    let (project, cache) = pushed_random();
    let times = std::sync::Arc::new(std::sync::Mutex::new(Vec::new()));
    let seen = times.clone();
    let server = Faulty::start(&cache.folder, move |exchange| {
        let mut seen = seen.lock().unwrap();
        seen.push(std::time::Instant::now());
        match seen.len() {
            1 => exchange.answer("429 Too Many Requests\r\nRetry-After: 1", 0, b""),
            2 => exchange.answer("503 Service Unavailable", 0, b""),
            3 => {}
            _ => exchange.honestly(),
        }
    });
    assert!(!fetch(&project, &cache, &server.url).ok().stderr.contains("warning"));
    let times = times.lock().unwrap();
    assert!((times[1] - times[0]).as_secs() >= 1);
}

#[test]
fn s3_waits_as_it_is_told() {
    let project = Project::new(RANDOM);
    let times = std::sync::Arc::new(std::sync::Mutex::new(Vec::new()));
    let seen = times.clone();
    let server = Faulty::start(project.dir(), move |exchange| {
        let mut seen = seen.lock().unwrap();
        seen.push(std::time::Instant::now());
        match seen.len() {
            1 => exchange.answer("503 Slow Down\r\nRetry-After: 1", 0, b""),
            _ => exchange.honestly(),
        }
    });
    let mut command = project.command(&["build", "random", "--cache", "s3://bucket/cache"]);
    command.env("AWS_ENDPOINT_URL", &server.url);
    command.env("AWS_ACCESS_KEY_ID", "dummy-id").env("AWS_SECRET_ACCESS_KEY", "dummy-secret");
    assert!(!Ran::from(command.output().unwrap()).ok().stderr.contains("warning"));
    let times = times.lock().unwrap();
    assert!((times[1] - times[0]).as_secs() >= 1);
}

#[test]
fn an_s3_error_that_no_wait_can_mend_is_neither_an_outage_nor_a_miss() {
    let project = Project::new(RANDOM);
    let build = |status: &'static str, code: &'static str| {
        let server = Faulty::start(project.dir(), move |exchange| {
            let body = format!("<Error><Code>{code}</Code><Token-0>dummy-token</Token-0></Error>");
            exchange.answer(status, body.len(), body.as_bytes());
        });
        let mut command = project.command(&["build", "random", "--cache", "s3://bucket/cache"]);
        command.env("AWS_ENDPOINT_URL", &server.url).env("AWS_SESSION_TOKEN", "dummy-token");
        command.env("AWS_ACCESS_KEY_ID", "dummy-id").env("AWS_SECRET_ACCESS_KEY", "dummy-secret");
        let ran = Ran::from(command.output().unwrap());
        assert!(!ran.to_string().contains("dummy-token"), "{ran}");
        assert_eq!(server.requests().len(), 1, "{ran}");
        ran
    };
    for (status, code, remedy) in [
        ("400 Bad Request", "ExpiredToken", "renew the AWS credentials"),
        ("400 Bad Request", "AuthorizationHeaderMalformed", "AWS_REGION"),
        ("301 Moved Permanently", "PermanentRedirect", "AWS_REGION"),
        ("403 Forbidden", "RequestTimeTooSkewed", "clock"),
        ("404 Not Found", "NoSuchBucket", "create the bucket"),
    ] {
        build(status, code).exits(3).says(code).says(remedy);
    }
    assert!(!build("404 Not Found", "NoSuchKey").ok().stderr.contains("warning"));
}

#[test]
fn a_hit_that_gc_takes_before_it_is_pushed_does_not_fail_the_run() {
    let project = Project::new("[test.t]\nroot = ['sh']\nrun = 'true'");
    project.here.key();
    let key = project.json(&["test"]).ok().field("t", "key");
    let janitor = project.here.clone();
    let server = Faulty::start(project.dir(), move |exchange| {
        if exchange.path.ends_with(&key) {
            janitor.frit(&["gc", "--all"]).ok();
        }
        match exchange.method.as_str() {
            "PUT" if exchange.path.ends_with(&"0".repeat(64)) => {
                exchange.answer("412 Precondition Failed", 0, b"")
            }
            "PUT" => exchange.answer("201 Created", 0, b""),
            _ => exchange.honestly(),
        }
    });
    project.json(&["test", "--push", "--cache", &server.url]).ok().has("t", "cached");
    project.frit(&["verify"]).ok();
}

#[test]
fn a_refused_token_is_an_error_and_not_a_miss() {
    let (project, cache) = pushed_random();
    let server =
        Faulty::start(&cache.folder, |exchange| exchange.answer("401 Unauthorized", 0, b""));
    let mut command = project.machine("runner").command(&["build", "--cache", &server.url]);
    let ran =
        Ran::from(command.env("FRIT_TOKENS", format!("{}=s3cret", server.url)).output().unwrap());
    assert!(!ran.exits(3).says("authentication").to_string().contains("s3cret"));
    let in_url = server.url.replace("//", "//me:s3cret@");
    assert!(!project.frit(&["build", "--cache", &in_url]).exits(2).to_string().contains("s3cret"));
}

#[test]
fn s3_refuses_wrong_credentials() {
    let project = Project::new(RANDOM);
    let cache = Cache::new(&project, Backend::S3);
    let mut command = cache.command(&project.here, &["build"]);
    Ran::from(command.env("AWS_SECRET_ACCESS_KEY", "wrong").output().unwrap())
        .exits(3)
        .says("authentication");
}

#[test]
fn a_cache_that_is_down_for_a_thousand_steps_costs_one_warning() {
    let values: Vec<String> = (0..1000).map(|value| value.to_string()).collect();
    let project = Project::new(&format!(
        "[axes]\nn = {values:?}
         [build.first]\nroot = ['sh']\nrun = 'true'
         [build.then]\nmatrix = ['n']\nroot = ['sh', 'first']\nenv = {{ N = '${{{{ n }}}}' }}\nrun = 'true'"
    ));
    let server =
        Faulty::start(project.dir(), |exchange| exchange.answer("502 Bad Gateway", 0, b""));
    let ran = project.frit(&["build", "--cache", &server.url]).ok();
    assert_eq!((ran.stderr.matches("warning").count(), server.requests().len()), (1, 5), "{ran}");
}

#[test]
fn a_redirect_is_followed_without_the_token() {
    let (project, cache) = pushed_random();
    let elsewhere =
        Faulty::start(&cache.folder, |exchange| match exchange.path.strip_prefix("/again") {
            Some(path) => {
                exchange.answer(&format!("307 Temporary Redirect\r\nLocation: {path}"), 0, b"")
            }
            None => exchange.honestly(),
        });
    let target = elsewhere.url.clone();
    let front = Faulty::start(&cache.folder, move |exchange| {
        exchange.answer(&format!("302 Found\r\nLocation: {target}/again{}", exchange.path), 0, b"");
    });
    fetch(&project, &cache, &front.url).ok();
    assert!(front.requests().iter().all(|head| head.contains("bearer s3cret")));
    assert!(elsewhere.requests().iter().all(|head| !head.contains("s3cret")));
}

#[test]
fn an_endless_answer_is_cut_off() {
    let (project, cache) = pushed_random();
    let server = Faulty::start(&cache.folder, |exchange: &mut Exchange| {
        exchange.answer("200 OK", usize::MAX >> 8, b"");
        while exchange.stream.write_all(&[b' '; 65_536]).is_ok() {}
    });
    let ran = fetch(&project, &cache, &server.url).exits(3).says("larger than");
    assert!(bytes(&ran, "down") < 30 << 20);
}

#[test]
fn a_look_up_is_one_request_and_offline_is_none() {
    let (project, cache, _) = pushed();
    cache.frit(&project.here, &["test", "--push"]).ok();
    let server = Faulty::start(&cache.folder, Exchange::honestly);
    let run = |name: &str, arguments: &[&str]| {
        let mut command = project
            .machine(name)
            .command(&[&["test", "--json", "--cache", &server.url], arguments].concat());
        Ran::from(command.envs(cache.env.clone()).output().unwrap()).ok()
    };
    run("offline", &["--offline"]).has("tool", "ran");
    run("online", &[]).has("check", "fetched");
    // The others read the history, once for the whole run, to tell new failures from old.
    let requests = server.requests();
    let of_history = requests.iter().filter(|it| !it.contains("/records/")).count();
    assert!(requests.len() - of_history == 2 && of_history <= 4, "{requests:?}");
}

#[test]
fn a_static_server_cannot_be_pushed_to() {
    let project = Project::new(RANDOM);
    let mut cache = Cache::new(&project, Backend::Static);
    cache.push_url = cache.url.clone();
    cache.frit(&project.here, &["build", "--push"]).exits(3).says("read-only").has("after", "ran");
    project.frit(&["build", "--cache", "ftp://127.0.0.1/cache"]).exits(2).says("cannot be a cache");
}
