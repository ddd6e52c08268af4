//! What an output can hold, and that it is the same tree wherever it goes.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use crate::harness::{Project, files_under, tool};

const ODD: &str = r#"
[build.odd]
root = ["sh"]
run = '''
cd /out
echo text > plain; ln plain twin; chmod 600 plain
echo program > tool; chmod 6755 tool
ln -s plain link; ln -s /nowhere dangling
mkdir empty shut; echo hidden > shut/file; chmod 0 shut/file shut
echo bytes > "$(printf 'not\377utf8')"
'''

[build.seen]
root = ["sh"]
inputs = { odd = "odd" }
run = "cd /in/odd; find . | sort | while read -r f; do stat -c '%N %F %a %u %Y' \"$f\"; done | tr -d '\\377' > /out/list"
"#;

#[test]
fn a_consumer_sees_the_same_tree_after_a_build_as_after_a_fetch() {
    let project = Project::new(ODD);
    let (cache, key) = (project.outside("cache"), project.here.key());
    project.frit(&["build", "odd", "--cache", &cache, "--push"]).ok();
    project.frit(&["build", "seen"]).ok();
    let built = project.read("frit-out/seen/list");
    let expected = [
        ". directory 755",
        "'./dangling' -> '/nowhere' symbolic link 777",
        "./empty directory 755",
        "'./link' -> 'plain' symbolic link 777",
        "./notutf8 regular file 644",
        "./plain regular file 644",
        "./shut directory 755",
        "./shut/file regular file 644",
        "./tool regular file 755",
        "./twin regular file 644",
    ];
    assert_eq!(built, expected.map(|line| format!("{line} 1000 315532800\n")).concat());

    let other = project.machine("other");
    other
        .json(&["build", "seen", "--cache", &cache, "--trust", &key])
        .ok()
        .has("odd", "fetched")
        .has("seen", "ran");
    assert_eq!(project.read("frit-out/seen/list"), built);
    for file in files_under(&project.here.store()) {
        assert_eq!(fs::metadata(&file).unwrap().mode() & 0o6000, 0, "{file:?} is setuid");
    }
}

#[test]
fn a_fifo_or_a_socket_fails_the_step_and_is_named() {
    let project = Project::new(
        "[build.pipe]\nroot = ['sh']\nrun = 'mkdir /out/run; mkfifo /out/run/control'",
    );
    project.frit(&["build"]).exits(1).says("`run/control` is a FIFO");

    project.write(
        "socket.c",
        "#include <sys/stat.h>\nint main(void) { return mknod(\"/out/s\", S_IFSOCK, 0); }",
    );
    let mut cc = std::process::Command::new(tool("cc"));
    cc.args(["-static", "-o", "../sh/bin/socket", "socket.c"]).current_dir(project.dir());
    assert!(cc.status().unwrap().success());
    project.recipe("[build.socket]\nroot = ['sh']\nrun = 'socket'");
    project.frit(&["build"]).exits(1).says("`s` is a socket");
}

#[test]
fn later_layers_win_and_a_runtime_joins_the_root() {
    let project = Project::new(
        r#"
        [build.low]
        root = ["sh"]
        run = "mkdir -p /out/usr/lib; ln -s usr/lib /out/lib; echo low > /out/usr/lib/a; echo low > /out/usr/lib/b"
        [build.high]
        root = ["sh"]
        runtime = ["sh", "low"]
        run = "mkdir /out/lib; echo high > /out/lib/b"
        [build.user]
        root = ["high"]
        run = "cat /lib/a /usr/lib/b > /out/seen"
        "#,
    );
    project.frit(&["build", "user"]).ok();
    assert_eq!(project.read("frit-out/user/seen"), "low\nhigh\n");
}

#[test]
fn a_sub_path_must_exist_and_may_not_cross_a_link() {
    let recipe = |path| {
        format!(
            "{ODD}\n[build.part]\nroot = ['sh']\ninputs = {{ it = 'odd/{path}' }}\nrun = 'true'"
        )
    };
    let project = Project::new(&recipe("absent"));
    project
        .frit(&["build", "part"])
        .exits(1)
        .says("in the output of `odd`, `absent` does not exist");
    project.recipe(&recipe("link/more"));
    project.frit(&["build", "part"]).exits(1).says("`link` is a link");
}

#[test]
fn an_edit_of_a_copy_does_not_reach_the_store_and_is_undone() {
    let project = Project::new("[build.text]\nroot = ['sh']\nrun = 'echo right > /out/file'");
    project.frit(&["build"]).ok();
    project.write("frit-out/text/file", "an edit\n");
    project.frit(&["verify"]).ok();
    project.json(&["build"]).ok().has("text", "cached");
    assert_eq!(project.read("frit-out/text/file"), "right\n");

    let inode = || {
        fs::metadata(project.path("frit-out/text/file"))
            .map(|found| (found.ino(), found.ctime_nsec()))
            .unwrap()
    };
    let before = inode();
    project.frit(&["build"]).ok();
    assert_eq!(inode(), before, "a copy that is right is left alone");
}

#[test]
fn out_replaces_its_own_copy_and_keeps_the_files_of_the_user() {
    let recipe = |name| {
        format!("[build.text]\nroot = ['sh']\nrun = 'echo new > /out/{name}; chmod +x /out/{name}'")
    };
    let project = Project::new(&recipe("first"));
    project.frit(&["build", "--out", "dist"]).ok();
    project.recipe(&recipe("second"));
    project.frit(&["build", "--out", "dist"]).ok();
    assert!(!project.path("dist/first").exists());
    assert_ne!(fs::metadata(project.path("dist/second")).unwrap().permissions().mode() & 0o100, 0);

    project.write("dist/notes", "mine");
    project.frit(&["build", "--out", "dist"]).ok();
    assert_eq!(project.read("dist/notes"), "mine");
    project.frit(&["build", "text/second", "--out", "one-file"]).ok();
    assert_eq!(project.read("one-file"), "new\n");
    project.frit(&["build", "--out", "frit.toml"]).exits(2).says("is in the way");
}

#[test]
fn out_has_a_folder_for_each_of_several_cells() {
    let project = Project::new(
        "[axes]\nn = ['1', '..']\n[build.cell]\nmatrix = ['n']\nroot = ['sh']\nenv = { N = '${{ n }}' }\nrun = 'echo $N > /out/n'",
    );
    project.frit(&["build", "--out", "all"]).ok();
    assert_eq!(project.read("all/1/n"), "1\n");
    assert_eq!(files_under(&project.path("all")).len(), 2);
    project.frit(&["build", "cell:n=1", "--out", "one"]).ok();
    assert_eq!(project.read("one/n"), "1\n");
}
