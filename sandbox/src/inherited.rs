//! The state that survives `exec`, and so would differ with whoever started frit.

use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::sys::personality::{self, Persona};
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit, setrlimit};
use nix::sys::signal::SigSet;
use nix::sys::stat::{Mode, umask};
use nix::unistd::{Pid, setpgid, setsid};

use crate::syscall;

/// Enough for a large link, and no more than the kernel's default hard limit.
const OPEN_FILES: u64 = 4096;

/// Gives the launcher, and so every init, the same state on every machine.
pub(crate) fn reset_for_launcher() -> nix::Result<()> {
    nix::sys::prctl::set_name(c"frit-sandbox")?;
    leave_terminal()?;
    umask(Mode::from_bits_truncate(0o022));
    // Undoes `setarch`, which can change `uname` and the layout of memory.
    personality::set(Persona::empty())?;
    // With SIGCHLD ignored the kernel reaps each init; frit watches them through their pidfds.
    for signal in 1..=libc::SIGRTMAX() {
        syscall::set_ignored(signal, matches!(signal, libc::SIGPIPE | libc::SIGCHLD));
    }
    SigSet::empty().thread_set_mask()?;

    set_soft_limit(Resource::RLIMIT_CORE, 0)?;
    set_soft_limit(Resource::RLIMIT_STACK, 8 << 20)?;
    for unlimited in [
        Resource::RLIMIT_AS,
        Resource::RLIMIT_CPU,
        Resource::RLIMIT_DATA,
        Resource::RLIMIT_FSIZE,
        Resource::RLIMIT_MEMLOCK,
        Resource::RLIMIT_NPROC,
        // An init holds a descriptor for each mount.
        Resource::RLIMIT_NOFILE,
    ] {
        set_soft_limit(unlimited, RLIM_INFINITY)?;
    }
    Ok(())
}

/// Undoes what only the launcher and the set-up of a step needed. `Command` resets SIGPIPE.
pub(crate) fn reset_for_program() -> nix::Result<()> {
    syscall::set_ignored(libc::SIGCHLD, false);
    set_soft_limit(Resource::RLIMIT_NOFILE, OPEN_FILES)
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
fn set_soft_limit(resource: Resource, wanted: u64) -> nix::Result<()> {
    let (_, hard) = getrlimit(resource)?;
    setrlimit(resource, wanted.min(hard), hard)
}
