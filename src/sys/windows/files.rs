//! Creating, opening and syncing files by their paths.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use tempfile::NamedTempFile;

use super::paths::verbatim;
use super::patience::patiently;
use super::stat::{WRITE_ATTRIBUTES, open_entry};

/// A flush waits for the drive, and Windows has none for a whole volume that a user may call.
const FLUSHERS: usize = 16;

/// Who may read it is inherited from its folder. In a user's profile, that is the user alone.
pub(crate) fn create_private_file(path: &Path) -> io::Result<File> {
    File::create_new(path)
}

pub(crate) fn create_private_folders(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path)
}

/// Access lists are not read.
pub(crate) fn is_public(_: &Path) -> io::Result<bool> {
    Ok(false)
}

pub(crate) fn temporary_file(folder: &Path, prefix: &str) -> io::Result<NamedTempFile> {
    tempfile::Builder::new().prefix(prefix).tempfile_in(verbatim(folder)?)
}

pub(crate) fn open_without_waiting(path: &Path) -> io::Result<File> {
    File::open(path)
}

/// No step sees a stored file itself, and a copy leaves its other streams behind.
pub(crate) fn has_extended_attributes(_: &File) -> bool {
    false
}

pub(crate) fn reserve_space(file: &File, bytes: u64) -> io::Result<()> {
    file.set_len(bytes)
}

/// Windows begins to write within seconds by itself.
pub(crate) fn start_writeback(_: &File, _: Range<u64>) {}

/// Output is then written as to a pipe, which suits a file too.
pub(crate) fn stdout_is_file() -> bool {
    false
}

pub(crate) fn persist(file: NamedTempFile, path: &Path) -> io::Result<()> {
    let (mut file, path) = (Some(file.into_temp_path()), verbatim(path)?);
    patiently(|| {
        let Some(Err(failure)) = file.take().map(|file| file.persist(&path)) else { return Ok(()) };
        file = Some(failure.path);
        Err(failure.error)
    })
}

pub(crate) fn touch(path: &Path) -> io::Result<()> {
    open_entry(path, WRITE_ATTRIBUTES)?.set_modified(SystemTime::now())
}

/// A file's flush also commits NTFS's journal, which has its name.
pub(crate) fn sync_files(_: &Path, files: &[PathBuf]) -> io::Result<()> {
    std::thread::scope(|scope| {
        let shares = files.chunks(files.len().div_ceil(FLUSHERS).max(1));
        let start = |share: &'_ [PathBuf]| {
            let share = share.to_vec();
            scope.spawn(move || share.iter().try_for_each(|path| sync_file(path)))
        };
        let flushers = Vec::from_iter(shares.map(start));
        flushers.into_iter().try_for_each(|it| it.join().expect("a flush does not panic"))
    })
}

/// Only a handle that may write can flush.
pub(super) fn sync_file(path: &Path) -> io::Result<()> {
    patiently(|| File::options().write(true).open(path))?.sync_all()
}
