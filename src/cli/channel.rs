//! `frit channel`.

use super::cache_reader::CacheReader;
use super::options::Common;
use super::{Result, output, session};
use crate::cache::{Channel, ChannelCell, ChannelName};
use crate::channel::describe;
use crate::results::printable;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The channel, or one of its entries
    #[arg(value_name = "NAME[@N]")]
    name: ChannelName,
}

/// Prints `NAME@N`, which the jobs of one CI run can all be given.
pub(super) fn run(common: &Common, args: &Args) -> Result {
    let reader = CacheReader::open(common, session::project_if_any(common)?, session::events()?.0)?;
    let channel = reader.caches()?.channel(&args.name)?;
    let Channel { name, published, publication } = &channel;
    if common.json {
        let cell = |cell: &ChannelCell| {
            let (key, output, host) = (cell.record.key, cell.record.output, &cell.record.builder);
            serde_json::json!({ "reference": cell.label(), "key": key, "output": output, "host": host })
        };
        let body = serde_json::json!({
            "channel": name.name, "entry": name.number, "published": published,
            "cells": publication.cells.iter().map(cell).collect::<Vec<_>>(), "pins": publication.pins,
        });
        return Ok(output::document(true, &body)?);
    }
    let cells = publication.cells.iter().map(|cell| (cell.label(), cell.record.output.short()));
    let pins = publication.pins.iter().map(|(label, pin)| (label.clone(), format!("from {pin}")));
    output::tell(&format!("{}\n", describe(&channel)));
    for (label, what) in cells.chain(pins) {
        output::tell(&format!("  {}\n", printable(&format!("{label}  {what}"))));
    }
    Ok(output::print(&format!("{name}\n"))?)
}
