//! The small process that steps are cloned from.
//!
//! Forking frit itself would copy its page tables for every step, and lend each step the files
//! that other threads have open for writing, which makes those programs "busy". The launcher also
//! does once what all steps share: shedding the caller's state, the seccomp filter, and `/dev`.

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::{env, io};

use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit, setrlimit};
use nix::sys::signal::Signal;
use nix::sys::stat::{Mode, umask};
use nix::unistd::{Pid, setpgid, setsid};

use crate::error::{Context, Error, Need, Result};
use crate::mounts::Template;
use crate::process::SingleThreaded;
use crate::usher::{self, Usher};
use crate::{identity, seccomp, syscall, wire};

/// The `argv[0]` that tells the executable to be the launcher.
pub(crate) const NAME: &str = "frit-sandbox-launcher";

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

fn run() -> io::Result<()> {
    let control = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let usher = prepare(&control);
    wire::send(&control, &usher.as_ref().map(drop), &[])?;
    let usher = usher.map_err(io::Error::other)?;
    while let (Some(network), fds) = wire::receive(&control)? {
        let Ok([channel, orders]) = <[OwnedFd; 2]>::try_from(fds) else { continue };
        let (channel, orders) = (channel.into(), orders.into());
        match usher.process.fork().needs(Need::Namespaces, "start a process (fork)") {
            Ok(true) => return usher.serve(network, channel, &orders),
            Ok(false) => {}
            Err(error) => usher::refuse(&channel, error),
        }
    }
    // In a container, nothing may be there to reap an orphan.
    while syscall::reap(true).is_ok() {}
    Ok(())
}

fn prepare(control: &UnixStream) -> Result<Usher> {
    shed_inherited_state().to("reset the launcher's state")?;
    let owner = identity::step_owner();
    let process = SingleThreaded::unshare_user_and_mounts()
        .needs(Need::Namespaces, "make a user namespace (unshare)")?;

    wire::send(control, &Ok::<(), Error>(()), &[]).to("ask for id maps")?;
    wire::receive::<()>(control).to("wait for id maps")?;

    if owner.is_some() {
        syscall::keep_capabilities_across_setuid()
            .needs(Need::Namespaces, "set the launcher's secure bits (prctl)")?;
    }
    let template = Template::prepare(owner)?;
    seccomp::install()?;
    Ok(Usher { process, template, owner })
}

/// Resets what survives `exec`, and so would differ with whoever started frit.
fn shed_inherited_state() -> nix::Result<()> {
    nix::sys::prctl::set_name(c"frit-sandbox")?;
    leave_terminal()?;
    umask(Mode::from_bits_truncate(0o022));
    syscall::reset_personality()?;
    syscall::reset_signals()?;
    syscall::set_ignored(Signal::SIGPIPE, true)?;
    // The kernel then reaps each usher and init; frit watches inits through their pidfds.
    syscall::set_ignored(Signal::SIGCHLD, true)?;

    set_soft_limit(Resource::RLIMIT_CORE, 0)?;
    set_soft_limit(Resource::RLIMIT_STACK, 8 << 20)?;
    for unlimited in [
        Resource::RLIMIT_AS,
        Resource::RLIMIT_CPU,
        Resource::RLIMIT_DATA,
        Resource::RLIMIT_FSIZE,
        Resource::RLIMIT_MEMLOCK,
        Resource::RLIMIT_NPROC,
        // An init holds a descriptor for each mount. It lowers this again for its program.
        Resource::RLIMIT_NOFILE,
    ] {
        set_soft_limit(unlimited, RLIM_INFINITY)?;
    }
    Ok(())
}

/// frit decides what Ctrl-C means, and a step's `/dev/tty` must not be the user's.
///
/// A new session would do both, but the kernel shares processors out by session (autogroup), and
/// `nice frit` would then not make steps give way.
fn leave_terminal() -> nix::Result<()> {
    let flags = OFlag::O_RDONLY | OFlag::O_NOCTTY | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC;
    match open("/dev/tty", flags, Mode::empty()).and_then(syscall::give_up_terminal) {
        // ENXIO: there is no controlling terminal.
        Ok(()) | Err(Errno::ENXIO) => setpgid(Pid::this(), Pid::this()),
        Err(_) => setsid().map(drop),
    }
}

/// Comes as close to `wanted` as the hard limit allows.
pub(crate) fn set_soft_limit(resource: Resource, wanted: u64) -> nix::Result<()> {
    let (_, hard) = getrlimit(resource)?;
    setrlimit(resource, wanted.min(hard), hard)
}
