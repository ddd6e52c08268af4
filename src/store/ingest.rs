//! Takes a finished folder into the store, hashing on all cores and moving files rather than copying.

use std::io::Seek;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::{fs, io};

use rayon::prelude::*;
use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, Stat};

use super::folders::{force_open, names_in};
use super::{At, Error, Store, locked};
use crate::model::digest::Digest;
use crate::model::tree::{
    self, Dir, File, LinkTarget, MAX_DEPTH, MAX_ENTRIES, Name, Node, TreePath,
};

impl Store {
    /// Empties `folder`, which must be on the store's file system, with nothing left that can write
    /// to it.
    pub(crate) fn ingest(&self, folder: &Path) -> Result<Digest, Error> {
        let walk = Walk { store: self, top: folder, dirs: Mutex::default(), entries: 0.into() };
        let stat = rustix::fs::statat(CWD, folder, AtFlags::SYMLINK_NOFOLLOW).at("read", folder)?;
        let digest = walk.folder(CWD, folder, &stat, &TreePath::default())?;
        self.add_dirs(std::mem::take(&mut locked(&walk.dirs)))?;
        Ok(digest)
    }

    /// Like `ingest`, for one file. Afterwards nothing is at `path`.
    pub(crate) fn ingest_file(&self, path: &Path) -> Result<Node, Error> {
        let walk = Walk { store: self, top: path, dirs: Mutex::default(), entries: 0.into() };
        let node = walk.entry(CWD, path, &TreePath::default())?;
        match fs::remove_file(path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error).at("remove", path),
            _ => Ok(node),
        }
    }
}

struct Walk<'a> {
    store: &'a Store,
    top: &'a Path,
    dirs: Mutex<Vec<(Digest, Arc<Dir>)>>,
    entries: AtomicUsize,
}

impl Walk<'_> {
    fn folder(
        &self,
        parent: BorrowedFd,
        name: &Path,
        stat: &Stat,
        at: &TreePath,
    ) -> Result<Digest, Error> {
        let folder = self.reading(at, force_open(parent, name, stat.st_mode))?;
        let names = self.reading(at, names_in(folder.as_fd()))?;
        if self.entries.fetch_add(names.len(), Ordering::Relaxed) + names.len() > MAX_ENTRIES {
            return Err(tree::Error::TooManyEntries.into());
        }
        if at.names().len() >= MAX_DEPTH && !names.is_empty() {
            return Err(tree::Error::TooDeep.into());
        }
        let entry = |name: Name| {
            let node = self.entry(folder.as_fd(), name.as_ref(), &at.join(&name))?;
            Ok((name, node))
        };
        // Waking the pool costs more than hashing a small output.
        let entries: Result<_, Error> = match names.len() {
            0 | 1 => names.into_iter().map(entry).collect(),
            _ => names.into_par_iter().map(entry).collect(),
        };
        let dir = Dir(entries?);
        let digest = dir.digest();
        locked(&self.dirs).push((digest, Arc::new(dir)));
        Ok(digest)
    }

    fn entry(&self, folder: BorrowedFd, name: &Path, at: &TreePath) -> Result<Node, Error> {
        let stat = self.reading(at, rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW))?;
        let special = |kind| Err(Error::Special { path: at.clone(), kind });
        match FileType::from_raw_mode(stat.st_mode) {
            FileType::Directory => self.folder(folder, name, &stat, at).map(Node::Dir),
            FileType::RegularFile => self.file(folder, name, &stat, at).map(Node::File),
            FileType::Symlink => {
                let target = self.reading(at, rustix::fs::readlinkat(folder, name, Vec::new()))?;
                Ok(Node::Link(LinkTarget::new(target.as_bytes())?))
            }
            FileType::Fifo => special("FIFO"),
            FileType::Socket => special("socket"),
            _ => special("device"),
        }
    }

    fn file(
        &self,
        folder: BorrowedFd,
        name: &Path,
        stat: &Stat,
        at: &TreePath,
    ) -> Result<File, Error> {
        if stat.st_mode & 0o400 == 0 {
            let readable = Mode::from_raw_mode(stat.st_mode) | Mode::RUSR;
            self.reading(at, rustix::fs::chmodat(folder, name, readable, AtFlags::empty()))?;
        }
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let opened = rustix::fs::openat(folder, name, flags, Mode::empty());
        let mut handle = fs::File::from(self.reading(at, opened)?);
        let (digest, size) = self.reading(at, Digest::of_reader(&handle))?;
        let file = File { digest, size, executable: stat.st_mode & 0o100 != 0 };
        if self.store.has_exactly(&file)? {
            return Ok(file);
        }
        if stat.st_nlink == 1 && !has_attributes(&handle) {
            self.store.adopt(&handle, folder, name, &file)?;
            return Ok(file);
        }
        self.reading(at, handle.rewind())?;
        self.store.add_reader(handle, file.executable)
    }

    fn reading<T>(
        &self,
        at: &TreePath,
        result: Result<T, impl Into<io::Error>>,
    ) -> Result<T, Error> {
        result.or_else(|cause| Err(cause).at("read", self.top.join(at.to_path_buf())))
    }
}

/// Extended attributes are not part of a tree, so a file that has some must not be kept as it is.
fn has_attributes(handle: &fs::File) -> bool {
    let mut names = [0u8; 256];
    match rustix::fs::flistxattr(handle, &mut names[..]) {
        // Every file has this one where SELinux is on, a copy too.
        Ok(len) => len > 0 && &names[..len] != b"security.selinux\0",
        Err(error) => error != rustix::io::Errno::NOTSUP,
    }
}
