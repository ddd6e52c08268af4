//! The rootless Linux sandbox that frit runs its steps in.
//!
//! Four kinds of process take part:
//!
//! ```text
//! frit                 `Sandbox::run`: sends a `Spec`, waits for an `Exit`
//! └─ launcher          one for each `Sandbox`; small, so that forking it is cheap
//!    └─ init           one for each step, process 1 of its namespace: sets up, relays output, reaps
//!       └─ program     `Spec::argv`, and whatever that starts
//! ```
//!
//! The launcher is the running executable started again, so `main` must begin with
//! [`enter_if_launcher`]. Linux 5.10 is the oldest kernel that works.

#![cfg(unix)]
#![deny(unsafe_code)]
#![warn(missing_docs, clippy::undocumented_unsafe_blocks)]

#[allow(unsafe_code)]
mod allocator;
mod cgroup;
mod emulation;
mod error;
mod identity;
mod inherited;
mod init;
mod launcher;
mod mapped;
mod mounts;
mod pool;
mod probe;
mod processes;
mod remount;
mod sandbox;
mod seccomp;
mod spec;
mod streams;
mod supervisor;
#[allow(unsafe_code)]
mod syscall;
mod wire;

pub use allocator::ExceptInLauncher;
pub use cgroup::memory_limits_work;
pub use error::Error;
pub use identity::{GID, UID, step_owner};
pub use launcher::enter_if_launcher;
pub use mapped::MappedFolder;
pub use probe::{Check, probe};
pub use processes::Process;
pub use sandbox::Sandbox;
pub use spec::{Arch, Emulator, Ended, Exit, Mount, Network, Spec, Stdio};
pub use syscall::use_built_in_name_services;
