//! Path sources: what they take, when they change, and patches.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use crate::harness::{Project, Ran, files_under, tool, wait_until};
use crate::origins::tree_of;

const SRC: &str = "[source.src]\npath = \"src\"\n";

fn key(project: &Project) -> String {
    project.json(&["build", "src"]).ok().field("src", "key")
}

fn git(project: &Project, arguments: &[&str]) {
    crate::git::git(project.dir(), arguments);
}

#[test]
fn a_folder_keeps_its_links_modes_and_empty_folders() {
    let project = Project::new(SRC);
    project.write("src/a/run", "x");
    project.chmod("src/a/run", 0o700);
    fs::create_dir(project.path("src/empty")).unwrap();
    symlink("/nowhere", project.path("src/link")).unwrap();
    nix::unistd::mkfifo(&project.path("src/fifo"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    assert_eq!(tree_of(&project.here, "src"), ["a/run*: x", "empty/", "link -> /nowhere"]);
}

#[test]
fn new_bytes_of_the_same_length_and_time_are_seen() {
    let copy = "[build.copy]\nroot = ['sh']\ninputs.src = 'src'\nrun = 'cp -r /in/src/deep /out'";
    let project = Project::new(&format!("{SRC}{copy}"));
    project.write("src/deep/file", "one");
    let time = fs::metadata(project.path("src/deep/file")).unwrap().modified().unwrap();
    for text in ["one", "two", "six"] {
        project.write("src/deep/file", text);
        fs::File::open(project.path("src/deep/file")).unwrap().set_modified(time).unwrap();
        assert_eq!(tree_of(&project.here, "copy"), [format!("deep/file: {text}")]);
    }
}

#[test]
fn the_executable_bit_is_in_the_key_and_the_umask_is_not() {
    let project = Project::new(SRC);
    project.write("src/file", "x");
    let before = key(&project);
    project.chmod("src/file", 0o600);
    project.chmod("src", 0o700);
    assert_eq!(key(&project), before);
    project.chmod("src/file", 0o700);
    assert_ne!(key(&project), before);
}

#[test]
fn when_nothing_has_changed_no_source_file_is_opened() {
    let project = Project::new(SRC);
    project.write("src/.gitignore", "*.o\n");
    project.write("src/a/quiet.c", "x");
    project.write("src/a/edited.c", "x");
    key(&project);
    let opened = || {
        let (frit, trace) = (project.command(&["plan", "src"]), project.outside("trace"));
        let mut strace = Command::new(tool("strace"));
        strace
            .args(["-f", "-e", "trace=open,openat", "-o", &trace])
            .arg(frit.get_program())
            .args(frit.get_args());
        assert!(
            strace
                .current_dir(project.dir())
                .env_clear()
                .env("HOME", &project.here.home)
                .output()
                .unwrap()
                .status
                .success()
        );
        let trace = fs::read_to_string(trace).unwrap();
        [".gitignore", "quiet.c", "edited.c"]
            .into_iter()
            .filter(|name| trace.contains(name))
            .collect::<Vec<_>>()
    };
    assert_eq!(opened(), [""; 0]);
    project.write("src/a/edited.c", "y");
    assert_eq!(opened(), ["edited.c"]);
}

#[test]
fn a_step_sees_the_snapshot_though_the_source_is_edited() {
    let project = Project::new(&format!(
        "{SRC}[build.copy]\nroot = ['sh']\ninputs = {{ src = 'src' }}\ncaches = ['gate']\n\
         run = 'cd /cache/gate; touch started; until [ -e open ]; do sleep 0.05; done; cp /in/src/file /out'"
    ));
    project.write("src/file", "old");
    let running = project.command(&["build", "copy"]).spawn().unwrap();
    let started =
        || files_under(&project.here.store()).into_iter().find(|at| at.ends_with("started"));
    wait_until("the step has started", || started().is_some());
    project.write("src/file", "new");
    fs::write(started().unwrap().with_file_name("open"), "").unwrap();
    Ran::from(running.wait_with_output().unwrap()).ok();
    assert_eq!(project.read("frit-out/copy/file"), "old");
    for (text, status) in [("new", "ran"), ("old", "cached")] {
        project.write("src/file", text);
        project.json(&["build", "copy"]).ok().has("copy", status);
        assert_eq!(project.read("frit-out/copy/file"), text);
    }
}

#[test]
fn ignored_files_and_the_projects_own_are_left_out() {
    let project = Project::new("[source.src]\npath = \".\"\n");
    git(&project, &["init"]);
    project.write(".gitignore", "*.o\n!keep.o\n/build/\n");
    project.write("../.gitignore", "*.c\n");
    project.write(".git/info/exclude", "*.c\n");
    for name in
        ["a.c", "a.o", "keep.o", "obj/b.o", "build/x", "build/forced", "sub/build/y", "frit-out/z"]
    {
        project.write(name, "x");
    }
    project.write("frit.lock", "version = 1\n");
    let names = || -> Vec<String> {
        tree_of(&project.here, "src")
            .iter()
            .map(|line| line.split(':').next().unwrap().to_owned())
            .collect()
    };
    assert_eq!(names(), [".gitignore", "a.c", "keep.o", "sub/build/y"]);
    git(&project, &["add", "--force", "build/forced"]);
    assert_eq!(names(), [".gitignore", "a.c", "build/forced", "keep.o", "sub/build/y"]);
    project.write("build/later", "x");
    project.write(".gitignore", "*.o\nbuild\n");
    assert_eq!(names(), [".gitignore", "a.c", "build/forced"]);
}

#[test]
fn the_rules_above_a_folder_apply_unless_they_ignore_all_of_it() {
    let project = Project::new(SRC);
    git(&project, &["init"]);
    project.write("src/a.c", "x");
    project.write("src/a.o", "x");
    project.write(".gitignore", "src/*.o\n");
    assert_eq!(tree_of(&project.here, "src"), ["a.c: x"]);
    project.write(".gitignore", "*\n");
    assert_eq!(tree_of(&project.here, "src"), ["a.c: x", "a.o: x"]);
}

#[test]
fn a_store_inside_the_source_is_not_part_of_it() {
    let project = Project::new("[source.src]\npath = \".\"\n");
    project.write("file", "x");
    let key = || project.json(&["--store", "store", "build", "src"]).ok().field("src", "key");
    assert_eq!(key(), key());
}

#[test]
fn subdir_only_and_skip_choose_what_matters() {
    let project = Project::new(&format!(
        "{SRC}subdir = \"llvm\"\nonly = [\"lib\", \"*.txt\"]\nskip = [\"lib/test\"]\n"
    ));
    for name in ["clang/lib/a", "llvm/lib/a", "llvm/lib/test/b", "llvm/docs/c.txt", "llvm/tools/d"]
    {
        project.write(&format!("src/{name}"), "x");
    }
    assert_eq!(tree_of(&project.here, "src"), ["docs/c.txt: x", "lib/a: x"]);
    let before = key(&project);
    project.write("src/llvm/new/e", "x");
    project.write("src/llvm/lib/test/b", "y");
    assert_eq!(key(&project), before);
    project.recipe(&format!("{SRC}subdir = \"lld\"\n"));
    project.frit(&["build", "src"]).exits(1).says("`subdir` names `lld`");
}

#[test]
fn a_path_may_be_one_file_and_must_exist() {
    let project = Project::new("[source.src]\npath = \"tools/run.sh\"\n");
    project.frit(&["build", "src"]).exits(2).says("tools/run.sh");
    project.write("tools/run.sh", "x");
    project.write("tools/other", "x");
    project.chmod("tools/run.sh", 0o755);
    assert_eq!(tree_of(&project.here, "src"), ["run.sh*: x"]);
}

/// The stat cache against a fresh store, over edits that turn each kind of entry into every other.
#[test]
fn after_any_edits_the_key_is_that_of_a_first_look() {
    let project = Project::new(SRC);
    project.write("src/anchor", "x");
    let mut state = 0x2545_f491_4f6c_dd1d_u64;
    let mut pick = |count: usize| {
        state =
            state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) as usize % count
    };
    for round in 0..20 {
        for _ in 0..4 {
            let names: Vec<_> = (0..=pick(3)).map(|_| ["a", "b", "c.o"][pick(3)]).collect();
            let path = project.path("src").join(names.join("/"));
            let _ = fs::create_dir_all(path.parent().unwrap());
            // Many of these fail, as when a file is in a folder's place. That is no edit then.
            let _ = match pick(7) {
                0 => fs::remove_dir_all(&path).or_else(|_| fs::remove_file(&path)),
                1 => fs::create_dir(&path),
                2 => symlink("/nowhere/at/all", &path),
                3 => fs::write(
                    path.with_file_name(".gitignore"),
                    ["*.o", "a/", "!c.o", "b"][pick(4)],
                ),
                4 => fs::rename(&path, path.with_file_name("b")),
                _ => fs::write(&path, pick(10).to_string()),
            };
        }
        let fresh = project.machine(&format!("fresh-{round}"));
        assert_eq!(
            key(&project),
            fresh.json(&["plan", "src"]).ok().field("src", "key"),
            "round {round}"
        );
    }
}

const GIT_PATCH: &str = "\
From 1 Mon Sep 17 00:00:00 2001
Subject: [PATCH] Change much

---
diff --git a/text b/text
--- a/text
+++ b/text
@@ -1,2 +1,2 @@
 two
-three
+THREE
diff --git a/new/run b/new/run
new file mode 100755
--- /dev/null
+++ b/new/run
@@ -0,0 +1 @@
+made
diff --git a/old/gone b/old/gone
deleted file mode 100644
--- a/old/gone
+++ /dev/null
@@ -1 +0,0 @@
-gone
diff --git a/from b/to
similarity index 100%
rename from from
rename to to
-- \n2.47.0
";

const PLAIN_PATCH: &str = "\
diff -Nru a/added b/added
--- a/added\t1970-01-01 00:00:00.000000000 +0000
+++ b/added\t2026-01-01 00:00:00.000000000 +0000
@@ -0,0 +1 @@
+added
diff -Nru a/to b/to
--- a/to\t2026-01-01 00:00:00.000000000 +0000
+++ b/to\t1970-01-01 00:00:00.000000000 +0000
@@ -1 +0,0 @@
-moved
";

fn patched(patches: &[&str]) -> Project {
    let names: Vec<_> = (0..patches.len()).map(|index| format!("{index}.patch")).collect();
    let project = Project::new(&format!("{SRC}patches = {names:?}\n"));
    names.iter().zip(patches).for_each(|(name, text)| project.write(name, text));
    project.write("src/text", "one\ntwo\nthree\n");
    project.write("src/old/gone", "gone\n");
    project.write("src/from", "moved\n");
    project
}

#[test]
fn patches_change_create_delete_and_rename_in_order() {
    let text = "text: one\ntwo\nTHREE";
    assert_eq!(tree_of(&patched(&[GIT_PATCH]).here, "src"), ["new/run*: made", text, "to: moved"]);
    assert_eq!(
        tree_of(&patched(&[GIT_PATCH, PLAIN_PATCH]).here, "src"),
        ["added: added", "new/run*: made", text]
    );
}

#[test]
fn a_plain_diff_after_a_git_diff_is_not_passed_over() {
    let joined = GIT_PATCH.split("diff --git a/new").next().unwrap().to_owned()
        + "--- a/from\n+++ b/from\n@@ -1 +1 @@\n-moved\n+stayed\n";
    assert_eq!(
        tree_of(&patched(&[&joined]).here, "src"),
        ["from: stayed", "old/gone: gone", "text: one\ntwo\nTHREE"]
    );
}

#[test]
fn a_patch_is_in_the_key_by_its_contents() {
    let before = key(&patched(&[GIT_PATCH]));
    assert_eq!(key(&patched(&[&format!("\u{feff}{}", GIT_PATCH.replace('\n', "\r\n"))])), before);
    assert_ne!(key(&patched(&[&GIT_PATCH.replace("THREE", "3")])), before);
}

#[test]
fn a_patch_that_does_not_fit_fails_the_step_and_says_where() {
    let fails = |patch: &str| patched(&[patch]).frit(&["build", "src"]).exits(1).says("0.patch");
    fails(&GIT_PATCH.replace("-three", "-four")).says("`text`: error applying hunk #1");
    fails(&GIT_PATCH.replace("/text", "/absent")).says("no file `absent`");
    fails(&GIT_PATCH.replace("b/new/run", "b/../run")).says("leads out of the tree");
    fails(&GIT_PATCH.replace("new/run", "from")).says("exists already");
    fails("not a patch\n").says("no unified diff");
}

#[test]
fn no_change_in_a_carelessly_edited_patch_is_passed_over() {
    let fails = |patch: &str| patched(&[patch]).frit(&["build", "src"]).exits(1);
    let first = "--- a/text\n+++ b/text\n@@ -1 +1 @@\n-one\n+ONE\n";
    fails(&format!("{first}+more\n")).says("line 6 is beyond");
    fails(&format!("{first} two\n-three\n")).says("line 7 is beyond");
    fails(&format!("{first}\n@@ -3 +3 @@\n-three\n+THREE\n")).says("the hunk on line 7 follows");
    fails(&GIT_PATCH.replace("+++ b/text\n", "+++ b/text\n\n")).says("the hunk on line 9 follows");
    fails(&GIT_PATCH.replace(" two", "\u{a0}two")).says("line 9 is within a hunk");
    fails(&first.replace('\n', "\r")).says("carriage returns alone");
    fails(&format!("\x1b[1m{}", first.replace('\n', "\n\x1b[1m"))).says("colour codes");
    fails(&GIT_PATCH.replace("--- /dev/null\n", "\n")).says("header of a file");
}

#[test]
fn a_patch_that_lost_its_last_line_end_does_not_take_the_files() {
    let project = patched(&["--- a/from\n+++ b/from\n@@ -1 +1 @@\n-moved\n+stayed"]);
    project.frit(&["build", "src"]).ok();
    assert_eq!(project.read("frit-out/src/from"), "stayed\n");
}
