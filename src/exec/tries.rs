//! Tries a script until it passes or its retries are spent, and gathers the notes for its record.

use std::path::Path;
use std::sync::Arc;

use super::{Job, Limits, Verdict};
use crate::model::digest::Digest;
use crate::model::fault::{Fault, Result};
use crate::model::record::{LOG, REPORT};
use crate::model::tree::{Dir, Name, Node, TreePath};
use crate::results::{self, Report};
use crate::store::Store;

/// A larger report is refused before it is read.
const MAX_REPORT: u64 = 1 << 30;

/// One run of a script. Whatever it left in `/out` is stored, also if it failed.
pub(super) struct Try {
    pub(super) output: Digest,
    pub(super) seconds: f64,
    /// Its exit status, or why it has none that counts.
    pub(super) ending: Result<i32>,
}

/// `run_once` runs the script, and adds what it prints to the given file.
pub(super) fn run(
    store: &Store,
    job: &Job,
    run_once: impl Fn(&Path) -> Result<Try>,
) -> Result<Verdict> {
    let results = job.script().map_or(&[][..], |script| &script.results);
    let (mut notes, log) = (Dir::default(), store.log_file()?);
    let (mut earlier, mut seconds, mut tries) = (None::<Report>, 0.0, 0);
    let (output, report, status, fault) = loop {
        let tried = run_once(&log)?;
        seconds += tried.seconds;
        tries += 1;
        let read = read_reports(store, tried.output, results);
        let report = read.as_ref().and_then(|read| read.as_ref().ok()).cloned();
        let report = report.map(|report| match &earlier {
            Some(earlier) => report.after_retry(earlier),
            None => report,
        });
        let unreadable = read.and_then(Result::err);
        let status = tried.ending.as_ref().ok().copied().filter(|_| unreadable.is_none());
        let fault = fault_of(&tried, report.as_ref(), unreadable, &job.limits);
        if fault.is_none() || tries > job.limits.retries {
            break (tried.output, report, status, fault);
        }
        notes.0.insert(Name::fixed(&format!("{LOG}.{tries}")), store.ingest_file(&log)?);
        earlier = report.or(earlier);
    };
    notes.0.insert(Name::fixed(LOG), store.ingest_file(&log)?);
    if let Some(report) = &report {
        let json = serde_json::to_vec(report).map_err(Fault::machine)?;
        notes.0.insert(Name::fixed(REPORT), Node::File(store.add_bytes(&json, false)?));
    }
    let notes = store.add_dir(notes)?;
    Ok(Verdict { output, notes, seconds, report: report.map(Arc::new), status, fault })
}

fn fault_of(
    tried: &Try,
    report: Option<&Report>,
    unreadable: Option<Fault>,
    limits: &Limits,
) -> Option<Fault> {
    let status = match &tried.ending {
        Ok(status) => *status,
        Err(fault) => return Some(fault.clone()),
    };
    match (report, unreadable) {
        (Some(report), _) => limits.judge(report).failure(status).map(Fault::step),
        (None, unreadable) if status == 0 => unreadable,
        (None, Some(fault)) => {
            Some(Fault::step(format!("exited with status {status}, and {fault}")))
        }
        (None, None) => Some(Fault::step(format!("exited with status {status}"))),
    }
}

/// `None` for a script that is to write no report.
fn read_reports(store: &Store, output: Digest, paths: &[String]) -> Option<Result<Report>> {
    let reports = paths.iter().map(|path| read_report(store, output, path));
    (!paths.is_empty()).then(|| reports.collect::<Result<Vec<_>, _>>().map(Report::join))
}

fn read_report(store: &Store, output: Digest, path: &str) -> Result<Report> {
    let shown = format!("/out/{path}");
    let node = store.node_at(output, &TreePath::parse(path).map_err(Fault::user)?);
    match node {
        Ok(Node::File(file)) if file.size > MAX_REPORT => {
            Err(Fault::step(format!("its report {shown} is over the limit of 1 GiB")))
        }
        Ok(Node::File(file)) => {
            results::read_report(&shown, &store.read_file(&file)?).map_err(Fault::step)
        }
        Ok(_) => Err(Fault::step(format!("its report {shown} is not a file"))),
        Err(crate::store::Error::Tree(_)) => {
            Err(Fault::step(format!("it wrote no report at {shown}")))
        }
        Err(error) => Err(error.into()),
    }
}
