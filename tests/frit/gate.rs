//! Lets a test hold a running script, and decide what it does next without changing its key.

use std::fs;
use std::path::PathBuf;

use crate::harness::{Machine, files_under, wait_until};

/// Shell text that waits until the test opens the gate, and then runs what the test says.
pub const GATE: &str = ": > at-gate; until [ -e go ]; do sleep 0.05; done; . ./go";

/// The working folder of the script that waits at its gate on `machine`.
fn folder(machine: &Machine) -> Option<PathBuf> {
    let files = files_under(&machine.store().join("v1/tmp"));
    files.iter().find(|file| file.ends_with("at-gate"))?.parent().map(Into::into)
}

pub fn is_reached(machine: &Machine) -> bool {
    folder(machine).is_some()
}

#[track_caller]
pub fn await_script(machine: &Machine) {
    let what = format!("a script waits at its gate in {}", machine.home.display());
    wait_until(&what, || is_reached(machine));
}

/// Waits for a script on `machine`, and has it go on with `commands`.
#[track_caller]
pub fn open(machine: &Machine, commands: &str) {
    await_script(machine);
    let folder = folder(machine).unwrap();
    // Renamed, so that the script reads all of the text and no later call finds this gate.
    fs::write(folder.join("at-gate"), commands).unwrap();
    fs::rename(folder.join("at-gate"), folder.join("go")).unwrap();
}
