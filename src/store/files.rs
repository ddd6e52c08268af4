//! Files, each stored once under its digest, with the mode and the time that a step will see.

use std::fs;
use std::io::ErrorKind::{AlreadyExists, InvalidInput, NotFound};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use foldhash::HashSet;

use super::database::Database;
use super::marks::Marks;
use super::{At, Error, Result, paths};
use crate::model::digest::{Digest, Hashing};
use crate::model::tree::{FILE_TIME, File};
use crate::sync::locked;
use crate::sys::{self, FolderHandle};

pub(super) struct Files {
    db: Arc<Database>,
    pub(super) marks: Marks,
    /// What this process has added or found, and pinned.
    known: Mutex<HashSet<File>>,
}

/// A file on its way into the store. If it is dropped, nothing of it stays.
pub(crate) struct NewFile<'a> {
    files: &'a Files,
    path: tempfile::TempPath,
    writer: Hashing<fs::File>,
}

impl NewFile<'_> {
    /// The digest of what was written so far. Check it before `keep`.
    pub(crate) fn digest(&self) -> Digest {
        self.writer.digest()
    }

    pub(crate) fn len(&self) -> u64 {
        self.writer.len()
    }

    /// Adds `bytes`, and has the disk begin on them, so that the sync before the commit waits less.
    pub(crate) fn write_through(&mut self, bytes: &[u8]) -> io::Result<()> {
        let start = self.len();
        self.write_all(bytes)?;
        sys::start_writeback(self.writer.get_ref(), start..self.len());
        Ok(())
    }

    pub(crate) fn keep(self, executable: bool) -> Result<File> {
        let file = File { digest: self.digest(), size: self.len(), executable };
        if !self.files.has_exactly(&file)? {
            self.adopt(&file)?;
        }
        Ok(file)
    }

    fn adopt(mut self, file: &File) -> Result<()> {
        let (handle, folder) = (self.writer.into_inner(), FolderHandle::current());
        let was_moved = self.files.adopt(&handle, folder, &self.path, file)?;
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

impl Files {
    pub(super) fn new(db: &Arc<Database>) -> Self {
        Self { db: db.clone(), marks: Marks::new(db), known: Mutex::default() }
    }

    pub(super) fn new_file(&self) -> Result<NewFile<'_>> {
        let path = self.db.session.new_path()?;
        let writer = Hashing::new(fs::File::create_new(&path).at("create", &path)?);
        let path = tempfile::TempPath::try_from_path(&path).at("create", &path)?;
        Ok(NewFile { files: self, path, writer })
    }

    pub(super) fn add_bytes(&self, bytes: &[u8], executable: bool) -> Result<File> {
        let file = File { digest: Digest::of(bytes), size: bytes.len() as u64, executable };
        if !self.has_exactly(&file)? {
            self.write(bytes, &file)?;
        }
        Ok(file)
    }

    pub(super) fn add_missing(&self, file: &File, bytes: &[u8]) -> Result<bool> {
        let is_right = (Digest::of(bytes), bytes.len() as u64) == (file.digest, file.size);
        if is_right {
            self.db.session.pin([file.digest])?;
            self.write(bytes, file)?;
        }
        Ok(is_right)
    }

    /// Writes a file whose name is free directly in its place, since the kernel does only one rename
    /// between folders at a time. The file has no row yet and gets its mode last, so whoever finds it
    /// half written replaces it.
    fn write(&self, bytes: &[u8], file: &File) -> Result<()> {
        let target = self.place_of(file);
        let Ok(mut handle) = sys::create_private_file(&target) else {
            let mut new = self.new_file()?;
            new.writer.write_all(bytes).at("write", &new.path)?;
            return new.adopt(file);
        };
        handle.write_all(bytes).at("write", &target)?;
        normalize(&handle, file).at("store", &target)?;
        self.admit(file);
        Ok(())
    }

    pub(super) fn add_reader(&self, mut reader: impl Read, executable: bool) -> Result<File> {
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

    pub(super) fn missing(&self, files: &[File]) -> Result<Vec<File>> {
        self.db.session.pin(files.iter().map(|file| file.digest))?;
        let mut missing = Vec::new();
        for (file, may_be_here) in files.iter().zip(self.may_have(files)?) {
            if !(may_be_here && self.has(file)?) {
                missing.push(*file);
            }
        }
        Ok(missing)
    }

    /// Whether each file's bytes are known at all, from one view of the index.
    fn may_have(&self, files: &[File]) -> Result<Vec<bool>> {
        let known = locked(&self.known);
        let is_known = |file: &File| {
            [false, true].iter().any(|&executable| known.contains(&File { executable, ..*file }))
        };
        let known_ones: Vec<bool> = files.iter().map(is_known).collect();
        drop(known);
        if known_ones.iter().all(|known| *known) {
            return Ok(known_ones);
        }
        let index = locked(&self.db.index);
        let view = index.unchecked_transaction()?;
        let mut query = view.prepare_cached("SELECT 1 FROM files WHERE digest = ?")?;
        files
            .iter()
            .zip(known_ones)
            .map(|(file, known)| Ok(known || query.exists([file.digest])?))
            .collect()
    }

    /// If only the executable bit differs from a stored file, that one is copied.
    pub(super) fn has(&self, file: &File) -> Result<bool> {
        if self.has_exactly(file)? {
            return Ok(true);
        }
        let twin = File { executable: !file.executable, ..*file };
        if !self.has_exactly(&twin)? {
            return Ok(false);
        }
        match fs::File::open(self.place_of(&twin)) {
            Ok(reader) => Ok(self.add_reader(reader, file.executable)? == *file),
            Err(_) => Ok(false),
        }
    }

    pub(super) fn path(&self, file: &File) -> Result<PathBuf> {
        if !self.has(file)? {
            return Err(Error::Missing(file.digest));
        }
        let path = self.place_of(file);
        match fs::metadata(&path) {
            Ok(metadata) if metadata.len() == file.size => Ok(path),
            Err(error) if error.kind() != NotFound => Err(error).at("read", &path),
            _ => Err(self.forget(file)),
        }
    }

    /// Where the file lies, if the store has it.
    pub(super) fn place_of(&self, file: &File) -> PathBuf {
        paths::file(&self.db.root, file)
    }

    /// Someone removed or cut a file that the index lists. Forgetting it lets it be made again.
    fn forget(&self, file: &File) -> Error {
        let row = (file.digest, file.executable);
        self.db.committer.change(move |index| {
            index.execute("DELETE FROM files WHERE digest = ? AND executable = ?", row).map(drop)
        });
        let flushed = self.db.committer.flush();
        locked(&self.known).remove(file);
        self.marks.clear();
        flushed.err().unwrap_or(Error::Missing(file.digest))
    }

    pub(super) fn has_exactly(&self, file: &File) -> Result<bool> {
        if locked(&self.known).contains(file) {
            return Ok(true);
        }
        self.db.session.pin([file.digest])?;
        let listed = locked(&self.db.index)
            .prepare_cached("SELECT 1 FROM files WHERE digest = ? AND executable = ? AND size = ?")?
            .exists((file.digest, file.executable, file.size as i64))?;
        // A look at the size is cheap, and lets a lost or cut file be replaced by any later copy.
        let whole = |metadata: fs::Metadata| metadata.len() == file.size;
        let held = listed && fs::metadata(self.place_of(file)).is_ok_and(whole);
        if held {
            locked(&self.known).insert(*file);
        }
        Ok(held)
    }

    /// Moves `name` in `folder`, which `handle` has open and nothing else can reach, into its place.
    /// Returns false if it stays where it is, because the same file is there already.
    pub(super) fn adopt(
        &self,
        handle: &fs::File,
        folder: &FolderHandle,
        name: &Path,
        file: &File,
    ) -> Result<bool> {
        let target = self.place_of(file);
        normalize(handle, file).at("store", &target)?;
        // A rival's copy may be durable already, and ours is not yet: leave it if it is right.
        let mut placed = folder.rename_new(name, &target);
        if placed.as_ref().is_err_and(|error| error.kind() == NotFound) {
            let parent = target.parent().unwrap_or(&self.db.root);
            fs::create_dir_all(parent).at("create", parent)?;
            placed = folder.rename_new(name, &target);
        }
        let is_taken =
            matches!(&placed, Err(error) if matches!(error.kind(), AlreadyExists | InvalidInput));
        let was_moved = if !is_taken {
            placed.map(|()| true)
        } else if is_intact(&target, file) {
            Ok(false)
        } else {
            // The one that is there may be finished, and committed, before ours replaces it.
            folder.sync_file(name).and_then(|()| folder.rename(name, &target)).map(|()| true)
        }
        .at("store", &target)?;
        self.admit(file);
        Ok(was_moved)
    }

    fn admit(&self, file: &File) {
        // In this order, so that no thread can queue a record for this file ahead of the file.
        self.db.committer.add_file(*file);
        locked(&self.known).insert(*file);
    }
}

/// Gives a file the owner, the time and the mode that a step must see.
fn normalize(handle: &fs::File, file: &File) -> io::Result<()> {
    let time = SystemTime::UNIX_EPOCH + Duration::from_secs(FILE_TIME as u64);
    sys::normalize_stored(handle, time, file.executable)
}

pub(super) fn is_intact(path: &Path, file: &File) -> bool {
    let check = |handle: fs::File| {
        let right_mode = sys::has_mode(&handle, file.executable)?;
        io::Result::Ok(right_mode && Digest::of_reader(handle)? == (file.digest, file.size))
    };
    fs::File::open(path).and_then(check).unwrap_or(false)
}
