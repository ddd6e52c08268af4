//! Lets a step work in a folder of another user, when frit is root and steps are not.

use std::fs::{self, File};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::error::{Context, Error, Result};
use crate::pool::InitPool;
use crate::{identity, mounts, remount, syscall, wire};

/// A mount of a folder, on which its owner's files are those of [`crate::step_owner`]. What a step
/// creates there belongs to the folder's owner. It serves one run.
#[derive(Debug)]
pub struct MappedFolder {
    pub(crate) source: PathBuf,
    pub(crate) mount: OwnedFd,
}

impl MappedFolder {
    /// The most that one run can have.
    pub const LIMIT: usize = wire::MAX_MOUNTS;

    /// Returns `None` if steps run as the caller, and so need no mapping. Fails in most containers,
    /// and on a file system that has no id-mapped mounts.
    pub fn open(source: &Path) -> Result<Option<Self>> {
        let Some(steps) = identity::step_owner() else { return Ok(None) };
        if remount::is_needed() {
            let action = format!("map the owner of {}", source.display());
            return Err(Error::new(action, "that needs Linux 5.12"));
        }
        let folder = fs::metadata(source).to_do(|| format!("look at {}", source.display()))?;
        let namespace = user_namespace((folder.uid(), folder.gid()), steps)?;
        let mount = mounts::detach(source, mounts::WRITABLE)?;
        syscall::map_ids(mount.as_fd(), namespace.as_fd())
            .to_do(|| format!("map the owner of {} (mount_setattr)", source.display()))?;
        Ok(Some(Self { source: source.to_owned(), mount }))
    }
}

/// The kernel takes a mount's mapping from a user namespace. A launcher begins by making one, and
/// ends when it is dropped.
fn user_namespace(on_disk: (u32, u32), seen: (u32, u32)) -> Result<File> {
    let launcher = InitPool::unmapped()?;
    let process = launcher.pid().to_string();
    identity::map_one_id(&process, on_disk, seen)?;
    File::open(format!("/proc/{process}/ns/user")).to("open a user namespace")
}
