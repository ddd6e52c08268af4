//! frit's side: sends steps to inits, and waits for them.

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{self, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::event::{PollFlags, Timespec};
use rustix::process::{Signal, pidfd_send_signal};

use crate::cgroup::MemoryGroup;
use crate::error::{Context, Error, Result};
use crate::mapped::MappedFolder;
use crate::pool::{self, InitPool, lock};
use crate::spec::{Ended, Exit, Mount, Network, Role, Spec, Stdio};
use crate::streams::{self, BorrowedTerminal, Wiring};
use crate::{identity, wire};

const FIRST_WATCH: Duration = Duration::from_millis(100);

/// Runs steps, any number at once. They all die with this process, however it ends.
#[derive(Debug)]
pub struct Sandbox {
    pool: InitPool,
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
        Ok(Self { pool: InitPool::start()?, steps: Mutex::default() })
    }

    /// Runs a step to its end. By then every process that it started is dead.
    pub fn run(&self, spec: &Spec, stdio: Stdio) -> Result<Exit> {
        self.run_mapped(spec, stdio, Vec::new())
    }

    /// Like [`Self::run`], and calls `watch` on this thread while the step runs: first after 0.1 s,
    /// and then after the time that it returns. The step does not wait for it.
    pub fn run_watched(
        &self,
        spec: &Spec,
        stdio: Stdio,
        watch: &mut dyn FnMut() -> Duration,
    ) -> Result<Ended> {
        self.run_as(Role::Step, spec, stdio, Vec::new(), watch)
    }

    /// Like [`Self::run`]. Each of `folders` serves the next [`Mount::Bind`] that has its source.
    pub fn run_mapped(
        &self,
        spec: &Spec,
        stdio: Stdio,
        folders: Vec<MappedFolder>,
    ) -> Result<Exit> {
        Ok(self.run_as(Role::Step, spec, stdio, folders, &mut || Duration::MAX)?.exit)
    }

    /// Like [`Self::run`], for a package manager. [`Spec::root`] is writable, and the program sees
    /// itself as root. Changing a file's owner or its own ids succeeds and does nothing, and so does
    /// syncing. On the host it is the same user as any step.
    pub fn install(&self, spec: &Spec, stdio: Stdio) -> Result<Exit> {
        Ok(self.run_as(Role::Installer, spec, stdio, Vec::new(), &mut || Duration::MAX)?.exit)
    }

    fn run_as(
        &self,
        role: Role,
        spec: &Spec,
        stdio: Stdio,
        folders: Vec<MappedFolder>,
        watch: &mut dyn FnMut() -> Duration,
    ) -> Result<Ended> {
        let mapped = places_of(&folders, spec)?;
        let spec = with_absolute_sources(spec).to("find the current folder")?;
        let group = spec.memory.map(MemoryGroup::create).transpose()?.flatten();
        // A step with processors of its own is being timed, and no spare is made beside it.
        let channel = match (spec.network, &spec.cpus) {
            (Network::Loopback, None) => self.pool.take_spare()?,
            _ => self.pool.start_init(spec.network)?,
        };
        let Some(init) = self.register(channel)? else {
            return Ok(Exit::Cancelled.into());
        };
        if let Some(group) = &group {
            group.add(init.pid)?;
        }

        let report = init.run(&spec, role, stdio, (&mapped, &folders), watch);
        // An init reports once all other processes of its step are dead. Without a report, or to
        // remove its cgroup, wait for the init's own end: the kernel empties the namespace first.
        if report.is_err() || group.is_some() {
            init.kill_and_wait()?;
        }
        if group.is_some_and(|group| group.ran_out()) {
            return Ok(Exit::OutOfMemory.into());
        }
        match report {
            Ok(outcome) => outcome,
            Err(_) if lock(&self.steps).cancelled => Ok(Exit::Cancelled.into()),
            Err(error) => Err(Error::lost("follow the step", "its first process", error)),
        }
    }

    /// Kills all running steps. They, and any that are run later, end as [`Exit::Cancelled`].
    pub fn cancel_all(&self) {
        let mut steps = lock(&self.steps);
        steps.cancelled = true;
        for pidfd in steps.running.values() {
            // It fails only if the step has just ended.
            let _ = pidfd_send_signal(pidfd, Signal::KILL);
        }
    }

    /// Lists the init at the other end of `channel` as running. Returns `None` once cancelled.
    fn register(&self, channel: UnixStream) -> Result<Option<Init<'_>>> {
        let (pid, mut fds) = pool::launcher_reply(&channel)?;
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

/// Process 1 of a step. It exits when `channel` is closed.
struct Init<'a> {
    steps: &'a Mutex<Steps>,
    channel: UnixStream,
    pid: i32,
    pidfd: Arc<OwnedFd>,
}

impl Init<'_> {
    /// The outer error means that there was no report; the inner one is the report.
    fn run(
        &self,
        spec: &Spec,
        role: Role,
        stdio: Stdio,
        (mapped, folders): (&[usize], &[MappedFolder]),
        watch: &mut dyn FnMut() -> Duration,
    ) -> io::Result<Result<Ended>> {
        let send = |wiring: Wiring, streams: &[BorrowedFd]| {
            let mounts = Vec::from_iter(folders.iter().map(|folder| folder.mount.as_fd()));
            wire::send(&self.channel, &(spec, role, wiring, mapped), &[streams, &mounts].concat())
        };
        let mut terminal = None;
        match stdio {
            Stdio::Log(log) => send(Wiring::Log, &[log.as_fd()])?,
            Stdio::Inherit => {
                terminal = BorrowedTerminal::borrow();
                let wiring = terminal.as_ref().map_or(Wiring::Streams, |_| Wiring::Terminal);
                let (input, out, err) = (io::stdin(), io::stdout(), io::stderr());
                send(wiring, &[input.as_fd(), out.as_fd(), err.as_fd()])?;
            }
        }
        let mut pause = Timespec::try_from(FIRST_WATCH).ok();
        while !streams::wait_for(&self.channel, PollFlags::IN, pause.as_ref())? {
            pause = Timespec::try_from(watch()).ok();
        }
        let (report, _) = wire::receive(&self.channel)?;
        if terminal.is_some() {
            // Until it is gone, the init would take keys that are meant for the user's shell.
            streams::wait_for(&self.pidfd, PollFlags::IN, None)?;
        }
        Ok(report)
    }

    fn kill_and_wait(&self) -> Result<()> {
        // It fails only if the init has ended already.
        let _ = pidfd_send_signal(&self.pidfd, Signal::KILL);
        let ended = streams::wait_for(&self.pidfd, PollFlags::IN, None);
        ended.map(drop).to("wait for the step's end")
    }
}

impl Drop for Init<'_> {
    fn drop(&mut self) {
        lock(self.steps).running.remove(&self.pid);
    }
}

/// The place of each folder among the mounts of `spec`.
fn places_of(folders: &[MappedFolder], spec: &Spec) -> Result<Vec<usize>> {
    let mut mounts = spec.mounts.iter().enumerate();
    let place = |folder: &MappedFolder| {
        let is_bind = |(_, mount): &(_, &Mount)| matches!(mount, Mount::Bind { source, writable: true, .. } if *source == folder.source);
        mounts.find(is_bind).map(|(index, _)| index)
    };
    let places: Option<Vec<_>> = folders.iter().map(place).collect();
    places
        .filter(|places| places.len() <= MappedFolder::LIMIT)
        .ok_or_else(|| Error::new("map the folders", "they are too many, or one has no bind"))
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
