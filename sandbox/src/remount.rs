//! Restricts mounts on Linux 5.10 and 5.11, which lack `mount_setattr`.
//!
//! The older call changes one mount at a time, and only one that is attached. So the tree is bound
//! on top of itself, changed there, and copied. The caller must be alone in its mount namespace.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use rustix::io::Errno;
use rustix::mount::{
    MountAttrFlags, MountFlags, MountPropagationFlags, UnmountFlags, mount_bind_recursive,
    mount_change, mount_remount, unmount,
};

use crate::error::{Context, Result};
use crate::syscall;

/// Each restriction in the kernel's table of mounts, in the older call, and in the newer one.
const RESTRICTIONS: [(&[u8], MountFlags, MountAttrFlags); 4] = [
    (b"ro", MountFlags::RDONLY, MountAttrFlags::MOUNT_ATTR_RDONLY),
    (b"nosuid", MountFlags::NOSUID, MountAttrFlags::MOUNT_ATTR_NOSUID),
    (b"nodev", MountFlags::NODEV, MountAttrFlags::MOUNT_ATTR_NODEV),
    (b"noexec", MountFlags::NOEXEC, MountAttrFlags::MOUNT_ATTR_NOEXEC),
];

pub(crate) fn is_needed() -> bool {
    static IS_NEEDED: LazyLock<bool> = LazyLock::new(|| !syscall::has_mount_setattr());
    *IS_NEEDED
}

/// Calls `copy` while `source` and the mounts below it have the restrictions `add`.
pub(crate) fn restricted(
    source: &Path,
    add: MountAttrFlags,
    copy: impl FnOnce(&Path) -> Result<OwnedFd>,
) -> Result<OwnedFd> {
    let failed = |call: &str| format!("bind {} ({call})", source.display());
    let top = source.canonicalize().to_do(|| failed("realpath"))?;
    mount_bind_recursive(&top, &top).to_do(|| failed("mount"))?;
    mount_change(&top, MountPropagationFlags::REC | MountPropagationFlags::PRIVATE)
        .to_do(|| failed("mount"))?;
    let table = fs::read("/proc/self/mountinfo").to("read /proc/self/mountinfo")?;
    let mut mounts = mounts_in(&table);
    mounts.retain(|point, _| point.starts_with(&top));
    // The top is changed even if the table has no such line: to pass over it would be unsafe.
    mounts.entry(top.clone()).or_insert(MountAttrFlags::empty());
    for (point, present) in mounts {
        // The kernel refuses to drop a restriction that the host has made.
        match set(&point, present | add) {
            // Another mount covers it, so no path leads to it.
            Err(Errno::NOENT | Errno::INVAL) if point != top => {}
            done => done.to_do(|| format!("restrict {} (mount)", point.display()))?,
        }
    }
    let tree = copy(&top)?;
    unmount(&top, UnmountFlags::DETACH).to_do(|| failed("umount"))?;
    Ok(tree)
}

/// Gives the one mount at `point` exactly these restrictions.
pub(crate) fn set(point: &Path, restrictions: MountAttrFlags) -> Result<(), Errno> {
    let wanted = RESTRICTIONS.iter().filter(|(.., attribute)| restrictions.contains(*attribute));
    mount_remount(point, wanted.fold(MountFlags::BIND, |all, (_, flag, _)| all | *flag), "")
}

/// The restrictions at each mount point. Of stacked mounts, the topmost is listed last.
fn mounts_in(table: &[u8]) -> BTreeMap<PathBuf, MountAttrFlags> {
    let mount = |line: &[u8]| {
        let mut fields = line.split(|byte| *byte == b' ').skip(4);
        let (point, options) = (fields.next()?, fields.next()?);
        let has = |name| options.split(|byte| *byte == b',').any(|option| option == name);
        let present = RESTRICTIONS.iter().filter(|(name, ..)| has(*name));
        Some((unescaped(point), present.map(|(.., attribute)| *attribute).collect()))
    };
    table.split(|byte| *byte == b'\n').filter_map(mount).collect()
}

/// The table writes white space and backslashes as a backslash and three octal digits.
fn unescaped(text: &[u8]) -> PathBuf {
    let mut pieces = text.split(|byte| *byte == b'\\');
    let mut path = pieces.next().unwrap_or_default().to_vec();
    for (digits, rest) in pieces.filter_map(|piece| piece.split_at_checked(3)) {
        path.push(digits.iter().fold(0, |byte, digit| (byte << 3) | (digit & 7)));
        path.extend(rest);
    }
    OsString::from_vec(path).into()
}

#[test]
fn the_topmost_mount_at_an_escaped_path_counts() {
    let table = b"1 0 8:1 / /my\\040disk\\134 ro,noexec - ext4 /dev/a rw\n\
                  2 1 8:2 / /my\\040disk\\134 rw,nodev,relatime - ext4 /dev/b ro\n";
    let expected = (PathBuf::from("/my disk\\"), MountAttrFlags::MOUNT_ATTR_NODEV);
    assert_eq!(mounts_in(table), [expected].into());
}
