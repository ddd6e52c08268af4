//! The logs that the named cells have at one moment.

use super::printer::Printer;
use crate::cli::session::Session;
use crate::cli::{Result, output};
use crate::model::fault::Fault;
use crate::plan::Target;
use crate::report::duration;
use crate::results::printable_lines;
use crate::runs::{self, CellLogs, Log, LogState};
use crate::store::Store;

pub(super) struct Found {
    pub(super) cells: Vec<CellLogs>,
    /// What kept some cell from being looked up.
    fault: Option<Fault>,
}

impl Found {
    pub(super) fn look(session: &Session, targets: &[Target]) -> Result<Self> {
        session.look(targets, |cx, run| {
            let of_cell = run.results().find_map(|(_, _, result)| result.fault.clone());
            let fault = of_cell.or(run.faults.first().cloned());
            Ok(Self { cells: runs::logs(cx, &run)?, fault })
        })
    }

    /// Fails if there is none.
    pub(super) fn into_logs(self, named: &str) -> Result<Vec<Log>> {
        let logs = Vec::from_iter(self.cells.into_iter().flat_map(|cell| cell.logs));
        if logs.is_empty() {
            let text = format!("`{named}` has no log: it has not run here, and no cache has it");
            return Err(self.fault.unwrap_or(Fault::step(text)).into());
        }
        Ok(logs)
    }
}

pub(super) fn tell_heading(log: &Log) {
    let Log { step, state, host, finished, seconds, failure, current, .. } = log;
    let (time, host) = (duration(*seconds), host.as_deref().unwrap_or_default());
    let heading = match (state, failure) {
        (LogState::Running, _) => format!("{step} is running, for {time} so far; `-f` follows it"),
        (LogState::Interrupted, _) => format!("{step} was interrupted; its log ends at {finished}"),
        (LogState::Ended, None) => format!("{step} ran on {host} for {time}, until {finished}"),
        (LogState::Ended, Some(reason)) => {
            format!("{step} ran on {host} for {time}, until {finished}, and failed: {reason}")
        }
    };
    let age = if *current { "" } else { " (the step has changed since)" };
    output::tell(&format!("{}\n", printable_lines(&(heading + age))));
}

pub(super) fn print(store: &Store, log: &Log) -> Result {
    tell_heading(log);
    let tries = log.tries.open(store)?;
    for (index, file) in tries.iter().enumerate() {
        if tries.len() > 1 {
            output::tell(&format!("try {} of {}:\n", index + 1, tries.len()));
        }
        let mut printer = Printer::new(None);
        printer.copy(file)?;
        printer.finish()?;
    }
    Ok(())
}
