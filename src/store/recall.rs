//! Reads ahead what a run is likely to ask of the index, while the recipes are being read.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::records::{COLUMNS, Stored};
use super::{Error, LastResult, Store, index};
use crate::model::digest::Digest;

/// Later in a long run, another process has had time to withdraw or replace a record.
pub(super) const LIFE: Duration = Duration::from_secs(5);

pub(crate) struct Recall(JoinHandle<Result<Recalled, Error>>);

pub(crate) struct Recalled {
    /// As from `Store::last_results`.
    pub(crate) last: HashMap<String, LastResult>,
    pub(crate) records: Likely,
}

/// The records of the keys that a project's cells had last. A key with several is left out, so that
/// this is either all that the index had for a key, or nothing.
#[derive(Default)]
pub(crate) struct Likely {
    by_key: HashMap<Digest, Stored>,
    pub(super) read: Option<Instant>,
}

impl Likely {
    pub(super) fn take(&mut self, key: Digest) -> Option<Stored> {
        self.by_key.remove(&key)
    }

    pub(super) fn expire(&mut self) {
        if self.read.is_some_and(|read| read.elapsed() > LIFE) {
            *self = Self::default();
        }
    }
}

impl Store {
    /// For the project in `folder`. It may miss what is committed from now on.
    pub(crate) fn recall(&self, folder: &Path) -> Recall {
        let (root, folder) = (self.root.clone(), folder.to_owned());
        Recall(std::thread::spawn(move || read(&root, &folder)))
    }
}

impl Recall {
    pub(crate) fn wait(self) -> Result<Recalled, Error> {
        self.0.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

fn read(root: &Path, folder: &Path) -> Result<Recalled, Error> {
    let (began, index) = (Instant::now(), index::open(root)?);
    let last = super::cells::read(&index, folder)?;
    let mut query = index.prepare(&format!(
        "SELECT {COLUMNS}, key FROM records INDEXED BY hits
         WHERE key IN (SELECT key FROM cells WHERE project = ?)"
    ))?;
    let mut rows = query.query([folder.as_os_str().as_bytes()])?;
    let mut by_key = HashMap::with_capacity_and_hasher(last.len(), Default::default());
    let mut several = Vec::new();
    while let Some(row) = rows.next()? {
        let key = row.get(7)?;
        several.extend(by_key.insert(key, Stored::read(key, row)?).map(|_| key));
    }
    for key in several {
        by_key.remove(&key);
    }
    Ok(Recalled { last, records: Likely { by_key, read: Some(began) } })
}
