//! The parts of the host's `/sys` that describe its processors, for `lscpu` and `perf`.

use std::path::{Path, PathBuf};

use frit_sandbox::Mount;

const SYS: &str = "/sys";
/// Holds a link to the folder of each unit that counts events.
const EVENT_SOURCES: &str = "/sys/bus/event_source/devices";
const FOLDERS: [&str; 3] = ["/sys/devices/system/cpu", "/sys/devices/system/node", EVENT_SOURCES];

/// Without this, perf takes the first of these mounts for the whole of `/sys`.
pub(super) const VARIABLE: (&str, &str) = ("SYSFS_PATH", SYS);

/// Adds them read-only, apart from those that a device has brought.
pub(super) fn add_processors(mounts: &mut Vec<Mount>) {
    let is_sys =
        |mount: &Mount| matches!(mount, Mount::Tmpfs { target } if target == Path::new(SYS));
    if !mounts.iter().any(is_sys) {
        mounts.push(Mount::Tmpfs { target: SYS.into() });
    }
    let links = std::fs::read_dir(EVENT_SOURCES).into_iter().flatten().flatten();
    let units = links.filter_map(|link| link.path().canonicalize().ok());
    for folder in FOLDERS.map(PathBuf::from).into_iter().chain(units) {
        let holds_it = |mount: &Mount| matches!(mount, Mount::Bind { target, .. } if folder.starts_with(target));
        if folder.is_dir() && !mounts.iter().any(holds_it) {
            mounts.push(Mount::Bind { source: folder.clone(), target: folder, writable: false });
        }
    }
}
