//! Runs jobs. An [`Executor`] knows no graph, recipe or cache: it is told all that it needs.

pub(crate) mod cache_folder;
mod diff;
mod executor;
mod job;
mod linux;
mod listings;
mod log;
pub(crate) mod machine_lock;
mod needs;
mod rounds;
mod tries;

pub(crate) use diff::{Compare, DEFAULT_METRICS, Measured, Merge, Part, read_summary};
pub(crate) use executor::{Execution, Executor, InProcess, OnPhase, Verdict};
pub(crate) use job::{InputRef, InputSource, Job, Limits, Persistence, Policy};
pub(crate) use linux::{
    Attached, EMULATOR, Entry, FailedBuildDir, Host, IncrementalDir, MOUNT_POINTS, SandboxExecutor,
    SandboxInstaller, UserFolder,
};
pub(crate) use log::{LiveLog, Logs};
pub(crate) use needs::{Requirements, Resources};
