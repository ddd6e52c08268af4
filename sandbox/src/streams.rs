//! A step's standard streams.
//!
//! A step never holds the file that its output goes to: `> /dev/stdout` would open that again and
//! truncate it. It writes to a pipe or a terminal of its own, and its init copies from there.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::process::Command;
use std::thread;
use std::time::Duration;

use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::signal::SigSet;
use nix::sys::termios::{self, SetArg, Termios};
use nix::unistd;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::termios::{tcgetwinsize, tcsetwinsize};
use serde::{Deserialize, Serialize};

use crate::error::{Context, Error, Result};
use crate::syscall;

/// The most that is copied at once.
const PIECE: usize = 64 << 10;
/// Once a step has written this much, its pipe gets [`WIDE_PIPE`] bytes, and output gathers there
/// for [`GATHER`]. The writer then seldom has to wake the init, which is most of a write's cost.
const FLOOD: u64 = 4 << 20;
const WIDE_PIPE: i32 = 1 << 20;
const GATHER: Duration = Duration::from_micros(300);

/// What the descriptors that frit sends with a step are for.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Wiring {
    /// One descriptor: the log.
    Log,
    /// frit's three standard streams.
    Streams,
    /// The same, where the first two are a terminal that the step may take over.
    Terminal,
}

/// frit's terminal, whose settings are put back when this is dropped.
pub(crate) struct BorrowedTerminal(Termios);

impl BorrowedTerminal {
    /// `None` unless frit talks to a person: in a pipeline or in the background, others need the
    /// terminal as it is.
    pub(crate) fn borrow() -> Option<Self> {
        let in_background =
            unistd::tcgetpgrp(io::stdin()).is_ok_and(|job| job != unistd::getpgrp());
        if in_background || !io::stdout().is_terminal() {
            return None;
        }
        termios::tcgetattr(io::stdin()).ok().map(Self)
    }
}

impl Drop for BorrowedTerminal {
    fn drop(&mut self) {
        // This fails only if the terminal has hung up.
        let _ = termios::tcsetattr(io::stdin(), SetArg::TCSADRAIN, &self.0);
    }
}

/// The init's side of the streams.
#[derive(Default)]
pub(crate) struct Streams {
    relays: Vec<Relay>,
    /// The user's terminal, and the master side of the step's.
    terminals: Option<(File, File)>,
}

/// Copies what the step writes to `inlet` on to `to`.
struct Relay {
    /// Held so that `from` never reports an end: a step may close its output and open it again.
    inlet: OwnedFd,
    from: File,
    to: File,
    buffer: Vec<u8>,
    copied: u64,
    is_wide: bool,
}

impl Streams {
    /// Gives `command` its three streams.
    pub(crate) fn connect(
        wiring: Wiring,
        fds: Vec<OwnedFd>,
        command: &mut Command,
    ) -> Result<Self> {
        let mut streams = Self::default();
        let mut files = fds.into_iter().map(File::from);
        let connected = match (wiring, files.next(), files.next().zip(files.next())) {
            (Wiring::Log, Some(log), None) => streams.log(log),
            (Wiring::Streams, Some(input), Some((out, err))) => streams.plain(input, out, err),
            (Wiring::Terminal, Some(input), Some((out, err))) => {
                syscall::take_terminal_on_exec(command);
                streams.terminal(input, out, err)
            }
            _ => {
                return Err(Error::new("connect the step's streams", "some did not arrive"));
            }
        };
        let [input, out, err] = connected.to("connect the step's streams")?;
        command.stdin(input).stdout(out).stderr(err);
        Ok(streams)
    }

    fn log(&mut self, log: File) -> io::Result<[OwnedFd; 3]> {
        let out = self.pipe_to(log)?;
        Ok([File::open("/dev/null")?.into(), out.try_clone()?, out])
    }

    fn plain(&mut self, input: File, out: File, err: File) -> io::Result<[OwnedFd; 3]> {
        // Through /proc/self/fd, an open folder would lead to the host's whole tree.
        if input.metadata()?.is_dir() {
            return Err(io::Error::other("standard input is a folder"));
        }
        // Two pipes to one file would lose the order of the lines.
        let identity = |file: &File| file.metadata().map(|status| (status.dev(), status.ino()));
        let merged = identity(&out)? == identity(&err)?;
        let out = self.pipe_to(out)?;
        let err = if merged { out.try_clone()? } else { self.pipe_to(err)? };
        Ok([input.into(), out, err])
    }

    fn terminal(&mut self, input: File, out: File, err: File) -> io::Result<[OwnedFd; 3]> {
        let mut settings = termios::tcgetattr(&input)?;
        let pty = nix::pty::openpty(None, &settings)?;
        syscall::close_others_on_exec()?;
        // Keys such as Ctrl-C and Ctrl-Z now pass as bytes, for the step's terminal to act on.
        termios::cfmakeraw(&mut settings);
        termios::tcsetattr(&input, SetArg::TCSADRAIN, &settings)?;

        let master = File::from(pty.master);
        self.terminals = Some((input.try_clone()?, master.try_clone()?));
        self.follow_window_size();
        forward_keys(input, master.try_clone()?)?;
        let inlet = pty.slave.try_clone()?;
        self.relays.push(Relay::new(inlet, master, out));

        let err = match err.is_terminal() {
            true => pty.slave.try_clone()?,
            false => self.pipe_to(err)?,
        };
        Ok([pty.slave.try_clone()?, pty.slave, err])
    }

    fn pipe_to(&mut self, to: File) -> io::Result<OwnedFd> {
        let (from, inlet) = io::pipe()?;
        let relay = Relay::new(inlet.into(), OwnedFd::from(from).into(), to);
        let inlet = relay.inlet.try_clone()?;
        self.relays.push(relay);
        Ok(inlet)
    }

    /// The descriptors that become readable when there is something to [`Self::pump`].
    pub(crate) fn sources(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.relays.iter().map(|relay| relay.from.as_fd())
    }

    /// Copies some of what is waiting, and says whether there was any.
    pub(crate) fn pump(&mut self) -> Result<bool> {
        let mut any = false;
        for index in (0..self.relays.len()).rev() {
            match self.relays[index].pump() {
                // As in any pipeline, the writer finds out by SIGPIPE.
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                    self.relays.remove(index);
                }
                other => any |= other.to("pass on the step's output")?,
            }
        }
        Ok(any)
    }

    /// Gives the step's terminal the size of the user's, and says whether there is one.
    pub(crate) fn follow_window_size(&self) -> bool {
        let Some((outer, inner)) = &self.terminals else {
            return false;
        };
        // If this changes the size, the kernel sends SIGWINCH. It fails only after a hang-up.
        let _ = tcgetwinsize(outer).and_then(|size| tcsetwinsize(inner, size));
        true
    }
}

impl Relay {
    fn new(inlet: OwnedFd, from: File, to: File) -> Self {
        Self { inlet, from, to, buffer: Vec::new(), copied: 0, is_wide: false }
    }

    fn pump(&mut self) -> io::Result<bool> {
        if !wait_for(&self.from, PollFlags::IN, Some(&Timespec::default()))? {
            return Ok(false);
        }
        self.buffer.resize(if self.is_wide { 4 * PIECE } else { PIECE }, 0);
        let length = self.from.read(&mut self.buffer)?;
        let mut rest = &self.buffer[..length];
        while !rest.is_empty() {
            match self.to.write(rest) {
                Ok(written) => rest = &rest[written..],
                // frit's caller may have made its streams non-blocking.
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    wait_for(&self.to, PollFlags::OUT, None)?;
                }
                Err(error) => return Err(error),
            }
        }
        let before = self.copied;
        self.copied += length as u64;
        if before < FLOOD && self.copied >= FLOOD {
            // A terminal refuses, and so does a pipe of a user who has too many wide ones.
            self.is_wide = fcntl(&self.from, FcntlArg::F_SETPIPE_SZ(WIDE_PIPE)).is_ok();
        } else if self.is_wide && length < self.buffer.len() {
            thread::sleep(GATHER);
        }
        Ok(length > 0)
    }
}

/// Returns whether `event` came in time.
pub(crate) fn wait_for(
    fd: impl AsFd,
    event: PollFlags,
    timeout: Option<&Timespec>,
) -> io::Result<bool> {
    Ok(retry_on_intr(|| poll(&mut [PollFd::new(&fd, event)], timeout))? > 0)
}

/// On a thread, because a step that reads nothing would block the copying of its output.
fn forward_keys(mut keyboard: File, mut step: File) -> io::Result<()> {
    // The thread inherits the mask. Were SIGCHLD open there, the supervisor could miss it.
    let mask = SigSet::all().thread_swap_mask(nix::sys::signal::SigmaskHow::SIG_SETMASK)?;
    let spawned = thread::Builder::new().spawn(move || io::copy(&mut keyboard, &mut step));
    mask.thread_set_mask()?;
    spawned.map(drop)
}
