//! Runs scripts in the Linux sandbox, with the devices and emulators of a Linux host.

mod backup;
mod ending;
mod entry;
mod executor;
mod gpus;
mod incremental;
mod installer;
mod linker_cache;
pub(super) mod offers;
mod root;
mod stage;
mod sysfs;
mod timeout;
mod user_folder;
mod wine;

pub(crate) use entry::Entry;
pub(crate) use executor::{SandboxExecutor, check_host};
pub(crate) use incremental::IncrementalDir;
pub(crate) use installer::SandboxInstaller;
pub(crate) use root::MOUNT_POINTS;
pub(crate) use user_folder::UserFolder;
