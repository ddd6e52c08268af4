//! What a Linux host can give to a step. `windows/offers.rs` has the same items.

use std::collections::BTreeMap;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use frit_sandbox::Arch;
pub(crate) use frit_sandbox::{Emulator, Mount};
use nix::unistd::{AccessFlags, access};
use serde_json::Value;

use super::gpus::{self, Machine};
use crate::exec::device::Found;
use crate::model::fault::Result;
use crate::model::system::System;
use crate::settings::DeviceProfile;

/// The devices and the profiles that frit finds by itself.
pub(crate) const DEVICES: &[&str] = &["amd", "intel", "nvidia", "qualcomm", "rocm", "wsl"];
pub(crate) const PROFILES: &[&str] = &[];

/// One of `DEVICES` or `PROFILES`. `None` if it is absent, and an error if it is incomplete.
pub(crate) fn find(name: &str) -> Option<Result<Found, String>> {
    gpus::find(name, Machine::this())
}

/// A device or a profile of the settings.
pub(crate) fn complete(profile: DeviceProfile) -> Result<Found, String> {
    gpus::complete(profile, Machine::this())
}

/// The address of each GPU that is none of `DEVICES`, with the reason and the remedy.
pub(crate) fn unused_cards() -> Vec<(String, String, String)> {
    gpus::unused(Machine::this())
}

/// Lets the processes that this one starts enforce `memory` too.
pub(crate) fn share_memory_limits() {
    frit_sandbox::memory_limits_work();
}

/// Whether steps of Windows run under Wine here, if they run at all.
pub(crate) fn uses_wine() -> bool {
    true
}

/// What the key of a step that runs on this host's own Windows has of it.
pub(crate) fn windows_facts() -> Result<Option<Value>> {
    Ok(None)
}

/// How `qemu` would run programs of `system`, if it can.
pub(crate) fn emulator_for(system: &System) -> Option<impl FnOnce(PathBuf) -> Emulator + use<>> {
    let arch = match system.as_str() {
        "aarch64-linux" => Arch::Aarch64,
        "x86_64-linux" => Arch::X86_64,
        _ => return None,
    };
    Some(move |program| Emulator { program, arch })
}

/// `files` has each host path under its path in the sandbox.
pub(crate) fn mounts_for(
    nodes: Vec<PathBuf>,
    unhashed: Vec<PathBuf>,
    files: BTreeMap<PathBuf, PathBuf>,
    generated: BTreeMap<PathBuf, String>,
) -> Vec<Mount> {
    let bind = |target: PathBuf, source| Mount::Bind { source, target, writable: false };
    let device = |node: PathBuf| Mount::Device { source: node.clone(), target: node };
    let mut mounts = Vec::from_iter(nodes.into_iter().map(device));
    let has_sys = unhashed.iter().any(|path| path.iter().any(|name| name == "sys"));
    mounts.extend(has_sys.then(|| Mount::Tmpfs { target: "/sys".into() }));
    mounts.extend(unhashed.into_iter().map(|path| bind(path.clone(), path)));
    mounts.extend(files.into_iter().map(|(target, source)| bind(target, source)));
    let file = |(target, text): (_, String)| Mount::File { target, contents: text.into() };
    mounts.extend(generated.into_iter().map(file));
    mounts
}

pub(crate) fn mode_of(found: &std::fs::Metadata) -> u32 {
    found.mode()
}

/// The node's number, if a step will be able to open it.
pub(crate) fn check_node(node: &Path) -> Result<String, String> {
    let found = fs_err::metadata(node).map_err(|error| error.to_string())?;
    if !found.file_type().is_char_device() && !found.file_type().is_block_device() {
        return Err(format!("{} is not a device node", node.display()));
    }
    let (usable, remedy) = match frit_sandbox::step_owner() {
        Some(_) => (
            found.mode() & 0o006 == 0o006,
            "steps do not run as root, so run frit as a user in its group, or open it to all",
        ),
        None => (
            access(node, AccessFlags::R_OK | AccessFlags::W_OK).is_ok(),
            "join the group that owns it",
        ),
    };
    if !usable {
        return Err(format!("a step could not open {}; {remedy}", node.display()));
    }
    Ok(found.rdev().to_string())
}
