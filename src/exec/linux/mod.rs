//! Runs scripts in the Linux sandbox, with the devices and emulators of a Linux host.

mod backup;
mod device;
mod ending;
mod entry;
mod executor;
mod failed_build;
mod host;
mod incremental;
mod installer;
mod linker_cache;
mod root;
mod stage;
mod sysfs;
mod timeout;
mod user_folder;

pub(crate) use entry::Entry;
pub(crate) use executor::SandboxExecutor;
pub(crate) use failed_build::FailedBuildDir;
pub(crate) use host::{Attached, EMULATOR, Host};
pub(crate) use incremental::IncrementalDir;
pub(crate) use installer::SandboxInstaller;
pub(crate) use root::MOUNT_POINTS;
pub(crate) use user_folder::UserFolder;
