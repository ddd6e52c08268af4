//! `frit publish`.

use std::time::{Duration, Instant};

use super::options::{Common, Running};
use super::session::{self, Session};
use super::{Error, Result, output, unused_flags};
use crate::cache::ChannelName;
use crate::model::fault::{Blame, Fault};
use crate::{channel, source};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The channel to move
    #[arg(value_name = "CHANNEL", id = "name")]
    channel: ChannelName,
    /// What to publish. A test among them is not published, but must pass first
    #[arg(value_name = "REFERENCE", required = true)]
    references: Vec<String>,
    /// First move this source to its newest commit or version
    #[arg(long, value_name = "SOURCE")]
    update: Vec<String>,
    /// Do it again and again, starting this often, such as 2h
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    every: Option<Duration>,
    #[command(flatten)]
    running: Running,
}

pub(super) fn run(common: &Common, args: &Args) -> Result {
    if args.channel.number.is_some() {
        return Err(Fault::user("entries are numbered in turn; leave the `@` part out").into());
    }
    let mut session = Session::open(common)?;
    let Some(every) = args.every else { return publish(&session, args) };
    let mut began = Instant::now();
    let mut outcome = match publish(&session, args) {
        // A mistake in the call will not go away, but one in a later commit may.
        Err(Error::Fault(fault)) if fault.blame == Blame::User => return Err(fault.into()),
        Err(error @ Error::Recipe(_)) => return Err(error),
        outcome => outcome,
    };
    loop {
        if let Err(error) = outcome {
            output::error(error, common.json);
        }
        if session.events.token().sleep(every.saturating_sub(began.elapsed())).is_err() {
            return Err(Error::Shown(Blame::Interrupt));
        }
        began = Instant::now();
        outcome = session.reopen().and_then(|()| publish(&session, args));
    }
}

fn publish(session: &Session, args: &Args) -> Result {
    for name in &args.update {
        session.project.step_named(name)?;
    }
    let mut targets = session::targets(&args.references, &[])?;
    if targets.iter_mut().any(|target| !target.take_sub_path().is_empty()) {
        return Err(Fault::user("whole steps are published; leave the sub-path out").into());
    }
    let options = session.options(&Running { push: true, ..args.running.clone() })?;
    let pinning = source::Options { update: args.update.clone(), ..session.pinning() };
    session.with_context(&options, pinning, |cx| {
        let run = channel::build(cx, targets, |targets, goal| session.schedule(cx, targets, goal))?;
        session.warn_once(unused_flags::of_update(&run, args.update.iter()));
        if run.blame().is_some() {
            let closed = session.close(&run);
            output::tell(&format!("the channel `{}` stays where it was\n", args.channel));
            return closed;
        }
        let publication = channel::publication(cx, &run)?;
        let (number, is_new) = cx.caches.publish(&args.channel.name, publication)?;
        session.close(&run)?;
        let entry = ChannelName { number: Some(number), ..args.channel.clone() };
        output::tell(&match is_new {
            true => format!("published {entry}\n"),
            false => format!("{entry} is up to date\n"),
        });
        if !session.common.json {
            output::print(&format!("{entry}\n"))?;
        }
        Ok(())
    })
}
