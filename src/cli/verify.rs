//! `frit verify`.

use super::options::Common;
use super::{Error, Result, output, session};
use crate::model::fault::Blame;
use crate::store::verify::{Findings, verify};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Forget what is damaged, so that the next run fetches or makes it again
    #[arg(long)]
    repair: bool,
}

pub(super) fn run(common: &Common, args: &Args) -> Result {
    let findings = verify(&session::store_path(common, &session::settings()?)?, args.repair)?;
    let Findings { files, records, problems } = &findings;
    let ok = problems.is_empty() || args.repair;
    if common.json {
        output::document(ok, &findings)?;
    } else {
        output::data(|out| problems.iter().try_for_each(|problem| writeln!(out, "{problem}")))?;
    }
    let summary = match problems.len() {
        0 => "no damage".to_owned(),
        count if args.repair => {
            format!("{count} damaged, and forgotten; the next run makes them again")
        }
        count => format!("{count} damaged; `frit verify --repair` mends the store"),
    };
    output::tell(&format!("checked {files} files and {records} records: {summary}\n"));
    if ok { Ok(()) } else { Err(Error::Shown(Blame::Machine)) }
}
