//! The sandbox: what a script sees, what it cannot do, how it ends, and machines that refuse one.

mod confinement;
mod ending;
mod inits;
mod inodes;
mod installs;
mod machines;
mod terminal;

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

use crate::harness::{FRIT, Project, Ran, tool};

/// The ordinary user that a suite run by root tries too.
const SOMEONE: u32 = 54321;

/// A recipe whose step `name` runs `script` on the busybox root, with `keys` added.
fn step(name: &str, keys: &str, script: &str) -> String {
    format!("[build.{name}]\nroot = [\"sh\"]\n{keys}\nrun = '''\n{script}\n'''\n")
}

fn is_root() -> bool {
    nix::unistd::geteuid().is_root()
}

#[derive(Clone, Copy, PartialEq)]
enum User {
    /// Whoever runs the suite.
    Caller,
    /// The same, unless that is root.
    Ordinary,
}

impl User {
    /// frit, started by the shell command `launch`, which ends in `"$@"`.
    fn command(self, project: &Project, launch: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(tool("busybox"));
        let mut frit = FRIT.to_owned();
        if self == Self::Ordinary && is_root() {
            // The build folder may be out of that user's reach.
            frit = project.outside("frit");
            if !fs::exists(&frit).unwrap() {
                // Written by another process, or a fork in this one could keep it "busy".
                assert!(Command::new("cp").args([FRIT, &frit]).status().unwrap().success());
            }
            let owner = format!("{SOMEONE}:{SOMEONE}");
            assert!(
                Command::new("chown")
                    .args(["-R", &owner, &project.outside("")])
                    .status()
                    .unwrap()
                    .success()
            );
            command.uid(SOMEONE).gid(SOMEONE);
        }
        let plain = project.command(&[]);
        command.env_clear().envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command.args(["sh", "-ec", launch, "sh", &frit]).args(arguments).current_dir(project.dir());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn launch(self, project: &Project, launch: &str, arguments: &[&str]) -> Ran {
        self.command(project, launch, arguments).output().unwrap().into()
    }

    fn frit(self, project: &Project, arguments: &[&str]) -> Ran {
        self.launch(project, r#"exec "$@""#, arguments)
    }
}

/// A process that sleeps for ever, and that the host can find by its command line.
struct Sleeper(String);

impl Sleeper {
    fn new() -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        Self(format!("100000.{:07}{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed)))
    }

    fn command(&self) -> String {
        format!("busybox sleep {}", self.0)
    }

    /// Its `/proc/PID/status`, if it is alive.
    fn status(&self) -> Option<String> {
        let ending = format!("sleep\0{}\0", self.0);
        fs::read_dir("/proc").unwrap().flatten().find_map(|process| {
            let line = fs::read(process.path().join("cmdline")).ok()?;
            line.ends_with(ending.as_bytes())
                .then(|| fs::read_to_string(process.path().join("status")).ok())?
        })
    }

    fn is_alive(&self) -> bool {
        self.status().is_some()
    }
}
