//! The streams of `frit run`.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::process::Command;

use nix::fcntl::{FcntlArg, FdFlag, OFlag, fcntl};
use nix::sys::termios::tcgetattr;

use super::{User, step};
use crate::harness::{Project, Ran, wait_until};

/// A person at a terminal.
struct Person {
    master: File,
    terminal: OwnedFd,
    unread: String,
}

impl Person {
    fn new() -> Self {
        let pty = nix::pty::openpty(None, None).unwrap();
        for fd in [pty.master.as_fd(), pty.slave.as_fd()] {
            fcntl(fd, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC)).unwrap();
        }
        fcntl(&pty.master, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).unwrap();
        Self { master: pty.master.into(), terminal: pty.slave, unread: String::new() }
    }

    fn terminal(&self) -> OwnedFd {
        self.terminal.try_clone().unwrap()
    }

    fn resize(&self, rows: &str, columns: &str) {
        let mut stty = Command::new("stty");
        assert!(
            stty.args(["rows", rows, "cols", columns])
                .stdin(self.terminal())
                .status()
                .unwrap()
                .success()
        );
    }

    /// Types `keys`, and reads on until `answer` shows.
    #[track_caller]
    fn types(&mut self, keys: &str, answer: &str) {
        self.master.write_all(keys.as_bytes()).unwrap();
        wait_until(&format!("the terminal shows {answer:?}"), || {
            let mut bytes = [0; 4096];
            let length = self.master.read(&mut bytes).unwrap_or(0);
            let text = String::from_utf8_lossy(&bytes[..length]);
            print!("{text}");
            self.unread += &text;
            self.unread.contains(answer)
        });
        self.unread = self.unread.split_once(answer).unwrap().1.to_owned();
    }
}

#[test]
fn on_a_terminal_a_step_has_job_control_and_follows_the_window() {
    let (project, mut person) = (Project::new(""), Person::new());
    person.resize("30", "90");
    let before = tcgetattr(&person.terminal).unwrap();
    let mut frit =
        User::Caller.command(&project, r#"exec setsid -c "$@""#, &["run", "sh", "--", "sh"]);
    let mut frit = frit
        .stdin(person.terminal())
        .stdout(person.terminal())
        .stderr(person.terminal())
        .spawn()
        .unwrap();

    person.types("", "/build $");
    person.types("echo $(tty) $(stty size)\n", "/dev/pts/0 30 90");
    person.resize("40", "100");
    person.types(
        "until [ $(stty size | tr -d ' ') = 40100 ]; do sleep 0.05; done; stty size\n",
        "40 100",
    );
    person.types("sh -c 'echo $((6 * 7)); while read line; do echo got $line; done'\n", "42\r");
    person.types("\x1a", "Stopped");
    person.types("fg\n", "while read");
    person.types("again\n", "got again");
    person.types("\x03", "/build $");
    person.types("exit 7\n", "exit 7");

    assert_eq!(frit.wait().unwrap().code(), Some(7));
    assert_eq!(tcgetattr(&person.terminal).unwrap(), before);
}

#[test]
fn a_build_started_on_a_terminal_cannot_open_it_and_stays_as_nice_as_frit() {
    let script = "if (: < /dev/tty); then exit 1; fi\n\
                  cut -d' ' -f19 /proc/self/stat > /out/nice\n\
                  cat /proc/self/autogroup > /out/group || true";
    let (project, person) = (Project::new(&step("a", "", script)), Person::new());
    let launch =
        r#"exec setsid -c sh -c 'cat /proc/self/autogroup; renice -n 19 $$; exec "$@"' sh "$@""#;
    let mut frit = User::Caller.command(&project, launch, &["build", "a"]);
    let ran = Ran::from(frit.stdin(person.terminal()).output().unwrap()).ok();
    assert_eq!(project.read("frit-out/a/nice"), "19\n");
    // Niceness counts only within a scheduling group, on kernels that have those.
    assert!(ran.stdout.starts_with(&project.read("frit-out/a/group")), "{ran}");
}

#[test]
fn in_a_pipeline_the_streams_stay_apart_and_a_closed_reader_ends_the_step() {
    let project = Project::new("");
    let run = |launch, script| {
        User::Caller.launch(&project, launch, &["run", "sh", "--", "sh", "-c", script])
    };
    let ran =
        run(r#"echo in | "$@""#, "cat; echo out > /dev/stdout; echo problem > /dev/stderr; exit 5");
    assert_eq!(ran.exits(5).says("problem\n").stdout, "in\nout\n");
    assert_eq!(run(r#""$@" | head -n 1"#, "yes").ok().stdout, "y\n");
    run(r#"exec "$@" < ."#, "true").exits(3).says("standard input is a folder");
}
