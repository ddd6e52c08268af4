//! Creating, opening and syncing files by their paths.

use std::collections::BTreeSet;
use std::fs::{DirBuilder, File, Permissions};
use std::io;
use std::num::NonZeroU64;
use std::ops::Range;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::{Advice, FallocateFlags, FileType, OFlags};
use tempfile::NamedTempFile;

/// Creates a file that only its owner can read. Fails if the path exists.
pub(crate) fn create_private_file(path: &Path) -> io::Result<File> {
    File::options().write(true).create_new(true).mode(0o600).open(path)
}

/// Like `fs::create_dir_all`, for folders that only their owner can enter.
pub(crate) fn create_private_folders(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Whether users outside the file's owner and group have any access to it.
pub(crate) fn is_public(path: &Path) -> io::Result<bool> {
    Ok(fs_err::metadata(path)?.permissions().mode() & 0o007 != 0)
}

/// A temporary file to be renamed into place. As for any new file, the umask says who may read it.
pub(crate) fn temporary_file(folder: &Path, prefix: &str) -> io::Result<NamedTempFile> {
    let for_all = Permissions::from_mode(0o666);
    tempfile::Builder::new().prefix(prefix).permissions(for_all).tempfile_in(folder)
}

/// Opens a file to read. If it is a FIFO, this does not wait for a writer.
pub(crate) fn open_without_waiting(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(OFlags::NONBLOCK.bits() as i32).open(path)
}

/// True also if that cannot be told.
pub(crate) fn has_extended_attributes(file: &File) -> bool {
    let mut names = [0u8; 256];
    match rustix::fs::flistxattr(file, &mut names[..]) {
        // Every file has this one where SELinux is on, a copy too.
        Ok(len) => len > 0 && &names[..len] != b"security.selinux\0",
        Err(error) => error != rustix::io::Errno::NOTSUP,
    }
}

/// Takes `bytes` of the disk for the file, without writing them.
pub(crate) fn reserve_space(file: &File, bytes: u64) -> io::Result<()> {
    Ok(rustix::fs::fallocate(file, FallocateFlags::empty(), 0, bytes)?)
}

/// Has the disk begin to write a part of the file, and does not wait for it.
pub(crate) fn start_writeback(file: &File, part: Range<u64>) {
    // Linux does so for this advice. It promises nothing: only a later sync does.
    let length = NonZeroU64::new(part.end - part.start);
    let _ = rustix::fs::fadvise(file, part.start, length, Advice::DontNeed);
}

/// Whether standard output is a regular file, and no pipe or terminal.
pub(crate) fn stdout_is_file() -> bool {
    rustix::fs::fstat(io::stdout()).is_ok_and(|it| FileType::from_raw_mode(it.st_mode).is_file())
}

/// Gives a temporary file the name `path`, in place of any file that has it.
pub(crate) fn persist(file: NamedTempFile, path: &Path) -> io::Result<()> {
    file.persist(path).map(drop).map_err(|failure| failure.error)
}

/// Gives a file or folder the present time. The kernel's own clock is too coarse to order two runs.
pub(crate) fn touch(path: &Path) -> io::Result<()> {
    File::open(path)?.set_modified(SystemTime::now())
}

/// Makes `files` durable, with their names in all folders up to `top`.
pub(crate) fn sync_files(top: &Path, files: &[PathBuf]) -> io::Result<()> {
    // More are synced with the whole file system, which is one call, but also waits for what other
    // programs have written.
    const FEW: usize = 64;

    if files.len() > FEW {
        return Ok(rustix::fs::syncfs(File::open(top)?)?);
    }
    let inside = |path: &&Path| path.starts_with(top);
    let all =
        BTreeSet::from_iter(files.iter().flat_map(|path| path.ancestors().take_while(inside)));
    all.into_iter().rev().try_for_each(|path| fs_err::File::open(path)?.sync_all())
}
