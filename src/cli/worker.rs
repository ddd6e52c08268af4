//! `frit worker`, and `frit act`, which is the command of every action that frit sends to a farm.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::signal::unix::{SignalKind, signal};

use super::options::{Common, with_variable};
use super::{Result, output, session};
use crate::cache::{self, Caches, Keys};
use crate::digest::Digest;
use crate::event::{Event, Events};
use crate::exec::farm::{self, Engine, Member, Order, Reply};
use crate::exec::{Host, Runner};
use crate::fault::{Blame, Fault};
use crate::platform::{self, ByteSize};
use crate::results::printable;
use crate::serve::worker::{Act, Config, Worker};
use crate::settings::Settings;
use crate::store::Store;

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

#[derive(clap::Args)]
pub(super) struct ActArgs {
    /// The order, as a client wrote it
    file: PathBuf,
    /// Stop when standard input closes
    #[arg(long)]
    leashed: bool,
    #[command(flatten)]
    offer: Offer,
}

#[derive(clap::Args)]
struct Offer {
    /// What results call this worker [default: the host's name and a suffix for the store]
    #[arg(long, value_name = "NAME")]
    name: Option<String>,
    /// Also run steps of the other architecture, under qemu, for clients that give --emulate
    #[arg(long)]
    emulate: bool,
}

/// What a worker has in place of a project.
struct Machine {
    settings: Settings,
    store: Store,
    keys: Keys,
    events: Events,
    caches: Vec<String>,
    trust: Vec<String>,
    host: Host,
    cores: u32,
}

impl Machine {
    fn open(common: &Common, offer: &Offer) -> Result<Self> {
        session::allow_many_files();
        let mut settings = session::settings()?;
        let store = Store::open(&session::store_path(common, &settings)?)?;
        let suffix = Digest::of(store.path().as_os_str().as_encoded_bytes()).to_string();
        let name = offer.name.clone().or(settings.name.take());
        let name = name.unwrap_or_else(|| format!("{}-{}", platform::host_name(), &suffix[..4]));
        if name.is_empty() || name.contains('/') {
            return Err(Fault::user("a worker's name may not be empty, or hold a slash").into());
        }
        settings.name = Some(name);
        let trust = with_variable(&common.trust, "FRIT_TRUST");
        let all_cores = || std::thread::available_parallelism().map_or(1, |it| it.get() as u32);
        Ok(Self {
            keys: Keys::load(&settings, &trust)?,
            events: Events::new(say),
            caches: session::cache_urls(common, &settings, None),
            host: Host::new(&settings, &with_variable(&common.label, "FRIT_LABEL"))
                .emulating(offer.emulate),
            cores: common.jobs.or(settings.jobs).map_or_else(all_cores, u32::from),
            settings,
            store,
            trust,
        })
    }

    fn caches(&self, project: &str) -> std::result::Result<Caches<'_>, Fault> {
        if self.caches.is_empty() {
            return Err(cache::Error::NoCache("a worker").into());
        }
        let options = cache::Options { push: true, offline: false, project: project.to_owned() };
        let Self { store, settings, keys, events, caches, .. } = self;
        Ok(Caches::open(store, settings, keys, events, caches, options)?)
    }

    fn act_options(&self) -> Vec<OsString> {
        let each = |flag: &str, values: &[String]| -> Vec<OsString> {
            values.iter().map(|value| format!("--{flag}={value}").into()).collect()
        };
        let labels = Vec::from_iter(self.host.labels.iter().cloned());
        [
            vec!["--store".into(), self.store.path().into()],
            each("name", std::slice::from_ref(&self.host.name)),
            each("cache", &self.caches),
            each("trust", &self.trust),
            each("label", &labels),
            Vec::from_iter(self.host.emulate.then(|| "--emulate".into())),
        ]
        .concat()
    }
}

fn say(event: Event) {
    match event {
        Event::Note(text) => output::tell(&format!("{}\n", printable(text))),
        Event::Warning(text) => output::tell(&format!("warning: {}\n", printable(text))),
        _ => {}
    }
}

pub(super) fn run(common: &Common, args: &Args) -> Result {
    let must_drain = watch_signals()?;
    Keys::create(&session::settings()?)?;
    let machine = Machine::open(common, &args.offer)?;
    let engine = Engine::open(&args.farm, &machine.settings)?;
    machine.caches("")?;
    // A worker that can run nothing would fail every step in the queue.
    Runner::new(&machine.store, machine.events.clone()).start_sandbox()?;
    if let Err(status) = engine.greet()
        && !farm::is_transient(&status)
    {
        return Err(engine.fault(&status).into());
    }
    let key = machine.keys.public().unwrap_or_default();
    let member = Member::of(&machine.host, machine.cores, key)?;
    let Member { name, cores, key, .. } = &member;
    let offers = super::farm::offers(&member);
    machine.events.note(format!("{name} offers {offers} and {cores} cores, and signs as {key}"));
    let config = Config {
        member,
        memory: args.memory.or_else(platform::host_memory).map_or(u64::MAX, |memory| memory.0),
        max_store: args.max_size.map(|size| size.0),
        act_options: machine.act_options(),
    };
    let worker = Worker::new(config, engine, &machine.store, &machine.events);
    Ok(worker.run(|| machine.caches(""), || must_drain.load(Ordering::Relaxed))?)
}

/// Prints a signed reply, also when a step fails. Without one, the engine may try another worker.
pub(super) fn act(common: &Common, args: &ActArgs) -> Result {
    let machine = Machine::open(common, &args.offer)?;
    let Machine { store, keys, host, events, cores, .. } = &machine;
    if args.leashed {
        let events = events.clone();
        std::thread::spawn(move || {
            let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
            events.interrupt();
        });
    }
    let bytes = fs_err::read(&args.file)?;
    let digest = Digest::of(&bytes);
    let answers = match Order::decode(&bytes) {
        Err(fault) => Err(fault),
        Ok(order) => {
            let (caches, cores) = (&machine.caches(&order.project)?, *cores);
            let runner = &Runner::new(store, events.clone());
            // After that the step goes back to the queue, and what it made stays in the store.
            caches.outwait_outages(2 * caches.lease_time());
            match (Act { order: &order, store, caches, keys, host, runner, events, cores })
                .run(digest)
            {
                Err(fault) if caches.first_has_been_down() => return Err(fault.into()),
                answers => answers,
            }
        }
    };
    store.flush()?;
    if events.is_interrupted() || answers.as_ref().is_err_and(|it| it.blame == Blame::Interrupt) {
        return Err(super::Error::Shown(Blame::Interrupt));
    }
    let reply = Reply { worker: host.name.clone(), answers }.seal(keys, digest)?;
    Ok(output::data(|out| out.write_all(&reply))?)
}

/// The first signal sets the flag, and the second ends the process.
fn watch_signals() -> Result<Arc<AtomicBool>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (mut interrupt, mut terminate) = {
        let _inside = runtime.enter();
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?)
    };
    let flag = Arc::new(AtomicBool::new(false));
    let signalled = flag.clone();
    std::thread::spawn(move || {
        runtime.block_on(async {
            for _ in 0..2 {
                tokio::select! { _ = interrupt.recv() => (), _ = terminate.recv() => () };
                signalled.store(true, Ordering::Relaxed);
            }
        });
        std::process::exit(Blame::Interrupt.exit_status().into());
    });
    Ok(flag)
}
