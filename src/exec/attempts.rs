//! Tries a script until it passes or its retries are spent, and gathers the notes for its record.

use std::sync::Arc;

use super::{Attempt, Job, Runner};
use crate::model::digest::Digest;
use crate::model::fault::Fault;
use crate::model::record::{LOG, REPORT};
use crate::model::tree::{Dir, Name, Node, TreePath};
use crate::recipe::Xfail;
use crate::results::{self, Judged, Report};
use crate::store::Store;

/// A larger report is refused before it is read.
const MAX_REPORT: u64 = 1 << 30;

/// How the last try went.
pub(crate) struct Verdict {
    pub(crate) output: Digest,
    pub(crate) notes: Digest,
    pub(crate) seconds: f64,
    pub(crate) report: Option<Arc<Report>>,
    /// The exit status, if the script ended by itself and left a readable report where it should.
    pub(crate) status: Option<i32>,
    pub(crate) fault: Option<Fault>,
}

pub(crate) fn judge_report(report: &Report, xfail: &[Xfail]) -> Judged {
    results::judge(report, xfail.iter().map(|entry| (&*entry.tests, &*entry.reason)))
}

/// `on_wrap_up` is called if it is known early that only storing is left to do.
pub(crate) fn run_with_retries(
    runner: &Runner,
    store: &Store,
    job: &Job,
    retries: u32,
    xfail: &[Xfail],
    on_wrap_up: impl Fn(),
) -> Result<Verdict, Fault> {
    let (mut notes, log) = (Dir::default(), store.log_file()?);
    let (mut earlier, mut seconds, mut tries) = (None::<Report>, 0.0, 0);
    let (output, report, status, fault) = loop {
        let attempt = runner.run(job, &log, || {
            if tries == retries || job.script.results.is_empty() {
                on_wrap_up();
            }
        })?;
        seconds += attempt.seconds;
        tries += 1;
        let read = read_reports(store, attempt.output, &job.script.results);
        let report = read.as_ref().and_then(|read| read.as_ref().ok()).cloned();
        let report = report.map(|report| match &earlier {
            Some(earlier) => report.after_retry(earlier),
            None => report,
        });
        let unreadable = read.and_then(Result::err);
        let status = attempt.ending.as_ref().ok().copied().filter(|_| unreadable.is_none());
        let fault = fault_of(&attempt, report.as_ref(), unreadable, xfail);
        if fault.is_none() || tries > retries {
            break (attempt.output, report, status, fault);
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
    attempt: &Attempt,
    report: Option<&Report>,
    unreadable: Option<Fault>,
    xfail: &[Xfail],
) -> Option<Fault> {
    let status = match &attempt.ending {
        Ok(status) => *status,
        Err(fault) => return Some(fault.clone()),
    };
    match (report, unreadable) {
        (Some(report), _) => judge_report(report, xfail).failure(status).map(Fault::step),
        (None, unreadable) if status == 0 => unreadable,
        (None, Some(fault)) => {
            Some(Fault::step(format!("exited with status {status}, and {fault}")))
        }
        (None, None) => Some(Fault::step(format!("exited with status {status}"))),
    }
}

/// Nothing for a script that is to write none.
fn read_reports(store: &Store, output: Digest, paths: &[String]) -> Option<Result<Report, Fault>> {
    let reports = paths.iter().map(|path| read_report(store, output, path));
    (!paths.is_empty()).then(|| reports.collect::<Result<Vec<_>, _>>().map(Report::join))
}

fn read_report(store: &Store, output: Digest, path: &str) -> Result<Report, Fault> {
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
