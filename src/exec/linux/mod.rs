//! Runs scripts in the Linux sandbox, with the devices and emulators of a Linux host.

mod build_dirs;
mod device;
mod executor;
mod host;
mod root;
mod stage;

pub(crate) use build_dirs::FailedBuildDir;
pub(crate) use executor::{Entry, SandboxExecutor};
pub(crate) use host::{Attached, EMULATOR, Host};
