//! Finds the logs of cells, in the store or in a cache.

use std::collections::BTreeMap;
use std::io::{Read, Seek, SeekFrom};

use serde::Serialize;

use crate::history::timestamp;
use crate::model::digest::Digest;
use crate::model::fault::{Fault, Result};
use crate::model::record::LOG;
use crate::model::tree::{File, Node};
use crate::schedule::{CellResult, Context, Run};
use crate::store::{Hit, Store};

const BYTES_OF_A_FAILURE: u64 = 32 * 1024;

/// The log of one run of a script, or of one of its shards.
#[derive(Serialize)]
pub(crate) struct Log {
    pub(crate) step: String,
    pub(crate) key: Digest,
    pub(crate) host: String,
    pub(crate) finished: String,
    pub(crate) seconds: f64,
    pub(crate) failure: Option<String>,
    /// False if the step has changed since.
    pub(crate) current: bool,
    /// The log of each try, in order.
    #[serde(skip)]
    pub(crate) tries: Vec<File>,
    /// The texts of the tries, once a caller has read them.
    pub(crate) logs: Vec<String>,
}

/// The logs of the selected cells. A cell with none for its present key gets those of its last run here.
pub(crate) fn logs(cx: &Context, run: &Run) -> Result<Vec<Log>> {
    let (last, mut found) = (cx.store.last_results(&cx.project.dir)?, Vec::new());
    for one in &run.selected {
        let (label, result, before) =
            (run.graph[one.node].label(), run.cell(one.node), found.len());
        for (task, derivation) in result.iter().flat_map(|result| &result.derivations) {
            found.extend(log_of(cx, task, derivation.key(), true)?);
        }
        if found.len() > before {
            continue;
        }
        let is_part = |task: &str| {
            task.strip_prefix(&label).is_some_and(|rest| rest.is_empty() || rest.starts_with(" ("))
        };
        let has_changed = result.is_some_and(|result| result.key.is_some());
        for (task, last) in BTreeMap::from_iter(last.iter().filter(|(task, _)| is_part(task))) {
            found.extend(log_of(cx, task, last.key, !has_changed)?);
        }
    }
    Ok(found)
}

fn log_of(cx: &Context, label: &str, key: Digest, current: bool) -> Result<Option<Log>> {
    // A look-up may have fetched the record just now.
    cx.store.flush()?;
    let hit = cx.store.find_to_read(key, &|signer| cx.keys.trusts(signer))?;
    let (record, failure) = match (cx.store.failure(key)?, hit) {
        (Some(failure), _) => (failure.record, Some(failure.reason)),
        (None, Some(hit)) => {
            let notes = Node::Dir(hit.notes);
            if !cx.store.holds(&notes)? && !cx.caches.fetch(&hit, &notes, label)? {
                let text = format!("the log of `{label}` is no longer in its cache");
                return Err(Fault::machine(text));
            }
            (cx.store.record(&hit)?.0, None)
        }
        (None, None) => return Ok(None),
    };
    Ok(Some(Log {
        step: label.to_owned(),
        key,
        tries: tries(cx.store, record.notes)?,
        host: record.builder,
        finished: timestamp(record.finished),
        seconds: record.seconds,
        failure,
        current,
        logs: Vec::new(),
    }))
}

fn tries(store: &Store, notes: Digest) -> Result<Vec<File>> {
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

/// The last lines of the log of the shard that failed. Returns `None` if the store lacks it.
pub(super) fn end_of_log(store: &Store, result: &CellResult) -> Option<String> {
    let failed = |hit: &&Hit| store.failure(hit.key).is_ok_and(|failure| failure.is_some());
    let hit = result.hits.iter().find(failed).or(result.hits.first())?;
    let file = tries(store, hit.notes).ok()?.pop()?;
    let (mut log, mut bytes) = (store.open_file(&file).ok()?, Vec::new());
    log.seek(SeekFrom::Start(file.size.saturating_sub(BYTES_OF_A_FAILURE))).ok()?;
    log.read_to_end(&mut bytes).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    // A line that was drawn over, as progress meters do, shows as it ended.
    let lines: Vec<&str> = text.lines().filter_map(|line| line.rsplit('\r').next()).collect();
    Some(lines.join("\n"))
}
