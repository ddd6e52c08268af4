//! Turns what Windows says of a file into portable `Metadata`.

use std::fs::File;
use std::io;
use std::os::windows::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::UNIX_EPOCH;

use crate::sys::{Kind, Metadata, Stamp};

pub(super) const READ_ATTRIBUTES: u32 = 0x80;
pub(super) const WRITE_ATTRIBUTES: u32 = 0x100;
/// Flags of `CreateFile`: one lets it open a folder, and the other a link itself.
const BACKUP_SEMANTICS: u32 = 0x0200_0000;
const OPEN_REPARSE_POINT: u32 = 0x0020_0000;
/// From 1601 to 1970, in units of 100 ns.
const EPOCH: u64 = 116_444_736_000_000_000;

/// Opens a file, a folder or a link itself.
pub(super) fn open_entry(path: &Path, access: u32) -> io::Result<File> {
    File::options()
        .access_mode(access)
        .custom_flags(BACKUP_SEMANTICS | OPEN_REPARSE_POINT)
        .open(path)
}

impl Metadata {
    pub(crate) fn of_target(path: &Path) -> io::Result<Self> {
        let mut options = File::options();
        Self::of_file(
            &options.access_mode(READ_ATTRIBUTES).custom_flags(BACKUP_SEMANTICS).open(path)?,
        )
    }

    /// No file is executable: Windows has no such mark.
    pub(crate) fn of_file(file: &File) -> io::Result<Self> {
        let (found, facts) = (file.metadata()?, frit_windows::file_facts(file)?);
        let kind = match found.file_type() {
            kind if kind.is_symlink() => Kind::Link,
            kind if kind.is_dir() => Kind::Folder,
            _ => Kind::File,
        };
        let nanos = |time: u64| time.wrapping_sub(EPOCH).wrapping_mul(100);
        // Where no time of change is kept, the entry has always just changed.
        let changed = match facts.changed {
            0 => UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64,
            time => nanos(time as u64),
        };
        let (size, mode) = (found.len(), 1 + u64::from(kind == Kind::File));
        Ok(Self {
            kind,
            size,
            is_executable: false,
            has_other_names: facts.links != 1,
            stamp: Stamp([changed, nanos(found.last_write_time()), facts.index, size, mode]),
        })
    }
}
