//! Runs scripts in the Linux sandbox, with the devices and emulators of a Linux host.

mod backup;
mod device;
mod executor;
mod failed_build;
mod host;
mod incremental;
mod root;
mod stage;

pub(crate) use executor::{Entry, SandboxExecutor};
pub(crate) use failed_build::FailedBuildDir;
pub(crate) use host::{Attached, EMULATOR, Host};
