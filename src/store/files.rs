//! Files, each stored once under its digest, with the mode and the time that a step will see.

use std::fs;
use std::io::{self, Read, Write};
use std::os::fd::BorrowedFd;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags};
use rustix::io::Errno;

use super::folders::FIXED_TIMES;
use super::{At, Error, Store, locked};
use crate::model::digest::{Digest, Hashing};
use crate::model::tree::File;

/// Checkouts are hard links, which share a mode, so an executable copy is a file of its own.
pub(super) fn path(root: &Path, file: &File) -> PathBuf {
    let hex = file.digest.to_string();
    let suffix = if file.executable { ".x" } else { "" };
    root.join(format!("files/{}/{hex}{suffix}", &hex[..2]))
}

pub(super) fn mode(file: &File) -> u32 {
    if file.executable { 0o755 } else { 0o644 }
}

/// A file on its way into the store. If it is dropped, nothing of it stays.
pub(crate) struct NewFile<'a> {
    store: &'a Store,
    path: tempfile::TempPath,
    writer: Hashing<fs::File>,
}

impl NewFile<'_> {
    /// Of what was written so far: check it before `keep`.
    pub(crate) fn digest(&self) -> Digest {
        self.writer.digest()
    }

    pub(crate) fn len(&self) -> u64 {
        self.writer.len()
    }

    pub(crate) fn keep(self, executable: bool) -> Result<File, Error> {
        let file = File { digest: self.digest(), size: self.len(), executable };
        if !self.store.has_exactly(&file)? {
            self.adopt(&file)?;
        }
        Ok(file)
    }

    fn adopt(mut self, file: &File) -> Result<(), Error> {
        let was_moved = self.store.adopt(&self.writer.into_inner(), CWD, &self.path, file)?;
        self.path.disable_cleanup(was_moved);
        Ok(())
    }
}

impl Write for NewFile<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.writer.write(bytes);
        let kind = written.as_ref().err().map_or(io::ErrorKind::Other, io::Error::kind);
        written.at("write", &self.path).map_err(|error| io::Error::new(kind, error))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Store {
    pub(crate) fn new_file(&self) -> Result<NewFile<'_>, Error> {
        let path = self.session.new_path()?;
        let writer = Hashing::new(fs::File::create_new(&path).at("create", &path)?);
        let path = tempfile::TempPath::try_from_path(&path).at("create", &path)?;
        Ok(NewFile { store: self, path, writer })
    }

    pub(crate) fn add_bytes(&self, bytes: &[u8], executable: bool) -> Result<File, Error> {
        let file = File { digest: Digest::of(bytes), size: bytes.len() as u64, executable };
        if !self.has_exactly(&file)? {
            self.write(bytes, &file)?;
        }
        Ok(file)
    }

    /// For a file that `missing_files` has named. False, and nothing is stored, if these are not its bytes.
    pub(crate) fn add_missing(&self, file: &File, bytes: &[u8]) -> Result<bool, Error> {
        let is_right = (Digest::of(bytes), bytes.len() as u64) == (file.digest, file.size);
        if is_right {
            self.session.pin([file.digest])?;
            self.write(bytes, file)?;
        }
        Ok(is_right)
    }

    /// Renames between folders take turns across the whole file system, so a file whose name is free
    /// is written in its place. It has no row yet, and gets its mode last: whoever finds it half
    /// written replaces it.
    fn write(&self, bytes: &[u8], file: &File) -> Result<(), Error> {
        let target = path(&self.root, file);
        let Ok(mut handle) =
            fs::File::options().write(true).create_new(true).mode(0o600).open(&target)
        else {
            let mut new = self.new_file()?;
            new.writer.write_all(bytes).at("write", &new.path)?;
            return new.adopt(file);
        };
        handle.write_all(bytes).at("write", &target)?;
        self.settle(&handle, file).at("store", &target)?;
        self.admit(file);
        Ok(())
    }

    /// Hashes what it writes, so the result is right even if the source changes meanwhile.
    pub(crate) fn add_reader(
        &self,
        mut reader: impl Read,
        executable: bool,
    ) -> Result<File, Error> {
        const PIECE: u64 = 256 * 1024;
        let mut piece = Vec::with_capacity(PIECE as usize);
        let mut next = |piece: &mut Vec<u8>| {
            piece.clear();
            reader.by_ref().take(PIECE).read_to_end(piece).map_err(Error::Reading)
        };
        if next(&mut piece)? < PIECE as usize {
            return self.add_bytes(&piece, executable);
        }
        let mut new = self.new_file()?;
        while !piece.is_empty() {
            new.writer.write_all(&piece).at("write", &new.path)?;
            next(&mut piece)?;
        }
        new.keep(executable)
    }

    /// Those of `files` that are not here. The rest are pinned, and ready for use.
    pub(crate) fn missing_files(&self, files: &[File]) -> Result<Vec<File>, Error> {
        self.session.pin(files.iter().map(|file| file.digest))?;
        let mut missing = Vec::new();
        for (file, may_be_here) in files.iter().zip(self.may_have(files)?) {
            if !(may_be_here && self.has_file(file)?) {
                missing.push(*file);
            }
        }
        Ok(missing)
    }

    /// Whether each file's bytes are known at all, from one view of the index.
    fn may_have(&self, files: &[File]) -> Result<Vec<bool>, Error> {
        let known = locked(&self.files);
        let is_known = |file: &File| {
            [false, true].iter().any(|&executable| known.contains(&File { executable, ..*file }))
        };
        let known_ones: Vec<bool> = files.iter().map(is_known).collect();
        drop(known);
        if known_ones.iter().all(|known| *known) {
            return Ok(known_ones);
        }
        let index = locked(&self.index);
        let view = index.unchecked_transaction()?;
        let mut query = view.prepare_cached("SELECT 1 FROM files WHERE digest = ?")?;
        files
            .iter()
            .zip(known_ones)
            .map(|(file, known)| Ok(known || query.exists([file.digest])?))
            .collect()
    }

    /// If only the executable bit differs from a stored file, that one is copied.
    pub(crate) fn has_file(&self, file: &File) -> Result<bool, Error> {
        if self.has_exactly(file)? {
            return Ok(true);
        }
        let twin = File { executable: !file.executable, ..*file };
        if !self.has_exactly(&twin)? {
            return Ok(false);
        }
        match fs::File::open(path(&self.root, &twin)) {
            Ok(reader) => Ok(self.add_reader(reader, file.executable)? == *file),
            Err(_) => Ok(false),
        }
    }

    /// Where a stored file lies. It must never be written to.
    pub(crate) fn file_path(&self, file: &File) -> Result<PathBuf, Error> {
        if !self.has_file(file)? {
            return Err(Error::Missing(file.digest));
        }
        let path = path(&self.root, file);
        match fs::metadata(&path) {
            Ok(metadata) if metadata.len() == file.size => Ok(path),
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error).at("read", &path),
            _ => Err(self.forget_file(file)),
        }
    }

    pub(crate) fn open_file(&self, file: &File) -> Result<fs::File, Error> {
        let path = self.file_path(file)?;
        fs::File::open(&path).at("open", &path)
    }

    pub(crate) fn read_file(&self, file: &File) -> Result<Vec<u8>, Error> {
        let path = self.file_path(file)?;
        fs::read(&path).at("read", &path)
    }

    /// Someone removed or cut a file that the index lists. Forgetting it lets it be made again.
    fn forget_file(&self, file: &File) -> Error {
        let row = (file.digest, file.executable);
        self.committer.change(move |index| {
            index.execute("DELETE FROM files WHERE digest = ? AND executable = ?", row).map(drop)
        });
        let flushed = self.flush();
        locked(&self.files).remove(file);
        self.drop_marks();
        flushed.err().unwrap_or(Error::Missing(file.digest))
    }

    pub(super) fn has_exactly(&self, file: &File) -> Result<bool, Error> {
        if locked(&self.files).contains(file) {
            return Ok(true);
        }
        self.session.pin([file.digest])?;
        let listed = locked(&self.index)
            .prepare_cached("SELECT 1 FROM files WHERE digest = ? AND executable = ? AND size = ?")?
            .exists((file.digest, file.executable, file.size as i64))?;
        // A look at the size is cheap, and lets a lost or cut file be replaced by any later copy.
        let whole = |metadata: fs::Metadata| metadata.len() == file.size;
        let held = listed && fs::metadata(path(&self.root, file)).is_ok_and(whole);
        if held {
            locked(&self.files).insert(*file);
        }
        Ok(held)
    }

    /// Moves `name` in `folder`, which `handle` has open and nothing else can reach, into its place.
    /// False if it stays where it is, because the same file is there already.
    pub(super) fn adopt(
        &self,
        handle: &fs::File,
        folder: BorrowedFd,
        name: &Path,
        file: &File,
    ) -> Result<bool, Error> {
        let target = path(&self.root, file);
        self.settle(handle, file).at("store", &target)?;
        // A rival's copy may be durable already, and ours is not yet: leave it if it is right.
        let place =
            || rustix::fs::renameat_with(folder, name, CWD, &target, RenameFlags::NOREPLACE);
        let mut placed = place();
        if placed == Err(Errno::NOENT) {
            let parent = target.parent().unwrap_or(&self.root);
            fs::create_dir_all(parent).at("create", parent)?;
            placed = place();
        }
        let was_moved = match placed {
            // Some network file systems lack NOREPLACE, and say so with EINVAL.
            Err(Errno::EXIST | Errno::INVAL) if is_intact(&target, file) => Ok(false),
            // The one that is there may be finished, and committed, before ours replaces it.
            Err(Errno::EXIST | Errno::INVAL) => rustix::fs::fsync(handle)
                .and_then(|()| rustix::fs::renameat(folder, name, CWD, &target))
                .map(|()| true),
            other => other.map(|()| true),
        }
        .at("store", &target)?;
        self.admit(file);
        Ok(was_moved)
    }

    /// Gives a file the owner, the time and the mode that a step must see.
    fn settle(&self, handle: &fs::File, file: &File) -> io::Result<()> {
        if let Some((user, group)) = self.owner {
            std::os::unix::fs::fchown(handle, Some(user), Some(group))?;
        }
        rustix::fs::futimens(handle, &FIXED_TIMES)?;
        handle.set_permissions(fs::Permissions::from_mode(mode(file)))
    }

    fn admit(&self, file: &File) {
        // In this order, so that no thread can queue a record for this file ahead of the file.
        self.committer.add_file(*file);
        locked(&self.files).insert(*file);
    }
}

pub(super) fn is_intact(path: &Path, file: &File) -> bool {
    let check = |handle: fs::File| {
        let right_mode = handle.metadata()?.permissions().mode() & 0o7777 == mode(file);
        Ok(right_mode && Digest::of_reader(handle)? == (file.digest, file.size))
    };
    fs::File::open(path).and_then(check).unwrap_or(false)
}
