//! `frit act`, which is the command of every action that frit sends to a farm.

use std::path::PathBuf;

use super::machine::{Machine, Offer};
use crate::cli::options::Common;
use crate::cli::{Error, Result, output};
use crate::farm::worker::{Act, WorkerLink};
use crate::model::fault::Blame;

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The request, as a client wrote it
    file: PathBuf,
    /// Talk to `frit worker` on the standard streams, and stop when the input closes
    #[arg(long)]
    leashed: bool,
    #[command(flatten)]
    offer: Offer,
}

/// Prints a signed reply, also when a step fails. Without one, the engine may try another worker.
pub(in crate::cli) fn run(common: &Common, args: &Args) -> Result {
    let machine = Machine::open(common, &args.offer)?;
    let Machine { store, keys, host, events, cores, .. } = &machine;
    let link = args.leashed.then(|| WorkerLink::attach(events.token().clone()));
    let act = Act { store, keys, host, events, cores: *cores, link: link.as_ref() };
    match act.reply(&fs_err::read(&args.file)?, |project| machine.caches(project)) {
        Err(fault) if fault.blame == Blame::Interrupt => Err(Error::Shown(Blame::Interrupt)),
        Err(fault) => Err(fault.into()),
        Ok(reply) => Ok(output::data(|out| out.write_all(&reply))?),
    }
}
