//! The last result of each cell of each project: the roots for `gc`, and the durations for the
//! scheduler. It never decides a hit.

use std::path::Path;

use foldhash::HashMap;

use super::{Result, Store};
use crate::model::digest::Digest;
use crate::sync::locked;
use crate::sys;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct LastResult {
    pub(crate) key: Digest,
    /// The key that the cell had before this one.
    pub(crate) previous: Option<Digest>,
    /// Of the last success.
    pub(crate) output: Option<Digest>,
    pub(crate) seconds: f64,
}

impl Store {
    /// By the cell's reference, for the project in `folder`.
    pub(crate) fn last_results(&self, folder: &Path) -> Result<HashMap<String, LastResult>> {
        let index = locked(&self.db.index);
        let mut query = index.prepare_cached(
            "SELECT label, key, previous, output, seconds FROM cells WHERE project = ?",
        )?;
        let rows = query.query_map([sys::bytes_of(folder)], |row| {
            let (key, previous, output) = (row.get(1)?, row.get(2)?, row.get(3)?);
            Ok((row.get(0)?, LastResult { key, previous, output, seconds: row.get(4)? }))
        })?;
        // Through a list, so that the table is made at its full size.
        Ok(rows.collect::<Result<Vec<_>, _>>()?.into_iter().collect())
    }

    pub(crate) fn set_last_result(&self, folder: &Path, label: &str, last: LastResult) {
        let project = sys::bytes_of(folder).to_vec();
        let row = (project, label.to_owned(), last.key, last.previous, last.output, last.seconds);
        self.db.committer.change(move |index| {
            let sql = "INSERT OR REPLACE INTO cells VALUES (?, ?, ?, ?, ?, ?)";
            index.prepare_cached(sql)?.execute(row).map(drop)
        });
    }
}
