//! `frit worker`.

mod act;
mod machine;

use std::time::Duration;

pub(super) use act::{Args as ActArgs, run as act};
use machine::{Machine, Offer};

use super::options::Common;
use super::{Result, session};
use crate::cache::Keys;
use crate::exec::SandboxExecutor;
use crate::farm::worker::{Config, Worker};
use crate::farm::{self, Engine, WorkerInfo};
use crate::model::fault::{Blame, Fault};
use crate::model::size::ByteSize;
use crate::sync::CancelToken;
use crate::sys;

#[derive(clap::Args)]
#[command(after_help = "SIGTERM or Ctrl-C lets the running steps finish; a second one ends them.")]
pub(super) struct Args {
    /// The farm's engine: grpc://HOST:PORT or grpcs://HOST:PORT, then /INSTANCE if it has one
    #[arg(long, value_name = "URL", env = "FRIT_FARM", hide_env_values = true)]
    farm: String,
    /// Run steps that ask for this much memory in all, at most [default: all]
    #[arg(long, value_name = "SIZE")]
    memory: Option<ByteSize>,
    /// Remove the least recently used from the store to keep it within this size, such as 50GiB
    #[arg(long, value_name = "SIZE")]
    max_size: Option<ByteSize>,
    #[command(flatten)]
    offer: Offer,
}

pub(super) fn run(common: &Common, args: &Args) -> Result {
    let must_drain = CancelToken::default();
    sys::watch_for_stops(must_drain.clone(), Duration::MAX, Blame::Interrupt.exit_status())?;
    Keys::create(&session::settings()?)?;
    let machine = Machine::open(common, &args.offer)?;
    let engine = Engine::open(&args.farm, &machine.settings)?;
    if engine.dialect.has_own_workers() {
        let fault = Fault::user("this engine takes no `frit worker`");
        return Err(fault
            .help("its own workers run frit; packaging/engines has their settings")
            .into());
    }
    machine.caches("")?;
    crate::exec::share_memory_limits();
    // A worker that can run nothing would fail every step in the queue.
    SandboxExecutor::new(&machine.store, "", &machine.events, machine.events.token()).start()?;
    if let Err(status) = engine.greet()
        && !farm::is_transient(&status)
    {
        return Err(engine.fault(&status).into());
    }
    let key = machine.keys.public().unwrap_or_default();
    let member = WorkerInfo::of(&machine.host, machine.cores, key)?;
    let WorkerInfo { name, cores, key, .. } = &member;
    let offers = member.offers();
    machine.events.note(format!("{name} offers {offers} and {cores} cores, and signs as {key}"));
    let config = Config {
        member,
        memory: args.memory.map(|size| size.0).or_else(sys::host_memory).unwrap_or(u64::MAX),
        max_store: args.max_size.map(|size| size.0),
        act_options: machine.act_options(),
    };
    let worker = Worker::new(config, engine, &machine.store, &machine.events);
    Ok(worker.run(|| machine.caches(""), &must_drain)?)
}
