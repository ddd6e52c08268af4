//! Starting and stopping child processes.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, kill_process};

/// A command that starts this very program again, even if an upgrade has replaced its file. The
/// child gets a process group of its own, so a Ctrl-C at the terminal does not reach it.
pub(crate) fn this_program() -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("frit").process_group(0);
    command
}

/// Unlike `Child::kill`, this lets the child tidy up. It must not have been waited for yet.
pub(crate) fn ask_to_stop(child: &Child) {
    let _ = kill_process(Pid::from_child(child), Signal::TERM);
}
