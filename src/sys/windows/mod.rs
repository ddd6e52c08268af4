//! Windows. Each item does what its namesake in `unix/` is documented to do, or says how it differs.

pub(super) mod files;
pub(super) mod folder;
pub(super) mod host;
pub(super) mod locks;
pub(super) mod modes;
pub(super) mod paths;
mod patience;
pub(super) mod process;
pub(super) mod remove;
pub(super) mod signals;
mod stat;
