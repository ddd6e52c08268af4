//! A cache in a folder, local or on a network file system. `frit serve` keeps its objects so too.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use bytes::Bytes;

use super::{Backend, Condition, Download, Listed, Tried, Version};
use crate::cache::layout::{FORMAT, MAX_OBJECT};
use crate::model::digest::Digest;
use crate::sys::{self, FolderHandle, Kind};

/// A temporary file of this age belongs to a writer that died.
const ABANDONED: Duration = Duration::from_secs(24 * 3600);
const TEMPORARY: &str = ".new-";

pub(crate) struct Folder {
    root: PathBuf,
}

impl Folder {
    pub(crate) fn new(path: &Path) -> Self {
        Self { root: path.join(FORMAT) }
    }

    /// Anything but a plain file counts as absent: opening a FIFO would wait for ever.
    pub(crate) fn open(&self, name: &str) -> io::Result<Option<fs_err::File>> {
        let path = self.root.join(name);
        match found(fs_err::metadata(&path))? {
            Some(metadata) if metadata.is_file() => found(fs_err::File::open(path)),
            _ => Ok(None),
        }
    }

    pub(crate) fn touch(&self, name: &str) -> io::Result<()> {
        sys::touch(&self.root.join(name))
    }

    /// An empty file on the cache's disk, which is gone once it is closed.
    pub(crate) fn nameless_file(&self) -> io::Result<std::fs::File> {
        fs_err::create_dir_all(&self.root)?;
        tempfile::tempfile_in(&self.root)
    }

    pub(crate) fn version_of(bytes: &[u8]) -> Version {
        format!("\"{}\"", Digest::of(bytes))
    }

    /// Lets one conditional write happen at a time. The kernel releases the lock if its holder dies.
    fn lock(&self) -> io::Result<fs_err::File> {
        let mut options = fs_err::OpenOptions::new();
        let lock = options.create(true).read(true).append(true).open(self.root.join("lock"))?;
        lock.file().lock()?;
        Ok(lock)
    }

    fn holds(&self, name: &str, when: &Condition) -> io::Result<bool> {
        Ok(match (when, self.open(name)?) {
            (Condition::Unchanged(version), Some(file)) => {
                let (digest, _) = Digest::of_reader(file.take(MAX_OBJECT + 1))?;
                *version == format!("\"{digest}\"")
            }
            (Condition::Unchanged(_), None) | (Condition::Absent, Some(_)) => false,
            (Condition::Always | Condition::Absent, _) => true,
        })
    }

    fn list_into(&self, folder: &str, listed: &mut Vec<Listed>) -> io::Result<()> {
        for item in found(fs_err::read_dir(self.root.join(folder)))?.into_iter().flatten() {
            let item = item?;
            let path = item.path();
            let named = |error: io::Error| {
                io::Error::new(error.kind(), format!("cannot read {}: {error}", path.display()))
            };
            let metadata = FolderHandle::current().metadata(&path).map_err(named);
            let Some(metadata) = found(metadata)? else { continue };
            let file_name = item.file_name().to_string_lossy().into_owned();
            let name = format!("{folder}/{file_name}");
            let modified = metadata.stamp.modified();
            if metadata.kind == Kind::Folder {
                self.list_into(&name, listed)?;
            } else if !file_name.starts_with(TEMPORARY) {
                let [inode, .., changed_nanos] = metadata.stamp.identity();
                let (stamp, size) = (format!("{inode}.{changed_nanos}"), metadata.size);
                listed.push(Listed { name, size, modified: modified.as_millis() as u64, stamp });
            } else if SystemTime::UNIX_EPOCH + modified + ABANDONED < SystemTime::now() {
                found(fs_err::remove_file(path))?;
            }
        }
        Ok(())
    }
}

impl Backend for Folder {
    fn get(&self, name: &str, download: &mut Download) -> Tried<Option<Version>> {
        let Some(mut file) = self.open(name)? else { return Ok(None) };
        file.seek(SeekFrom::Start(download.wanted().map_or(0, |range| range.start)))?;
        let count = file.take(download.room()).read_to_end(&mut download.bytes)?;
        (download.count)(count as u64);
        Ok(Some(if download.exact { Version::new() } else { Self::version_of(&download.bytes) }))
    }

    fn size(&self, name: &str) -> Tried<Option<u64>> {
        Ok(found(fs_err::metadata(self.root.join(name)))?.map(|metadata| metadata.len()))
    }

    fn put(&self, name: &str, bytes: Bytes, when: &Condition) -> Tried<Option<Version>> {
        let path = self.root.join(name);
        let parent = path.parent().unwrap_or(&self.root);
        fs_err::create_dir_all(parent)?;
        // The umask decides who may read, as for any file: a web server may run as another user.
        let mut new = sys::temporary_file(parent, TEMPORARY)?;
        new.write_all(&bytes)?;
        let conditional = !matches!(when, Condition::Always);
        let _lock = conditional.then(|| self.lock()).transpose()?;
        if conditional && !self.holds(name, when)? {
            return Ok(None);
        }
        sys::persist(new, &path)?;
        Ok(Some(if conditional { Self::version_of(&bytes) } else { Version::new() }))
    }

    fn delete(&self, name: &str) -> Tried<()> {
        found(fs_err::remove_file(self.root.join(name)))?;
        Ok(())
    }

    fn list(&self, folder: &str) -> Tried<Vec<Listed>> {
        let mut listed = Vec::new();
        self.list_into(folder, &mut listed)?;
        Ok(listed)
    }
}

fn found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
