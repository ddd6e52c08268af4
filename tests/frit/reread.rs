//! `--reread` sees a write that leaves a file's stamp as it was.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use crate::git::git;
use crate::harness::{Project, tool};
use crate::origins::tree_of;

/// Only the first write to a mapped page moves the file's times, until the page is written back.
const WRITER: &str = "
import mmap, os, sys
with open(sys.argv[1], 'r+b') as file, mmap.mmap(file.fileno(), 0) as mapping:
    for line in sys.stdin:
        mapping[:] = line.strip().encode()
        if line == 'old\\n':
            os.utime(sys.argv[1], (1e9, 1e9))
        print(flush=True)
";

#[test]
fn a_write_through_a_mapping_is_read() {
    // In memory, no page is ever written back.
    let folder = tempfile::tempdir_in("/dev/shm").unwrap();
    let (top, file) = (folder.path().display(), folder.path().join("f"));
    std::fs::write(&file, "...").unwrap();
    let mut python = Command::new(tool("python3"));
    python.args(["-c", WRITER]).arg(&file).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut writer = python.spawn().unwrap();
    let mut answers = BufReader::new(writer.stdout.take().unwrap()).lines();
    let mut write = |text| {
        writeln!(writer.stdin.as_mut().unwrap(), "{text}").unwrap();
        answers.next().unwrap().unwrap();
    };
    write("old");
    for command in [&["init"][..], &["add", "f"], &["commit", "--message", "old"]] {
        git(folder.path(), command);
    }
    let project = Project::new(&format!(
        "[source.plain]\npath = '{top}'\n[source.tracked]\ngit = '{top}'\nref = ':worktree'\n"
    ));
    let key = |flags: &[&str]| {
        project.json(&[&["build", "plain", "tracked"], flags].concat()).ok().field("tracked", "key")
    };
    assert_eq!(key(&[]), key(&["--reread"]));
    write("new");
    key(&["--reread"]);
    assert_eq!(
        ["plain", "tracked"].map(|it| project.read(&format!("frit-out/{it}/f"))),
        ["new"; 2]
    );
    assert_eq!(tree_of(&project.here, "plain"), ["f: new"], "what was read is remembered");
    drop(writer.stdin.take());
    assert!(writer.wait().unwrap().success());
}
