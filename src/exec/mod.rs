//! Runs jobs. An [`Executor`] knows no graph, recipe or cache: it is told all that it needs.

pub(crate) mod cache_folder;
mod check;
mod device;
mod device_checks;
mod diff;
mod executor;
mod failed_build;
mod host;
mod job;
#[cfg(unix)]
mod linux;
mod listings;
mod log;
pub(crate) mod machine_lock;
mod needs;
mod platform;
mod rounds;
mod tries;
#[cfg(windows)]
mod windows;
mod windows_step;

pub(crate) use check::Check;
pub(crate) use device_checks::check_devices;
pub(crate) use diff::{Compare, DEFAULT_METRICS, Measured, Merge, Part, read_summary};
pub(crate) use executor::{Execution, Executor, InProcess, OnPhase, Verdict};
pub(crate) use failed_build::FailedBuildDir;
pub(crate) use host::{Attached, Host};
pub(crate) use job::{InputRef, InputSource, Job, Limits, Persistence, Policy};
#[cfg(unix)]
pub(crate) use linux::{
    Entry, IncrementalDir, MOUNT_POINTS, SandboxExecutor, SandboxInstaller, UserFolder, check_host,
};
pub(crate) use log::{LiveLog, Logs};
pub(crate) use needs::{EMULATOR, Requirements, Resources};
pub(crate) use platform::share_memory_limits;
#[cfg(windows)]
pub(crate) use windows::{SandboxExecutor, SandboxInstaller, check_host};
