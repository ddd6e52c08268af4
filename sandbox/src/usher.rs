//! A process that starts inits, one after another, and lends each its own memory.
//!
//! With a copy instead, every step would pay for new page tables, for the faults that fill them, and
//! for dropping them: a tenth of all that a trivial step costs. No step can reach that memory,
//! since its init cannot be traced and its program gets a new one from `exec`.

use std::io;
use std::os::unix::net::UnixStream;

use nix::sys::prctl;
use nix::sys::signal::Signal;

use crate::error::{Context, Error, Need, Result};
use crate::mounts::Template;
use crate::process::{SingleThreaded, Stack};
use crate::spec::Network;
use crate::{init, wire};

/// What the launcher has prepared for all steps.
pub(crate) struct Usher {
    pub(crate) process: SingleThreaded,
    pub(crate) template: Template,
    pub(crate) owner: Option<(u32, u32)>,
}

impl Usher {
    /// Starts an init for `channel`, then one for each that comes over `orders`, until those end.
    pub(crate) fn serve(
        &self,
        mut network: Network,
        mut channel: UnixStream,
        orders: &UnixStream,
    ) -> io::Result<()> {
        prctl::set_pdeathsig(Signal::SIGKILL)?;
        let mut stack = Stack::new()?;
        loop {
            let init = |pid| init::main(pid, &channel, network, &self.template, self.owner);
            let ran = self.process.run_init(&mut stack, init);
            if let Err(error) = ran.needs(Need::Namespaces, "make a pid namespace (clone)") {
                refuse(&channel, error);
            }
            drop(channel);
            let (next, mut fds) = wire::receive(orders)?;
            (network, channel) = (next, fds.pop().ok_or(nix::Error::EMFILE)?.into());
        }
    }
}

/// Answers in the place of an init that could not be started.
pub(crate) fn refuse(channel: &UnixStream, error: Error) {
    // If this cannot be sent, frit has dropped the channel.
    let _ = wire::send(channel, &Result::<i32>::Err(error), &[]);
}
