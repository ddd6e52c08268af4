//! Working sets: what one build used of a shared cache, as the output of a record of its own.
//!
//! They are found through the index of a cell, which nobody signs. So the signed derivation says
//! whose working set it is, and an entry that is filed under another name counts for nothing.

use super::Caches;
use super::error::{Error, Result};
use super::found::Found;
use super::packing::WORKING_SET;
use super::remote::Remote;
use crate::model::derivation::{Builtin, Derivation};
use crate::model::digest::Digest;
use crate::model::tree::Node;
use crate::store::Hit;

/// Whose working sets follow one another.
#[derive(Clone)]
pub(crate) struct WorkingSetName {
    pub(crate) cell: String,
    /// The name of the folder.
    pub(crate) cache: String,
    /// Stands for the project, the system and the root.
    pub(crate) folder: Digest,
    /// `None` for `main`.
    pub(crate) series: Option<String>,
}

impl WorkingSetName {
    /// For people, and for the index.
    pub(crate) fn label(&self) -> String {
        let Self { cell, cache, folder, series } = self;
        let series = series.as_ref().map(|series| format!(" of {series}")).unwrap_or_default();
        format!("{cell} ({cache} {}{series})", folder.short())
    }

    pub(crate) fn derivation(&self, files: Digest) -> Derivation {
        let inputs = [("files".to_owned(), Node::Dir(files))].into();
        Derivation::Builtin(
            Builtin { inputs, ..Builtin::new(WORKING_SET, 1) }
                .with("cell", &*self.cell)
                .with("folder", self.folder.to_string())
                .with("series", self.series.clone()),
        )
    }
}

impl Caches<'_> {
    /// The newest trusted working set of the first cache that has one, with its time in seconds from
    /// 1970. Its record and listings enter the store, and no file does.
    pub(crate) fn working_set(&self, name: &WorkingSetName) -> Result<Option<(Hit, u64)>> {
        let label = name.label();
        let what = format!("the working set `{label}`");
        for remote in self.remotes.iter() {
            let keys = self.remotes.tolerate(remote, &what, self.indexed_keys(remote, &label))?;
            for key in keys.unwrap_or_default() {
                let found = self.remotes.tolerate(remote, &what, self.read_set(remote, name, key));
                if let Some(found) = found? {
                    return Ok(Some(found));
                }
            }
        }
        Ok(None)
    }

    fn read_set(
        &self,
        remote: &std::sync::Arc<Remote>,
        name: &WorkingSetName,
        key: Digest,
    ) -> Result<(Hit, u64)> {
        let found = Found::get(remote, key, &self.keys)?;
        let found = found.ok_or_else(|| Error::damaged("its record is gone"))?;
        if name.derivation(found.record.output).key() != key {
            return Err(Error::damaged("it is the working set of another build"));
        }
        // The next push can then point into its packs.
        self.noting_damage(&found, self.manifest(&found))?;
        let finished = found.record.finished;
        Ok((self.adopt(found)?, finished))
    }
}
