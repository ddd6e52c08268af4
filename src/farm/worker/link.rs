//! How a worker and its `frit act` talk, over the child's standard input and output.
//!
//! Ahead of its reply, the child may write a line to leave its cores while it waits, and another to
//! ask for them again; a byte from the worker grants that. It stops when its input closes, so it
//! cannot outlive the worker.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::Child;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};

use super::capacity::Permit;
use crate::model::fault::{Fault, Result};
use crate::sync::{CancelToken, locked};

const LEAVE: &[u8] = b"leave\n";
const RESUME: &[u8] = b"resume\n";

/// The child's end.
pub(crate) struct WorkerLink {
    grants: Mutex<Receiver<()>>,
}

impl WorkerLink {
    /// Cancels `token` when the worker closes the input.
    pub(crate) fn attach(token: CancelToken) -> Self {
        let (grant, grants) = mpsc::channel();
        std::thread::spawn(move || {
            while io::stdin().read_exact(&mut [0]).is_ok() && grant.send(()).is_ok() {}
            token.cancel();
        });
        Self { grants: Mutex::new(grants) }
    }

    /// Leaves the cores, or with `false` waits until it has them again.
    pub(super) fn set_waiting(&self, waits: bool) -> Result<()> {
        io::stdout().write_all(if waits { LEAVE } else { RESUME })?;
        if waits { Ok(()) } else { locked(&self.grants).recv().map_err(|_| Fault::interrupted()) }
    }
}

/// The worker's end. Gives the reply of a child whose streams are piped. `withdrawn` stops it.
pub(super) fn follow(
    child: &mut Child,
    permit: &mut Permit,
    withdrawn: &CancelToken,
) -> io::Result<Vec<u8>> {
    let input = Arc::new(Mutex::new(child.stdin.take()));
    let to_close = input.clone();
    let _closer = withdrawn.on_cancel(move || drop(locked(&to_close).take()));
    let mut output = BufReader::new(child.stdout.take().expect("it is piped"));
    let mut text = Vec::new();
    while output.read_until(b'\n', &mut text)? > 0 {
        match &text[..] {
            LEAVE => permit.leave(),
            // A child that cannot be told has ended, and its status says how.
            RESUME if permit.take(withdrawn) => {
                locked(&input).iter_mut().for_each(|input| drop(input.write_all(b"\n")));
            }
            RESUME => {}
            _ => continue,
        }
        text.clear();
    }
    Ok(text)
}
