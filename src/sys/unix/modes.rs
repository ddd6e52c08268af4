//! The modes and the owner that a step sees. A tree records only whether a file is executable.

use std::fs::{File, FileTimes, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::SystemTime;

pub(super) fn mode(executable: bool) -> u32 {
    if executable { 0o755 } else { 0o644 }
}

/// Lets everyone read the file and its owner write it, whatever the umask.
pub(crate) fn set_mode(file: &File, executable: bool) -> io::Result<()> {
    file.set_permissions(Permissions::from_mode(mode(executable)))
}

/// Whether the file has exactly the mode that `set_mode` gives.
pub(crate) fn has_mode(file: &File, executable: bool) -> io::Result<bool> {
    Ok(file.metadata()?.permissions().mode() & 0o7777 == mode(executable))
}

/// Gives a stored file the owner, the time and the mode that a step must see through a hard link.
/// The owner is frit's own user, unless frit is root.
pub(crate) fn normalize_stored(file: &File, time: SystemTime, executable: bool) -> io::Result<()> {
    if let Some((user, group)) = frit_sandbox::step_owner() {
        std::os::unix::fs::fchown(file, Some(user), Some(group))?;
    }
    file.set_times(FileTimes::new().set_accessed(time).set_modified(time))?;
    set_mode(file, executable)
}

/// If frit is root and `path` is another user's, that user's id. What root wrote there would be out
/// of their reach.
pub(crate) fn owner_below_root(path: &Path) -> Option<u32> {
    let found = rustix::process::geteuid().is_root().then(|| path.metadata())?;
    found.ok().map(|found| found.uid()).filter(|&owner| owner != 0)
}
