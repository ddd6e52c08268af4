//! Two paths that a step sees are two files, wherever their equal bytes come from.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;

use sha2::{Digest, Sha256};

use super::User;
use crate::harness::{Project, files_under};

/// `large` and `other` are too large to be copied whole, and have a part in common with each other
/// and with the root. So has `near`, which is nearly all of `large`.
const RECIPE: &str = r#"
[source.layer]
path = "layer"
[source.large]
path = "large"
[source.near]
path = "large"
skip = ["own/0"]
[source.other]
path = "other"
[source.small]
path = "small"

[build.seen]
root = ["sh", "layer"]
incremental = true
run = "find /bin /etc /usr /in -mindepth 1 -exec stat -c '%d:%i %n' {} + > /out/list"

[build.seen.inputs]
large = "large"
large-again = "large"
near = "near"
other = "other"
small = "small"
small-again = "small"
shell = "sh"
file = "small/hostname"
file-again = "small/hostname"
big-file = "layer/usr/big"
big-file-again = "layer/usr/big"
"#;

fn project(own_files: usize) -> Project {
    let project = Project::new(RECIPE);
    for tree in ["layer/usr", "large", "other", "small"] {
        for (name, text) in [("a", "twin"), ("b/a", "twin"), ("empty", ""), ("b/empty", "")] {
            project.write(&format!("{tree}/{name}"), text);
        }
        project.write(&format!("{tree}/hostname"), "localhost\n");
    }
    project.write("layer/usr/big", "x".repeat(300_000));
    for (tree, count) in [("large", own_files), ("other", 80)] {
        project.write(&format!("{tree}/not-in-root"), "in two inputs");
        for number in 0..count {
            project.write(&format!("{tree}/own/{number}"), format!("{tree} {number}"));
        }
    }
    project
}

#[track_caller]
fn assert_apart(list: &str) {
    let mut seen = HashMap::new();
    for (inode, path) in list.lines().map(|line| line.split_once(' ').unwrap()) {
        assert_eq!(seen.insert(inode, path), None, "it is one file with {path}");
    }
    assert!(seen.len() > 10, "{list}");
}

#[test]
fn no_two_paths_are_one_inode() {
    for (user, flags) in
        [(User::Caller, &[][..]), (User::Ordinary, &[]), (User::Ordinary, &["--incremental"])]
    {
        let project = project(100);
        user.frit(&project, &[&["build", "seen"], flags].concat()).ok();
        assert_apart(&project.read("frit-out/seen/list"));
    }
}

#[test]
fn nor_are_they_with_the_store_on_an_overlay() {
    let container = r#"exec unshare -Urm sh -ec 'mkdir ../lower ../upper ../work ../merged
        mount -t overlay -o userxattr,lowerdir=../lower,upperdir=../upper,workdir=../work x ../merged
        exec "$@" --store ../merged/store' sh "$@""#;
    let project = project(100);
    User::Ordinary.launch(&project, container, &["build", "seen"]).ok();
    assert_apart(&project.read("frit-out/seen/list"));
}

#[test]
fn nor_after_edits_of_a_checkout_that_is_taken_over() {
    let project = project(1100);
    let edits: [&[(&str, &str)]; 4] = [
        &[],
        &[("large/own/1", "large 2"), ("large/new/a", "fresh"), ("large/new/b", "fresh")],
        &[("large/own/3", "other 3"), ("large/own/4", "twin")],
        &[("large/own/1", "large 1"), ("layer/usr/later", "large 9")],
    ];
    for edit in edits {
        edit.iter().for_each(|(path, text)| project.write(path, text));
        project.json(&["build", "seen"]).ok().has("seen", "ran");
        assert_apart(&project.read("frit-out/seen/list"));
    }
}

#[test]
fn nor_in_the_root_and_the_output_of_frit_run() {
    let project = project(100);
    project.recipe(
        "[source.large]\npath = 'large'\n[build.copy]\nroot = ['sh']\n\
         inputs = { large = 'large' }\nrun = 'cp -a /in/large /out/usr'",
    );
    let list = "find /bin /usr /out -exec stat -c '%d:%i %n' {} +";
    assert_apart(&project.frit(&["run", "copy", "--", "sh", "-c", list]).ok().stdout);
}

#[test]
fn a_fetch_that_links_its_files_gives_separate_ones() {
    let project = Project::new(
        "[fetch.got]\nroot = ['sh']\nrun = 'cd /out; seq 99999 > a; ln a b; seq 99999 > c'\n\
         [build.seen]\nroot = ['sh']\ninputs = { got = 'got' }\n\
         run = 'cp -a /in/got/. /out; echo new > /out/a; tar -cf - /in/got | tar -tvf - > /out/tar'",
    );
    project.frit(&["build", "seen"]).ok();
    for name in ["b", "c"] {
        assert!(project.read(&format!("frit-out/seen/{name}")).ends_with("99999\n"));
    }
    assert!(!project.read("frit-out/seen/tar").contains("->"));
}

#[test]
fn large_inputs_and_roots_still_share_their_bytes_with_the_store() {
    let project = project(100);
    project.frit(&["build", "seen"]).ok();
    let stored = files_under(&project.here.store().join("v1/files"));
    for text in ["large 7".to_owned(), "other 7".to_owned(), "x".repeat(300_000)] {
        let file = stored.iter().find(|path| fs::read(path).unwrap() == text.as_bytes()).unwrap();
        assert_eq!(file.metadata().unwrap().nlink(), 2);
    }
}

/// The first release named a checkout by its tree's digest, or by the id of its root.
#[test]
fn the_checkouts_of_the_first_release_are_neither_used_nor_changed() {
    let project = Project::new(
        "[source.src]\npath = 'src'\n[build.a]\nroot = ['sh']\ninputs = { src = 'src' }\n\
         run = 'cp /in/src/file /out'",
    );
    project.write("src/file", "new");
    let sources = project.json(&["build", "src", "sh"]).ok();
    let root = format!("root 1 [{}] []", sources.field("sh", "output"));
    let root = data_encoding::HEXLOWER.encode(&Sha256::digest(root));
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap();
    let checkouts = project.here.store().join("v1/checkouts").join(boot.trim());
    let old = [sources.field("src", "output"), root].map(|id| checkouts.join(id).join("file"));
    for file in &old {
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, "old").unwrap();
    }
    project.frit(&["build", "a"]).ok();
    assert_eq!(project.read("frit-out/a/file"), "new");
    assert_eq!(old.map(|file| fs::read_to_string(file).unwrap()), ["old", "old"]);
    assert_eq!(fs::read_dir(checkouts).unwrap().count(), 4, "its gc spares only this folder");
}
