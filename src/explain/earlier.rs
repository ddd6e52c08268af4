//! The earlier results of cells, in this store and in the caches.

use foldhash::HashMap;
use serde_json::Value;

use super::explanation::Location;
use super::fields;
use crate::model::digest::Digest;
use crate::model::fault::Result;
use crate::model::record::Record;
use crate::model::tree::{Node, TreePath};
use crate::schedule::Context;
use crate::store::LastResult;

/// One earlier result.
#[derive(Clone)]
pub(super) struct Past {
    pub(super) record: Record,
    /// The fields of its derivation.
    pub(super) fields: Value,
    pub(super) failure: Option<String>,
    pub(super) location: Location,
}

impl Past {
    fn new(record: Record, failure: Option<String>, location: Location) -> Self {
        Self { fields: fields::of(&record.derivation), record, failure, location }
    }
}

pub(super) struct EarlierResults<'a> {
    cx: &'a Context<'a>,
    only: Option<Location>,
    last: HashMap<String, LastResult>,
    read: HashMap<String, Vec<Past>>,
}

impl<'a> EarlierResults<'a> {
    pub(super) fn new(cx: &'a Context<'a>, only: Option<Location>) -> Result<Self> {
        let last = match only {
            Some(Location::Cache) => HashMap::default(),
            _ => cx.store.last_results(&cx.project.dir)?,
        };
        Ok(Self { cx, only, last, read: HashMap::default() })
    }

    /// Newest first. Those in the store are ordered by when the task had them, not by their age.
    pub(super) fn of(&mut self, task: &str) -> Result<Vec<Past>> {
        if let Some(known) = self.read.get(task) {
            return Ok(known.clone());
        }
        let mut all = Vec::new();
        if let Some(last) = self.last_of(task) {
            for key in [last.key].into_iter().chain(last.previous) {
                all.extend(self.stored(key)?);
            }
        }
        if self.only != Some(Location::Store) {
            for record in self.cx.caches.recent(task)? {
                if all.iter().all(|past| past.record.key != record.key) {
                    let newer =
                        all.iter().rposition(|past| past.record.finished >= record.finished);
                    all.insert(
                        newer.map_or(0, |at| at + 1),
                        Past::new(record, None, Location::Cache),
                    );
                }
            }
        }
        self.read.insert(task.to_owned(), all.clone());
        Ok(all)
    }

    /// A test that is now cut into another number of shards has had other names for its tasks.
    fn last_of(&self, task: &str) -> Option<LastResult> {
        let cell = task.split_once(" (shard ").map_or(task, |(cell, _)| cell);
        let first_shard = format!("{cell} (shard 1 of ");
        let renamed = || {
            let shards = self.last.iter().filter(|(label, _)| label.starts_with(&first_shard));
            shards.min_by_key(|(label, _)| *label).map(|(_, last)| last)
        };
        self.last.get(task).or_else(|| self.last.get(cell)).or_else(renamed).copied()
    }

    fn stored(&self, key: Digest) -> Result<Option<Past>> {
        let Context { store, keys, .. } = self.cx;
        if let Some(failure) = store.failure(key)? {
            return Ok(Some(Past::new(failure.record, Some(failure.reason), Location::Store)));
        }
        let Some(hit) = store.find_to_read(key, &|signer| keys.trusts(signer))? else {
            return Ok(None);
        };
        Ok(Some(Past::new(store.record(&hit)?.0, None, Location::Store)))
    }

    /// The earlier result of `cell` that had `part` at `path`.
    pub(super) fn maker(
        &mut self,
        cell: &str,
        path: &TreePath,
        part: &Node,
    ) -> Result<Option<Past>> {
        for past in self.of(cell)? {
            if past.failure.is_none() && self.part(&past, path)?.as_ref() == Some(part) {
                return Ok(Some(past));
            }
        }
        // The cell may have been built several times since, or under another name.
        if let Node::Dir(output) = part {
            for key in self.cx.store.keys_with_output(*output)? {
                if let Some(past) = self.stored(key)?.filter(|_| path.is_empty()) {
                    return Ok(Some(past));
                }
            }
        }
        Ok(None)
    }

    /// What a result had at `path`, if its listings can be had.
    pub(super) fn part(&self, past: &Past, path: &TreePath) -> Result<Option<Node>> {
        if !path.is_empty() {
            self.fetch_listings(past)?;
        }
        Ok(self.cx.store.node_at(past.record.output, path).ok())
    }

    pub(super) fn fetch_listings(&self, past: &Past) -> Result {
        if past.location == Location::Cache && self.cx.store.dir(past.record.output)?.is_none() {
            self.cx.caches.lookup(past.record.key)?;
        }
        Ok(())
    }

    /// Says where no result was found. `is_open` means that the cell has no result now.
    pub(super) fn nothing_found(&self, is_open: bool) -> String {
        let result = if is_open { "no earlier result" } else { "no other result" };
        let places = match self.only {
            Some(Location::Cache) => "in a cache",
            None if !self.cx.caches.is_empty() => "in this store or in a cache",
            _ => "in this store",
        };
        format!("it has {result} {places} to compare with")
    }
}
