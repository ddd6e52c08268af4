//! Turns the answer of `stat` into portable `Metadata`.

use std::fs::File;
use std::io;
use std::path::Path;

use rustix::fs::{FileType, Stat};

use crate::sys::{Kind, Metadata, Stamp};

impl Metadata {
    /// Follows a link at `path`.
    pub(crate) fn of_target(path: &Path) -> io::Result<Self> {
        Ok(Self::from(rustix::fs::stat(path)?))
    }

    pub(crate) fn of_file(file: &File) -> io::Result<Self> {
        Ok(Self::from(rustix::fs::fstat(file)?))
    }
}

impl From<Stat> for Metadata {
    #[allow(clippy::unnecessary_cast, reason = "the fields' types differ between architectures")]
    fn from(stat: Stat) -> Self {
        let time = |seconds: i64, nanos: u64| {
            (seconds as u64).wrapping_mul(1_000_000_000).wrapping_add(nanos)
        };
        Self {
            kind: match FileType::from_raw_mode(stat.st_mode) {
                FileType::RegularFile => Kind::File,
                FileType::Directory => Kind::Folder,
                FileType::Symlink => Kind::Link,
                FileType::Fifo => Kind::Special("FIFO"),
                FileType::Socket => Kind::Special("socket"),
                _ => Kind::Special("device"),
            },
            size: stat.st_size as u64,
            is_executable: stat.st_mode & 0o100 != 0,
            has_other_names: stat.st_nlink != 1,
            stamp: Stamp([
                time(stat.st_ctime as i64, stat.st_ctime_nsec as u64),
                time(stat.st_mtime as i64, stat.st_mtime_nsec as u64),
                stat.st_ino as u64,
                stat.st_size as u64,
                stat.st_mode as u64,
            ]),
        }
    }
}
