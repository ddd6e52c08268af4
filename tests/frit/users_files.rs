//! What frit may remove or overwrite outside its store: only what it wrote, or what `cp` would.

use std::fs;
use std::os::unix::fs::symlink;

use crate::harness::{Project, files_under};

/// Runs `frit build a` with `script` as its recipe, in `/out`.
fn build(project: &Project, script: &str, more: &[&str]) -> crate::harness::Ran {
    project.recipe(&format!("[build.a]\nroot = ['sh']\nrun = '''cd /out; {script}'''"));
    project.frit(&[&["build", "a"], more].concat())
}

fn names(project: &Project, folder: &str) -> Vec<String> {
    let top = project.path(folder).join("");
    let relative =
        |path: std::path::PathBuf| path.strip_prefix(&top).unwrap().display().to_string();
    let mut names: Vec<_> = files_under(&top).into_iter().map(relative).collect();
    names.sort();
    names
}

const PLACES: [(&str, &[&str]); 2] = [("frit-out/a", &[]), ("dist", &["--out", "dist"])];

#[test]
fn only_unchanged_files_of_an_earlier_copy_are_removed() {
    for (folder, flags) in PLACES {
        let project = Project::new("");
        let first = "mkdir gone shared; touch old gone/old shared/old moved; echo 1 > edited";
        build(&project, &format!("{first}; ln -s old link; ln -s old relinked"), flags).ok();
        let path = |name: &str| project.path(&format!("{folder}/{name}"));
        for name in ["notes", "shared/notes", "edited"] {
            fs::write(path(name), "2\n").unwrap();
        }
        fs::create_dir(path("empty")).unwrap();
        // Equal bytes do not make it frit's.
        project.write("mine", "");
        fs::rename(project.path("mine"), path("moved")).unwrap();
        fs::remove_file(path("relinked")).unwrap();
        symlink("notes", path("relinked")).unwrap();

        let ran = build(&project, "touch new", flags).ok();
        assert_eq!(names(&project, folder), ["edited", "moved", "new", "notes", "shared/notes"]);
        assert!(path("empty").is_dir() && path("relinked").is_symlink());
        assert!(!path("gone").exists() && !path("link").is_symlink());
        assert_eq!(
            ran.stderr.contains("edited is no part of the output"),
            flags.is_empty(),
            "{ran}"
        );
        // What stayed has not become frit's.
        build(&project, "touch newer", flags).ok();
        assert_eq!(names(&project, folder), ["edited", "moved", "newer", "notes", "shared/notes"]);
    }
}

#[test]
fn an_entry_of_a_copy_can_change_its_kind() {
    for (folder, flags) in PLACES {
        let project = Project::new("");
        project.write("precious", "mine");
        let link = format!("ln -s {} x", project.path("precious").display());
        let scripts = ["echo 1 > x", "mkdir x; touch x/y", &link, "echo 2 > x", &link, "mkdir x"];
        for script in scripts {
            build(&project, script, flags).ok();
        }
        assert!(project.path(folder).join("x").is_dir() && names(&project, folder).is_empty());
        assert_eq!(project.read("precious"), "mine");
    }
}

#[test]
fn frit_out_is_kept_exact_across_stores_and_axes() {
    let project = Project::new("");
    build(&project, "touch 1 old", &["--store", &project.outside("other")]).ok();
    build(&project, "touch 1", &[]).ok();
    assert_eq!(names(&project, "frit-out/a"), ["1"]);
    project.recipe("[axes]\nn = ['1']\n[build.a]\nmatrix = ['n']\nroot = ['sh']\nrun = '>/out/x'");
    project.frit(&["build"]).ok();
    assert_eq!(names(&project, "frit-out/a"), ["1/x"]);
}

#[test]
fn a_file_of_the_user_is_in_the_way_of_a_folder() {
    let project = Project::new("");
    project.write("frit-out/a", "mine");
    build(&project, "touch x", &[]).exits(2).says("is in the way");
    assert_eq!(project.read("frit-out/a"), "mine");
    project.write("dist/x/notes", "mine");
    build(&project, "touch x", &["--out", "dist"]).exits(2).says("is in the way");
    assert_eq!(project.read("dist/x/notes"), "mine");
}

#[test]
fn a_prefix_gathers_several_outputs_and_a_plain_copy_is_replaced() {
    let step = |name| format!("[build.{name}]\nroot = ['sh']\nrun = 'touch /out/{name}'\n");
    let project = Project::new(&(step("a") + &step("b")));
    project.write("prefix/notes", "");
    for (name, out) in [("a", "prefix"), ("b", "prefix"), ("a", "plain"), ("b", "plain")] {
        project.frit(&["build", name, "--out", out]).ok();
    }
    assert_eq!(names(&project, "prefix"), ["a", "b", "notes"]);
    assert_eq!(names(&project, "plain"), ["b"]);
}

#[test]
fn a_link_that_names_the_place_is_followed_and_stays() {
    let project = Project::new("");
    project.write("real/.gitignore", "mine");
    symlink("real", project.path("frit-out")).unwrap();
    build(&project, "touch old", &[]).ok();
    assert_eq!(project.read("real/.gitignore"), "mine");

    fs::create_dir(project.path("empty")).unwrap();
    symlink("empty", project.path("link")).unwrap();
    build(&project, "touch old", &["--out", "link"]).ok();
    project.write("empty/photos/1", "mine");
    build(&project, "touch new", &["--out", "link"]).ok();
    assert_eq!(names(&project, "empty"), ["new", "photos/1"]);
    assert!(project.path("link").is_symlink() && project.path("frit-out").is_symlink());
}

#[test]
fn links_of_the_user_inside_a_copy_are_treated_as_cp_treats_them() {
    let project = Project::new("");
    project.write("prefix/usr/lib/libc", "mine");
    project.write("target", "before");
    let links = [("lib", "usr/lib"), ("file", "../target"), ("dangling", "absent")];
    for (name, target) in links {
        symlink(target, project.path("prefix").join(name)).unwrap();
    }
    let out = ["--out", "prefix"];
    build(&project, "mkdir lib; touch lib/x", &out).exits(2).says("lib is in the way");
    build(&project, "touch dangling", &out).exits(2).says("dangling is in the way");
    build(&project, "echo after > file", &out).ok();
    build(&project, "true", &out).ok();
    assert_eq!(project.read("target"), "after\n");
    assert_eq!(names(&project, "prefix"), ["usr/lib/libc"]);
    assert!(links.iter().all(|(name, _)| project.path("prefix").join(name).is_symlink()));
}

#[test]
fn nothing_is_removed_behind_a_link_that_took_a_folders_place() {
    let project = Project::new("");
    build(&project, "mkdir lib; touch lib/x", &["--out", "dist"]).ok();
    fs::rename(project.path("dist/lib"), project.path("saved")).unwrap();
    symlink("../saved", project.path("dist/lib")).unwrap();
    build(&project, "touch new", &["--out", "dist"]).ok();
    assert_eq!(names(&project, "dist/lib"), ["x"]);
}

#[test]
fn a_link_from_an_output_is_not_followed_when_the_list_is_lost() {
    let project = Project::new("");
    project.write("precious", "mine");
    build(&project, "ln -s ../precious x", &["--out", "dist"]).ok();
    project.frit(&["gc", "--all"]).ok();
    build(&project, "echo new > x", &["--out", "dist"]).exits(2).says("is in the way");
    assert_eq!(project.read("precious"), "mine");
}

#[test]
fn a_copy_that_has_only_a_stamp_is_replaced_without_loss() {
    let project = Project::new("");
    build(&project, "mkdir d; touch old d/old; echo 1 > edited", &[]).ok();
    // The stamps file is all that the first release kept.
    fs::remove_file(project.path("frit-out/.frit-written")).unwrap();
    project.write("frit-out/a/edited", "2\n");
    project.write("frit-out/a/d/notes", "");
    build(&project, "touch new", &[]).ok();
    assert_eq!(names(&project, "frit-out/a"), ["d/notes", "edited", "new"]);
}

#[test]
fn a_damaged_list_removes_nothing() {
    let project = Project::new("");
    build(&project, "touch old", &[]).ok();
    project.frit(&["gc", "--all"]).ok();
    let list = fs::read(project.path("frit-out/.frit-written")).unwrap();
    project.write("frit-out/.frit-written", &list[..list.len() - 20]);
    build(&project, "touch new", &[]).ok().says("old is no part of the output");
    assert_eq!(names(&project, "frit-out/a"), ["new", "old"]);
}

#[test]
fn a_copy_deeper_than_the_longest_path_is_replaced() {
    let project = Project::new("");
    // Each round moves the tree one level down, so that the script needs no long path.
    let deep = "n=$(printf %0100d 0); mkdir $n; touch $n/old
                for i in $(seq 50); do mkdir t; mv $n t; mv t $n; done";
    build(&project, deep, &[]).ok();
    build(&project, "touch new", &[]).ok();
    assert_eq!(fs::read_dir(project.path("frit-out/a")).unwrap().count(), 1);
}

#[test]
fn a_link_to_a_lock_that_does_not_exist_yet_stays() {
    let project = Project::new("[fetch.f]\nroot = ['sh']\nrun = 'touch /out/f'");
    symlink("../shared.lock", project.path("frit.lock")).unwrap();
    project.frit(&["lock"]).ok();
    assert!(project.path("frit.lock").is_symlink() && project.path("../shared.lock").is_file());
}
