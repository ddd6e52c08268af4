//! All that differs between operating systems, apart from running a script, which is in `exec`.
//!
//! What is exported here is in portable terms. `unix/` and `windows/` define the same items.

mod metadata;
mod real_path;
mod stamp;
mod stopping;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;
mod windows_names;

pub(crate) use metadata::{Kind, Metadata};
pub(crate) use real_path::RealPath;
pub(crate) use stamp::Stamp;
pub(crate) use stopping::watch_for_stops;
#[cfg(unix)]
pub(crate) use unix::{
    files::{
        create_private_file, create_private_folders, has_extended_attributes, is_public,
        open_without_waiting, persist, reserve_space, start_writeback, stdout_is_file, sync_files,
        temporary_file, touch,
    },
    folder::FolderHandle,
    host::{
        allow_many_files, allowed_processors, boot_id, cache_folder, config_folder, host_cpu,
        host_memory, host_name,
    },
    locks::{ByteLock, claim, is_claimed, lock_folder, open_folder_lock, open_lock_file, unlock},
    modes::{has_mode, normalize_stored, owner_below_root, set_mode},
    paths::{bytes_of, path_of, slashed},
    process::{ask_to_stop, this_program},
    remove::remove_tree,
    signals::Stops,
};
#[cfg(windows)]
pub(crate) use windows::{
    files::{
        create_private_file, create_private_folders, has_extended_attributes, is_public,
        open_without_waiting, persist, reserve_space, start_writeback, stdout_is_file, sync_files,
        temporary_file, touch,
    },
    folder::FolderHandle,
    host::{
        allow_many_files, allowed_processors, boot_id, cache_folder, config_folder, host_cpu,
        host_memory, host_name,
    },
    locks::{ByteLock, claim, is_claimed, lock_folder, open_folder_lock, open_lock_file, unlock},
    modes::{has_mode, normalize_stored, owner_below_root, set_mode},
    paths::{bytes_of, path_of, slashed},
    process::{ask_to_stop, this_program},
    remove::remove_tree,
    signals::Stops,
};
pub(crate) use windows_names::flaw_on_windows;

/// Seconds since 1970.
pub(crate) fn now() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs())
}

/// As many as this process may use.
pub(crate) fn host_cores() -> u32 {
    std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32)
}
