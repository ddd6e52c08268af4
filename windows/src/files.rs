//! A file's identity and time of change, locks on one byte, and a rename that replaces nothing.

use std::fs::File;
use std::io;
use std::os::windows::io::AsRawHandle;
use std::path::Path;

use windows_sys::Win32::Foundation::ERROR_LOCK_VIOLATION;
use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, FILE_BASIC_INFO, FileBasicInfo, GetFileInformationByHandle,
    GetFileInformationByHandleEx, LOCKFILE_EXCLUSIVE_LOCK, LOCKFILE_FAIL_IMMEDIATELY, LockFileEx,
    MoveFileExW, UnlockFileEx,
};
use windows_sys::Win32::System::IO::{OVERLAPPED, OVERLAPPED_0_0};

use crate::call::{check, wide};

pub struct FileFacts {
    /// Tells it from the other files of its volume.
    pub index: u64,
    pub links: u32,
    /// When anything about it last changed, in units of 100 ns since 1601. Zero on FAT.
    pub changed: i64,
}

pub fn file_facts(file: &File) -> io::Result<FileFacts> {
    let (mut all, mut basic) = (BY_HANDLE_FILE_INFORMATION::default(), FILE_BASIC_INFO::default());
    let (handle, size) = (file.as_raw_handle(), size_of::<FILE_BASIC_INFO>() as u32);
    // SAFETY: the handle is open, and each buffer is of the type and size that its call fills.
    unsafe {
        check(GetFileInformationByHandle(handle, &raw mut all))?;
        check(GetFileInformationByHandleEx(handle, FileBasicInfo, (&raw mut basic).cast(), size))?;
    }
    let index = u64::from(all.nFileIndexHigh) << 32 | u64::from(all.nFileIndexLow);
    Ok(FileFacts { index, links: all.nNumberOfLinks, changed: basic.ChangeTime })
}

fn at(offset: u64) -> OVERLAPPED {
    let mut place = OVERLAPPED::default();
    let (low, high) = (offset as u32, (offset >> 32) as u32);
    place.Anonymous.Anonymous = OVERLAPPED_0_0 { Offset: low, OffsetHigh: high };
    place
}

/// Returns false if another lock is in the way, also one that was taken through the same `file`.
pub fn try_lock_byte(file: &File, offset: u64, exclusive: bool) -> io::Result<bool> {
    let flags = LOCKFILE_FAIL_IMMEDIATELY | if exclusive { LOCKFILE_EXCLUSIVE_LOCK } else { 0 };
    // SAFETY: the handle is open and synchronous, so the call is done with `at` when it returns.
    match check(unsafe { LockFileEx(file.as_raw_handle(), flags, 0, 1, 0, &mut at(offset)) }) {
        Err(error) if error.raw_os_error() == Some(ERROR_LOCK_VIOLATION as i32) => Ok(false),
        locked => locked.map(|()| true),
    }
}

pub fn unlock_byte(file: &File, offset: u64) -> io::Result<()> {
    // SAFETY: as for the lock.
    check(unsafe { UnlockFileEx(file.as_raw_handle(), 0, 1, 0, &mut at(offset)) })
}

/// Fails if anything is at `to`. A long path must be verbatim.
pub fn rename_new(from: &Path, to: &Path) -> io::Result<()> {
    let (from, to) = (wide(from)?, wide(to)?);
    // SAFETY: both strings end in a NUL.
    check(unsafe { MoveFileExW(from.as_ptr(), to.as_ptr(), 0) })
}
