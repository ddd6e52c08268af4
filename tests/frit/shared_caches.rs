//! `shared_caches`: what a build uses of a compiler cache travels through the binary cache.

use std::path::Path;

use crate::cache_servers::{Backend, Cache, Faulty, Logged, bytes, noise};
use crate::harness::{Machine, Project, Ran, files_under};

/// "Compiles" each file of `src`, through a cache that works as ccache does.
pub const COMPILE: &str = r#"
[source.src]
path = "src"

[build.tool]
root = ["sh"]
inputs = { src = "src" }
shared_caches = ["objects"]
run = """
cd /in/src
for name in *; do
    hash=$(md5sum < $name | cut -c1-32)
    object=/cache/objects/$(echo $hash | cut -c1)/$hash
    if [ ! -e $object ]; then
        echo compiled $name
        if [ $name = broken ]; then exit 1; fi
        if [ $name = slow ]; then sleep 15; fi
        mkdir -p $(dirname $object)
        tr a-z A-Z < $name > $object
    fi
    touch $object
    md5sum < $object >> /out/linked
done
if [ -e poison ]; then for object in /cache/objects/*/*; do echo poison > $object; done; fi
"""
"#;

pub fn project() -> Project {
    let project = Project::new(COMPILE);
    for (seed, name) in ["a", "b", "c"].into_iter().enumerate() {
        project.write(&format!("src/{name}"), noise(seed as u64, 600_000));
    }
    project
}

/// The files that a build under `-v` compiled.
#[track_caller]
pub fn compiled(ran: &Ran) -> Vec<&str> {
    let names = ran.stderr.lines().filter_map(|line| line.strip_prefix("tool | compiled "));
    names.collect()
}

fn build(cache: &Cache, machine: &Machine, more: &[&str]) -> Ran {
    cache.frit(machine, &[&["build", "tool", "-v"], more].concat())
}

pub fn a_fresh_machine_compiles_only_what_changed(backend: Backend) {
    let project = project();
    let cache = Cache::new(&project, backend);
    let first = build(&cache, &project.here, &["--push"]).ok().says("so it starts empty");
    assert_eq!(compiled(&first), ["a", "b", "c"]);
    assert!(bytes(&first, "up") > 1_500_000);

    project.write("src/b", "changed");
    let second = build(&cache, &project.machine("second"), &["--push"]).ok();
    assert_eq!(compiled(&second), ["b"]);
    assert!(bytes(&second, "up") < 20_000 && !second.stderr.contains("warning"), "{second}");

    project.write("src/d", "new");
    let third = build(&cache, &project.machine("third"), &[]).ok();
    assert_eq!(compiled(&third), ["d"]);
    let check = build(&cache, &project.machine("third"), &["--check"]).ok().says("the same bytes");
    assert!(check.stderr.contains("compiled a"), "{check}");
}

#[test]
fn what_a_build_did_not_use_is_left_behind() {
    let project = project();
    let cache = Cache::folder(&project);
    build(&cache, &project.here, &["--push"]).ok();
    project.write("src/b", "changed");
    build(&cache, &project.machine("second"), &["--push"]).ok();
    project.write("src/b", noise(1, 600_000));
    project.write("src/d", "new");
    assert_eq!(compiled(&build(&cache, &project.machine("third"), &[]).ok()), ["b", "d"]);
}

#[test]
fn a_machine_that_has_the_folder_gets_only_what_others_added() {
    let project = project();
    let cache = Cache::folder(&project);
    build(&cache, &project.here, &["--push"]).ok();
    project.write("src/b", "changed");
    build(&cache, &project.machine("second"), &["--push"]).ok();
    project.write("src/d", "new");
    let again = build(&cache, &project.here, &[]).ok();
    assert_eq!(compiled(&again), ["d"]);
    assert!(bytes(&again, "down") < 20_000, "{again}");
}

#[test]
fn a_failed_build_keeps_its_progress_and_all_that_it_started_from() {
    let project = project();
    let cache = Cache::folder(&project);
    build(&cache, &project.here, &["--push"]).ok();
    project.write("src/a", "changed");
    project.write("src/broken", "wrong");
    build(&cache, &project.machine("second"), &["--push"]).exits(1);
    std::fs::remove_file(project.path("src/broken")).unwrap();
    assert!(
        compiled(&build(&cache, &project.machine("third"), &[]).ok().has("tool", "ran")).is_empty()
    );
}

#[test]
fn a_pull_request_starts_from_main_and_cannot_change_it() {
    let ways: [(&[&str], _); 3] = [
        (&["--series", "pr-7"], ("UNSET", "")),
        (&[], ("GITHUB_REF", "refs/pull/7/merge")),
        (&[], ("CI_MERGE_REQUEST_IID", "7")),
    ];
    for (flags, (variable, value)) in ways {
        let project = project();
        let cache = Cache::folder(&project);
        let as_request = |machine: &Machine| {
            let arguments = [&["build", "tool", "-v", "--push"], flags].concat();
            Ran::from(cache.command(machine, &arguments).env(variable, value).output().unwrap())
                .ok()
        };
        build(&cache, &project.here, &["--push"]).ok();
        project.write("src/poison", "yes");
        let request = as_request(&project.here);
        assert_eq!(compiled(&request), ["poison"]);
        assert!(!request.stderr.contains("warning"), "{request}");
        project.write("src/more", "more");
        assert_eq!(compiled(&as_request(&project.machine("second"))), ["more"]);

        // Whoever can write to the cache can make the index of `main` name the request's entries.
        std::fs::remove_file(project.path("src/poison")).unwrap();
        let indexes = cache.objects("cells");
        let is_of_request = |index: &&std::path::PathBuf| {
            let index: serde_json::Value =
                serde_json::from_slice(&std::fs::read(index).unwrap()).unwrap();
            let record = std::fs::read(cache.record(index["keys"][0].as_str().unwrap())).unwrap();
            String::from_utf8_lossy(&record).contains("pr-7")
        };
        let forged = std::fs::read(indexes.iter().find(is_of_request).unwrap()).unwrap();
        for machine in ["here", "third", "deceived"] {
            if machine == "deceived" {
                indexes.iter().for_each(|index| std::fs::write(index, &forged).unwrap());
            }
            let main = build(&cache, &project.machine(machine), &[]).ok();
            assert_eq!(
                main.stderr.contains("the working set of another build"),
                machine == "deceived"
            );
            assert_eq!(compiled(&main).len(), if machine == "deceived" { 4 } else { 1 });
            build(&cache, &project.machine(machine), &["--check"]).ok();
        }
        let areas = || files_under(&project.here.store().join("v1/areas"));
        let is_series = |file: &std::path::PathBuf| file.to_str().unwrap().contains("/series-");
        assert!(areas().iter().any(is_series));
        project.frit(&["gc"]).ok();
        assert!(!areas().iter().any(is_series));
    }
}

#[test]
fn a_working_set_that_cannot_be_used_costs_a_warning() {
    type Harm<'a> = &'a dyn Fn(&Project, &mut Cache);
    let overwrite = |file: &Path| {
        std::fs::write(file, noise(9, file.metadata().unwrap().len() as usize)).unwrap()
    };
    let harms: [(Harm, &str); 5] = [
        (&|_, cache| cache.lose_blobs(), "is missing"),
        (&|_, cache| overwrite(&cache.objects("blobs")[0]), "was not fetched"),
        (
            &|project, cache| drop(cache.frit(&project.here, &["gc", "--max-size", "1MiB"]).ok()),
            "its record is gone",
        ),
        (
            &|_, cache| cache.env[0].1 = format!("frit-secret-1:B{}", "A".repeat(42)),
            "its signer is not trusted",
        ),
        (
            &|project, _| project.machine("second").settings("max-working-set = '1MiB'"),
            "larger than `max-working-set`",
        ),
    ];
    for (index, (harm, warning)) in harms.into_iter().enumerate() {
        let project = project();
        let mut cache = Cache::folder(&project);
        build(&cache, &project.here, &["--push"]).ok();
        harm(&project, &mut cache);
        project.write("src/d", "new");
        let second = build(&cache, &project.machine("second"), &["--push"]).ok().says(warning);
        assert_eq!(compiled(&second), ["a", "b", "c", "d"]);
        // That push has mended the cache, unless it was too large to be made.
        project.write("src/e", "newer");
        let third = build(&cache, &project.machine("third"), &[]).ok();
        assert_eq!(compiled(&third), if index == 4 { &["d", "e"][..] } else { &["e"] });
    }
}

#[test]
fn another_root_has_another_working_set() {
    let project = project();
    let cache = Cache::folder(&project);
    build(&cache, &project.here, &["--push"]).ok();
    std::fs::write(project.outside("sh/new-compiler"), "").unwrap();
    assert_eq!(compiled(&build(&cache, &project.machine("second"), &[]).ok()), ["a", "b", "c"]);
}

#[test]
fn links_that_a_build_leaves_in_the_folder_are_not_followed() {
    let project = project();
    let (cache, outside) = (Cache::folder(&project), project.outside("outside"));
    std::fs::create_dir(&outside).unwrap();
    std::fs::write(project.outside("outside/secret"), noise(7, 3_000_000)).unwrap();
    build(&cache, &project.here, &["--push"]).ok();
    let plant = format!(
        "for name in $(seq 0 9) a b c d e f; do ln -s {outside} /cache/objects/$name; done; touch /cache/objects/file"
    );
    project.recipe(&format!(
        "{COMPILE}[build.plant]\nroot = ['sh']\nshared_caches = ['objects']\nrun = '{plant}'"
    ));
    let second = project.machine("second");
    assert!(bytes(&cache.frit(&second, &["build", "plant", "--push"]).ok(), "up") < 20_000);
    assert!(compiled(&build(&cache, &second, &["--rerun"]).ok()).is_empty());
    assert_eq!(files_under(outside.as_ref()).len(), 1);
}

#[test]
fn a_large_working_set_takes_few_requests() {
    let project = project();
    for index in 0..30 {
        project.write(&format!("src/{index}"), noise(100 + index, 600_000));
    }
    let mut cache = Cache::folder(&project);
    build(&cache, &project.here, &["--push"]).ok();
    project.write("src/b", "changed");
    let server = Faulty::start(&cache.folder, |exchange| exchange.honestly());
    cache.url.clone_from(&server.url);
    let second = build(&cache, &project.machine("second"), &[]).ok();
    assert_eq!(compiled(&second), ["b"]);
    assert_eq!(server.requests().iter().filter(|head| head.contains("/blobs/")).count(), 2);
}

#[test]
fn a_push_does_not_ask_about_the_packs_that_it_started_from() {
    let project = project();
    let mut cache = Cache::new(&project, Backend::Serve);
    build(&cache, &project.here, &["--push"]).ok();
    project.write("src/b", "changed");
    let requests = Logged::start(&project, &mut cache);
    let second = build(&cache, &project.machine("second"), &["--push"]).ok();
    assert!(bytes(&second, "up") < 20_000, "{second}");
    let packs = requests.blobs("GET");
    assert!(!packs.is_empty() && packs.is_disjoint(&requests.blobs("HEAD")));
}

#[test]
fn a_machine_that_has_the_folder_sends_lost_packs_again() {
    let project = project();
    let cache = Cache::folder(&project);
    build(&cache, &project.here, &["--push"]).ok();
    cache.lose_blobs();
    project.write("src/b", "changed");
    assert_eq!(compiled(&build(&cache, &project.here, &["--push"]).ok()), ["b"]);
    project.write("src/d", "new");
    assert_eq!(compiled(&build(&cache, &project.machine("second"), &[]).ok()), ["d"]);
}

#[test]
fn the_summary_says_what_was_saved() {
    let project = project();
    project.write("src/slow", "slow");
    let cache = Cache::folder(&project);
    let first = build(&cache, &project.here, &["--push"]).ok();
    assert!(first.step("tool")["seconds_saved"].is_null());
    for machine in ["second", "third"] {
        project.write("src/b", machine);
        let ran = build(&cache, &project.machine(machine), &["--push"]).ok();
        let saved = ran.step("tool")["seconds_saved"].as_f64().unwrap();
        assert!(saved <= first.step("tool")["seconds"].as_f64().unwrap().ceil());
        ran.says("; shared caches saved about ");
    }
    let cold = build(&cache, &project.machine("third"), &["--check"]).ok();
    assert!(cold.step("tool")["seconds_saved"].is_null(), "{cold}");
}
