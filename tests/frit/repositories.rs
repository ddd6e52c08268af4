//! apt repositories that a recipe names, signed and on loopback; and hosts that have no apt.

use std::fs;

use crate::harness::{Project, Ran, files_under};
use crate::origins::{Repository, sha256, tree_of};

/// `suite` is the step's own, and `url` the repository's.
fn recipe(suite: &str, url: &str) -> String {
    format!(
        "[packages.root]\nsuite = {suite}\ninstall = ['tool']\nbase = false\n\
         repositories = [{{ url = '{url}/debian', suite = 'test', key = 'vendor.asc' }}]\n"
    )
}

/// The vendor's `tool` needs nothing else, and the machine knows no Debian archive.
fn with_vendor() -> (Project, Repository) {
    let project = Project::new("");
    let mut vendor = Repository::of_vendor(&project, "vendor");
    vendor.package("tool", "1", "amd64", "", &["./usr/bin/tool*: one"]);
    vendor.publish(1);
    project.here.settings("debian.keyring = 'absent'\n");
    project.recipe(&recipe("false", &vendor.web.url));
    (project, vendor)
}

fn has_tool(project: &Project, version: &str) -> bool {
    tree_of(&project.here, "root").contains(&format!("usr/bin/tool*: {version}"))
}

fn without_apt(project: &Project, arguments: &[&str]) -> Ran {
    project.command(arguments).env("PATH", "/nonexistent").output().unwrap().into()
}

#[test]
fn a_repository_is_laid_over_the_suite_and_its_packages_are_pinned_explained_and_listed() {
    let (project, mut vendor) = with_vendor();
    let mut debian = Repository::new(&project);
    debian.package("libx", "1", "amd64", "", &["./usr/lib/libx.so: Debian's"]);
    debian.package("tool", "0", "amd64", "", &["./usr/bin/tool*: Debian's"]);
    debian.publish(1);
    vendor.package("tool", "1", "amd64", "Depends: libx\n", &["./usr/bin/tool*: one"]);
    vendor.publish(5);
    project.recipe(&recipe("'test'", &vendor.web.url));
    project.frit(&["lock"]).ok();
    let lock = project.read("frit.lock");
    // The date is for the snapshot archive, so it is Debian's.
    assert!(lock.contains("2025-01-01T") && !lock.contains("127.0.0.1"), "{lock}");
    without_apt(&project, &["--locked", "build", "root"]).ok();
    assert!(has_tool(&project, "one"));
    assert_eq!(project.read("frit-out/root/usr/lib/libx.so"), "Debian's\n");

    vendor.package("tool", "2", "amd64", "Depends: libx\n", &["./usr/bin/tool*: two"]);
    vendor.publish(6);
    project.frit(&["lock", "--update", "root"]).ok().says("tool: 1 -> 2");
    let why = project.frit(&["why", "root"]).ok();
    assert!(why.stdout.contains("the package tool changed from 1 to 2"), "{why}");
    project.frit(&["export", "root", "--out=root.tar", "--sbom=sbom.json"]).ok();
    let sbom = project.read("sbom.json");
    assert!(sbom.contains("pkg:deb/example/tool@2?distro=example-test"), "{sbom}");
    assert!(sbom.contains("pkg:deb/debian/libx@1?distro=debian-test"), "{sbom}");
}

#[test]
fn repositories_alone_need_nothing_of_debian_and_may_be_flat_or_on_disk() {
    let (project, mut vendor) = with_vendor();
    assert!(has_tool(&project, "one"));
    vendor.package("tool", "2", "amd64", "", &["./usr/bin/tool*: two"]);
    vendor.publish_flat();
    let flat = |url| recipe("false", url).replace("'test'", "'./'");
    project.recipe(&flat(&vendor.web.url));
    assert!(has_tool(&project, "two"));
    // Here `base` finds no Essential package, and so no dpkg.
    let on_disk = flat("file:../vendor").replace("base = false", "");
    project.recipe(&format!("project.format = 2\n{on_disk}"));
    project.machine("other").frit(&["--offline", "build", "root"]).ok();
    assert_eq!(project.read("frit-out/root/usr/bin/tool"), "two\n");
}

#[test]
fn a_pin_holds_however_the_key_is_saved_and_behind_a_mirror() {
    let (project, vendor) = with_vendor();
    let key = project.read("vendor.asc");
    project.write("vendor.asc", format!("\u{feff}{}", key.replace('\n', "\r\n")));
    project.recipe(&recipe("false", "https://apt.invalid/v1"));
    let mirror = format!("debian.repositories.'https://apt.invalid/v1/' = '{}'\n", vendor.web.url);
    project.here.settings(&mirror);
    project.frit(&["lock"]).ok();
    project.write("vendor.asc", fs::read(project.outside("vendor-keys/archive.gpg")).unwrap());
    project.frit(&["--locked", "build", "root"]).ok();
    project.recipe(&recipe("false", "https://apt.invalid/v2"));
    project.frit(&["--locked", "build", "root"]).exits(2).says("no pin");
}

#[test]
fn what_is_wrongly_signed_or_has_other_bytes_is_refused_and_the_lock_stays() {
    let (project, mut vendor) = with_vendor();
    project.frit(&["lock"]).ok();
    let (lock, key) = (project.read("frit.lock"), project.read("vendor.asc"));
    let refused = |arguments: &[&str], status, text: &str| {
        project.frit(arguments).exits(status).says(text);
        assert_eq!(project.read("frit.lock"), lock);
    };
    vendor.web.put("debian/pool/amd64/tool/tool_1_amd64.deb", "other");
    refused(&["build", "root"], 1, &sha256(b"other"));

    vendor.package("tool", "2", "amd64", "", &["./usr/bin/tool*: two"]);
    vendor.publish(2);
    let signed = fs::read_to_string(vendor.web.folder.join("debian/dists/test/InRelease")).unwrap();
    vendor.web.put("debian/dists/test/InRelease", signed.replace("02 Jan", "03 Jan"));
    refused(&["lock", "--update"], 3, "signature");
    vendor.web.put("debian/dists/test/InRelease", &signed);
    let index = vendor.web.folder.join("debian/dists/test/main/binary-amd64/Packages");
    fs::write(&index, fs::read_to_string(&index).unwrap().replace("n: 2", "n: 3")).unwrap();
    refused(&["lock", "--update"], 3, "Hash Sum mismatch");
    vendor.publish(3);

    project.write("vendor.asc", fs::read(vendor.make_key("stranger")).unwrap());
    refused(&["lock"], 3, "not signed");
    project.write("vendor.asc", "<html>Not found</html>");
    refused(&["lock"], 2, "vendor.asc is no file of OpenPGP public keys");
    project.write("vendor.asc", key);
    project.recipe(&recipe("false", &vendor.web.url).replace("'tool'", "'absent'"));
    refused(&["lock"], 2, "absent");
}

#[test]
fn a_key_counts_for_its_own_repository_alone() {
    let (project, vendor) = with_vendor();
    let debian = Repository::new(&project);
    debian.publish(1);
    project.recipe(&recipe("'test'", &vendor.web.url));
    let release = |it: &Repository| it.web.folder.join("debian/dists/test/InRelease");
    let [debians, vendors] = [&debian, &vendor].map(|it| fs::read(release(it)).unwrap());
    for (name, forged, forgery, real) in
        [("a", &debian, &vendors, &debians), ("b", &vendor, &debians, &vendors)]
    {
        fs::write(release(forged), forgery).unwrap();
        let machine = project.machine(name);
        machine.settings(&debian.settings());
        machine
            .frit(&["lock"])
            .exits(3)
            .says(&format!("{}/debian test InRelease' is not signed", forged.web.url));
        fs::write(release(forged), real).unwrap();
    }
    project.frit(&["lock"]).ok();
}

#[test]
fn a_password_reaches_the_server_and_no_key_log_or_file() {
    const SECRET: &str = "hunter2";
    let (project, vendor) = with_vendor();
    vendor.web.demand_login(&format!("me:{SECRET}"));
    project.frit(&["lock"]).exits(3).says("401");
    let build = |name: &str, status| {
        let machine = project.machine(name);
        let [_, ran] = [["lock", "--update", "root"], ["--json", "build", "root"]].map(|words| {
            let ran = Ran::from(machine.command(&words).env("FRIT_LOG", "debug").output().unwrap());
            assert!(!ran.to_string().contains(SECRET), "{ran}");
            ran.exits(status)
        });
        for path in files_under(&machine.store()).into_iter().chain([project.path("frit.lock")]) {
            let text = String::from_utf8_lossy(&fs::read(&path).unwrap()).into_owned();
            assert!(!text.contains(SECRET), "{}", path.display());
        }
        (ran.step("root")["key"].clone(), project.read("frit.lock"))
    };
    let netrc = format!("machine {} login me password {SECRET}\n", vendor.web.url);
    fs::create_dir_all(project.machine("netrc").home).unwrap();
    fs::write(project.machine("netrc").home.join(".netrc"), netrc).unwrap();
    let first = build("netrc", 0);
    let login = |user: &str| vendor.web.url.replace("://", &format!("://{user}:{SECRET}@"));
    project.recipe(&recipe("false", &login("me")));
    assert_eq!(build("url", 0), first);
    project.recipe(&recipe("false", &login("stranger")));
    assert_eq!(build("wrong", 3).1, first.1);
}

#[test]
fn mistakes_in_a_repository_are_named() {
    let project = Project::new("");
    let good = recipe("false", "https://apt.invalid");
    for (from, to, message) in [
        ("repositories", "#", "`suite = false` needs `repositories`"),
        (", key = 'vendor.asc'", "", "this repository has no `key`"),
        ("key =", "keys =", "did you mean `key`?"),
        ("'vendor.asc'", "'https://apt.invalid/key'", "download the key"),
        ("'test'", "'test main'", "expected one name"),
        ("'test'", "\"test\\nTrusted: yes\"", "expected a name of letters"),
        ("'test'", "'./', components = ['main']", "a flat repository has no components"),
        ("https:", "ftp:", "`file:` URL"),
        ("/debian", "/debian?a", "cannot have a `?`"),
        ("vendor.asc", "absent.asc", "cannot read the key"),
    ] {
        project.recipe(&good.replace(from, to));
        project.frit(&["--offline", "lock"]).exits(2).says(message);
    }
}

#[test]
fn a_host_without_apt_is_told_once_all_that_it_lacks() {
    let step = |name| format!("[packages.{name}]\nsuite = 'trixie'\ninstall = ['{name}']\n");
    let project = Project::new(&[step("gcc"), step("make")].concat());
    project.here.settings("debian.keyring = 'absent'\n");
    let ran = without_apt(&project, &["lock"]).exits(3);
    for remedy in ["dnf install apt", "pacman -S apt", "nix-shell -p apt", "debian-keyring"] {
        assert_eq!(ran.stderr.matches(remedy).count(), 1, "{remedy} in {ran}");
    }
    assert!(!project.path("frit.lock").exists());
}
