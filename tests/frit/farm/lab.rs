//! A farm on loopback: an engine, a cache server, and workers that each have a store and a key.

use std::fs;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::{Arc, Mutex, OnceLock};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use crate::harness::{Machine, Project, Ran, wait_until};

const TOP: &str = env!("CARGO_MANIFEST_DIR");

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

    #[track_caller]
    pub fn finish(mut self) -> Ran {
        wait_until("it ends", || self.child.try_wait().unwrap().is_some());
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

pub struct Lab {
    pub farm: String,
    pub cache: String,
    pub server: Option<Process>,
    trust: String,
    pub project: Project,
}

impl Lab {
    /// Every machine trusts the keys of `workers`. No worker trusts a client.
    pub fn new(recipe: &str, workers: &[&str]) -> Self {
        let project = Project::new(recipe);
        project.here.key();
        let trust =
            Vec::from_iter(workers.iter().map(|name| project.machine(name).key())).join(" ");
        let cache = "http://127.0.0.1:0".into();
        let mut lab = Self { farm: String::new(), cache, server: None, trust, project };
        lab.start_cache();
        lab.start_engine(|config| config);
        lab
    }

    pub fn start_cache(&mut self) {
        let (folder, address) = (self.project.outside("cache"), &self.cache["http://".len()..]);
        let mut command =
            self.project.machine("cache").command(&["serve", &folder, "--listen", address]);
        let server = Process::start(&self.project, &mut command);
        wait_until("the cache listens", || server.stdout().ends_with('\n'));
        (self.cache, self.server) = (server.stdout().trim().to_owned(), Some(server));
    }

    /// With the shipped configuration as `edit` leaves it, and less patience for a silent worker.
    pub fn start_engine(&mut self, edit: impl Fn(String) -> String) {
        let shipped = fs::read_to_string(format!("{TOP}/packaging/buildgrid/server.yml")).unwrap();
        let config = edit(shipped.replace("keepalive-timeout: 15", "keepalive-timeout: 7"));
        fs::write(self.project.outside("engine.yml"), config).unwrap();
        self.farm = self.script("start-engine").ok().stdout.trim().to_owned();
    }

    /// A command of `scripts/farm`.
    pub fn script(&self, command: &str) -> Ran {
        let mut script = Command::new(format!("{TOP}/scripts/farm"));
        script.env("BUILDGRID_CONFIG", self.project.outside("engine.yml"));
        script.args([command, &self.project.outside("engine")]).output().unwrap().into()
    }

    pub fn command(&self, machine: &Machine, arguments: &[&str]) -> Command {
        let mut command = machine.command(arguments);
        command.env("FRIT_FARM", &self.farm).env("FRIT_CACHE", &self.cache);
        command.env("FRIT_TRUST", &self.trust).env("FRIT_LEASE_TIME", "3s");
        command
    }

    /// Starts frit with `--json`.
    pub fn start(&self, machine: &Machine, arguments: &[&str]) -> Process {
        Process::start(
            &self.project,
            &mut self.command(machine, &[&["--json"], arguments].concat()),
        )
    }

    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Ran {
        self.start(&self.project.here, arguments).finish()
    }

    #[track_caller]
    pub fn worker(&self, name: &str, options: &[&str]) -> Process {
        self.worker_with(name, options, |_| ())
    }

    #[track_caller]
    pub fn worker_with(
        &self,
        name: &str,
        options: &[&str],
        adjust: impl Fn(&mut Command),
    ) -> Process {
        let arguments = [&["worker", "-j", "1"], options].concat();
        let mut command = self.command(&self.project.machine(name), &arguments);
        adjust(&mut command);
        let worker = Process::start(&self.project, &mut command);
        worker.await_saying("listed in the cache");
        worker
    }

    pub fn status(&self) -> Value {
        self.json(&["farm", "status"]).ok().document()
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        self.script("stop-engine");
    }
}

/// A way to a server on loopback, which can be cut.
pub struct Cable {
    pub url: String,
    /// Nothing while it is cut.
    connections: Arc<Mutex<Option<Vec<TcpStream>>>>,
    swallowed: Arc<OnceLock<&'static str>>,
}

impl Cable {
    pub fn to(url: &str) -> Self {
        let (scheme, server) = url.split_once("://").unwrap();
        let (server, listener) = (server.to_owned(), TcpListener::bind("127.0.0.1:0").unwrap());
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        let connections = Arc::new(Mutex::new(Some(Vec::new())));
        let swallowed = Arc::new(OnceLock::new());
        let (shared, start) = (connections.clone(), swallowed.clone());
        std::thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let mut open = shared.lock().unwrap();
                let (Some(open), Ok(far)) = (open.as_mut(), TcpStream::connect(&server)) else {
                    continue;
                };
                for (from, to) in [(&near, &far), (&far, &near)] {
                    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                    let start = start.clone();
                    std::thread::spawn(move || {
                        let _ = relay(&mut from, &mut to, &start);
                        let _ = to.shutdown(Shutdown::Both);
                    });
                }
                open.extend([near, far]);
            }
        });
        Self { url, connections, swallowed }
    }

    /// From now on, a request that starts so gets no further, and no answer.
    pub fn swallow(&self, start: &'static str) {
        self.swallowed.set(start).unwrap();
    }

    pub fn cut(&self) {
        for connection in self.connections.lock().unwrap().take().into_iter().flatten() {
            let _ = connection.shutdown(Shutdown::Both);
        }
    }

    pub fn mend(&self) {
        self.connections.lock().unwrap().get_or_insert_default();
    }
}

fn relay(from: &mut TcpStream, to: &mut TcpStream, swallowed: &OnceLock<&str>) -> io::Result<()> {
    let mut buffer = [0; 16 << 10];
    while let count @ 1.. = from.read(&mut buffer)? {
        if swallowed.get().is_some_and(|start| buffer[..count].starts_with(start.as_bytes())) {
            return io::copy(from, &mut io::sink()).map(drop);
        }
        to.write_all(&buffer[..count])?;
    }
    Ok(())
}
