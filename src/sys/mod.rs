//! All that differs between operating systems, apart from running a script, which is in `exec`.
//!
//! What is exported here is in portable terms. Another system needs a folder beside `unix/` that
//! defines the same items.

mod metadata;
mod stamp;
mod unix;

pub(crate) use metadata::{Kind, Metadata};
pub(crate) use stamp::Stamp;
pub(crate) use unix::files::{
    create_private_file, create_private_folders, has_extended_attributes, is_public,
    open_without_waiting, reserve_space, start_writeback, stdout_is_file, sync_file_system,
    temporary_file,
};
pub(crate) use unix::folder::FolderHandle;
pub(crate) use unix::host::{
    allow_many_files, allowed_processors, boot_id, host_cores, host_cpu, host_memory, host_name,
};
pub(crate) use unix::locks::{ByteLock, open_lock_file};
pub(crate) use unix::modes::{give_file_to_steps, has_mode, owner_below_root, set_mode};
pub(crate) use unix::paths::{bytes_of, path_of};
pub(crate) use unix::process::{ask_to_stop, this_program};
pub(crate) use unix::remove::remove_tree;
pub(crate) use unix::signals;

/// Seconds since 1970.
pub(crate) fn now() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs())
}
