//! The logs of steps, above all those that are in no record: of running steps, and of stopped ones.
//!
//! A log is written in its process's folder, under a name that says whose it is. That costs a step
//! nothing, the process's own lock tells whether it still runs, and it outlives a kill.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::gc::DISPOSABLE;
use super::{At, Result, Store, paths, session};
use crate::model::digest::{Digest, Hashing};
use crate::model::fault::Fault;
use crate::model::id;
use crate::model::record::LOG;
use crate::model::tree::{File, Node};
use crate::sys::{self, FolderHandle};

/// Small enough to stay in the processor's cache while it is hashed and shown.
const PIECE: usize = 128 << 10;
/// After this many bytes the disk is asked to write them, so that the last sync has little to do.
const WRITE_BEHIND: u64 = 16 << 20;
/// What fits in a file's name beside two digests and a number.
const SUFFIX_BYTES: usize = 96;

/// Whose log it is.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct LogName {
    /// Stands for the project's name and the cell.
    pub(crate) cell: Digest,
    pub(crate) key: Digest,
    /// What a job's label has after the cell's, such as ` (shard 1 of 4)`.
    pub(crate) suffix: String,
}

impl LogName {
    pub(crate) fn new(project: &str, label: &str, key: Digest) -> Self {
        let (cell, suffix) = label.split_at(label.find(" (").unwrap_or(label.len()));
        let suffix = suffix[..suffix.floor_char_boundary(SUFFIX_BYTES)].replace('/', "_");
        Self { cell: Self::cell(project, cell), key, suffix }
    }

    pub(crate) fn cell(project: &str, label: &str) -> Digest {
        Digest::of(format!("({}, {})", id::quoted(project), id::quoted(label)).as_bytes())
    }

    fn of(path: &Path) -> Option<Self> {
        let mut parts = path.file_name()?.to_str()?.splitn(5, '.').skip(1);
        parts.next().filter(|kind| *kind == "log1")?;
        let (cell, key) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
        Some(Self { cell, key, suffix: parts.next()?.to_owned() })
    }
}

/// A log that is being written. If it is dropped, it is kept as its step's interrupted log.
pub(crate) struct NewLog<'a> {
    store: &'a Store,
    name: LogName,
    path: PathBuf,
    writer: fs::File,
    /// Opened once there is something to read.
    reader: Option<fs::File>,
    /// All that was read, so that storing a long log need not read it again.
    hashed: Hashing<io::Sink>,
    written_behind: u64,
    piece: Vec<u8>,
    is_closed: bool,
}

impl<'a> NewLog<'a> {
    pub(crate) fn create(store: &'a Store, name: LogName) -> Result<Self> {
        let mut path = store.db.session.new_path()?;
        path.as_mut_os_string().push(format!(".log1.{}.{}.{}", name.cell, name.key, name.suffix));
        let writer = fs::File::options().create_new(true).append(true).open(&path);
        let (writer, hashed) = (writer.at("create", &path)?, Hashing::new(io::sink()));
        let (reader, written_behind, piece, is_closed) = Default::default();
        Ok(Self { store, name, path, writer, reader, hashed, written_behind, piece, is_closed })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// It only appends.
    pub(crate) fn writer(&self) -> &fs::File {
        &self.writer
    }

    /// The next of the bytes that have been written. It is empty if there are none for now.
    pub(crate) fn read(&mut self) -> Result<&[u8]> {
        let length = self.read_piece().at("read", &self.path)?;
        Ok(&self.piece[..length])
    }

    fn read_piece(&mut self) -> io::Result<usize> {
        let unread = self.writer.metadata()?.len().saturating_sub(self.hashed.len());
        if unread == 0 {
            return Ok(0);
        }
        let reader = match &mut self.reader {
            Some(reader) => reader,
            None => self.reader.insert(fs::File::open(&self.path)?),
        };
        let length = unread.min(PIECE as u64) as usize;
        self.piece.resize(self.piece.len().max(length), 0);
        reader.read_exact(&mut self.piece[..length])?;
        self.hashed.write_all(&self.piece[..length])?;
        if self.hashed.len() - self.written_behind >= WRITE_BEHIND {
            sys::start_writeback(reader, self.written_behind..self.hashed.len());
            self.written_behind = self.hashed.len();
        }
        Ok(length)
    }

    /// Moves it into the store. Nothing may write to it any more.
    pub(crate) fn store(mut self) -> Result<Node> {
        while !self.read()?.is_empty() {}
        let file =
            File { digest: self.hashed.digest(), size: self.hashed.len(), executable: false };
        let (files, here) = (self.store.files(), FolderHandle::current());
        self.is_closed =
            !files.has_exactly(&file)? && files.adopt(&self.writer, here, &self.path, &file)?;
        self.discard();
        Ok(Node::File(file))
    }

    pub(crate) fn discard(mut self) {
        if !std::mem::replace(&mut self.is_closed, true) {
            // If this fails, it goes with the process's folder.
            let _ = fs::remove_file(&self.path);
        }
    }

    /// Puts it in the place of the last interrupted log of the same job.
    fn keep(&self) -> Result<()> {
        let folder = self.store.state_dir(&kept_kind(), self.name.cell)?;
        for old in paths::entries(folder.path())? {
            if LogName::of(&old).is_none_or(|old| old.suffix == self.name.suffix) {
                fs::remove_file(&old).at("remove", &old)?;
            }
        }
        self.writer.set_modified(SystemTime::now()).at("touch", &self.path)?;
        let place = folder.path().join(self.path.file_name().unwrap_or_default());
        fs::rename(&self.path, place).at("keep", &self.path)
    }
}

impl Drop for NewLog<'_> {
    fn drop(&mut self) {
        if self.is_closed {
            return;
        }
        // The step's own fault is reported, and a disk that refuses this is likely its cause.
        let is_empty = self.writer.metadata().is_ok_and(|metadata| metadata.len() == 0);
        if is_empty || self.keep().is_err() {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// The kind of state folder that holds a cell's interrupted logs.
fn kept_kind() -> String {
    format!("{DISPOSABLE}-log")
}

/// The log of a step that has not come to its end, in any process on this store.
pub(crate) struct UnfinishedLog {
    pub(crate) name: LogName,
    /// A running log leaves this path when its try ends.
    pub(crate) path: PathBuf,
    pub(crate) is_running: bool,
}

impl UnfinishedLog {
    pub(crate) fn running(store: &Store) -> Result<Vec<Self>> {
        Ok(Self::of_processes(store)?.into_iter().filter(|log| log.is_running).collect())
    }

    /// Also those that were interrupted, or whose frit was killed.
    pub(crate) fn all(store: &Store) -> Result<Vec<Self>> {
        let (mut all, kind) = (Self::of_processes(store)?, kept_kind());
        for area in paths::entries(&store.db.root.join("areas"))? {
            if area.file_name().is_some_and(|it| sys::bytes_of(it).starts_with(kind.as_bytes())) {
                all.extend(Self::in_folder(&area.join("data"), false)?);
            }
        }
        Ok(all)
    }

    fn of_processes(store: &Store) -> Result<Vec<Self>> {
        let folders = paths::entries(&store.db.root.join("tmp"))?;
        let folders = folders.iter().filter(|folder| folder.is_dir());
        let each = folders.map(|folder| Self::in_folder(folder, session::is_alive(folder)));
        Ok(each.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }

    fn in_folder(folder: &Path, is_running: bool) -> Result<Vec<Self>> {
        let log = |path: PathBuf| Some(Self { name: LogName::of(&path)?, path, is_running });
        Ok(paths::entries(folder)?.into_iter().filter_map(log).collect())
    }
}

/// The last `most` bytes of a stored log.
pub(crate) fn log_end(store: &Store, log: &File, most: u64) -> Result<String, Fault> {
    let (mut file, mut bytes) = (store.open_file(log)?, Vec::new());
    file.seek(io::SeekFrom::Start(log.size.saturating_sub(most)))?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// The log of each try in a record's notes, in order.
pub(crate) fn stored_logs(store: &Store, notes: Digest) -> Result<Vec<File>> {
    let dir = store.dir(notes)?.unwrap_or_default();
    let numbered = dir.0.iter().filter_map(|(name, node)| {
        let Node::File(file) = node else { return None };
        match name.to_string().strip_prefix(LOG)? {
            "" => Some((u32::MAX, *file)),
            suffix => Some((suffix.strip_prefix('.')?.parse().ok()?, *file)),
        }
    });
    Ok(numbered.collect::<BTreeMap<_, _>>().into_values().collect())
}
