//! The worker's own process: it stays listed, keeps its store small, and starts `frit act`.

use std::ffi::OsString;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use tonic::Status;

use super::capacity::{Capacity, Permit};
use super::link;
use super::session::{Session, Shared};
use crate::cache::Caches;
use crate::exec::Resources;
use crate::farm::action::read_request;
use crate::farm::protocol::WorkRequest;
use crate::farm::roster::BEAT;
use crate::farm::{Engine, Roster, WorkerInfo, is_transient, wire};
use crate::model::digest::Digest;
use crate::model::event::Events;
use crate::model::fault::{Fault, Result};
use crate::store::{Store, gc};
use crate::sync::CancelToken;
use crate::sys;

/// Each session has a thread, and the engine keeps a row for it.
const MAX_SESSIONS: u32 = 256;

pub(crate) struct Config {
    pub(crate) member: WorkerInfo,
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
    capacity: Arc<Capacity>,
    /// Whether a step has added to the store since it was last trimmed.
    has_grown: AtomicBool,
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
        let capacity =
            Capacity::new(Resources { cores: config.member.cores, memory: config.memory });
        Self { config, id, engine, store, events, capacity, has_grown: true.into() }
    }

    /// Returns once `must_drain` is cancelled and the running steps have ended. `caches` opens the
    /// caches anew, with no memory of an outage.
    pub(crate) fn run<'c>(
        &self,
        caches: impl Fn() -> Result<Caches<'c>> + Sync,
        must_drain: &CancelToken,
    ) -> Result<()> {
        let _only_one = self.store.try_lock(Digest::of(self.id.as_bytes()))?.ok_or_else(|| {
            Fault::machine("a worker of this name is running on this store already")
                .help("give each its own `--name`")
        })?;
        let roster = Roster::new(&self.engine.instance);
        let shared = &Shared {
            id: &self.id,
            info: &self.config.member,
            engine: &self.engine,
            events: self.events,
            capacity: &self.capacity,
            carry_out: &|session, payload, withdrawn| self.carry_out(session, payload, withdrawn),
            trouble: Default::default(),
        };
        std::thread::scope(|scope| {
            scope.spawn(|| self.stay_listed(&roster, &caches));
            scope.spawn(|| self.keep_store_small());
            for number in 0..self.config.member.cores.min(MAX_SESSIONS) {
                scope.spawn(move || Session::new(shared, number).serve());
            }
            must_drain.wait();
            self.events.note("draining: the running steps may finish; a second signal ends them");
            self.capacity.drain();
        });
        self.trim_store();
        Ok(())
    }

    /// A worker that cannot write to the cache takes no work.
    fn stay_listed<'c>(&self, roster: &Roster, open: &impl Fn() -> Result<Caches<'c>>) {
        let (mut caches, mut was_listed) = (open(), None);
        loop {
            let member = Some(&self.config.member).filter(|_| !self.capacity.is_draining());
            let listed = caches.as_ref().map_err(Fault::clone);
            let listed = listed.and_then(|caches| match member {
                Some(member) => roster.beat(caches, &self.id, member),
                None => roster.leave(caches, &self.id),
            });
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

    /// An error that is transient makes the engine try the request again, here or elsewhere.
    fn carry_out(
        &self,
        session: u32,
        payload: &wire::Any,
        withdrawn: &CancelToken,
    ) -> Result<wire::ActionResult, Status> {
        let bytes = read_request(&self.engine, payload).map_err(|status| {
            if is_transient(&status) { Status::unavailable(status.message()) } else { status }
        })?;
        // What is wrong with a request that cannot be read, `frit act` says in a signed reply.
        let request = WorkRequest::decode(&bytes).ok();
        let wanted = request.iter().flat_map(|it| &it.steps).map(|step| step.limits().resources());
        let most = wanted.fold(Resources { cores: 1, memory: 0 }, |a, b| Resources {
            cores: a.cores.max(b.cores),
            memory: a.memory.max(b.memory),
        });
        let mut permit = self.capacity.permit(session, most);
        if !permit.take(withdrawn) {
            return Err(Status::cancelled("nobody waits for it"));
        }
        let label = request.as_ref().map(WorkRequest::label).unwrap_or_default();
        self.events.note(format!("took {label}"));
        let reply = self.act(&bytes, &mut permit, withdrawn);
        self.has_grown.store(true, Ordering::Relaxed);
        if reply.is_err() && !withdrawn.is_cancelled() {
            // Until it has listed itself again, so that another worker gets the next try.
            self.capacity.pause(true);
        }
        permit.finish();
        let name = &self.config.member.name;
        let stdout_raw = reply.map_err(|fault| {
            self.events.note(format!("gave up {label}: {fault}"));
            Status::unavailable(format!("on {name}: {fault}"))
        })?;
        self.events.note(format!("answered {label}"));
        let execution_metadata = Some(wire::ExecutedActionMetadata { worker: name.clone() });
        Ok(wire::ActionResult { stdout_raw, execution_metadata, ..Default::default() })
    }

    fn act(&self, request: &[u8], permit: &mut Permit, withdrawn: &CancelToken) -> Result<Vec<u8>> {
        let folder = self.store.scratch()?;
        let file = folder.path().join("order.json");
        fs_err::write(&file, request)?;
        // It is out of reach of a Ctrl-C that is to drain the worker.
        let mut command = sys::this_program();
        command.args(["act", "--leashed", "-j", &permit.share.cores.to_string()]).arg(file);
        command.args(&self.config.act_options);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let reply = link::follow(&mut child, permit, withdrawn);
        match child.wait()? {
            status if status.success() => Ok(reply?),
            _ if withdrawn.is_cancelled() => Err(Fault::machine("nobody waits for it")),
            status => Err(Fault::machine(format!("`frit act` ended with {status}"))),
        }
    }
}
