//! How a worker and its `frit act` talk, over the child's standard input and output.
//!
//! Ahead of its reply, the child may write a line to leave its cores while it waits, and another to
//! ask for them again; a byte from the worker grants that. It stops when its input closes, so it
//! cannot outlive the worker.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::Child;
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use super::capacity::Seat;
use crate::model::event::Events;
use crate::model::fault::Fault;
use crate::sync::locked;

const LEAVE: &[u8] = b"leave\n";
const RESUME: &[u8] = b"resume\n";
const POLL: Duration = Duration::from_millis(100);

/// The child's end.
pub(crate) struct Leash {
    grants: Mutex<Receiver<()>>,
}

impl Leash {
    pub(crate) fn attach(events: Events) -> Self {
        let (grant, grants) = mpsc::channel();
        std::thread::spawn(move || {
            while io::stdin().read_exact(&mut [0]).is_ok() && grant.send(()).is_ok() {}
            events.token().cancel();
        });
        Self { grants: Mutex::new(grants) }
    }

    pub(super) fn leave_cores(&self) {
        // A worker that cannot hear this has gone, and the input has closed too.
        let _ = io::stdout().write_all(LEAVE);
    }

    /// Returns at once if it has them.
    pub(super) fn await_cores(&self) -> Result<(), Fault> {
        io::stdout().write_all(RESUME)?;
        let grants = locked(&self.grants);
        grants.recv().map_err(|_| Fault::interrupted())
    }
}

/// The worker's end. Gives the reply of a child whose streams are piped, and stops it once
/// `is_wanted` says no.
pub(super) fn hold(
    child: &mut Child,
    seat: &mut Seat,
    is_wanted: &(dyn Fn() -> bool + Sync),
) -> io::Result<Vec<u8>> {
    let (mut input, output) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
    std::thread::scope(|scope| {
        let (grant, grants) = mpsc::channel();
        scope.spawn(move || {
            while is_wanted() {
                match grants.recv_timeout(POLL) {
                    Ok(()) => drop(input.write_all(b"\n")),
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => break,
                }
            }
        });
        let (mut output, mut text) = (BufReader::new(output), Vec::new());
        while output.read_until(b'\n', &mut text)? > 0 {
            match &text[..] {
                LEAVE => seat.leave(),
                RESUME if seat.take(is_wanted) => drop(grant.send(())),
                RESUME => {}
                _ => continue,
            }
            text.clear();
        }
        Ok(text)
    })
}
