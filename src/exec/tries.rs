//! Tries a script until it passes or its retries are spent, and gathers the notes for its record.

use std::path::Path;
use std::sync::Arc;

use super::{Job, LiveLog, Logs, Verdict};
use crate::model::derivation::Script;
use crate::model::digest::Digest;
use crate::model::fault::{Blame, Fault, Result};
use crate::model::record::{LOG, REPORT};
use crate::model::tree::{Dir, Name, Node, TreePath};
use crate::results::{self, Ending, Report};
use crate::store::Store;

/// A larger report is refused before it is read.
const MAX_REPORT: u64 = 1 << 30;
/// So much of a log's end is searched for a runner's warnings.
const LOG_END: u64 = 1 << 20;

/// One run of a script. Whatever it left in `/out` is stored, also if it failed.
pub(super) struct Try {
    pub(super) output: Digest,
    pub(super) seconds: f64,
    /// Its exit status, or why it has none that counts.
    pub(super) ending: Result<i32>,
}

impl Try {
    /// Stores what the script left in the folder `out`. If no tree can hold that, the script has failed.
    pub(super) fn of(
        store: &Store,
        script: &Script,
        out: &Path,
        seconds: f64,
        ending: Result<i32>,
    ) -> Result<Self> {
        let stored = store.ingest(out).map_err(Fault::from).and_then(|output| {
            if script.system.is_windows() {
                let unfit = |error| Fault::step(format!("in its output, {error}"));
                store.tree(output)?.check_for_windows().map_err(unfit)?;
            }
            Ok(output)
        });
        match stored {
            Ok(output) => Ok(Self { output, seconds, ending }),
            Err(fault) if fault.blame == Blame::Step => {
                let output = store.add_dir(Dir::default())?;
                Ok(Self { output, seconds, ending: ending.and(Err(fault)) })
            }
            Err(fault) => Err(fault),
        }
    }
}

/// `run_once` runs the script, and adds what it prints to the given log.
pub(super) fn run(
    logs: Logs,
    job: &Job,
    run_once: impl Fn(&mut LiveLog) -> Result<Try>,
) -> Result<Verdict> {
    let script = job.script().ok_or_else(|| Fault::machine("only a script has tries"))?;
    let xfail = job.limits.xfail_list();
    let (store, mut notes) = (logs.store, Dir::default());
    let (mut previous, mut seconds, mut tries) = (None, 0.0, 0);
    let (output, report, fault) = loop {
        let mut log = logs.begin(job)?;
        let tried = run_once(&mut log)?;
        seconds += tried.seconds;
        tries += 1;
        let log = log.store()?;
        let mut report = read_reports(store, script, tried.output, &log)?
            .ended(tried.ending.map_or_else(Ending::Stopped, Ending::Exited));
        if let Some(previous) = previous {
            report = report.after(previous);
        }
        let fault = job.judge(&report, &xfail).fault;
        if fault.is_none() || tries > job.limits.retries {
            notes.0.insert(Name::fixed(LOG), log);
            break (tried.output, report, fault);
        }
        notes.0.insert(Name::fixed(&format!("{LOG}.{tries}")), log);
        previous = Some(report);
    };
    let report = (!script.results.is_empty()).then(|| Arc::new(report));
    if let Some(report) = &report {
        let json = serde_json::to_vec(report).map_err(Fault::machine)?;
        notes.0.insert(Name::fixed(REPORT), Node::File(store.add_bytes(&json, false)?));
    }
    Ok(Verdict { report, fault, ..Verdict::new(output, store.add_dir(notes)?, seconds) })
}

/// A file that the script did not write as it should makes the report unreadable, and is no error.
fn read_reports(store: &Store, script: &Script, output: Digest, log: &Node) -> Result<Report> {
    if script.results.is_empty() {
        return Ok(Report::default());
    }
    let log = end_of(store, log)?;
    let is_empty_shard =
        script.shard.is_some() && script.results.len() == 1 && results::says_shard_is_empty(&log);
    let chose_none = !script.cases.is_empty() && results::says_filter_matches_nothing(&log);
    let read = |path: &str| {
        let shown = format!("/out/{path}");
        Ok(match store.node_at(output, &TreePath::parse(path).map_err(Fault::user)?) {
            Ok(Node::File(file)) if file.size > MAX_REPORT => {
                Report::unreadable(format!("its report {shown} is over the limit of 1 GiB"))
            }
            Ok(Node::File(file)) => {
                results::read_report(&shown, &store.read_file(&file)?, script.format())
                    .unwrap_or_else(Report::unreadable)
            }
            Ok(_) => Report::unreadable(format!("its report {shown} is not a file")),
            Err(crate::store::Error::Tree(_)) if is_empty_shard || chose_none => Report::default(),
            Err(crate::store::Error::Tree(_)) => {
                Report::unreadable(format!("it wrote no report at {shown}"))
            }
            Err(error) => return Err(Fault::from(error)),
        })
    };
    let files = script.results.iter().map(|path| Ok((path.as_str(), read(path)?)));
    let mut report = Report::of_files(files.collect::<Result<_>>()?);
    report.heed_log(&log);
    Ok(report)
}

fn end_of(store: &Store, log: &Node) -> Result<String> {
    let Node::File(file) = log else { return Ok(String::new()) };
    crate::store::log_end(store, file, LOG_END)
}
