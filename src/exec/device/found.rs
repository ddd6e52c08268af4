//! A device or a profile before it is checked.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use crate::settings::DeviceProfile;

/// A profile, whether the host's settings wrote it or frit found it.
#[derive(Default)]
pub(crate) struct Found {
    pub(crate) profile: DeviceProfile,
    /// Which hardware it is, and its kernel driver's version.
    pub(crate) identity: BTreeMap<String, String>,
    /// Nodes that all cards of a driver have in common. They have no lock, and are in no key.
    pub(crate) shared_nodes: Vec<PathBuf>,
    /// Likewise, but a step gets only those that it could open.
    pub(crate) optional_nodes: BTreeSet<PathBuf>,
    /// Folders that a step gets at the same paths, and for which `identity` stands: mostly of `/sys`.
    pub(crate) unhashed: Vec<PathBuf>,
    /// The text of files that frit makes for the step, by their paths there.
    pub(crate) generated: BTreeMap<PathBuf, String>,
}
