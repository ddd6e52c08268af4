//! Turns the way that a sandbox ended into an exit status or a fault.

use frit_sandbox::{Exit, Process};

use super::timeout;
use crate::exec::Limits;
use crate::model::fault::{Blame, Fault, Result};

pub(super) fn exit_status(exit: Exit, still_running: &[Process], limits: &Limits) -> Result<i32> {
    Err(match exit {
        Exit::Code(status) => return Ok(status),
        Exit::Signal(number) => match nix::sys::signal::Signal::try_from(number) {
            Ok(signal) => Fault::step(format!("killed by {signal}")),
            Err(_) => Fault::step(format!("killed by signal {number}")),
        },
        Exit::TimedOut => {
            let limit = humantime::format_duration(limits.timeout.unwrap_or_default());
            Fault::step(format!("timed out after {limit}{}", timeout::still_running(still_running)))
        }
        Exit::OutOfMemory => match limits.memory {
            Some(limit) => Fault::step(format!("ran out of memory; its limit is {limit}")),
            None => Fault::step("ran out of memory"),
        },
        Exit::Cancelled => Fault::interrupted(),
    })
}

pub(super) fn sandbox_fault(error: &frit_sandbox::Error) -> Fault {
    let blame = if error.is_exec() { Blame::Step } else { Blame::Machine };
    Fault { help: error.remedy(), ..Fault::new(blame, error) }
}
