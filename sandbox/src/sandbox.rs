//! frit's side: starts the launcher, sends it steps, and waits for them.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{self, PathBuf};
use std::process::{self, Child, Command};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use nix::poll::{PollFlags, PollTimeout};
use serde::de::DeserializeOwned;

use crate::cgroup::MemoryGroup;
use crate::error::{Context, Error, Result};
use crate::spec::{Exit, Mount, Network, Spec, Stdio};
use crate::streams::{self, BorrowedTerminal, Wiring};
use crate::{identity, launcher, syscall, wire};

/// The kernel now and then holds up new network namespaces, while it removes old ones.
const SPARES: usize = 6;

/// Runs steps, any number at once. They all die with this process, however it ends.
#[derive(Debug)]
pub struct Sandbox {
    launcher: Child,
    control: Mutex<UnixStream>,
    /// The channels to inits that get ready for the next steps while these run.
    spares: Mutex<VecDeque<UnixStream>>,
    steps: Mutex<Steps>,
}

#[derive(Debug, Default)]
struct Steps {
    /// The pidfd of each running init, by pid.
    running: HashMap<i32, Arc<OwnedFd>>,
    cancelled: bool,
}

impl Sandbox {
    /// Starts the launcher. Fails if this machine does not allow sandboxes.
    pub fn new() -> Result<Self> {
        identity::check_not_host_root()?;
        let (control, theirs) = UnixStream::pair().to("make a socket")?;
        let launcher = Command::new("/proc/self/exe")
            .arg0(launcher::NAME)
            .env_clear()
            .stdin(OwnedFd::from(theirs))
            .stdout(process::Stdio::null())
            .stderr(process::Stdio::null())
            .spawn()
            .to("start the launcher, /proc/self/exe")?;
        let (spares, steps) = Default::default();
        let sandbox = Self { launcher, control: Mutex::new(control), spares, steps };
        sandbox.greet_launcher()?;
        Ok(sandbox)
    }

    fn greet_launcher(&self) -> Result<()> {
        let control = lock(&self.control);
        launcher_reply::<()>(&control)?;
        identity::map_launcher(self.launcher.id())?;
        wire::send(&control, &(), &[]).to("reach the launcher")?;
        launcher_reply::<()>(&control).map(drop)
    }

    /// Runs a step to its end. By then every process that it started is dead.
    pub fn run(&self, spec: &Spec, stdio: Stdio) -> Result<Exit> {
        let spec = with_absolute_sources(spec).to("find the current folder")?;
        let group = spec.memory.map(MemoryGroup::create).transpose()?.flatten();
        let Some(init) = self.launch(&spec)? else {
            return Ok(Exit::Cancelled);
        };
        if let Some(group) = &group {
            group.add(init.pid)?;
        }

        let report = init.run(&spec, stdio);
        // An init reports only when it is alone. Without a report, or when its cgroup is to be
        // removed, it is its own end that counts: the kernel empties the namespace first.
        if report.is_err() || group.is_some() {
            init.kill_and_wait()?;
        }
        if group.is_some_and(|group| group.ran_out()) {
            return Ok(Exit::OutOfMemory);
        }
        match report {
            Ok(outcome) => outcome,
            Err(_) if lock(&self.steps).cancelled => Ok(Exit::Cancelled),
            Err(error) => Err(lost("follow the step", "its first process", error)),
        }
    }

    /// Kills all running steps. They, and any that are run later, end as [`Exit::Cancelled`].
    pub fn cancel_all(&self) {
        let mut steps = lock(&self.steps);
        steps.cancelled = true;
        for pidfd in steps.running.values() {
            // It fails only if the step has just ended.
            let _ = syscall::kill(pidfd.as_fd());
        }
    }

    /// Has the launcher start an init, and returns the channel to it.
    fn order_init(&self, network: Network) -> Result<UnixStream> {
        let (channel, theirs) = UnixStream::pair().to("make a socket")?;
        wire::send(&lock(&self.control), &network, &[theirs.as_fd()])
            .map_err(|error| lost("start the step", "the launcher", error))?;
        Ok(channel)
    }

    /// An init for the step; `None` once cancelled.
    fn launch(&self, spec: &Spec) -> Result<Option<Init<'_>>> {
        // A step with processors of its own is being timed, and no spare is made beside it.
        let channel = if spec.network == Network::Loopback && spec.cpus.is_none() {
            let mut spares = lock(&self.spares);
            let channel = spares.pop_front().map_or_else(|| self.order_init(spec.network), Ok)?;
            // One more with each step, so that a run of one step makes few in vain.
            let wanted = 2.min(SPARES - spares.len());
            spares.extend((0..wanted).filter_map(|_| self.order_init(spec.network).ok()));
            channel
        } else {
            self.order_init(spec.network)?
        };
        let (pid, mut fds) = launcher_reply(&channel)?;
        let pidfd = fds.pop().ok_or(nix::Error::EMFILE).to("receive a pidfd")?;
        let pidfd = Arc::new(pidfd);

        let mut steps = lock(&self.steps);
        if steps.cancelled {
            return Ok(None);
        }
        steps.running.insert(pid, Arc::clone(&pidfd));
        Ok(Some(Init { steps: &self.steps, channel, pid, pidfd }))
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // An init that got no step ends with its channel.
        let replies: Vec<_> =
            lock(&self.spares).drain(..).map(|it| launcher_reply::<i32>(&it)).collect();
        for pidfd in replies.into_iter().flatten().flat_map(|(_, pidfds)| pidfds) {
            let _ = streams::wait_for(pidfd, PollFlags::POLLIN, PollTimeout::NONE);
        }
        // The launcher exits when it sees the end; if either call fails, it has done so already.
        let _ = lock(&self.control).shutdown(Shutdown::Both);
        let _ = self.launcher.wait();
    }
}

/// Process 1 of a step. It exits when `channel` is closed.
struct Init<'a> {
    steps: &'a Mutex<Steps>,
    channel: UnixStream,
    pid: i32,
    pidfd: Arc<OwnedFd>,
}

impl Init<'_> {
    /// The outer error means that there was no report; the inner one is the report.
    fn run(&self, spec: &Spec, stdio: Stdio) -> io::Result<Result<Exit>> {
        let mut terminal = None;
        match stdio {
            Stdio::Log(log) => wire::send(&self.channel, &(spec, Wiring::Log), &[log.as_fd()])?,
            Stdio::Inherit => {
                terminal = BorrowedTerminal::borrow();
                let wiring = terminal.as_ref().map_or(Wiring::Streams, |_| Wiring::Terminal);
                let (input, out, err) = (io::stdin(), io::stdout(), io::stderr());
                let fds = [input.as_fd(), out.as_fd(), err.as_fd()];
                wire::send(&self.channel, &(spec, wiring), &fds)?;
            }
        }
        let (report, _) = wire::receive(&self.channel)?;
        if terminal.is_some() {
            // Until it is gone, the init would take keys that are meant for the user's shell.
            streams::wait_for(&self.pidfd, PollFlags::POLLIN, PollTimeout::NONE)?;
        }
        Ok(report)
    }

    fn kill_and_wait(&self) -> Result<()> {
        // It fails only if the init has ended already.
        let _ = syscall::kill(self.pidfd.as_fd());
        let ended = streams::wait_for(&self.pidfd, PollFlags::POLLIN, PollTimeout::NONE);
        ended.map(drop).to("wait for the step's end")
    }
}

impl Drop for Init<'_> {
    fn drop(&mut self) {
        lock(self.steps).running.remove(&self.pid);
    }
}

fn launcher_reply<T: DeserializeOwned>(socket: &UnixStream) -> Result<(T, Vec<OwnedFd>)> {
    let (reply, fds): (Result<T>, _) =
        wire::receive(socket).map_err(|error| lost("start a sandbox", "the launcher", error))?;
    Ok((reply?, fds))
}

fn lost(action: &str, process: &str, error: io::Error) -> Error {
    use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    match error.kind() {
        BrokenPipe | ConnectionReset | UnexpectedEof => {
            Error::new(action, format!("{process} was killed"))
        }
        _ => Error::new(action, error.to_string()),
    }
}

/// The launcher does not share frit's current folder.
fn with_absolute_sources(spec: &Spec) -> io::Result<Spec> {
    let mut spec = spec.clone();
    let mounted = spec.mounts.iter_mut().filter_map(|mount| match mount {
        Mount::Bind { source, .. } | Mount::Device { source, .. } => Some(source),
        Mount::Tmpfs { .. } | Mount::File { .. } => None,
    });
    let emulator = spec.emulator.as_mut().map(|emulator| &mut emulator.program);
    let sources = mounted.chain(emulator).chain([&mut spec.root]);
    for source in sources.filter(|source: &&mut PathBuf| source.is_relative()) {
        *source = path::absolute(&source)?;
    }
    Ok(spec)
}

/// No update of the guarded values can be left half done, so a panic elsewhere does not matter.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
