//! frit's side of the launcher and its ushers: gets inits from them, ahead of need.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::de::DeserializeOwned;

use crate::error::{Context, Error, Result};
use crate::spec::Network;
use crate::{identity, launcher, wire};

/// The kernel now and then holds up new network namespaces, while it removes old ones.
const SPARES: usize = 6;

#[derive(Debug)]
pub(crate) struct Supply {
    launcher: Child,
    control: Mutex<UnixStream>,
    /// Those whose init has reported, the one that has had longest to see it end first.
    idle: Mutex<VecDeque<UnixStream>>,
    /// Inits that get ready for the next steps while these run.
    spares: Mutex<VecDeque<Ordered>>,
}

/// An init that was asked for. It ends when this is dropped, and so does its usher.
#[derive(Debug)]
pub(crate) struct Ordered {
    pub(crate) channel: UnixStream,
    usher: UnixStream,
}

impl Supply {
    pub(crate) fn start() -> Result<Self> {
        let (control, theirs) = socket_pair()?;
        let launcher = Command::new("/proc/self/exe")
            .arg0(launcher::NAME)
            .env_clear()
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .to("start the launcher, /proc/self/exe")?;
        let (idle, spares) = Default::default();
        let supply = Self { launcher, control: Mutex::new(control), idle, spares };
        supply.greet_launcher()?;
        Ok(supply)
    }

    fn greet_launcher(&self) -> Result<()> {
        let control = lock(&self.control);
        reply::<()>(&control)?;
        identity::map_launcher(self.launcher.id())?;
        wire::send(&control, &(), &[]).to("reach the launcher")?;
        reply::<()>(&control).map(drop)
    }

    pub(crate) fn order(&self, network: Network) -> Result<Ordered> {
        let (channel, theirs) = socket_pair()?;
        let idle = lock(&self.idle).pop_front();
        // One that has died meanwhile is replaced.
        let told = |usher: &UnixStream| wire::send(usher, &network, &[theirs.as_fd()]).is_ok();
        if let Some(usher) = idle.filter(told) {
            return Ok(Ordered { channel, usher });
        }
        let (usher, orders) = socket_pair()?;
        wire::send(&lock(&self.control), &Some(network), &[theirs.as_fd(), orders.as_fd()])
            .map_err(|error| lost("start the step", "the launcher", error))?;
        Ok(Ordered { channel, usher })
    }

    /// An init with a loopback of its own, which was likely ordered some steps ago.
    pub(crate) fn spare(&self) -> Result<Ordered> {
        let mut spares = lock(&self.spares);
        let first = spares.pop_front().map_or_else(|| self.order(Network::Loopback), Ok)?;
        // One more with each step, so that a run of one step makes few in vain.
        let wanted = 2.min(SPARES - spares.len());
        spares.extend((0..wanted).filter_map(|_| self.order(Network::Loopback).ok()));
        Ok(first)
    }

    /// For an init that has reported, started no thread, and will not be killed.
    pub(crate) fn use_again(&self, ordered: Ordered) {
        if identity::init_is_out_of_reach() {
            lock(&self.idle).push_back(ordered.usher);
        }
    }
}

impl Drop for Supply {
    fn drop(&mut self) {
        lock(&self.spares).clear();
        lock(&self.idle).clear();
        // The launcher waits for its ushers, and exits. If a call fails, it has gone already.
        let control = lock(&self.control);
        let _ = wire::send(&control, &None::<Network>, &[]);
        let _ = control.shutdown(std::net::Shutdown::Both);
        let _ = self.launcher.wait();
    }
}

fn socket_pair() -> Result<(UnixStream, UnixStream)> {
    UnixStream::pair().to("make a socket")
}

/// The answer of the launcher, or the first one of an init.
pub(crate) fn reply<T: DeserializeOwned>(socket: &UnixStream) -> Result<(T, Vec<OwnedFd>)> {
    let (reply, fds): (Result<T>, _) =
        wire::receive(socket).map_err(|error| lost("start a sandbox", "the launcher", error))?;
    Ok((reply?, fds))
}

pub(crate) fn lost(action: &str, process: &str, error: io::Error) -> Error {
    use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    match error.kind() {
        BrokenPipe | ConnectionReset | UnexpectedEof => {
            Error::new(action, format!("{process} was killed"))
        }
        _ => Error::new(action, error.to_string()),
    }
}

/// No update of the guarded values can be left half done, so a panic elsewhere does not matter.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
