//! Walking real folders by descriptor: no link is followed, and no path is too long.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::LazyLock;

use rayon::prelude::*;
use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, Timespec, Timestamps};
use rustix::io::Errno;

use crate::model::tree::{FILE_TIME, Name};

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
    thin_out(CWD, path, 0);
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

/// Removes what it can in a folder, and in a large one on several threads: on some disks each file
/// waits for the drive. Whatever it leaves, the caller removes or reports.
fn thin_out(parent: BorrowedFd, name: &Path, depth: usize) {
    const MANY: usize = 32;
    const DEEPEST: usize = 16;
    static POOL: LazyLock<Option<rayon::ThreadPool>> =
        LazyLock::new(|| rayon::ThreadPoolBuilder::new().num_threads(8).build().ok());

    let Ok(folder) = open_folder(parent, name) else { return };
    let remove = |name: &Name| {
        let unlink = |flags| rustix::fs::unlinkat(&folder, name.as_bytes(), flags);
        if unlink(AtFlags::empty()) == Err(Errno::ISDIR) && depth < DEEPEST {
            thin_out(folder.as_fd(), name.as_ref(), depth + 1);
            let _ = unlink(AtFlags::REMOVEDIR);
        }
    };
    let names = names_in(folder.as_fd()).unwrap_or_default();
    match (names.len() >= MANY).then(|| POOL.as_ref()).flatten() {
        Some(pool) => pool.install(|| names.par_iter().for_each(remove)),
        None => names.iter().for_each(remove),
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

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn a_wide_deep_and_protected_tree_goes_and_what_its_links_lead_to_stays() {
        let place = tempfile::tempdir().unwrap();
        let (top, outside) = (place.path().join("top"), place.path().join("outside"));
        fs::create_dir(&outside).unwrap();
        fs::write(outside.join("file"), "kept").unwrap();
        for n in 0..50 {
            let folder = top.join(n.to_string()).join("deeper/".repeat(n));
            fs::create_dir_all(&folder).unwrap();
            fs::write(folder.join("file"), "").unwrap();
            symlink(&outside, folder.join("link")).unwrap();
            fs::set_permissions(&folder, fs::Permissions::from_mode(n as u32 % 8 * 0o100)).unwrap();
        }
        let link = place.path().join("link");
        symlink(&outside, &link).unwrap();
        for path in [&top, &link, &top] {
            remove_tree(path).unwrap();
            assert!(path.symlink_metadata().is_err());
        }
        assert_eq!(fs::read_to_string(outside.join("file")).unwrap(), "kept");
    }
}
