//! Locks on this machine and its devices, across all frit processes, stores and users.
//!
//! Steps hold one file lock shared, and a bench holds it alone. A second lock is a turnstile: a
//! bench closes it while it waits, or overlapping steps could keep it waiting for ever. The kernel
//! lets go when a process dies, so nothing goes stale.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::fs::{File, TryLockError};
use std::io;
use std::path::PathBuf;

use crate::model::fault::{Fault, Result};
use crate::sys;

const FOLDER_VARIABLE: &str = "FRIT_LOCK_DIR";
const TURNSTILE: &str = "frit-turnstile.lock";
const IN_USE: &str = "frit-machine.lock";

/// A step's share of the machine, until it is dropped.
pub(crate) struct MachineShare {
    _in_use: Option<File>,
}

impl MachineShare {
    /// `None` while a bench runs or waits. Where the locks do not work no benchmark can run
    /// either, so the step goes ahead.
    pub(crate) fn try_take() -> Option<Self> {
        let share = || -> Result<File, TryLockError> {
            open(TURNSTILE).map_err(TryLockError::Error)?.try_lock_shared()?;
            let in_use = open(IN_USE).map_err(TryLockError::Error)?;
            in_use.try_lock_shared()?;
            Ok(in_use)
        };
        match share() {
            Err(TryLockError::WouldBlock) => None,
            taken => Some(Self { _in_use: taken.ok() }),
        }
    }
}

/// A benchmark's claim on the whole machine, until it is dropped.
pub(crate) struct WholeMachine {
    turnstile: File,
    /// Windows refuses a second lock even to the holder of the first.
    has_turnstile: Cell<bool>,
    in_use: File,
}

impl WholeMachine {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self {
            turnstile: open(TURNSTILE).map_err(fault)?,
            has_turnstile: false.into(),
            in_use: open(IN_USE).map_err(fault)?,
        })
    }

    /// Whether the machine is now ours. Even when it is not, no new step starts from here on.
    pub(crate) fn try_take(&self) -> Result<bool> {
        let closed = if self.has_turnstile.get() { Ok(()) } else { self.turnstile.try_lock() };
        self.has_turnstile.set(closed.is_ok());
        match closed.and_then(|()| self.in_use.try_lock()) {
            Ok(()) => Ok(true),
            Err(TryLockError::WouldBlock) => Ok(false),
            Err(TryLockError::Error(error)) => Err(fault(error)),
        }
    }
}

/// Takes all the devices or none: a step that held some while it waited for the rest could deadlock.
pub(crate) fn try_hold_devices(names: &BTreeSet<String>) -> Result<Option<Vec<File>>> {
    let mut held = Vec::new();
    for name in names {
        let file = open(&format!("frit-device-{name}.lock")).map_err(fault)?;
        match file.try_lock() {
            Ok(()) => held.push(file),
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(fault(error)),
        }
    }
    Ok(Some(held))
}

fn folder() -> PathBuf {
    let named = std::env::var_os(FOLDER_VARIABLE).filter(|folder| !folder.is_empty());
    named.map_or_else(sys::lock_folder, PathBuf::from)
}

fn open(name: &str) -> io::Result<File> {
    sys::open_lock_file(&folder().join(name))
}

fn fault(error: io::Error) -> Fault {
    let problem = format!("cannot take a lock on this machine in {}: {error}", folder().display());
    Fault::machine(problem)
        .help(format!("set {FOLDER_VARIABLE} to a folder that every frit here can write to"))
}
