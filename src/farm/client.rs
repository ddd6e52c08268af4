//! Sends requests to the farm, and follows them through outages until there is a reply.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use tonic::{Code, Status};

use super::action::{self, Packed};
use super::engine::{Engine, is_transient};
use super::filter::WorkerFilter;
use super::protocol::{Reply, WorkRequest};
use super::roster::Roster;
use super::wire;
use crate::cache::{Caches, Keys};
use crate::model::digest::Digest;
use crate::model::event::Events;
use crate::model::fault::{Fault, Result};
use crate::results::printable_lines;
use crate::settings::Settings;
use crate::sync::{CancelToken, locked};

/// How long the engine or the cache may be away, once they have been reached.
const OUTAGE: Duration = Duration::from_secs(300);
/// A stream that has said nothing for this long may be dead, and is opened again.
const SILENCE: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(200);
/// Each request that is out holds a thread of the engine. For each filter, this many are out
/// beyond those that its workers can run at once.
const AHEAD: usize = 16;
/// How often a request goes again to an engine that has lost its worker, and leaves the retry to us.
const LOST_WORKERS: usize = 5;

#[derive(Clone, Debug)]
pub(crate) struct Options {
    pub(crate) url: String,
    pub(crate) wait: Wait,
    /// When the engine may end an action, if not after its dialect's usual time.
    pub(crate) timeout: Option<Duration>,
    pub(crate) emulate: bool,
    /// The logs of all steps are to be shown, also of those that are too quick to be followed.
    pub(crate) shows_logs: bool,
}

/// How long a step waits for a worker that could run it to join.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Wait {
    For(Duration),
    /// Also suits workers that are not frit's own, and so are not in the roster.
    Forever,
}

pub(crate) struct Farm<'a> {
    engine: Engine,
    pub(super) caches: &'a Caches<'a>,
    keys: &'a Keys,
    pub(super) events: &'a Events,
    pub(crate) options: Options,
    /// Withdraws the requests that are out, and any that would go.
    stop: CancelToken,
    state: Mutex<State>,
    room: Condvar,
}

struct State {
    roster: Roster,
    /// Since when each filter has matched no worker.
    vacant: HashMap<WorkerFilter, Instant>,
    /// These stay unplaced for the rest of the run, so that the scheduler sees no change of mind.
    given_up: HashSet<WorkerFilter>,
    out: HashMap<WorkerFilter, usize>,
    warned_of_outage: bool,
}

/// How following an operation ended, if not by an error.
enum Followed {
    Done(Box<Result<wire::ActionResult, Status>>),
    NoWorker,
    Stopped,
}

impl<'a> Farm<'a> {
    pub(crate) fn connect(
        options: &Options,
        settings: &Settings,
        caches: &'a Caches<'a>,
        keys: &'a Keys,
        events: &'a Events,
        stop: &CancelToken,
    ) -> Result<Self> {
        let engine = Engine::open(&options.url, settings)?;
        engine.greet().map_err(|status| engine.fault(&status))?;
        let mut roster = Roster::new(&engine.instance);
        roster.refresh(caches)?;
        caches.outwait_outages(OUTAGE);
        for worker in roster.workers.iter().filter(|worker| !keys.trusts(&worker.key)) {
            events.warn(format!(
                "the key of the worker {} is not trusted, so its results will be refused; \
                 give `--trust` what `frit key` prints there",
                worker.name
            ));
        }
        let (vacant, given_up, out) = Default::default();
        let state = Mutex::new(State { roster, vacant, given_up, out, warned_of_outage: false });
        let (options, stop, room) = (options.clone(), stop.clone(), Condvar::new());
        Ok(Self { engine, caches, keys, events, options, stop, state, room })
    }

    /// What no worker has, as far as is known without a request.
    pub(crate) fn lacks(&self, wanted: &WorkerFilter) -> Vec<String> {
        let state = self.state();
        match self.choose(&state, wanted) {
            Some(_) => Vec::new(),
            None => wanted.missing(&state.roster.workers),
        }
    }

    /// False once waiting for such a worker has no point.
    pub(crate) fn may_get(&self, wanted: &WorkerFilter) -> bool {
        wanted.can_exist() && !self.state().given_up.contains(wanted)
    }

    /// Where the step goes. `None` if no worker for it joins in time.
    pub(crate) fn await_worker(
        &self,
        wanted: &WorkerFilter,
        label: &str,
    ) -> Result<Option<WorkerFilter>> {
        loop {
            if let Some(filter) = self.look_for_worker(wanted, label) {
                return Ok(Some(filter));
            }
            if !self.may_get(wanted) {
                return Ok(None);
            }
            self.stop.sleep(POLL)?;
        }
    }

    /// The reply, and where it was made. `None` if there is no worker for the request.
    /// `while_running` is called several times a second, with the request's digest.
    pub(super) fn run(
        &self,
        request: &WorkRequest,
        wanted: &WorkerFilter,
        on_phase: &dyn Fn(Option<&str>),
        while_running: &mut dyn FnMut(Digest),
    ) -> Result<Option<(Reply, WorkerFilter)>> {
        let label = request.label();
        let Some(filter) = self.await_worker(wanted, &label)? else { return Ok(None) };
        let dialect = self.engine.dialect;
        let timeout = self.options.timeout.unwrap_or(dialect.default_timeout());
        let packed = action::pack(request, &filter, dialect, timeout)?;
        let has_worker = || self.look_for_worker(wanted, &label).is_some() || self.may_get(wanted);
        self.take_room(&filter)?;
        let (operation, heard, has_worker) = (None, Instant::now(), &has_worker);
        let turned_away = &|| {
            let mut state = self.state();
            self.note_vacancy(&mut state, wanted, &label);
            !state.given_up.contains(wanted)
        };
        let watch = Watch { operation, heard, has_worker, turned_away, on_phase, while_running };
        let followed = self.follow_through_outages(&packed, watch);
        *self.state().out.entry(filter.clone()).or_default() -= 1;
        self.room.notify_all();
        match followed? {
            Followed::Done(result) => {
                self.state().vacant.remove(wanted);
                let reply = Reply::open(&self.output_of(*result)?, self.keys, packed.request)?;
                Ok(Some((reply, filter)))
            }
            Followed::NoWorker => Ok(None),
            Followed::Stopped => Err(Fault::interrupted()),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        locked(&self.state)
    }

    fn choose(&self, state: &State, wanted: &WorkerFilter) -> Option<WorkerFilter> {
        if !wanted.can_exist() || state.given_up.contains(wanted) {
            return None;
        }
        let unlisted = || WorkerFilter { emulated: false, ..wanted.clone() };
        let chosen = wanted.choose(&state.roster.workers);
        chosen.or_else(|| self.may_have_unlisted_workers().then(unlisted))
    }

    fn may_have_unlisted_workers(&self) -> bool {
        self.options.wait == Wait::Forever || self.engine.dialect.has_own_workers()
    }

    /// Looks for a worker in a recent roster, and keeps the time for which there has been none.
    fn look_for_worker(&self, wanted: &WorkerFilter, label: &str) -> Option<WorkerFilter> {
        if self.engine.dialect.has_own_workers() {
            return self.choose(&self.state(), wanted);
        }
        self.refresh_roster();
        let mut state = self.state();
        let chosen = self.choose(&state, wanted);
        if chosen.is_none() && wanted.can_exist() {
            self.note_vacancy(&mut state, wanted, label);
        } else {
            state.vacant.remove(wanted);
        }
        chosen
    }

    /// No worker suits `wanted` now. Says so once, and gives up when the wait is over.
    fn note_vacancy(&self, state: &mut State, wanted: &WorkerFilter, label: &str) {
        let Wait::For(limit) = self.options.wait else { return };
        if !state.vacant.contains_key(wanted) {
            let missing = wanted.missing(&state.roster.workers).join(", ");
            let what = if missing.is_empty() {
                "joined".into()
            } else {
                format!("{missing}, which `{label}` needs")
            };
            let limit = humantime::format_duration(limit);
            self.events.note(format!("no worker has {what}; waiting {limit} for one"));
        }
        if state.vacant.entry(wanted.clone()).or_insert_with(Instant::now).elapsed() >= limit {
            state.given_up.insert(wanted.clone());
        }
    }

    fn refresh_roster(&self) {
        let mut state = self.state();
        if state.roster.read.elapsed() < Duration::from_secs(1) {
            return;
        }
        // Until this request is back, no other thread makes one.
        state.roster.read = Instant::now() + OUTAGE;
        let mut roster = state.roster.clone();
        drop(state);
        // After an outage the workers need a while to write again, and are not gone meanwhile.
        let _ = roster.refresh(self.caches);
        roster.read = Instant::now();
        self.state().roster = roster;
    }

    fn take_room(&self, filter: &WorkerFilter) -> Result<()> {
        let mut state = self.state();
        while !self.stop.is_cancelled() {
            let suited = state.roster.workers.iter().filter(|worker| filter.suits(worker));
            let cores: usize = suited.map(|worker| worker.cores as usize).sum();
            let limit = if self.may_have_unlisted_workers() { usize::MAX } else { cores + AHEAD };
            let out = state.out.entry(filter.clone()).or_default();
            if *out < limit {
                *out += 1;
                return Ok(());
            }
            state = self.room.wait_timeout(state, POLL).unwrap_or_else(PoisonError::into_inner).0;
        }
        Err(Fault::interrupted())
    }

    fn follow_through_outages(&self, packed: &Packed, mut watch: Watch) -> Result<Followed> {
        let (dialect, mut lost_workers) = (self.engine.dialect, 0..LOST_WORKERS);
        let followed = loop {
            let status = match self.follow(packed, &mut watch) {
                Ok(Followed::Done(result)) => match *result {
                    Err(status) if dialect.has_no_worker(&status) => status,
                    Err(status)
                        if status.code() == Code::Unavailable && lost_workers.next().is_some() =>
                    {
                        let said = printable_lines(status.message());
                        self.events.warn(format!("the farm lost a step, which goes again: {said}"));
                        watch.operation = None;
                        continue;
                    }
                    result => break Followed::Done(result.into()),
                },
                Ok(followed) => break followed,
                Err(status) => status,
            };
            if dialect.has_no_worker(&status) {
                (watch.operation, watch.heard) = (None, Instant::now());
                match (watch.turned_away)().then(|| self.stop.sleep(Duration::from_secs(1))) {
                    Some(Ok(())) => continue,
                    Some(Err(_)) => break Followed::Stopped,
                    None => break Followed::NoWorker,
                }
            }
            // An engine that came back without its database gets the request again.
            let forgot = status.code() == Code::NotFound && watch.operation.take().is_some();
            if !forgot && (!is_transient(&status) || watch.heard.elapsed() > OUTAGE + SILENCE) {
                return Err(about_timeout(self.engine.fault(&status), &status));
            }
            if !self.stop.is_cancelled()
                && !std::mem::replace(&mut self.state().warned_of_outage, true)
            {
                self.events.warn(format!("{}; trying again", self.engine.fault(&status)));
            }
            if self.stop.sleep(Duration::from_secs(1)).is_err() {
                break Followed::Stopped;
            }
        };
        if let (Followed::NoWorker | Followed::Stopped, Some(name)) = (&followed, &watch.operation)
        {
            // If this fails, the step runs to its end, and the next run finds it in the cache.
            let _ = self.engine.cancel(name);
        }
        Ok(followed)
    }

    fn follow(&self, packed: &Packed, watch: &mut Watch) -> Result<Followed, Status> {
        loop {
            let mut updates = match &watch.operation {
                Some(name) => self.engine.rejoin(name)?,
                None => {
                    self.engine.write(&packed.blobs)?;
                    self.engine.execute(packed.action.clone())?
                }
            };
            let (opened, mut is_running) = (Instant::now(), false);
            while watch.heard.max(opened).elapsed() < SILENCE {
                if let Some(operation) = updates.next(POLL)? {
                    if operation.done {
                        return Ok(Followed::Done(operation.result().into()));
                    }
                    let progress = operation.progress();
                    is_running = progress.running_on().is_some();
                    (watch.on_phase)(progress.running_on());
                    (watch.operation, watch.heard) = (Some(operation.name), Instant::now());
                }
                // Only an operation whose name is known can be withdrawn.
                if self.stop.is_cancelled()
                    && (watch.operation.is_some() || opened.elapsed() > 10 * POLL)
                {
                    return Ok(Followed::Stopped);
                }
                if is_running {
                    (watch.while_running)(packed.request);
                }
                if !is_running && watch.operation.is_some() && !(watch.has_worker)() {
                    return Ok(Followed::NoWorker);
                }
            }
            if watch.operation.is_none() {
                return Err(Status::unavailable("it does not answer"));
            }
        }
    }

    /// What `frit act` printed.
    fn output_of(&self, result: Result<wire::ActionResult, Status>) -> Result<Vec<u8>> {
        let result = result.map_err(|status| {
            let (how, said) = (status.code().description(), printable_lines(status.message()));
            about_timeout(Fault::machine(format!("the farm gave it up: {how}: {said}")), &status)
        })?;
        let read = |raw: Vec<u8>, digest: Option<wire::Digest>| match digest {
            Some(digest) if raw.is_empty() && digest.size_bytes > 0 => {
                self.engine.read_one(Some(digest)).map_err(|status| self.engine.fault(&status))
            }
            _ => Ok(raw),
        };
        if result.exit_code != 0 {
            let said = read(result.stderr_raw, result.stderr_digest)?;
            return Err(Fault::machine(format!(
                "frit exited with status {} on the worker: {}",
                result.exit_code,
                printable_lines(String::from_utf8_lossy(&said).trim())
            )));
        }
        read(result.stdout_raw, result.stdout_digest)
    }
}

/// Adds the remedy, if the engine has ended an action at its timeout or does not allow so long a one.
fn about_timeout(fault: Fault, status: &Status) -> Fault {
    if status.code() != Code::DeadlineExceeded
        && !status.message().to_lowercase().contains("timeout")
    {
        return fault;
    }
    fault.help("`--farm-timeout` must be longer than the step, and within the engine's own limit")
}

/// What outlasts one connection to the engine.
struct Watch<'a> {
    operation: Option<String>,
    heard: Instant,
    has_worker: &'a dyn Fn() -> bool,
    /// Hears that the engine has no worker, and says whether to go on waiting for one.
    turned_away: &'a dyn Fn() -> bool,
    on_phase: &'a dyn Fn(Option<&str>),
    while_running: &'a mut dyn FnMut(Digest),
}
