//! `frit log`.

use super::options::Common;
use super::session::{self, Session};
use super::{Result, output};
use crate::model::fault::Fault;
use crate::report::duration;
use crate::results::printable_lines;
use crate::runs::{self, Log};
use crate::store::Store;

#[derive(clap::Args)]
pub(super) struct Args {
    /// NAME[:axis=value,...]
    #[arg(value_name = "REFERENCE", required = true)]
    references: Vec<String>,
}

pub(super) fn run(common: &Common, args: &Args) -> Result {
    let session = Session::open(common)?;
    let mut found = session.look(&session::whole_targets(&args.references, &[])?, |cx, run| {
        let found = runs::logs(cx, &run)?;
        let of_cell = run.results().find_map(|(_, _, result)| result.fault.clone());
        match of_cell.or(run.faults.first().cloned()) {
            Some(fault) if found.is_empty() => Err(fault.into()),
            _ => Ok(found),
        }
    })?;
    if found.is_empty() {
        let named = args.references.join(" ");
        let text = format!("`{named}` has no log: it has not run here, and no cache has it");
        return Err(Fault::step(text).into());
    }
    if !common.json {
        return found.iter().try_for_each(|logged| print(&session.store, logged));
    }
    for logged in &mut found {
        for file in &logged.tries {
            logged.logs.push(String::from_utf8_lossy(&session.store.read_file(file)?).into_owned());
        }
    }
    Ok(output::document(true, &serde_json::json!({ "runs": found }))?)
}

fn print(store: &Store, logged: &Log) -> Result {
    let Log { step, host, finished, seconds, failure, current, tries, .. } = logged;
    let ending =
        failure.as_ref().map(|reason| format!(", and failed: {reason}")).unwrap_or_default();
    let age = if *current { "" } else { " (the step has changed since)" };
    let heading =
        format!("{step} ran on {host} for {}, until {finished}{ending}{age}", duration(*seconds));
    output::tell(&format!("{}\n", printable_lines(&heading)));
    for (index, file) in tries.iter().enumerate() {
        if tries.len() > 1 {
            output::tell(&format!("try {} of {}:\n", index + 1, tries.len()));
        }
        let mut log = store.open_file(file)?;
        output::data(|out| std::io::copy(&mut log, out).map(drop))?;
    }
    Ok(())
}
