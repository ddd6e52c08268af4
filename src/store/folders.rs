//! Walking real folders by descriptor: no link is followed, and no path is too long.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, Timespec, Timestamps};

use crate::tree::{FILE_TIME, Name};

const FIXED_TIME: Timespec = Timespec { tv_sec: FILE_TIME, tv_nsec: 0 };
pub(super) const FIXED_TIMES: Timestamps =
    Timestamps { last_access: FIXED_TIME, last_modification: FIXED_TIME };

pub(super) fn open_folder(parent: BorrowedFd, name: &Path) -> io::Result<OwnedFd> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(rustix::fs::openat(parent, name, flags, Mode::empty())?)
}

/// Opens a folder that a step left, whatever mode the step gave it.
pub(super) fn force_open(parent: BorrowedFd, name: &Path, mode: u32) -> io::Result<OwnedFd> {
    if mode & 0o700 != 0o700 {
        rustix::fs::chmodat(parent, name, Mode::RWXU, AtFlags::empty())?;
    }
    open_folder(parent, name)
}

pub(super) fn names_in(folder: BorrowedFd) -> io::Result<Vec<Name>> {
    let mut names = Vec::new();
    for entry in rustix::fs::Dir::read_from(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_bytes();
        if !matches!(name, b"." | b"..") {
            names.push(Name::new(name).map_err(io::Error::other)?);
        }
    }
    Ok(names)
}

/// Removes whatever is at `path`, also folders that a step made read-only. Absent is fine.
pub(crate) fn remove_tree(path: &Path) -> io::Result<()> {
    let removed = std::fs::remove_dir_all(path).or_else(|error| match error.kind() {
        io::ErrorKind::NotADirectory => std::fs::remove_file(path),
        io::ErrorKind::PermissionDenied => {
            unprotect(CWD, path).and_then(|()| std::fs::remove_dir_all(path))
        }
        _ => Err(error),
    });
    match removed {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other,
    }
}

fn unprotect(parent: BorrowedFd, name: &Path) -> io::Result<()> {
    let mode = rustix::fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode;
    if FileType::from_raw_mode(mode) != FileType::Directory {
        return Ok(());
    }
    let folder = force_open(parent, name, mode)?;
    names_in(folder.as_fd())?.iter().try_for_each(|name| unprotect(folder.as_fd(), name.as_ref()))
}

/// The bytes in the files under `path`, as far as they can be read.
pub(super) fn size_of(path: &Path) -> u64 {
    let entries = ignore::WalkBuilder::new(path).standard_filters(false).build();
    let sizes = entries.filter_map(|entry| entry.ok()?.metadata().ok());
    sizes.filter(std::fs::Metadata::is_file).map(|metadata| metadata.len()).sum()
}
