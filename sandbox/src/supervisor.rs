//! What a step's init does while the program runs: reap, relay output, keep time, and clean up.

use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{WaitOptions, wait};

use crate::error::{Context, Result};
use crate::processes::{self, Process};
use crate::spec::{Ended, Exit, Spec};
use crate::streams::Streams;

/// SIGWINCH goes to frit, whose signal handlers are not ours to set; so the init looks for itself.
const WINDOW_CHECK: Duration = Duration::from_millis(100);

/// `__WALL`: a child counts whichever signal it sends when it ends.
const ANY_CHILD: WaitOptions = WaitOptions::from_bits_retain(libc::__WALL as u32);

/// Returns once `program` has ended, no process of the step is left, and all output is copied.
pub(crate) fn watch(
    program: u32,
    spec: &Spec,
    mut streams: Streams,
    channel: &UnixStream,
) -> Result<Ended> {
    let mut still_running = Vec::new();
    let outcome = supervise(program, spec, &mut streams, channel, &mut still_running);
    signal_all(Signal::SIGKILL);
    // Every orphan of the namespace comes to process 1, so no children means no processes.
    reap_all();
    let exit = outcome?;
    while streams.pump()? {}
    Ok(Ended { exit, still_running })
}

/// Waits until this process has no children.
pub(crate) fn reap_all() {
    while retry_on_intr(|| wait(ANY_CHILD)).is_ok() {}
}

fn supervise(
    program: u32,
    spec: &Spec,
    streams: &mut Streams,
    frit: &UnixStream,
    still_running: &mut Vec<Process>,
) -> Result<Exit> {
    // Blocked only now, or the program would inherit the mask. Reaping comes before the first wait.
    let children = watch_children().to("watch for child processes (signalfd)")?;
    let after = |delay| Instant::now().checked_add(delay);
    let mut deadline = spec.timeout.and_then(after);
    let mut timed_out = false;
    loop {
        match wait(ANY_CHILD | WaitOptions::NOHANG) {
            // After a timeout the shell dies at once, and the grace is for what it had started.
            Ok(Some((pid, status))) if pid.as_raw_pid() as u32 == program && !timed_out => {
                return Ok(match status.terminating_signal() {
                    Some(signal) => Exit::Signal(signal),
                    None => Exit::Code(status.exit_status().unwrap_or(1)),
                });
            }
            Ok(Some(_)) => continue,
            Ok(None) => {}
            Err(Errno::CHILD) if timed_out => return Ok(Exit::TimedOut),
            Err(errno) => return Err(errno).to("wait for the step (waitpid)"),
        }

        if deadline.is_some_and(|deadline| deadline <= Instant::now()) {
            if timed_out {
                return Ok(Exit::TimedOut);
            }
            *still_running = processes::list();
            signal_all(Signal::SIGTERM);
            signal_all(Signal::SIGCONT);
            (deadline, timed_out) = (after(spec.grace), true);
        }

        let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let window_check = streams.follow_window_size().then_some(WINDOW_CHECK);
        let sources = [frit.as_fd(), children.as_fd()].into_iter().chain(streams.sources());
        let mut events: Vec<_> =
            sources.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        let timeout = left.into_iter().chain(window_check).min();
        let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
        retry_on_intr(|| poll(&mut events, timeout.as_ref())).to("wait for the step (ppoll)")?;
        // frit sends nothing more, so the channel wakes only when frit has gone.
        if !events[0].revents().is_empty() {
            return Ok(Exit::Cancelled);
        }
        children.read_signal().to("read a signal")?;
        streams.pump()?;
    }
}

fn watch_children() -> nix::Result<SignalFd> {
    let signals = SigSet::from(Signal::SIGCHLD);
    signals.thread_block()?;
    SignalFd::with_flags(&signals, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)
}

/// For process 1 of a pid namespace, -1 means the other processes of that namespace.
fn signal_all(signal: Signal) {
    assert_eq!(Pid::this().as_raw(), 1, "only a step's init may do this");
    // It fails only if there are none.
    let _ = kill(Pid::from_raw(-1), signal);
}
