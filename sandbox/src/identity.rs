//! Who a step is, inside its sandbox and on the host.
//!
//! There are two user namespaces, one inside the other. The launcher's keeps the host's ids and
//! owns every step's mounts. A step's own maps a single id, and has no power over those mounts.

use std::fs;
use std::ops::Range;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::LazyLock;

use nix::sched::{CloneFlags, unshare};
use nix::unistd::{self, Gid, Uid};
use rustix::io::Errno;
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use crate::error::{Context, Error, Need, Result};

/// The user id that a step sees as its own.
pub const UID: u32 = 1000;
/// The group id that a step sees as its own.
pub const GID: u32 = 1000;

/// Distributions and systemd hand this id to no one, and a container with the usual 65,536 ids has
/// it. `nobody` would not do: other daemons run as that, and could reach into a step.
const PREFERRED_OWNER: u32 = 65525;

/// When frit runs as root, the user and group on the host that steps run as instead.
///
/// Files that a step should see as its own must belong to them.
pub fn step_owner() -> Option<(u32, u32)> {
    static OWNER: LazyLock<Option<(u32, u32)>> = LazyLock::new(|| {
        if !unistd::geteuid().is_root() {
            return None;
        }
        spare_id(&own_ids("uid_map")).zip(spare_id(&own_ids("gid_map")))
    });
    *OWNER
}

/// Refuses to go on if steps would be the host's root, who needs no capability to write to
/// `/proc/sys`. The root of a rootless container is an ordinary user to the kernel, and may go on.
pub(crate) fn check_not_host_root() -> Result<()> {
    if step_owner().is_none() && owns_kernel_files()? {
        let cause = "frit is the host's root, and its user namespace maps no other id";
        return Err(Error::new("find a user for steps", cause).needing(Need::SpareId));
    }
    Ok(())
}

fn owns_kernel_files() -> Result<bool> {
    let path = if Path::new("/proc/version").exists() { "/proc/version" } else { "/proc" };
    let owner = fs::metadata(path).to("look at /proc")?.uid();
    // An owner who is not mapped here shows as `nobody`, and so may frit's own user. Only the true
    // owner may open a file in this way.
    let opened = fs::File::options().read(true).custom_flags(libc::O_NOATIME).open(path);
    let is_refused = opened.is_err_and(|error| error.raw_os_error() == Some(libc::EPERM));
    Ok(owner == unistd::geteuid().as_raw() && !is_refused)
}

/// Fills the id maps of the launcher's new user namespace. Only a process outside it may map more
/// than one id; root maps them all, so that the launcher can read whatever frit can.
pub(crate) fn map_launcher(pid: u32) -> Result<()> {
    let process = pid.to_string();
    if step_owner().is_none() {
        let own = effective_ids();
        return map_one_id(&process, own, own);
    }
    for file in ["uid_map", "gid_map"] {
        let line = |ids: &Range<u32>| format!("{0} {0} {1}\n", ids.start, ids.len());
        let map: String = own_ids(file).iter().map(line).collect();
        write_proc(&process, file, &map).map_err(|error| error.needing(Need::SpareId))?;
    }
    Ok(())
}

/// Leaves root for `owner`, with `groups` as the only other groups.
pub(crate) fn switch_to((uid, gid): (u32, u32), groups: &[Gid]) -> Result<()> {
    let (uid, gid) = (Uid::from_raw(uid), Gid::from_raw(gid));
    unistd::setgroups(groups).needs(Need::SpareId, "leave root's groups (setgroups)")?;
    unistd::setresgid(gid, gid, gid).needs(Need::SpareId, "change group (setresgid)")?;
    unistd::setresuid(uid, uid, uid).needs(Need::SpareId, "change user (setresuid)")
}

/// Enters a new user namespace as `inside`, together with the namespaces in `others`.
pub(crate) fn enter_namespaces(inside: (u32, u32), others: CloneFlags) -> Result<()> {
    let outside = effective_ids();
    // A change of user has made /proc/self root's.
    nix::sys::prctl::set_dumpable(true).to("take back /proc/self (prctl)")?;
    unshare(CloneFlags::CLONE_NEWUSER | others)
        .needs(Need::Namespaces, "make the step's namespaces (unshare)")?;
    map_one_id("self", inside, outside)
}

/// Empties the bounding, effective, permitted and inheritable sets of all but `kept`.
pub(crate) fn drop_capabilities(kept: CapabilitySet) -> rustix::io::Result<()> {
    let each = (0..u64::BITS).map(|bit| CapabilitySet::from_bits_retain(1 << bit));
    for capability in each.filter(|capability| !kept.contains(*capability)) {
        match thread::remove_capability_from_bounding_set(capability) {
            Err(Errno::INVAL) => break, // past the last one that this kernel knows
            other => other?,
        }
    }
    let none = CapabilitySet::empty();
    thread::set_capabilities(
        None,
        CapabilitySets { effective: kept, permitted: kept, inheritable: none },
    )
}

pub(crate) fn map_one_id(process: &str, inside: (u32, u32), outside: (u32, u32)) -> Result<()> {
    write_proc(process, "uid_map", &format!("{} {} 1", inside.0, outside.0))?;
    // Dropping a group can grant access, so the kernel wants that ruled out before groups are mapped.
    write_proc(process, "setgroups", "deny")?;
    write_proc(process, "gid_map", &format!("{} {} 1", inside.1, outside.1))
}

fn write_proc(process: &str, file: &str, text: &str) -> Result<()> {
    let path = format!("/proc/{process}/{file}");
    fs::write(&path, text).needs(Need::Namespaces, &format!("write {path}"))
}

fn effective_ids() -> (u32, u32) {
    (unistd::geteuid().as_raw(), unistd::getegid().as_raw())
}

/// The ids that exist in this process's user namespace.
fn own_ids(file: &str) -> Vec<Range<u32>> {
    parse_map(&fs::read_to_string(format!("/proc/self/{file}")).unwrap_or_default())
}

fn parse_map(map: &str) -> Vec<Range<u32>> {
    let range = |line: &str| {
        let mut fields = line.split_whitespace().map(str::parse::<u32>);
        let (first, count) = (fields.next()?.ok()?, fields.nth(1)?.ok()?);
        Some(first..first.checked_add(count)?)
    };
    map.lines().filter_map(range).collect()
}

fn spare_id(mapped: &[Range<u32>]) -> Option<u32> {
    if mapped.iter().any(|ids| ids.contains(&PREFERRED_OWNER)) {
        return Some(PREFERRED_OWNER);
    }
    let highest = mapped.iter().filter_map(|ids| ids.clone().next_back()).max();
    highest.filter(|&id| id != 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_owner_is_an_id_that_the_container_has() {
        let owner = |map| spare_id(&parse_map(map));
        assert_eq!(owner("   0   0 4294967295\n"), Some(PREFERRED_OWNER));
        assert_eq!(owner("0 1000 1\n1 100000 65536\n"), Some(PREFERRED_OWNER));
        assert_eq!(owner("0 100000 1000\n"), Some(999));
        assert_eq!(owner("0 1000 1\n"), None);
        assert_eq!(owner(""), None);
    }
}
