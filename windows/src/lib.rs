//! The calls of Windows that frit needs and Rust's library lacks. All of frit.exe's unsafe code is
//! here. On other systems the crate is empty.

#![cfg(windows)]
#![warn(clippy::undocumented_unsafe_blocks)]

mod adapters;
mod call;
mod files;
mod host;
mod job;

pub use adapters::{Adapter, adapters};
pub use files::{FileFacts, file_facts, rename_new, try_lock_byte, unlock_byte};
pub use host::{allowed_processors, boot_time, memory, wine_version};
pub use job::{Job, Spec, terminate};
