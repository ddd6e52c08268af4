//! Runs scripts on a Windows host, in job objects. `../windows_step.rs` has what they are given.

mod copy;
mod executor;
pub(super) mod offers;

pub(crate) use executor::{SandboxExecutor, SandboxInstaller, check_host};
