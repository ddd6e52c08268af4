//! Lets a benchmark have the machine to itself, across all frit processes, stores and users.
//!
//! Steps hold one file lock shared, and a benchmark holds it alone. A second lock is a turnstile: a
//! benchmark closes it while it waits, or overlapping steps could keep it waiting for ever. The
//! kernel lets go when a process dies, so nothing goes stale.

use std::fs::{File, Permissions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use nix::libc::{O_NOFOLLOW, O_NONBLOCK};

use crate::model::fault::Fault;

const FOLDER_VARIABLE: &str = "FRIT_LOCK_DIR";
const TURNSTILE: &str = "frit-turnstile.lock";
const IN_USE: &str = "frit-machine.lock";

/// A step's share of the machine, until it is dropped.
pub(crate) struct MachineShare {
    _in_use: Option<File>,
}

impl MachineShare {
    /// Nothing while a benchmark runs or waits. Where the locks do not work no benchmark can run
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
    in_use: File,
}

impl WholeMachine {
    pub(crate) fn new() -> Result<Self, Fault> {
        Ok(Self {
            turnstile: open(TURNSTILE).map_err(fault)?,
            in_use: open(IN_USE).map_err(fault)?,
        })
    }

    /// Whether the machine is now ours. Even when it is not, no new step starts from here on.
    pub(crate) fn try_take(&self) -> Result<bool, Fault> {
        match self.turnstile.try_lock().and_then(|()| self.in_use.try_lock()) {
            Ok(()) => Ok(true),
            Err(TryLockError::WouldBlock) => Ok(false),
            Err(TryLockError::Error(error)) => Err(fault(error)),
        }
    }
}

/// Not `TMPDIR`, which differs between the CI jobs that most need to be kept apart.
fn folder() -> PathBuf {
    let named = std::env::var_os(FOLDER_VARIABLE).filter(|folder| !folder.is_empty());
    named.map_or_else(|| "/tmp".into(), PathBuf::from)
}

/// The file may be another user's: reading is enough to lock it, and a link is not followed.
pub(super) fn open(name: &str) -> io::Result<File> {
    let path = folder().join(name);
    let existing = || File::options().read(true).custom_flags(O_NOFOLLOW | O_NONBLOCK).open(&path);
    match existing() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            create(&path).and_then(|()| existing())
        }
        opened => opened,
    }
}

fn create(path: &Path) -> io::Result<()> {
    match File::create_new(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        created => created?.set_permissions(Permissions::from_mode(0o644)),
    }
}

pub(super) fn fault(error: io::Error) -> Fault {
    let problem = format!("cannot take a lock on this machine in {}: {error}", folder().display());
    Fault::machine(problem)
        .help(format!("set {FOLDER_VARIABLE} to a folder that every frit here can write to"))
}
