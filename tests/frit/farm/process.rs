//! A frit that runs in the background, whose output a test can read meanwhile.

use std::fs;
use std::path::PathBuf;
use std::process::{Child, Command};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::harness::{Project, Ran, wait_until};

/// Killed when it is dropped.
pub struct Process {
    child: Child,
    stdout: PathBuf,
    stderr: PathBuf,
}

impl Process {
    pub fn start(project: &Project, command: &mut Command) -> Self {
        let file = || tempfile::NamedTempFile::new_in(project.outside("")).unwrap().keep().unwrap();
        let ((out, stdout), (err, stderr)) = (file(), file());
        Self { child: command.stdout(out).stderr(err).spawn().unwrap(), stdout, stderr }
    }

    pub fn stdout(&self) -> String {
        fs::read_to_string(&self.stdout).unwrap()
    }

    pub fn stderr(&self) -> String {
        fs::read_to_string(&self.stderr).unwrap()
    }

    #[track_caller]
    pub fn await_saying(&self, text: &str) {
        wait_until(&format!("it says `{text}`"), || self.stderr().contains(text));
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id() as i32), signal).unwrap();
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Asks a worker to stop, and checks that it does.
    #[track_caller]
    pub fn stop(self) {
        self.signal(Signal::SIGTERM);
        self.finish().ok();
    }

    #[track_caller]
    pub fn finish(mut self) -> Ran {
        wait_until("it ends", || self.has_ended());
        Ran {
            code: self.child.wait().unwrap().code(),
            stdout: self.stdout(),
            stderr: self.stderr(),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!(
                "-- a process said\n{}",
                fs::read_to_string(&self.stderr).unwrap_or_default()
            );
        }
    }
}
