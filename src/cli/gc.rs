//! `frit gc`.

use std::time::Duration;

use super::options::Common;
use super::{Result, output, session};
use crate::cache;
use crate::model::fault::Fault;
use crate::model::size::ByteSize;
use crate::store::gc::{Retention, collect};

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
    /// With --cache: keep the files of only this many entries of each channel [default: all]
    #[arg(long, value_name = "N")]
    channel_entries: Option<std::num::NonZeroUsize>,
    /// Only say what would go
    #[arg(long)]
    dry_run: bool,
}

pub(super) fn run(common: &Common, args: &Args) -> Result {
    if !common.cache.is_empty() {
        return in_cache(common, args);
    }
    if args.channel_entries.is_some() {
        return Err(Fault::user("`--channel-entries` needs `--cache URL`").into());
    }
    let policy = Retention {
        older_than: args.older_than,
        max_size: args.max_size.map(|size| size.0),
        everything: args.all,
        dry_run: args.dry_run,
    };
    let collected = collect(&session::store_path(common, &session::settings()?)?, policy)?;
    let totals = [collected.records_removed as u64, collected.bytes_freed, collected.bytes_kept];
    report(common, args, &collected, totals)
}

/// Only a cache that the flag names is collected: one in the settings may be everybody's.
fn in_cache(common: &Common, args: &Args) -> Result {
    let policy = cache::gc::Retention {
        older_than: args.older_than,
        max_size: if args.all { Some(0) } else { args.max_size.map(|size| size.0) },
        channel_entries: args.channel_entries.map(usize::from),
        dry_run: args.dry_run,
    };
    let [url] = &common.cache[..] else {
        return Err(Fault::user("`gc` collects one cache at a time").into());
    };
    if common.offline && !cache::is_folder(url) && !url.starts_with("file:") {
        return Err(cache::Error::Offline(url.clone()).into());
    }
    let (settings, (events, _)) = (session::settings()?, session::events()?);
    let collected = cache::gc::Collector::open(url, &settings, &events)?.collect(policy)?;
    let totals = [collected.records_removed as u64, collected.bytes_freed, collected.bytes_kept];
    report(common, args, &collected, totals)
}

fn report(
    common: &Common,
    args: &Args,
    body: &impl serde::Serialize,
    [removed, freed, kept]: [u64; 3],
) -> Result {
    if common.json {
        output::document(true, body)?;
    }
    let verb = if args.dry_run { "would remove" } else { "removed" };
    let (freed, kept) = (ByteSize(freed), ByteSize(kept));
    output::tell(&format!("{verb} {removed} results and {freed}; {kept} kept\n"));
    Ok(())
}
