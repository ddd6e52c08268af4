//! `frit log`.

use std::io::{Read, Seek, SeekFrom};

use serde::Serialize;

use super::options::Common;
use super::session::{self, Session};
use super::{Result, output};
use crate::history::Time;
use crate::model::digest::Digest;
use crate::model::fault::Fault;
use crate::model::record::{LOG, Record};
use crate::model::tree::{File, Node};
use crate::report::duration;
use crate::results::printable;
use crate::schedule::{Context, Settled};
use crate::store::{Hit, LastResult, Store};

const BYTES_OF_A_FAILURE: u64 = 32 * 1024;

#[derive(clap::Args)]
pub(super) struct Args {
    /// NAME[:axis=value,...]
    #[arg(value_name = "REFERENCE", required = true)]
    references: Vec<String>,
}

/// One run of a script, or of one of its shards.
#[derive(Serialize)]
struct Logged {
    step: String,
    key: Digest,
    host: String,
    finished: String,
    seconds: f64,
    failure: Option<String>,
    /// False if the step has changed since.
    current: bool,
    /// One for each try, the last one last.
    #[serde(skip)]
    tries: Vec<File>,
    logs: Vec<String>,
}

pub(super) fn run(common: &Common, args: &Args) -> Result {
    let session = Session::open(common)?;
    let mut found = session.look(&session::targets(&args.references, &[])?, |cx, run| {
        let last = cx.store.last_results(&cx.project.dir)?;
        let mut found = Vec::new();
        for one in &run.selected {
            found.extend(logs_of(cx, &run.graph[one.node].label(), run.cell(one.node), &last)?);
        }
        let of_cell = run.settled().find_map(|(_, _, settled)| settled.fault.clone());
        match of_cell.or(run.faults.first().cloned()) {
            Some(fault) if found.is_empty() => Err(fault.into()),
            _ => Ok(found),
        }
    })?;
    if found.is_empty() {
        let fault = Fault::step(format!(
            "`{}` has no log: it has not run here, and no cache has it",
            args.references.join(" ")
        ));
        return Err(fault.into());
    }
    if !common.json {
        return found.iter().try_for_each(|logged| print(&session.store, logged));
    }
    for logged in &mut found {
        for file in &logged.tries {
            logged.logs.push(String::from_utf8_lossy(&session.store.read_file(file)?).into_owned());
        }
    }
    Ok(output::json(&output::Document::new(true, &serde_json::json!({ "runs": found })))?)
}

/// Of the cell as it is now; failing that, of the last time that it ran here.
fn logs_of(
    cx: &Context,
    label: &str,
    settled: Option<&Settled>,
    last: &foldhash::HashMap<String, LastResult>,
) -> Result<Vec<Logged>> {
    let mut found = Vec::new();
    for (task, derivation) in settled.iter().flat_map(|settled| &settled.derivations) {
        found.extend(logged(cx, task, derivation.key(), true)?);
    }
    if found.is_empty() {
        let is_part = |task: &str| {
            task.strip_prefix(label).is_some_and(|rest| rest.is_empty() || rest.starts_with(" ("))
        };
        let tasks: std::collections::BTreeMap<_, _> =
            last.iter().filter(|(task, _)| is_part(task)).collect();
        for (task, last) in tasks {
            let is_known_to_differ = settled.is_some_and(|settled| settled.key.is_some());
            found.extend(logged(cx, task, last.key, !is_known_to_differ)?);
        }
    }
    Ok(found)
}

fn logged(cx: &Context, label: &str, key: Digest, current: bool) -> Result<Option<Logged>> {
    // A look-up may have fetched the record just now.
    cx.store.flush()?;
    let hit = cx.store.find_to_read(key, &|signer| cx.keys.trusts(signer))?;
    let (record, failure): (Record, _) = match (cx.store.failure(key)?, hit) {
        (Some(failure), _) => (failure.record, Some(failure.reason)),
        (None, Some(hit)) => {
            let notes = Node::Dir(hit.notes);
            if !cx.store.holds(&notes)? && !cx.caches.fetch(&hit, &notes, label)? {
                return Err(Fault::machine(format!(
                    "the log of `{label}` is no longer in its cache"
                ))
                .into());
            }
            (cx.store.record(&hit)?.0, None)
        }
        (None, None) => return Ok(None),
    };
    Ok(Some(Logged {
        step: label.to_owned(),
        key,
        tries: tries(cx.store, record.notes)?,
        host: record.builder,
        finished: Time::from_seconds(record.finished).to_second(),
        seconds: record.seconds,
        failure,
        current,
        logs: Vec::new(),
    }))
}

fn tries(store: &Store, notes: Digest) -> std::result::Result<Vec<File>, Fault> {
    let dir = store.dir(notes)?.unwrap_or_default();
    let numbered = dir.0.iter().filter_map(|(name, node)| {
        let Node::File(file) = node else { return None };
        match name.to_string().strip_prefix(LOG)? {
            "" => Some((u32::MAX, *file)),
            suffix => Some((suffix.strip_prefix('.')?.parse().ok()?, *file)),
        }
    });
    Ok(numbered.collect::<std::collections::BTreeMap<_, _>>().into_values().collect())
}

fn print(store: &Store, logged: &Logged) -> Result {
    let Logged { step, host, finished, seconds, failure, current, tries, .. } = logged;
    let ending =
        failure.as_ref().map(|reason| format!(", and failed: {reason}")).unwrap_or_default();
    let age = if *current { "" } else { " (the step has changed since)" };
    let heading =
        format!("{step} ran on {host} for {}, until {finished}{ending}{age}", duration(*seconds));
    output::tell(&format!("{}\n", printable(&heading)));
    for (index, file) in tries.iter().enumerate() {
        if tries.len() > 1 {
            output::tell(&format!("try {} of {}:\n", index + 1, tries.len()));
        }
        let mut log = store.open_file(file)?;
        output::data(|out| std::io::copy(&mut log, out).map(drop))?;
    }
    Ok(())
}

/// The last lines of the log of the part that failed; nothing if they are not at hand.
pub(super) fn end_of_failure(store: &Store, settled: &Settled) -> String {
    let failed = |hit: &&Hit| store.failure(hit.key).is_ok_and(|failure| failure.is_some());
    let read = || {
        let hit = settled.hits.iter().find(failed).or(settled.hits.first())?;
        let file = tries(store, hit.notes).ok()?.pop()?;
        let (mut log, mut bytes) = (store.open_file(&file).ok()?, Vec::new());
        log.seek(SeekFrom::Start(file.size.saturating_sub(BYTES_OF_A_FAILURE)))
            .and_then(|_| log.read_to_end(&mut bytes))
            .ok()?;
        let text = String::from_utf8_lossy(&bytes);
        // A line that was drawn over, as progress meters do, shows as it ended.
        let lines: Vec<&str> = text.lines().filter_map(|line| line.rsplit('\r').next()).collect();
        Some(lines.join("\n"))
    };
    read().unwrap_or_default()
}
