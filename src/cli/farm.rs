//! `frit farm`: a look at the workers, the queue, and the log of a step that is running.

use std::fmt::Write;

use super::cache_reader::CacheReader;
use super::log::printer::Printer;
use super::options::Common;
use super::{Result, output, session};
use crate::cache::{Caches, Keys};
use crate::farm::live::{self, Follower};
use crate::farm::{self, Engine, Queued, Roster, WorkerInfo};
use crate::model::event::Events;
use crate::model::fault::Fault;
use crate::results::printable;

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    command: Command,
    /// The farm's engine: grpc://HOST:PORT or grpcs://HOST:PORT, then /INSTANCE if it has one
    #[arg(long, value_name = "URL", env = "FRIT_FARM", hide_env_values = true, global = true)]
    farm: Option<String>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show the workers, and what is queued and running
    Status,
    /// Follow the log of a step while it runs; afterwards `frit log` has all of it
    Log {
        /// NAME[:axis=value,...]
        #[arg(value_name = "REFERENCE")]
        reference: String,
    },
}

pub(super) fn run(common: &Common, args: &Args) -> Result {
    let url = args.farm.as_deref().ok_or(Fault::user("name the farm with `--farm URL`"))?;
    // A project is not needed, so a broken one is no obstacle.
    let reader = CacheReader::open(common, session::project(common).ok(), Events::new(|_| ()))?;
    let (engine, caches) = (Engine::open(url, &reader.settings)?, reader.caches()?);
    match &args.command {
        Command::Status => status(&engine, &caches, &reader.keys, common.json),
        Command::Log { reference } => follow(&engine, &caches, reference),
    }
}

fn status(engine: &Engine, caches: &Caches, keys: &Keys, json: bool) -> Result {
    let queue = farm::queue(engine).map_err(|status| engine.fault(&status))?;
    let lists_queue = queue.is_some();
    if !lists_queue {
        engine.greet().map_err(|status| engine.fault(&status))?;
        output::tell("the engine answers, and does not list its steps; see its own dashboard\n");
    }
    let (running, queued): (Vec<_>, Vec<_>) =
        queue.into_iter().flatten().partition(|step| step.worker.is_some());
    let mut roster = Roster::new(&engine.instance);
    if engine.dialect.has_own_workers() {
        output::tell("its workers are its own, and are not listed either\n");
    } else if caches.is_empty() {
        output::tell("workers list themselves in the cache; name it with `--cache URL`\n");
    } else {
        roster.refresh(caches)?;
    }
    let workers = roster.workers;
    if json {
        let all = serde_json::json!({
            "workers": workers, "running": running, "queued": queued, "lists_queue": lists_queue,
        });
        return Ok(output::document(true, &all)?);
    }
    let mut text = String::new();
    let mut section = |heading: &str, rows: Vec<(&str, String)>| {
        let width = rows.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
        let _ = writeln!(text, "{heading}: {}", rows.len());
        for (name, about) in rows {
            let _ = writeln!(text, "  {}", printable(format!("{name:width$}  {about}").trim_end()));
        }
    };
    let about = |worker: &WorkerInfo| {
        let trust = if keys.trusts(&worker.key) { "" } else { "; its key is not trusted here" };
        format!("{} cores, {}{trust}", worker.cores, worker.offers())
    };
    if !engine.dialect.has_own_workers() {
        section("workers", workers.iter().map(|it| (&*it.name, about(it))).collect());
    }
    let on = |step: &Queued| format!("on {}", step.worker.as_deref().unwrap_or_default());
    if lists_queue {
        section("running", running.iter().map(|it| (&*it.step, on(it))).collect());
        section("queued", queued.iter().map(|it| (&*it.step, it.needs.join(", "))).collect());
    }
    Ok(output::print(&text)?)
}

fn follow(engine: &Engine, caches: &Caches, reference: &str) -> Result {
    let mut named = farm::queue_to_follow(engine)?;
    named.retain(|step| names(reference, &step.step));
    if let Some(exact) = named.iter().position(|step| step.step == reference) {
        named = vec![named.swap_remove(exact)];
    }
    let request = match &named[..] {
        [only] => only.request,
        [] => {
            let fault = Fault::step(format!("`{reference}` is neither queued nor running"));
            return Err(fault.help(format!("if it has ended, see `frit log {reference}`")).into());
        }
        several => {
            let steps = Vec::from_iter(several.iter().map(|step| format!("`{}`", step.step)));
            return Err(Fault::user(format!("name one of {}", steps.join(", "))).into());
        }
    };
    let (mut follower, mut printer) = (Follower::default(), Printer::new(None));
    while farm::queue_to_follow(engine)?.iter().any(|step| step.request == request) {
        follower.poll(caches, request, &mut |piece| printer.show(piece))?;
        printer.go_on()?;
        std::thread::sleep(live::INTERVAL / 2);
    }
    printer.finish()?;
    output::tell(&format!("it has ended; `frit log {}` has the whole log\n", printable(reference)));
    Ok(())
}

/// Whether `label` is a cell of the step that `reference` names, with each value that it gives.
fn names(reference: &str, label: &str) -> bool {
    let cell = label.split(" (").next().unwrap_or(label);
    let (mut wanted, mut given) = (reference.split([':', ',']), cell.split([':', ',']));
    reference == label
        || wanted.next() == given.next() && wanted.all(|pair| given.clone().any(|it| it == pair))
}
