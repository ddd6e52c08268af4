//! A device as one step gets it: nodes and driver files to pass in, and the fingerprint for its key.

mod builtin;
mod files;
mod probe;

pub(super) use builtin::{PROFILES, find};
pub(super) use probe::{Device, Found};
