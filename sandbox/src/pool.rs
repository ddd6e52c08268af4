//! frit's side of the launcher: starts it, and asks it for inits ahead of need.

use std::collections::VecDeque;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::de::DeserializeOwned;

use crate::error::{Context, Error, Result};
use crate::launcher::{self, Message};
use crate::spec::Network;
use crate::{identity, wire};

/// How many inits wait for a step. The kernel now and then holds up new network namespaces, while
/// it removes old ones.
const SPARES: usize = 6;

/// Hands out inits, each as a socket that leads to it. An init runs one step, and exits early if
/// its socket is closed.
#[derive(Debug)]
pub(crate) struct InitPool {
    launcher: Child,
    control: Mutex<UnixStream>,
    /// Inits that make their network namespaces while earlier steps run.
    spares: Mutex<VecDeque<UnixStream>>,
}

impl InitPool {
    pub(crate) fn start() -> Result<Self> {
        let pool = Self::unmapped()?;
        identity::map_launcher(pool.pid())?;
        wire::send(&lock(&pool.control), &(), &[]).to("reach the launcher")?;
        launcher_reply::<()>(&lock(&pool.control))?;
        Ok(pool)
    }

    /// Starts a launcher, which makes its user namespace and then waits for the id maps.
    pub(crate) fn unmapped() -> Result<Self> {
        let (control, theirs) = socket_pair()?;
        let launcher = Command::new("/proc/self/exe")
            .arg0(launcher::NAME)
            .env_clear()
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .to("start the launcher, /proc/self/exe")?;
        let pool = Self { launcher, control: Mutex::new(control), spares: Mutex::default() };
        launcher_reply::<()>(&lock(&pool.control))?;
        Ok(pool)
    }

    pub(crate) fn pid(&self) -> u32 {
        self.launcher.id()
    }

    /// Asks for a new init, and does not wait for it.
    pub(crate) fn start_init(&self, network: Network) -> Result<UnixStream> {
        let (channel, theirs) = socket_pair()?;
        wire::send(&lock(&self.control), &Message::StartInit(network), &[theirs.as_fd()])
            .map_err(|error| Error::lost("start the step", "the launcher", error))?;
        Ok(channel)
    }

    /// Takes the oldest spare init, which has a loopback of its own, and asks for more.
    pub(crate) fn take_spare(&self) -> Result<UnixStream> {
        let mut spares = lock(&self.spares);
        let first = spares.pop_front().map_or_else(|| self.start_init(Network::Loopback), Ok)?;
        // The pool grows by one with each step, so that a run of one step makes few in vain.
        let wanted = 2.min(SPARES - spares.len());
        spares.extend((0..wanted).filter_map(|_| self.start_init(Network::Loopback).ok()));
        Ok(first)
    }
}

impl Drop for InitPool {
    fn drop(&mut self) {
        lock(&self.spares).clear();
        // If a call fails, the launcher has gone already.
        let control = lock(&self.control);
        let _ = wire::send(&control, &Message::Finish, &[]);
        let _ = control.shutdown(std::net::Shutdown::Both);
        let _ = self.launcher.wait();
    }
}

fn socket_pair() -> Result<(UnixStream, UnixStream)> {
    UnixStream::pair().to("make a socket")
}

/// Reads what the launcher says, on its own socket or on that of a new init.
pub(crate) fn launcher_reply<T: DeserializeOwned>(from: &UnixStream) -> Result<(T, Vec<OwnedFd>)> {
    let (reply, fds): (Result<T>, _) = wire::receive(from)
        .map_err(|error| Error::lost("start a sandbox", "the launcher", error))?;
    Ok((reply?, fds))
}

/// No update of the guarded values can be left half done, so a panic elsewhere does not matter.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
