//! One suite for every kind of cache: what is shared, what travels, and what is kept.

use crate::cache_servers::{Backend, Cache, Logged, bytes, noise};
use crate::harness::{Project, Ran, files_under};
use crate::shared_caches::a_fresh_machine_compiles_only_what_changed;

pub const TOOLCHAIN: &str = r#"
[source.src]
path = "src"

[build.tool]
root = ["sh"]
inputs = { src = "src" }
run = "cp -r /in/src/. /out; echo compiling"

[test.check]
root = ["sh"]
inputs = { tool = "tool" }
run = "find /in/tool -type f | xargs cat | wc -c"
"#;

/// Its output differs each time.
pub const RANDOM: &str = r#"
[build.random]
root = ["sh"]
run = "head -c 16 /dev/urandom | od -An -tx1 | tee /out/a > /out/b; echo more >> /out/b"

[build.after]
root = ["sh"]
inputs = { random = "random" }
run = "cp /in/random/a /in/random/b /out"
"#;

fn a_runner_tests_what_a_builder_pushed(backend: Backend) {
    let project = Project::new(
        r#"
        [build.tool]
        root = ["sh"]
        run = """
        cd /out; mkdir empty bin; : > nothing; echo text > a; ln a same; cp a bin/run; chmod +x bin/run
        ln -s a link; ln -s /nowhere dangling; seq 700000 > large; echo the original log
        """
        [test.look]
        root = ["sh"]
        inputs = { tool = "tool" }
        run = "cd /in/tool; find . | sort | xargs stat -c '%N %A %Y' > /out/seen; cat a bin/run large | md5sum >> /out/seen"
        "#,
    );
    let (cache, runner) = (Cache::new(&project, backend), project.machine("runner"));
    cache.frit(&runner, &["test", "--no-build", "tool"]).exits(3);
    let built = cache.frit(&project.here, &["test", "--push"]).ok();

    let asked = cache.frit(&runner, &["test", "--no-build", "*"]).ok();
    assert!(bytes(&asked, "down") < 10_000, "a cached test needs no file of its inputs");
    asked.has("tool", "fetched").has("look", "fetched");

    let again =
        cache.frit(&runner, &["test", "--rerun", "--no-build", "tool"]).ok().has("look", "ran");
    assert_eq!(again.field("look", "output"), built.field("look", "output"));
    assert_eq!(again.field("tool", "host"), "here");
    let mut log = runner.command(&["log", "tool", "--cache", &cache.url]);
    let log = Ran::from(log.envs(cache.env.clone()).output().unwrap()).ok();
    assert!(log.stdout.contains("the original log"), "{log}");
    let [theirs, ours] = [&project.here, &runner]
        .map(|machine| cache.frit(machine, &["log", "tool"]).ok().document()["runs"][0].clone());
    assert!(ours["host"] == "here" && ours["seconds"].as_f64() > Some(0.0), "{ours}");
    assert_eq!(ours, theirs);
    runner.frit(&["verify"]).ok();
    assert_eq!(bytes(&cache.frit(&project.here, &["test", "--push"]).ok(), "up"), 0);
}

fn only_what_is_needed_travels(backend: Backend) {
    let part =
        "[test.part]\nroot = ['sh']\ninputs = { part = 'tool/b' }\nrun = 'cat /in/part/* | wc -c'";
    let project = Project::new(&format!("{TOOLCHAIN}{part}"));
    for index in 0..60 {
        project.write(
            &format!("src/{}/{index}", ["a", "b", "c"][index % 3]),
            noise(index as u64, 50_000),
        );
    }
    let mut large = noise(99, 1_000_000);
    project.write("src/libtool.so.1", &large);
    // Through a channel, or the runner would find the files in its own checkout.
    let (cache, runner) = (Cache::new(&project, backend), project.machine("runner"));
    cache.frit(&project.here, &["publish", "main", "tool"]).ok();
    let down = bytes(
        &cache.frit(&runner, &["test", "part", "--channel=main"]).ok().has("tool", "fetched"),
        "down",
    );
    assert!((1_000_000..1_600_000).contains(&down), "{down} bytes for a sub-path of 1 MB");
    cache.frit(&runner, &["test", "check", "--channel=main"]).ok();

    // A builder with a fresh store makes the delta too.
    large.splice(1000..1000, *b"one more line");
    std::fs::remove_file(project.path("src/libtool.so.1")).unwrap();
    project.write("src/libtool.so.2", &large);
    project.write("src/a/0", "changed");
    let up = bytes(&cache.frit(&project.machine("fresh"), &["publish", "main", "tool"]).ok(), "up");
    assert!(up < 1_100_000, "{up} bytes were sent, though only one large file changed");
    let updated =
        cache.frit(&runner, &["build", "tool", "--channel=main"]).ok().has("tool", "fetched");
    assert!(bytes(&updated, "down") < 20_000, "{updated}");
    assert!(std::fs::read(project.path("frit-out/tool/libtool.so.2")).unwrap() == large);
    cache.frit(&project.machine("new"), &["test", "check", "--channel=main"]).ok();
}

fn evicted_files_are_rebuilt_and_the_cache_is_healed(backend: Backend) {
    let project = Project::new(RANDOM);
    let cache = Cache::new(&project, backend);
    cache.frit(&project.here, &["build", "random", "--push"]).ok();
    cache.lose_blobs();
    cache.frit(&project.machine("reader"), &["build", "after"]).ok().has("random", "ran");
    let healed = cache
        .frit(&project.machine("healer"), &["build", "after", "--push"])
        .ok()
        .has("random", "ran");
    let later = cache.frit(&project.machine("later"), &["build", "--no-build", "*"]).ok();
    assert_eq!(later.field("after", "output"), healed.field("random", "output"));
}

fn of_racing_pushers_one_wins(backend: Backend) {
    let project = Project::new(RANDOM);
    let cache = Cache::new(&project, backend);
    let count = if backend == Backend::Serve { 32 } else { 6 };
    let machines: Vec<_> = (0..count).map(|index| project.machine(&format!("m{index}"))).collect();
    let all = |arguments: &[&str], with_cache: bool| -> Vec<Ran> {
        let start = |machine| match with_cache {
            true => cache.command(machine, arguments).spawn().unwrap(),
            false => machine.command(arguments).spawn().unwrap(),
        };
        let children: Vec<_> = machines.iter().map(start).collect();
        children
            .into_iter()
            .map(|child| Ran::from(child.wait_with_output().unwrap()).ok())
            .collect()
    };
    // Each has bytes of its own for the key before any of them pushes.
    all(&["build", "random"], false);
    let runs = all(&["build", "after", "--push"], true);
    let winner =
        cache.frit(&project.here, &["build", "--no-build", "*"]).ok().field("random", "output");
    for run in runs {
        assert_eq!(
            (run.field("random", "output"), run.field("after", "output")),
            (winner.clone(), winner.clone())
        );
    }
}

fn gc_keeps_what_a_channel_names(backend: Backend) {
    let project = Project::new(TOOLCHAIN);
    let cache = Cache::new(&project, backend);
    for (seed, command) in
        [&["publish", "main", "tool"], &["build", "tool", "--push"]].into_iter().enumerate()
    {
        project.write("src/own", noise(seed as u64, 600_000));
        project.write("src/shared", noise(9, 600_000));
        cache.frit(&project.here, command).ok();
    }
    let removed =
        |arguments| cache.frit(&project.here, arguments).ok().document()["records_removed"].clone();
    assert_eq!(removed(&["gc", "--older-than", "1h"]), 0);
    // The newer build, and the listings of `sh` and of both states of `src`.
    assert_eq!(removed(&["gc", "--max-size", "1MiB", "--dry-run"]), 4);
    let collected = cache.frit(&project.here, &["gc", "--max-size", "1MiB"]).ok().document();
    assert!(
        (600_000..700_000).contains(&collected["bytes_freed"].as_u64().unwrap()),
        "{collected}"
    );
    let runner = project.machine("runner");
    cache.frit(&runner, &["test", "--no-build", "tool"]).exits(3);
    cache
        .frit(&runner, &["test", "--no-build", "tool", "--channel", "main"])
        .ok()
        .has("check", "ran");
}

macro_rules! on_every_backend {
    ($($test:ident),*) => {$(
        mod $test {
            use super::Backend;
            #[test]
            fn folder() { super::$test(Backend::Folder) }
            #[test]
            fn serve() { super::$test(Backend::Serve) }
            #[test]
            fn nginx() { super::$test(Backend::Static) }
            #[test]
            fn s3() { super::$test(Backend::S3) }
            #[test]
            fn azure() { super::$test(Backend::Azure) }
        }
    )*};
}

on_every_backend!(
    a_runner_tests_what_a_builder_pushed,
    only_what_is_needed_travels,
    evicted_files_are_rebuilt_and_the_cache_is_healed,
    of_racing_pushers_one_wins,
    gc_keeps_what_a_channel_names,
    a_fresh_machine_compiles_only_what_changed
);

#[test]
fn many_small_files_take_few_objects() {
    let project = Project::new(
        "[build.many]\nroot = ['sh']\nrun = 'cd /out; for i in $(seq 8000); do echo $i > $i; done'
         [test.count]\nroot = ['sh']\ninputs = { one = 'many/4321' }\nrun = 'grep 4321 /in/one'",
    );
    let cache = Cache::folder(&project);
    cache.frit(&project.here, &["test", "--push"]).ok();
    assert!(files_under(&cache.folder).len() < 20);
    cache.frit(&project.machine("runner"), &["test", "--rerun", "--no-build", "many"]).ok();
}

#[test]
fn a_push_asks_about_a_delta_only_if_the_cache_had_its_part() {
    let project = Project::new(TOOLCHAIN);
    let mut large = noise(1, 1_000_000);
    project.write("src/library", &large);
    let mut cache = Cache::new(&project, Backend::Serve);
    cache.frit(&project.here, &["build", "tool", "--push"]).ok();
    large.splice(1000..1000, noise(2, 100_000));
    project.write("src/library", &large);
    let requests = Logged::start(&project, &mut cache);
    let first = cache.frit(&project.here, &["build", "tool", "--push"]).ok();
    assert!(bytes(&first, "up") > 1_200_000, "{first}");
    assert_eq!(requests.blobs("PUT").intersection(&requests.blobs("HEAD")).count(), 1);

    // As after a push that was cut off before its record: neither is sent again.
    std::fs::remove_file(cache.record(&first.field("tool", "key"))).unwrap();
    let again = cache.frit(&project.here, &["build", "tool", "--push"]).ok();
    assert!((1..20_000).contains(&bytes(&again, "up")), "{again}");
}

#[test]
fn caches_and_keys_can_be_set_in_the_project_and_in_the_settings() {
    let project = Project::new(RANDOM);
    let key = project.here.key();
    project.frit(&["build", "--push", "--cache", "../cache"]).ok();
    let configured = project.machine("configured");
    configured.settings(&format!("caches = ['{}']\ntrust = ['{key}']", project.outside("cache")));
    configured.frit(&["build", "--no-build", "*"]).ok();
    project.recipe(&format!(
        "[project]\ncaches = ['../absent', '../cache']\ntrust = ['{key}']\n{RANDOM}"
    ));
    project.machine("plain").frit(&["build", "--no-build", "*"]).ok();
}

#[test]
fn a_fetched_record_is_copied_with_its_own_signature() {
    let project = Project::new(RANDOM);
    let (first, second) = (project.outside("first"), project.outside("second"));
    let (builder, mirror) = (project.here.key(), project.machine("mirror"));
    project.frit(&["build", "--push", "--cache", &first]).ok();
    let mirror_key = mirror.key();
    mirror
        .frit(&[
            "build", "after", "--push", "--cache", &second, "--cache", &first, "--trust", &builder,
        ])
        .ok();
    std::fs::remove_dir_all(&first).unwrap();
    let build = |key: &str| {
        project.machine("runner").frit(&[
            "build",
            "--no-build",
            "*",
            "--cache",
            &second,
            "--trust",
            key,
        ])
    };
    build(&mirror_key).exits(3);
    build(&builder).ok();
}

#[test]
fn files_come_from_the_cache_that_their_record_came_from() {
    let project = Project::new(TOOLCHAIN);
    project.write("src/file", "text");
    let (key, runner) = (project.here.key(), project.machine("runner"));
    project.frit(&["test", "--push", "--cache", "../cache"]).ok();
    runner.frit(&["test", "--cache", "../cache", "--trust", &key]).ok();
    runner.frit(&["test", "--rerun", "--no-build", "tool", "--trust", &key]).ok();
}

#[test]
fn a_pinned_source_outlives_its_upstream() {
    use sha2::Digest;
    let project = Project::new("");
    let upstream = project.outside("upstream.txt");
    std::fs::write(&upstream, "text").unwrap();
    let sha256: String =
        sha2::Sha256::digest("text").iter().map(|byte| format!("{byte:02x}")).collect();
    project.recipe(&format!("[source.up]\nurl = 'file://{upstream}'\nsha256 = '{sha256}'"));
    let cache = Cache::folder(&project);
    cache.frit(&project.here, &["build", "up", "--push"]).ok();
    std::fs::remove_file(&upstream).unwrap();
    std::fs::remove_dir_all(project.path("frit-out")).unwrap();
    cache.frit(&project.machine("later"), &["build", "up"]).ok().has("up", "fetched");
    assert_eq!(project.read("frit-out/up/upstream.txt"), "text");
}

#[test]
fn pushes_stay_whole_while_gc_runs() {
    let project = Project::new(TOOLCHAIN);
    let cache = Cache::folder(&project);
    project.write("src/shared", noise(0, 100_000));
    std::thread::scope(|scope| {
        let publisher = scope.spawn(|| {
            for round in 0..4 {
                // What is pushed is free to go, and shares a pack with what is published.
                for command in [&["build", "tool", "--push"], &["publish", "main", "tool"]] {
                    project.write("src/own", format!("{round} {command:?}"));
                    cache.frit(&project.here, command).ok();
                }
                let runner = project.machine(&format!("runner{round}"));
                cache.frit(&runner, &["test", "--channel", "main", "--no-build", "tool"]).ok();
            }
        });
        while !publisher.is_finished() {
            cache
                .frit(&project.machine("janitor"), &["gc", "--all", "--channel-entries", "1"])
                .ok();
        }
    });
}

#[test]
fn the_debug_log_shows_each_decision_about_a_key() {
    let project = Project::new("[build.a]\nroot = ['sh']\nrun = 'true'");
    let (cache, key) = (project.outside("cache"), project.machine("builder").key());
    let decisions = |machine: &str, level: &str, more: &[&str]| {
        let mut command = project.machine(machine).command(&["build", "--cache", &cache]);
        let said = command.args(more).env("FRIT_LOG", level).output().unwrap().stderr;
        let lines = String::from_utf8(said).unwrap();
        let decision =
            |line: &str| Some(line.split_once("DEBUG ")?.1.split_once(" cell=\"a\"")?.0.to_owned());
        Vec::from_iter(lines.lines().filter_map(decision))
    };
    let built = decisions("builder", "debug", &["--push"]);
    assert_eq!(built[..2], ["miss in the store", "miss in the caches"]);
    assert_eq!(built[built.len() - 3..], ["running", "judged", "the cache has it"]);
    assert_eq!(decisions("runner", "debug", &["--trust", &key]), ["miss in the store", "hit"]);
    assert_eq!(decisions("runner", "", &[]), [""; 0]);
}

#[test]
fn the_compression_level_is_a_setting() {
    let project = Project::new("[build.text]\nroot = ['sh']\nrun = 'seq 300000 > /out/numbers'");
    let pushed = |setting: &str, name: &str| {
        project.here.settings(setting);
        project.here.key();
        project.json(&["build", "--push", "--cache", &project.outside(name)])
    };
    let fast = bytes(&pushed("compression-level = -7", "fast").ok(), "up");
    let usual = bytes(&pushed("", "usual").ok(), "up");
    assert!(usual < fast * 3 / 4, "{usual} bytes by default, and {fast} at the fastest level");
    let (key, cache) = (project.here.key(), project.outside("fast"));
    let fetch = ["build", "--no-build", "*", "--cache", &cache, "--trust", &key, "--out", "copy"];
    project.machine("runner").frit(&fetch).ok();
    project.here.settings("compression-level = 20");
    project.frit(&["build"]).exits(2).says("config.toml:3: expected a level of zstd from 1 to 19");
}
