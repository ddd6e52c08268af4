//! Fuzzes `.gitignore` files, with git itself as the judge.

use std::process::Command;

use super::ignore::{GitStatus, Rules};
use crate::fuzz::fuzz;
use crate::model::event::Events;

const FILES: [&str; 14] = [
    "a.o",
    "a.c",
    "keep.o",
    "#a",
    "a b",
    "{a,b}",
    "[a",
    "é",
    "A1",
    "out/a.c",
    "doc/a.c",
    "doc/out",
    "doc/x/a.c",
    "src/x/y/a1",
];

#[test]
fn gitignore() {
    let folder = tempfile::tempdir().unwrap();
    let (top, events) = (folder.path(), Events::new(|_| {}));
    let git = |arguments: &[&str]| {
        let mut git = Command::new("git");
        git.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).current_dir(top);
        let output = git.env("GIT_CONFIG_NOSYSTEM", "1").args(arguments).output();
        String::from_utf8(output.expect("this test needs git").stdout).unwrap()
    };
    git(&["init", "--template="]);
    for file in FILES {
        std::fs::create_dir_all(top.join(file).parent().unwrap()).unwrap();
        std::fs::write(top.join(file), "").unwrap();
    }
    let seeds =
        ["*.o\n!keep.o\nout/\n/doc/*.c\n", "\\#a\na\\ b \n{a,b}\nsrc/**/a[0-9]\n**/x/?.c\n"];
    let words = [
        "**",
        "/**",
        "!",
        "?",
        "[!a]",
        "[^a-c]",
        "[]a]",
        "[[:upper:]]",
        "[z-a]",
        "[",
        "[:",
        "-",
        ":]",
        "doc",
    ];
    fuzz("gitignore", &seeds, &words, |bytes| {
        // Releases of git differ on whether `a**/b` reaches into folders.
        if bytes.windows(3).any(|three| three[1..] == *b"**" && !b"/*\n".contains(&three[0])) {
            return Err("no one judge".into());
        }
        std::fs::write(top.join(".gitignore"), bytes).unwrap();
        let rules = Rules::default().enter(top, true, true);
        let is_kept = |file: &str| {
            let file = top.join(file);
            let mut parts = file.ancestors().take_while(|path| *path != top);
            parts.all(|path| rules.git_status(path, path != file, &events) == GitStatus::Included)
        };
        let listed = git(&["ls-files", "-z", "--others", "--exclude-per-directory=.gitignore"]);
        for file in FILES {
            assert_eq!(is_kept(file), listed.split('\0').any(|other| other == file), "{file}");
        }
        Ok(())
    });
}
