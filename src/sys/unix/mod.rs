//! Linux, through rustix.

pub(super) mod files;
pub(super) mod folder;
pub(super) mod host;
pub(super) mod locks;
pub(super) mod modes;
pub(super) mod paths;
pub(super) mod process;
pub(super) mod remove;
pub(super) mod signals;
mod stat;
