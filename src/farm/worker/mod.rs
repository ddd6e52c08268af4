//! `frit worker`: takes orders from the engine over the Remote Workers API, and only dials out.
//!
//! Each order runs in a process of its own, `frit act`, as it does on any other kind of worker. So
//! a cancelled or crashed step takes no other with it, and what it pinned is free when it ends.

mod act;
mod capacity;
mod leash;
mod session;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

pub(crate) use act::Act;
use capacity::{Capacity, Seat, Share};
pub(crate) use leash::Leash;
use session::Session;
use tonic::Status;

use crate::cache::Caches;
use crate::farm::{self, BEAT, Engine, Member, Order, Roster, wire};
use crate::model::digest::Digest;
use crate::model::event::Events;
use crate::model::fault::Fault;
use crate::store::{Store, gc};
use crate::sync::locked;
use crate::sys;

/// Each session has a thread, and the engine keeps a row for it.
const MAX_SESSIONS: u32 = 256;

pub(crate) struct Config {
    pub(crate) member: Member,
    pub(crate) memory: u64,
    pub(crate) max_store: Option<u64>,
    /// The options that give `frit act` this worker's name, store, caches, trust and labels.
    pub(crate) act_options: Vec<OsString>,
}

pub(crate) struct Worker<'a> {
    config: Config,
    /// The same after a restart, so that the engine gives up the old sessions at once.
    id: String,
    engine: Engine,
    store: &'a Store,
    events: &'a Events,
    capacity: Capacity,
    /// Whether a step has added to the store since it was last trimmed.
    has_grown: AtomicBool,
    /// What was last said to be wrong with the engine.
    trouble: Mutex<Option<tonic::Code>>,
}

impl<'a> Worker<'a> {
    pub(crate) fn new(
        config: Config,
        engine: Engine,
        store: &'a Store,
        events: &'a Events,
    ) -> Self {
        let whereabouts = format!("{}:{}", sys::host_name(), store.path().display());
        let id = format!("{}/{}", config.member.name, Digest::of(whereabouts.as_bytes()).short());
        let capacity = Capacity::new(Share { cores: config.member.cores, memory: config.memory });
        let (has_grown, trouble) = (true.into(), Mutex::default());
        Self { config, id, engine, store, events, capacity, has_grown, trouble }
    }

    /// Returns once `must_drain` has said so and the running steps have ended. `caches` opens the
    /// caches anew, with no memory of an outage.
    pub(crate) fn run<'c>(
        &self,
        caches: impl Fn() -> Result<Caches<'c>, Fault> + Sync,
        must_drain: impl Fn() -> bool,
    ) -> Result<(), Fault> {
        let _only_one = self.store.try_lock(Digest::of(self.id.as_bytes()))?.ok_or_else(|| {
            Fault::machine("a worker of this name is running on this store already")
                .help("give each its own `--name`")
        })?;
        let roster = Roster::new(&self.engine.instance);
        std::thread::scope(|scope| {
            scope.spawn(|| self.stay_listed(&roster, &caches));
            scope.spawn(|| self.keep_store_small());
            for number in 0..self.config.member.cores.min(MAX_SESSIONS) {
                scope.spawn(move || Session::new(self, number).serve());
            }
            while !must_drain() {
                std::thread::sleep(Duration::from_millis(100));
            }
            self.events.note("draining: the running steps may finish; a second signal ends them");
            self.capacity.drain();
        });
        self.trim_store();
        Ok(())
    }

    /// A worker that cannot write to the cache takes no work.
    fn stay_listed<'c>(&self, roster: &Roster, open: &impl Fn() -> Result<Caches<'c>, Fault>) {
        let (mut caches, mut was_listed) = (open(), None);
        loop {
            let member = Some(&self.config.member).filter(|_| !self.capacity.is_draining());
            let listed = caches.as_ref().map_err(Fault::clone);
            let listed = listed.and_then(|caches| roster.enter(caches, &self.id, member));
            match &listed {
                _ if member.is_none() => return,
                Ok(()) if was_listed != Some(true) => self.events.note("listed in the cache"),
                Err(fault) if was_listed != Some(false) => self.events.warn(fault.to_string()),
                _ => {}
            }
            was_listed = Some(listed.is_ok());
            self.capacity.pause(listed.is_err());
            if listed.is_err() {
                caches = open();
            }
            self.capacity.rest(if listed.is_ok() { BEAT } else { Duration::from_secs(1) });
        }
    }

    fn keep_store_small(&self) {
        loop {
            let began = Instant::now();
            self.trim_store();
            // A large store takes long to survey, and steps wait for that.
            if !self.capacity.rest((began.elapsed() * 20).max(BEAT)) {
                return;
            }
        }
    }

    fn trim_store(&self) {
        let Some(limit) = self.config.max_store else { return };
        if !self.has_grown.swap(false, Ordering::Relaxed) {
            return;
        }
        let policy = gc::Retention { max_size: Some(limit), ..gc::Retention::default() };
        // A real collection also clears away the checkouts, which the next step would miss.
        let trimmed = gc::collect(self.store.path(), gc::Retention { dry_run: true, ..policy })
            .and_then(|survey| match survey.bytes_kept + survey.bytes_freed > limit {
                true => gc::collect(self.store.path(), policy).map(drop),
                false => Ok(()),
            });
        if let Err(error) = trimmed {
            self.events.warn(format!("cannot trim the store: {error}"));
        }
    }

    /// Says when the engine goes and comes, once for all sessions.
    fn note_contact(&self, failure: Option<&Status>) {
        let mut trouble = locked(&self.trouble);
        let now = failure.map(Status::code);
        match failure {
            _ if std::mem::replace(&mut *trouble, now) == now => {}
            Some(status) => {
                self.events.warn(format!("{}; trying again", self.engine.fault(status)))
            }
            None => self.events.note("the farm is back"),
        }
    }

    /// An error that is transient makes the engine try the order again, here or elsewhere.
    fn carry_out(
        &self,
        session: u32,
        payload: &wire::Any,
        is_wanted: &(dyn Fn() -> bool + Sync),
    ) -> Result<wire::ActionResult, Status> {
        let bytes = farm::read_order(&self.engine, payload).map_err(|status| {
            if farm::is_transient(&status) { Status::unavailable(status.message()) } else { status }
        })?;
        // What is wrong with an order that cannot be read, `frit act` says in a signed reply.
        let order = Order::decode(&bytes).ok();
        let steps = || order.iter().flat_map(|order| &order.steps);
        let mut seat = self.capacity.seat(
            session,
            steps().map(|step| step.cores).max().unwrap_or(1),
            steps().filter_map(|step| step.memory).max().unwrap_or(0),
        );
        if !seat.take(is_wanted) {
            return Err(Status::cancelled("nobody waits for it"));
        }
        let label = order.as_ref().map(Order::label).unwrap_or_default();
        self.events.note(format!("took {label}"));
        let reply = self.act(&bytes, &mut seat, is_wanted);
        self.has_grown.store(true, Ordering::Relaxed);
        if reply.is_err() && is_wanted() {
            // Until it has listed itself again, so that another worker gets the next try.
            self.capacity.pause(true);
        }
        seat.finish();
        let name = &self.config.member.name;
        let stdout_raw = reply.map_err(|fault| {
            self.events.note(format!("gave up {label}: {fault}"));
            Status::unavailable(format!("on {name}: {fault}"))
        })?;
        self.events.note(format!("answered {label}"));
        let execution_metadata = Some(wire::ExecutedActionMetadata { worker: name.clone() });
        Ok(wire::ActionResult { stdout_raw, execution_metadata, ..Default::default() })
    }

    fn act(
        &self,
        order: &[u8],
        seat: &mut Seat,
        is_wanted: &(dyn Fn() -> bool + Sync),
    ) -> Result<Vec<u8>, Fault> {
        let folder = self.store.scratch()?;
        let file = folder.path().join("order.json");
        fs_err::write(&file, order)?;
        // This very program, even if an upgrade has replaced its file.
        let mut command = Command::new("/proc/self/exe");
        command
            .arg0("frit")
            .args(["act", "--leashed", "-j", &seat.share.cores.to_string()])
            .arg(file);
        // In a group of its own, it is out of reach of a Ctrl-C that is to drain the worker.
        command.args(&self.config.act_options).process_group(0);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let reply = leash::hold(&mut child, seat, is_wanted);
        match child.wait()? {
            status if status.success() => Ok(reply?),
            _ if !is_wanted() => Err(Fault::machine("nobody waits for it")),
            status => Err(Fault::machine(format!("`frit act` ended with {status}"))),
        }
    }
}
