//! A large input is not laid out again for a small change, and a step cannot tell.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::PathBuf;

use crate::harness::{Project, Ran, files_under, wait_until};

const RECIPE: &str = r#"
[source.src]
path = "src"

[build.seen]
root = ["sh"]
inputs = { src = "src" }
run = """
cd /in/src
find . -exec stat -c '%N %F %a %u %g %Y' {} + | sort > /out/entries
find . -type f -exec sha256sum {} + | sort > /out/contents
"""

[build.copy]
root = ["sh"]
inputs = { src = "src" }
workdir = "src"
run = "cp 7/7 /out"
"#;

fn large_project() -> Project {
    let project = Project::new(RECIPE);
    for number in 0..1100 {
        project.write(&format!("src/{}/{}", number / 50, number % 50), format!("file {number}\n"));
    }
    project
}

/// The checkouts of `src`.
fn checkouts(project: &Project) -> Vec<PathBuf> {
    let files = files_under(&project.here.store().join("v1/checkouts"));
    let marks = files.iter().filter(|path| path.ends_with("21/49"));
    marks.map(|path| path.ancestors().nth(2).unwrap().to_owned()).collect()
}

#[test]
fn a_checkout_that_was_changed_is_like_a_new_one() {
    let project = large_project();
    project.frit(&["build", "seen"]).ok();
    let inode = || checkouts(&project).iter().map(|path| path.metadata().unwrap().ino()).collect();
    let first: Vec<u64> = inode();
    let path = |relative| project.path(relative);
    let edits: [&dyn Fn(); 3] = [
        &|| {
            project.write("src/1/1", "edited");
            project.chmod("src/2/2", 0o755);
            project.write("src/3/new/deeper/file", "added");
            fs::remove_file(path("src/4/4")).unwrap();
            symlink("../5", path("src/5/link")).unwrap();
            fs::create_dir(path("src/empty")).unwrap();
        },
        &|| {
            fs::remove_file(path("src/5/link")).unwrap();
            project.write("src/5/link/inside", "a link became a folder");
            fs::remove_dir_all(path("src/3/new")).unwrap();
            project.write("src/3/new", "a folder became a file");
            fs::remove_dir_all(path("src/6")).unwrap();
            symlink("/etc", path("src/6")).unwrap();
        },
        &|| project.write("src/1/1", "file 51\n"),
    ];
    for (round, edit) in edits.iter().enumerate() {
        edit();
        let changed = project.json(&["build", "seen"]).ok().has("seen", "ran");
        assert_eq!(inode(), first, "the one checkout is taken over");
        let fresh = project.machine(&round.to_string()).json(&["build", "seen"]).ok();
        assert_eq!(changed.field("seen", "output"), fresh.field("seen", "output"));
    }
    project.frit(&["verify"]).ok();
}

#[test]
fn a_checkout_that_another_process_uses_is_left_alone() {
    let project = large_project();
    let script = "echo ready; read line; cat /in/src/1/1";
    let mut shell = project.command(&["shell", "seen", "--", "sh", "-c", script]);
    let said = project.outside("said");
    shell.stdin(std::process::Stdio::piped()).stdout(fs::File::create(&said).unwrap());
    let shell = shell.spawn().unwrap();
    let marks = || files_under(&project.here.store().join("v1/checkouts"));
    wait_until("the shell is open, and its input is known to be whole", || {
        fs::read_to_string(&said).unwrap().contains("ready")
            && marks().iter().any(|path| path.parent().unwrap().ends_with("whole"))
    });
    project.write("src/1/1", "edited");
    project.frit(&["build", "seen"]).ok();
    assert_eq!(checkouts(&project).len(), 2);
    Ran::from(shell.wait_with_output().unwrap()).ok();
    assert_eq!(fs::read_to_string(&said).unwrap(), "ready\nfile 51\n");
}

#[test]
fn a_checkout_is_no_proof_that_its_files_were_committed() {
    let project = Project::new(RECIPE);
    project.write("src/7/7", "seven");
    project.frit(&["build", "seen"]).ok();
    // As after a kill between the start of a step and the commit of its fetched input.
    let index = rusqlite::Connection::open(project.here.store().join("v1/index.sqlite")).unwrap();
    assert_eq!(index.execute("DELETE FROM files WHERE size = 5", []).unwrap(), 1);
    project.frit(&["build", "copy"]).ok();
    assert_eq!(project.read("frit-out/copy/7"), "seven");
}

#[test]
fn a_file_that_vanishes_from_a_large_tree_is_stored_again() {
    let project = large_project();
    project.frit(&["build", "seen"]).ok();
    let stored = files_under(&project.here.store().join("v1/files"));
    let victim = stored.iter().find(|path| fs::read(path).unwrap() == b"file 357\n").unwrap();
    fs::remove_file(victim).unwrap();
    project.frit(&["build", "copy"]).ok();
    assert_eq!(project.read("frit-out/copy/7"), "file 357\n");
}
