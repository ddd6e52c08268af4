//! What this operating system can give to a step.

#[cfg(unix)]
pub(crate) use super::linux::offers::share_memory_limits;
#[cfg(unix)]
pub(super) use super::linux::offers::{
    DEVICES, Emulator, Mount, PROFILES, check_node, complete, emulator_for, find, mode_of,
    mounts_for, unused_cards, uses_wine, windows_facts,
};
#[cfg(windows)]
pub(crate) use super::windows::offers::share_memory_limits;
#[cfg(windows)]
pub(super) use super::windows::offers::{
    DEVICES, Emulator, Mount, PROFILES, check_node, complete, emulator_for, find, mode_of,
    mounts_for, unused_cards, uses_wine, windows_facts,
};
