//! Debian packages and source packages, from a signed repository on loopback.

use std::fs;

use crate::harness::{Project, Ran};
use crate::origins::{Mishap, Repository, Web, tree_of};

const ROOT: &str = "[packages.root]\nsuite = \"test\"\ninstall = [\"tool++\"]\nbase = false\n";

fn with_packages(recipe: &str) -> (Project, Repository) {
    let project = Project::new(recipe);
    let mut repository = Repository::new(&project);
    let script = "postinst*: update-alternatives --install /usr/bin/tool tool /bin/tool++ 10";
    let fields = "Depends: libx\nRecommends: extra\n";
    repository.package("tool++", "1:1.0+b1", "amd64", fields, &["./bin/tool++*: tool", script]);
    repository.package(
        "libx",
        "1.0",
        "amd64",
        "",
        &["./usr/lib/libx.so: 1.0", "./lib64/ld.so: loader"],
    );
    repository.package("extra", "1.0", "amd64", "Depends: libx\n", &["./usr/extra: x"]);
    repository.package("tool++", "1.0", "arm64", "", &["./usr/bin/tool++*: arm"]);
    repository.publish(1);
    (project, repository)
}

fn debs(repository: &Repository) -> Vec<String> {
    let requests = repository.web.requests().into_iter().filter(|path| path.ends_with(".deb"));
    let mut names: Vec<_> =
        requests.map(|path| path.rsplit('/').next().unwrap().to_owned()).collect();
    names.sort();
    names
}

#[test]
fn a_root_has_the_dependencies_a_merged_usr_and_the_alternatives() {
    let (project, repository) = with_packages(ROOT);
    let expected = [
        "bin -> usr/bin",
        "lib -> usr/lib",
        "lib64 -> usr/lib64",
        "sbin -> usr/sbin",
        "usr/bin/tool -> /bin/tool++",
        "usr/bin/tool++*: tool",
        "usr/lib/libx.so: 1.0",
        "usr/lib64/ld.so: loader",
        "usr/sbin/",
    ];
    assert_eq!(tree_of(&project.here, "root"), expected);
    let lock = project.read("frit.lock");
    assert!(
        lock.contains(
            "version = \"1:1.0+b1\", path = \"pool/amd64/tool++/tool++_1.0+b1_amd64.deb\""
        ),
        "{lock}"
    );
    assert!(
        lock.contains("date = \"2025-01-01T12:00:00Z\"") && !lock.contains("127.0.0.1"),
        "{lock}"
    );

    assert_eq!(debs(&repository).len(), 2);
    project.recipe(&ROOT.replace("tool++", "extra"));
    project.frit(&["build", "root"]).ok();
    assert_eq!(debs(&repository), ["extra_1.0_amd64.deb"]);
    project.recipe(&format!("{ROOT}system = \"aarch64-linux\"\n"));
    assert!(tree_of(&project.here, "root").contains(&"usr/bin/tool++*: arm".to_owned()));
}

#[test]
fn a_lock_gives_the_key_with_no_network_and_the_root_with_no_apt() {
    let (project, repository) = with_packages(ROOT);
    project.frit(&["--offline", "lock"]).exits(3).says("--offline");
    project.frit(&["lock"]).ok();
    assert_eq!(debs(&repository), [""; 0]);
    let other = project.machine("other");
    other.settings(&repository.settings());
    other.frit(&["--locked", "plan", "root"]).ok();
    assert_eq!(repository.web.requests(), [""; 0]);
    let without_apt = |arguments| {
        Ran::from(other.command(arguments).env("PATH", "/nonexistent").output().unwrap())
    };
    without_apt(&["--locked", "build", "root"]).ok();
    without_apt(&["lock", "--update", "root"]).exits(3).says("need apt");
}

#[test]
fn an_index_that_another_key_signed_is_refused() {
    let (project, repository) = with_packages(ROOT);
    repository.make_key("stranger");
    project.here.settings(&repository.settings().replace("archive.gpg", "stranger.gpg"));
    project.frit(&["build", "root"]).exits(3).says("not signed");
    assert!(!project.path("frit.lock").exists());
}

#[test]
fn a_package_with_other_bytes_is_refused() {
    let (project, repository) = with_packages(ROOT);
    repository.web.put("debian/pool/amd64/libx/libx_1.0_amd64.deb", "other");
    project.frit(&["build", "root"]).exits(1).says(&crate::origins::sha256(b"other"));
}

#[test]
fn names_that_apt_cannot_resolve_are_the_recipes_fault() {
    let (project, mut repository) = with_packages("");
    repository.package("broken", "1.0", "amd64", "Depends: absent-library\n", &[]);
    repository.publish(2);
    let fails = |from, to| {
        project.recipe(&ROOT.replace(from, to));
        project.frit(&["build", "root"]).exits(2)
    };
    fails("tool++", "lib.").says("lib.");
    fails("tool++", "broken").says("absent-library");
    fails("tool++", "libx-").says("not the name of a Debian package");
    fails("false", "true").says("coreutils");
    fails("base", "system = \"x86_64-windows\"\nbase").says("x86_64-windows");
}

#[test]
fn a_pin_that_left_the_pool_comes_from_the_snapshot_archive_or_is_made_anew() {
    let (project, mut repository) = with_packages(ROOT);
    project.frit(&["lock"]).ok();
    let (lock, old) = (project.read("frit.lock"), "pool/amd64/libx/libx_1.0_amd64.deb");
    let deb = fs::read(repository.web.folder.join("debian").join(old)).unwrap();
    repository.web.put(&format!("snapshot/20250101T120000Z/{old}"), deb);
    repository.package("libx", "2.0", "amd64", "", &["./usr/lib/libx.so: 2.0"]);
    repository.publish(2);

    let other = project.machine("other");
    other.settings(&format!(
        "{}debian.snapshot = \"{}/snapshot\"\n",
        repository.settings(),
        repository.web.url
    ));
    assert!(tree_of(&other, "root").contains(&"usr/lib/libx.so: 1.0".to_owned()));
    project.frit(&["--locked", "build", "root"]).exits(3).says("no longer served");
    assert_eq!(project.read("frit.lock"), lock);
    project.frit(&["build", "root"]).ok().says("libx: 1.0 -> 2.0");
    assert_eq!(project.read("frit-out/root/usr/lib/libx.so"), "2.0\n");
    assert!(project.read("frit.lock").contains("libx_2.0"));
}

#[test]
fn a_pin_stays_unless_every_place_says_that_it_is_gone() {
    let (project, mut repository) = with_packages(ROOT);
    project.frit(&["lock"]).ok();
    let lock = project.read("frit.lock");
    repository.package("libx", "2.0", "amd64", "", &["./usr/lib/libx.so: 2.0"]);
    repository.publish(2);
    let archive = Web::serve(project.outside("snapshots"));
    project.here.settings(&format!(
        "{}debian.snapshot = '{}'\n",
        repository.settings(),
        archive.url
    ));

    // The archive is asked at two dates, but not again when it has asked for a long wait.
    for (mishap, requests, reason) in [
        (Mishap::Status(403), 2, "403"),
        (Mishap::Busy("3600"), 1, "it asks to be left alone for another"),
        (Mishap::Busy("Fri, 31 Dec 9999 23:59:59 GMT"), 1, "it asks to be left alone for another"),
    ] {
        archive.suffer([mishap]);
        project.frit(&["build", "root"]).exits(3).says(reason).says("the pin stays");
        assert_eq!(archive.requests().len(), requests);
        assert_eq!(project.read("frit.lock"), lock);
    }
    archive.suffer([Mishap::Busy("1")]);
    project.frit(&["build", "root"]).ok().says("libx: 1.0 -> 2.0");
}

#[test]
fn a_file_that_the_index_lists_and_the_mirror_lacks_is_an_error() {
    let (project, repository) = with_packages(ROOT);
    project.frit(&["lock"]).ok();
    fs::remove_dir_all(repository.web.folder.join("debian/pool/amd64/libx")).unwrap();
    project.frit(&["build", "root"]).exits(3).says("libx_1.0_amd64.deb");
}

#[test]
fn a_source_package_is_its_upstream_tarball() {
    let project = Project::new("");
    let mut repository = Repository::new(&project);
    repository.source("hello", "1.10", &["hello-1.10/version: 1.10"]);
    repository.source("hello", "1.9", &["hello-1.9/version: 1.9"]);
    repository.publish(1);
    let recipe = |more: &str| project.recipe(&format!("[source.src]\nsuite = \"test\"\n{more}\n"));
    recipe("debian = \"hello\"");
    assert_eq!(tree_of(&project.here, "src"), ["version: 1.10"]);
    recipe("debian = \"hello\"\nversion = \"1.9\"");
    assert_eq!(tree_of(&project.here, "src"), ["version: 1.9"]);
    recipe("debian = \"hello\"\nversion = \"2\"");
    project.frit(&["build", "src"]).exits(2).says("no version 2, only 1.10-1, 1.9-1");
    recipe("debian = \"absent\"");
    project.frit(&["build", "src"]).exits(2).says("absent");
}
