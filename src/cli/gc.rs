//! `frit gc`.

use std::time::Duration;

use super::options::Common;
use super::{Result, output, session};
use crate::platform::ByteSize;
use crate::store::gc::{Policy, collect};

#[derive(clap::Args)]
#[command(
    after_help = "With no limit, it keeps the last result of each cell of each project that still exists."
)]
pub(super) struct Args {
    /// Remove what has not been used for this long, such as 30d
    #[arg(long, value_name = "AGE", value_parser = humantime::parse_duration)]
    older_than: Option<Duration>,
    /// Remove the least recently used until this much is left, such as 20GiB
    #[arg(long, value_name = "SIZE")]
    max_size: Option<ByteSize>,
    /// Remove all that no running frit uses
    #[arg(long, conflicts_with_all = ["older_than", "max_size"])]
    all: bool,
    /// Only say what would go
    #[arg(long)]
    dry_run: bool,
}

pub(super) fn run(common: &Common, args: &Args) -> Result {
    let policy = Policy {
        older_than: args.older_than,
        max_size: args.max_size.map(|size| size.0),
        everything: args.all,
        dry_run: args.dry_run,
    };
    let collected = collect(&session::store_path(common, &session::settings()?)?, policy)?;
    if common.json {
        output::json(&output::Document::new(true, &collected))?;
    }
    let verb = if args.dry_run { "would remove" } else { "removed" };
    let (freed, kept) = (ByteSize(collected.bytes_freed), ByteSize(collected.bytes_kept));
    output::tell(&format!(
        "{verb} {} results and {freed}; {kept} kept\n",
        collected.records_removed
    ));
    Ok(())
}
