//! A device or a profile as one step gets it: what of the host to pass in, and the fingerprint for
//! its key.

mod files;
mod found;
mod probe;

pub(super) use found::Found;
pub(super) use probe::Device;
