//! `frit act`, which is the command of every action that frit sends to a farm.

use std::path::PathBuf;

use super::machine::{Machine, Offer};
use crate::cli::options::Common;
use crate::cli::{Error, Result, output};
use crate::exec::Runner;
use crate::farm::worker::{Act, Leash};
use crate::farm::{Order, Reply};
use crate::model::digest::Digest;
use crate::model::fault::Blame;

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The order, as a client wrote it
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
    let leash = args.leashed.then(|| Leash::attach(events.clone()));
    let bytes = fs_err::read(&args.file)?;
    let digest = Digest::of(&bytes);
    let answers = match Order::decode(&bytes) {
        Err(fault) => Err(fault),
        Ok(order) => {
            let (caches, cores) = (&machine.caches(&order.project)?, *cores);
            let runner = &Runner::new(store, events.clone());
            // After that the step goes back to the queue, and what it made stays in the store.
            caches.outwait_outages(2 * caches.lease_time());
            let (order, leash) = (&order, leash.as_ref());
            let act = Act { order, store, caches, keys, host, runner, events, cores, leash };
            match act.run(digest) {
                Err(fault) if caches.first_has_been_down() => return Err(fault.into()),
                answers => answers,
            }
        }
    };
    store.flush()?;
    if events.is_interrupted() || answers.as_ref().is_err_and(|it| it.blame == Blame::Interrupt) {
        return Err(Error::Shown(Blame::Interrupt));
    }
    let reply = Reply { worker: host.name.clone(), answers }.seal(keys, digest)?;
    Ok(output::data(|out| out.write_all(&reply))?)
}
