//! The small process that inits are forked from.
//!
//! Forking frit itself would copy its page tables for every step, and lend each step the files
//! that other threads have open for writing, which makes those programs "busy". The launcher also
//! does once what all steps share: dropping the caller's state, the seccomp filter, and `/dev`.

use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::{env, io};

use rustix::thread::{CapabilitiesSecureBits, set_capabilities_secure_bits};
use serde::{Deserialize, Serialize};

use crate::error::{Context, Error, Need, Result};
use crate::mounts::Template;
use crate::spec::Network;
use crate::syscall::{self, Forked, SingleThreaded};
use crate::{identity, inherited, init, seccomp, supervisor, wire};

/// The `argv[0]` that tells the executable to be the launcher.
pub(crate) const NAME: &str = "frit-sandbox-launcher";

/// What frit asks of the launcher.
#[derive(Serialize, Deserialize)]
pub(crate) enum Message {
    /// Comes with a socket. The launcher answers there with the new init's pid and pidfd, and then
    /// leaves the socket to the init.
    StartInit(Network),
    /// Wait for the inits, and exit. If frit dies without this, they are killed with the launcher.
    Finish,
}

/// Becomes the launcher, never to return, if this process was started as one.
///
/// This must be the first call in `main`.
pub fn enter_if_launcher() {
    if env::args_os().next().is_none_or(|name| name != NAME) {
        return;
    }
    // Whatever can be reported has been sent to frit by now; an error here means that it has gone.
    let outcome = run();
    syscall::exit_now(outcome.is_err().into())
}

/// Returns in the launcher when frit is done, and in each init when its step is.
fn run() -> io::Result<()> {
    // The socket to frit comes as standard input. No init may keep a copy, or frit would not notice
    // the launcher's death; standard error is /dev/null.
    let control = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    rustix::stdio::dup2_stdin(io::stderr())?;

    let prepared = prepare(&control);
    wire::send(&control, &prepared.as_ref().map(drop), &[])?;
    let (process, template) = prepared.map_err(io::Error::other)?;
    while let (Message::StartInit(network), mut fds) = wire::receive(&control)? {
        let Some(channel) = fds.pop().map(UnixStream::from) else { continue };
        // If an answer cannot be sent, frit has dropped the channel.
        let _ = match process.fork_init().needs(Need::Namespaces, "make a pid namespace (clone)") {
            Ok(Forked::Init) => {
                drop(control);
                return init::main(&channel, network, &template);
            }
            Ok(Forked::Launcher { pid, pidfd }) => {
                wire::send(&channel, &Ok::<_, Error>(pid), &[pidfd.as_fd()])
            }
            Err(error) => wire::send(&channel, &Err::<i32, _>(error), &[]),
        };
    }
    // In a container, nothing may be there to reap an orphan.
    supervisor::reap_all();
    Ok(())
}

fn prepare(control: &UnixStream) -> Result<(SingleThreaded, Template)> {
    inherited::reset_for_launcher().to("reset the launcher's state")?;
    // Asked before the ids change. The inits inherit the answer.
    let owner = identity::step_owner();
    let process = SingleThreaded::unshare_user_and_mounts()
        .needs(Need::Namespaces, "make a user namespace (unshare)")?;

    wire::send(control, &Ok::<(), Error>(()), &[]).to("ask for id maps")?;
    wire::receive::<()>(control).to("wait for id maps")?;

    if owner.is_some() {
        // An init still needs its capabilities after it has stopped being root. A step's own user
        // namespace starts without this setting.
        set_capabilities_secure_bits(CapabilitiesSecureBits::NO_SETUID_FIXUP)
            .needs(Need::Namespaces, "set the launcher's secure bits (prctl)")?;
    }
    let template = Template::prepare(owner)?;
    seccomp::install()?;
    Ok((process, template))
}
