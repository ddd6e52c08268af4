//! One process's part of the store: its temporary files, and the pins that keep `gc` away.
//!
//! A pin is written under a shared lock that `gc` takes exclusively. So if a thing is pinned and
//! then found, it stays: a `gc` either ended before the pin, or will read it.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, OnceLock};

use foldhash::HashSet;

use super::{At, Result, paths};
use crate::model::digest::Digest;
use crate::sync::locked;
use crate::sys::{self, remove_tree};

const PINS: &str = "pins";

pub(super) struct Session {
    root: PathBuf,
    state: Mutex<State>,
    /// A copy of `Open::folder` that can be read while another thread writes a pin.
    folder: OnceLock<PathBuf>,
    names: AtomicU64,
}

#[derive(Default)]
struct State {
    /// Made on first use, so that reading the store, or collecting it, needs no free space.
    open: Option<Open>,
    pinned: HashSet<Digest>,
    unwritten: Vec<u8>,
}

struct Open {
    folder: PathBuf,
    /// Locked for as long as this process lives.
    pins: File,
    gc_lock: File,
}

impl Session {
    pub(super) fn new(root: &Path) -> Self {
        let (state, folder, names) = Default::default();
        Self { root: root.to_owned(), state, folder, names }
    }

    pub(super) fn pin(&self, digests: impl IntoIterator<Item = Digest>) -> Result<()> {
        let mut state = locked(&self.state);
        let State { open, pinned, unwritten } = &mut *state;
        for digest in digests.into_iter().filter(|digest| pinned.insert(*digest)) {
            unwritten.extend(digest.as_bytes());
        }
        if unwritten.is_empty() {
            return Ok(());
        }
        let open = self.opened(open)?;
        open.gc_lock.lock_shared().at("lock", &self.root)?;
        let written = open.pins.write_all(unwritten);
        sys::unlock(&open.gc_lock).at("unlock", &self.root)?;
        written.at("write in", &open.folder)?;
        unwritten.clear();
        Ok(())
    }

    /// Pins `digest` together with the next pin. A run with nothing to do thus writes nothing. If
    /// `gc` wins the race, the step is run again, as after any eviction.
    pub(super) fn pin_later(&self, digest: Digest) {
        locked(&self.state).unwritten.extend(digest.as_bytes());
    }

    /// The caller holds `gc`'s lock, which keeps the answer true.
    pub(super) fn is_pinned_by_others(&self, digest: Digest) -> Result<bool> {
        for folder in paths::entries(&self.root.join("tmp"))? {
            if self.folder.get() != Some(&folder)
                && pins_of(&folder)?.is_some_and(|pins| pins.contains(&digest))
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(super) fn has_others(&self) -> Result<bool> {
        let folders = paths::entries(&self.root.join("tmp"))?;
        Ok(folders.iter().any(|folder| self.folder.get() != Some(folder) && is_alive(folder)))
    }

    /// A path that nothing has yet, on the store's file system.
    pub(super) fn new_path(&self) -> Result<PathBuf> {
        let name = self.names.fetch_add(1, Ordering::Relaxed).to_string();
        match self.folder.get() {
            Some(folder) => Ok(folder.join(name)),
            None => Ok(self.opened(&mut locked(&self.state).open)?.folder.join(name)),
        }
    }

    fn opened<'a>(&self, open: &'a mut Option<Open>) -> Result<&'a mut Open> {
        if let Some(open) = open {
            return Ok(open);
        }
        let gc_lock = paths::gc_lock(&self.root)?;
        // Until its pins are locked, a new folder would look abandoned.
        gc_lock.lock_shared().at("lock", &self.root)?;
        paths::create_reserve(&self.root);
        let all = self.root.join("tmp");
        fs::create_dir_all(&all).at("create", &all)?;
        let folder =
            tempfile::Builder::new().prefix("").tempdir_in(&all).at("write in", &all)?.keep();
        let pins = File::create(folder.join(PINS)).at("write in", &folder)?;
        sys::claim(&pins).at("lock", &folder)?;
        sys::unlock(&gc_lock).at("unlock", &self.root)?;
        self.folder.get_or_init(|| folder.clone());
        Ok(open.insert(Open { folder, pins, gc_lock }))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if let Some(Open { folder, pins, .. }) = locked(&self.state).open.take() {
            // Windows may not remove the folder of an open file. What is left over, `gc` removes.
            drop(pins);
            let _ = remove_tree(&folder);
        }
    }
}

/// Whether the process that owns `folder` still runs.
pub(super) fn is_alive(folder: &Path) -> bool {
    File::open(folder.join(PINS)).is_ok_and(|pins| sys::is_claimed(&pins))
}

/// The pins of the process that owns `folder`, or `None` if it has ended.
pub(super) fn pins_of(folder: &Path) -> Result<Option<Vec<Digest>>> {
    let path = folder.join(PINS);
    let mut file = match File::open(&path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
        opened => opened.at("open", &path)?,
    };
    if !sys::is_claimed(&file) {
        return Ok(None);
    }
    let mut bytes = Vec::new();
    std::io::Read::read_to_end(&mut file, &mut bytes).at("read", &path)?;
    Ok(Some(bytes.as_chunks().0.iter().copied().map(Digest::from_bytes).collect()))
}
