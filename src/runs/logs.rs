//! Finds the logs of cells: in the store, in a cache, or where a running step writes them.

use std::collections::BTreeMap;
use std::time::SystemTime;

use serde::Serialize;

use crate::history::{Time, timestamp};
use crate::model::digest::Digest;
use crate::model::event::Status;
use crate::model::fault::{Fault, Result};
use crate::model::tree::{File, Node};
use crate::plan::Work;
use crate::schedule::{Context, Run};
use crate::store::{LogName, Store, UnfinishedLog, stored_logs};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum LogState {
    Ended,
    Running,
    /// It was stopped, or its frit was killed.
    Interrupted,
}

/// The log of one run of a script, or of one of its shards.
#[derive(Serialize)]
pub(crate) struct Log {
    pub(crate) step: String,
    pub(crate) key: Digest,
    pub(crate) state: LogState,
    /// Known once it has ended.
    pub(crate) host: Option<String>,
    /// For one that has not ended, when it last grew. It sorts as times do.
    pub(crate) finished: String,
    pub(crate) seconds: f64,
    pub(crate) failure: Option<String>,
    /// False if the step has changed since.
    pub(crate) current: bool,
    #[serde(skip)]
    pub(crate) tries: Tries,
    /// The texts of the tries, once a caller has read them.
    pub(crate) logs: Vec<String>,
}

pub(crate) enum Tries {
    Stored(Vec<File>),
    /// The one try that has not ended. It is open, since it may move at any moment.
    Open(std::fs::File),
}

impl Tries {
    /// In order.
    pub(crate) fn open(&self, store: &Store) -> Result<Vec<std::fs::File>> {
        match self {
            Self::Stored(files) => files.iter().map(|file| Ok(store.open_file(file)?)).collect(),
            Self::Open(file) => Ok(vec![file.try_clone()?]),
        }
    }
}

/// A selected cell, and the logs that it has now.
pub(crate) struct CellLogs {
    label: String,
    id: Digest,
    /// The label and the present key of each of its jobs, if its inputs are known.
    jobs: Vec<(String, Digest)>,
    /// How many logs a run of it here would write.
    pub(crate) expected: usize,
    pub(crate) logs: Vec<Log>,
}

impl CellLogs {
    /// The label of the job of this cell that such a log belongs to. Of equal cells only one runs.
    pub(crate) fn job_of(&self, name: &LogName) -> Option<String> {
        let equal = || self.jobs.iter().find(|(_, key)| *key == name.key).map(|(it, _)| it.clone());
        (name.cell == self.id).then(|| format!("{}{}", self.label, name.suffix)).or_else(equal)
    }

    pub(crate) fn has_job(&self, label: &str) -> bool {
        label.strip_prefix(&self.label).is_some_and(|it| it.is_empty() || it.starts_with(" ("))
    }

    pub(crate) fn has_key(&self, key: Digest) -> bool {
        self.jobs.iter().any(|(_, own)| *own == key)
    }

    /// Adds a log that has not ended, unless there is a better one of that job. `is_keyed` says
    /// that the cell's present key is known.
    fn add_unfinished(&mut self, log: &UnfinishedLog, is_keyed: bool) {
        let Some(step) = self.job_of(&log.name) else { return };
        let Some(new) = unfinished(step, log, !is_keyed || self.has_key(log.name.key)) else {
            return;
        };
        let rank = |it: &Log| {
            let is_known = it.current && is_keyed;
            (is_known, it.state == LogState::Running, it.finished.clone())
        };
        let rivals = |old: &Log| old.step == new.step;
        if self.logs.iter().any(|old| rivals(old) && rank(old) >= rank(&new)) {
            return;
        }
        // The log of a pass that still counts stays, before that of the run after it.
        let still_counts = |old: &Log| {
            is_keyed && old.current && old.state == LogState::Ended && old.failure.is_none()
        };
        self.logs.retain(|old| !rivals(old) || still_counts(old));
        self.logs.push(new);
    }
}

/// The logs of the selected cells. A cell with none for its present key gets those of its last run here.
pub(crate) fn logs(cx: &Context, run: &Run) -> Result<Vec<CellLogs>> {
    let (last, unfinished) =
        (cx.store.last_results(&cx.project.dir)?, UnfinishedLog::all(cx.store)?);
    let mut cells = Vec::new();
    for one in &run.selected {
        let (node, result) = (&run.graph[one.node], run.cell(one.node));
        let derivations = result.iter().flat_map(|result| &result.derivations);
        let is_unplaced = result.is_some_and(|result| result.status == Status::Unplaced);
        let mut cell = CellLogs {
            id: LogName::cell(&cx.project.name, &node.label()),
            label: node.label(),
            jobs: derivations
                .map(|(label, derivation)| (label.clone(), derivation.key()))
                .collect(),
            expected: match &node.work {
                Work::Script(script) if !is_unplaced => script.spec.shards.max(1) as usize,
                _ => 0,
            },
            logs: Vec::new(),
        };
        for (label, key) in &cell.jobs {
            cell.logs.extend(log_of(cx, label, *key, true)?);
        }
        let is_keyed = result.is_some_and(|result| result.key.is_some());
        if cell.logs.is_empty() {
            for (label, last) in BTreeMap::from_iter(last.iter().filter(|it| cell.has_job(it.0))) {
                cell.logs.extend(log_of(cx, label, last.key, !is_keyed)?);
            }
        }
        unfinished.iter().for_each(|log| cell.add_unfinished(log, is_keyed));
        cells.push(cell);
    }
    Ok(cells)
}

/// Returns `None` if it has just ended.
fn unfinished(step: String, log: &UnfinishedLog, current: bool) -> Option<Log> {
    let file = std::fs::File::open(&log.path).ok()?;
    let metadata = file.metadata().ok()?;
    let grown = metadata.modified().ok()?;
    let end = if log.is_running { SystemTime::now() } else { grown };
    let lasted = metadata.created().ok().and_then(|began| end.duration_since(began).ok());
    Some(Log {
        step,
        key: log.name.key,
        state: if log.is_running { LogState::Running } else { LogState::Interrupted },
        host: None,
        finished: Time::from(grown).to_second(),
        seconds: lasted.unwrap_or_default().as_secs_f64(),
        failure: (!log.is_running).then(|| Fault::interrupted().message),
        current,
        tries: Tries::Open(file),
        logs: Vec::new(),
    })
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
        state: LogState::Ended,
        tries: Tries::Stored(stored_logs(cx.store, record.notes)?),
        host: Some(record.builder),
        finished: timestamp(record.finished),
        seconds: record.seconds,
        failure,
        current,
        logs: Vec::new(),
    }))
}
