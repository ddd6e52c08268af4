//! The processes that a step still has when its time is up, as its init sees them in `/proc`.

use std::fs::{self, File};
use std::io::Read;

use serde::{Deserialize, Serialize};

/// So much of a command line is kept.
const COMMAND_BYTES: u64 = 1024;
/// The list stops here, so that a step that forks without end is not given more time.
const MOST: usize = 1000;
/// The kernel's `USER_HZ`, on both architectures.
const TICKS_A_SECOND: f64 = 100.0;

/// A process of a step.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Process {
    /// Its id inside the sandbox.
    pub pid: u32,
    /// 1 for the step's program, and for an orphan.
    pub parent: u32,
    /// The letter that `ps` shows, such as `R`, `S` or `D`.
    pub state: char,
    /// The processor time that it has used itself.
    pub cpu_seconds: f64,
    /// Its arguments, or only its name.
    pub command: String,
}

/// Oldest first, without the init and without zombies.
pub(crate) fn list() -> Vec<Process> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.filter(|pid| *pid != 1).filter_map(read).take(MOST).collect()
}

/// Returns `None` if the process has ended.
fn read(pid: u32) -> Option<Process> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    // The name may hold anything, brackets too.
    let (name, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
    let fields = Vec::from_iter(rest.split_whitespace());
    let number = |index: usize| fields.get(index)?.parse::<u64>().ok();
    let state = fields.first()?.chars().next().filter(|state| *state != 'Z')?;
    let ticks = number(11)? + number(12)?;
    // Reading the arguments takes a lock that a process which is stuck in a driver may hold.
    let arguments = (state != 'D').then(|| arguments(pid)).flatten();
    Some(Process {
        pid,
        parent: number(1)? as u32,
        state,
        cpu_seconds: ticks as f64 / TICKS_A_SECOND,
        command: arguments.filter(|it| !it.is_empty()).unwrap_or_else(|| name.to_owned()),
    })
}

fn arguments(pid: u32) -> Option<String> {
    let (file, mut bytes) = (File::open(format!("/proc/{pid}/cmdline")).ok()?, Vec::new());
    file.take(COMMAND_BYTES).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).trim_end_matches('\0').replace('\0', " "))
}
