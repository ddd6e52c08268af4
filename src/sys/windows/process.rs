//! Starting and stopping child processes.

use std::os::windows::process::CommandExt;
use std::process::{Child, Command};

const NEW_PROCESS_GROUP: u32 = 0x200;

/// No upgrade can replace the file of a program that runs.
pub(crate) fn this_program() -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap_or("frit.exe".into()));
    command.creation_flags(NEW_PROCESS_GROUP);
    command
}

/// Windows cannot ask one process to stop. After Ctrl-C, the console has asked it already.
pub(crate) fn ask_to_stop(child: &Child) {
    std::thread::sleep(std::time::Duration::from_millis(300));
    let _ = frit_windows::terminate(child);
}
