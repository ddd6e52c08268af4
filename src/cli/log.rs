//! `frit log`.

mod follow;
mod found;
pub(super) mod printer;

use std::io::Read;

use super::options::Common;
use super::session::{self, Session};
use super::{Result, output};
use found::Found;

#[derive(clap::Args)]
pub(super) struct Args {
    /// NAME[:axis=value,...]
    #[arg(value_name = "REFERENCE", required = true)]
    references: Vec<String>,
    /// Go on printing until the step ends; wait for it if another frit may yet start it
    #[arg(short, long)]
    follow: bool,
    /// Also follow steps that other machines have sent to this farm
    #[arg(long, value_name = "URL", env = "FRIT_FARM", hide_env_values = true)]
    farm: Option<String>,
}

pub(super) fn run(common: &Common, args: &Args) -> Result {
    let mut session = Session::open(common)?;
    let targets = session::whole_targets(&args.references, &[])?;
    let named = args.references.join(" ");
    if args.follow && !common.json {
        let farm = args.farm.as_deref().filter(|url| !url.is_empty() && !common.offline);
        return follow::run(&mut session, &targets, &named, farm);
    }
    let mut logs = Found::look(&session, &targets)?.into_logs(&named)?;
    if !common.json {
        return logs.iter().try_for_each(|log| found::print(&session.store, log));
    }
    for log in &mut logs {
        for mut file in log.tries.open(&session.store)? {
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes)?;
            log.logs.push(String::from_utf8_lossy(&bytes).into_owned());
        }
    }
    Ok(output::document(true, &serde_json::json!({ "runs": logs }))?)
}
