//! What this operating system can give to a step.

#[cfg(unix)]
pub(super) use super::linux::offers::{
    DEVICES, Emulator, Mount, PROFILES, check_node, emulator_for, find, mode_of, mounts_for,
    uses_wine, windows_facts,
};
#[cfg(windows)]
pub(super) use super::windows::offers::{
    DEVICES, Emulator, Mount, PROFILES, check_node, emulator_for, find, mode_of, mounts_for,
    uses_wine, windows_facts,
};
