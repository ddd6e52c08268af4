//! A device or a profile before it is checked.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::settings::DeviceProfile;

/// A profile, whether the host's settings wrote it or frit found it.
#[derive(Default)]
pub(crate) struct Found {
    pub(crate) profile: DeviceProfile,
    /// Which hardware it is, and its kernel driver's version.
    pub(crate) identity: BTreeMap<String, String>,
    /// Parts of `/sys` that the driver reads.
    pub(crate) sysfs: Vec<PathBuf>,
}
