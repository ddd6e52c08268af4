//! The life of a key: look up, lock, lease, get the inputs, run, judge, record, push.
//!
//! It is cut into [`Stage`]s where it needs something else: the network, cores, or to wait. So the
//! scheduler can run each stage on a thread that suits it, and hold no thread for a wait.
//! [`Realizer::realize`] goes through the same stages on the caller's thread.
//!
//! A *batch* is one request, or the benches that are measured together.

use std::fs::File;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tracing::debug;

use super::inputs::WholeInputs;
use super::locks::{Locker, Locks};
use super::request::stored_report;
use super::working_sets::WorkingSets;
use super::{Activity, Busy, Failure, Pass, Reads, Realized, Request, Sharing, Wait, check};
use crate::cache::{Caches, Keys, Lease, Leased, Pushed};
use crate::exec::machine_lock::{MachineShare, WholeMachine, try_hold_devices};
use crate::exec::{Execution, Executor, InProcess, InputRef, InputSource, Job, Policy, Verdict};
use crate::model::derivation::{Builtin, Derivation};
use crate::model::digest::Digest;
use crate::model::event::{Events, Status};
use crate::model::fault::{Blame, Fault, Result};
use crate::model::record::{Provenance, Record};
use crate::model::tree::{Dir, Name};
use crate::source::Memo;
use crate::store::{Finder, Hit, Store};
use crate::sync::{CancelToken, locked};

/// For a step known to take fewer seconds than this, a lease would cost more than it could save.
const WORTH_A_LEASE: f64 = 10.0;
/// How often a job starts again because a file of an input has vanished from the store.
const VANISHINGS: usize = 3;

/// What a batch needs next.
pub(crate) enum Stage {
    /// The network, to ask the caches. It has the store's record, if only its files are missing.
    Fetch(Option<Hit>),
    /// Cores and memory: there is no record, so it must run.
    Ready,
    /// Time: another holds what it needs. It holds nothing itself.
    Blocked(Wait),
    /// A thread to run on. It holds its locks.
    Locked(Locks),
    /// The network, to push or withdraw its record. It holds its lease until then.
    Push(Realized, Lease),
    /// Nothing. It has a result for each request.
    Done(Vec<Realized>),
}

pub(crate) struct Realizer<'a> {
    store: &'a Store,
    caches: &'a Caches<'a>,
    keys: &'a Keys,
    events: &'a Events,
    /// Ends every wait.
    stop: CancelToken,
    /// This host's name, for the records that it makes.
    builder: &'a str,
    locker: Locker,
    inputs: WholeInputs,
    working_sets: WorkingSets<'a>,
    push_faults: Mutex<Vec<Fault>>,
}

impl<'a> Realizer<'a> {
    pub(crate) fn new(
        store: &'a Store,
        caches: &'a Caches<'a>,
        keys: &'a Keys,
        events: &'a Events,
        stop: &CancelToken,
        builder: &'a str,
    ) -> Self {
        let (stop, (locker, inputs, push_faults)) = (stop.clone(), Default::default());
        let working_sets = WorkingSets::new(store, caches, events);
        Self {
            store,
            caches,
            keys,
            events,
            stop,
            builder,
            locker,
            inputs,
            working_sets,
            push_faults,
        }
    }

    /// Takes a batch through all its stages. `on_wait` hears `true` when it begins to wait for
    /// another, and `false` when it needs its cores again.
    pub(crate) fn realize(
        &self,
        batch: &[&Request],
        executor: &dyn Executor,
        on_wait: &dyn Fn(bool) -> Result<()>,
    ) -> Vec<Realized> {
        let (mut stage, mut has_waited) = (self.look_up(batch[0], None, false), false);
        loop {
            let waited = match &stage {
                Stage::Blocked(_) if !std::mem::replace(&mut has_waited, true) => on_wait(true),
                Stage::Blocked(wait) => self.stop.sleep(wait.pause()).map_err(Fault::from),
                Stage::Ready if std::mem::take(&mut has_waited) => on_wait(false),
                _ => Ok(()),
            };
            stage = match (waited, stage) {
                (Err(fault), _) => return vec![fault.into(); batch.len()],
                (_, Stage::Done(realized)) => return realized,
                (_, stage) => self.advance(batch, executor, stage),
            };
        }
    }

    /// The first stage: a look in the store. With `will_read`, `gc` cannot take the hit's record.
    pub(crate) fn look_up(
        &self,
        request: &Request,
        finder: Option<&Finder>,
        will_read: bool,
    ) -> Stage {
        let Request { job, key, sharing, .. } = request;
        if job.policy != Policy::Cached {
            debug!(cell = job.label, %key, policy = ?job.policy, "must run");
            return Stage::Ready;
        }
        let trusts = |signer: &str| self.keys.trusts(signer);
        let found = match finder {
            _ if will_read || *sharing == Sharing::Push => self.store.find_to_read(*key, &trusts),
            Some(finder) => finder.find(*key, &trusts),
            None => self.store.find(*key, &trusts),
        };
        let stage = found.map_err(Fault::from).and_then(|found| {
            if let Some(pass) = self.check_hit(request, Status::Cached, found.clone(), false)? {
                return Ok(self.then_push(request, Realized::Passed(pass), Lease::default()));
            }
            debug!(cell = job.label, %key, "miss in the store");
            // A fetched record names its own cache, so it can be completed with none listed.
            let asks = *sharing >= Sharing::Fetch && (found.is_some() || !self.caches.is_empty());
            Ok(if asks { Stage::Fetch(found) } else { Stage::Ready })
        });
        stage.unwrap_or_else(|fault| Stage::Done(vec![fault.into()]))
    }

    /// Does the work of one stage. Only `Ready` and `Done` are sure to be quick.
    pub(crate) fn advance(
        &self,
        batch: &[&Request],
        executor: &dyn Executor,
        stage: Stage,
    ) -> Stage {
        let request = batch[0];
        let next = match stage {
            Stage::Fetch(partial) => self.fetch(request, partial),
            Stage::Ready => self.lock(request, executor),
            Stage::Blocked(wait) => self.look_again(request, wait),
            Stage::Locked(mut locks) => {
                let next = self.run(batch, executor);
                // The next holder must find the record.
                locks.key.take().into_iter().for_each(|key| self.store.unlock_when_saved(key));
                next
            }
            Stage::Push(realized, lease) => {
                let realized = self.push(request, realized);
                // Those who wait for the record need not wait for the working sets too.
                drop(lease);
                self.push_working_sets(request);
                Ok(Stage::Done(vec![realized]))
            }
            done @ Stage::Done(_) => Ok(done),
        };
        next.unwrap_or_else(|fault| Stage::Done(vec![fault.into(); batch.len()]))
    }

    fn fetch(&self, request: &Request, partial: Option<Hit>) -> Result<Stage> {
        if self.events.is_interrupted() {
            return Err(Fault::interrupted());
        }
        let mut pass = self.check_hit(request, Status::Cached, partial, true)?;
        if pass.is_none() {
            let found = self.caches.lookup_since(request.key, self.failed_until(request)?)?;
            pass = self.check_hit(request, Status::Fetched, found, true)?;
        }
        Ok(match pass {
            Some(pass) => self.then_push(request, Realized::Passed(pass), Lease::default()),
            None => {
                debug!(cell = request.job.label, key = %request.key, "miss in the caches");
                Stage::Ready
            }
        })
    }

    /// The pass that a record stands for. `None` if what the caller reads of it is not in the
    /// store (and with `may_fetch`, in no cache), or if the lock pins another output.
    fn check_hit(
        &self,
        request: &Request,
        status: Status,
        hit: Option<Hit>,
        may_fetch: bool,
    ) -> Result<Option<Pass>> {
        let Some(hit) = hit else { return Ok(None) };
        let (label, key) = (&request.job.label, request.key);
        let derivation = &request.job.derivation;
        if request
            .pins
            .and_then(|pins| pins.fetch_pin(label, derivation))
            .is_some_and(|pin| pin != hit.output)
        {
            return Ok(None);
        }
        let mut report = None;
        match request.reads.part_of(self.store, &hit) {
            Ok(None) => {}
            Ok(Some(part)) => {
                let is_here = self.store.holds(&part)?;
                if !(is_here || may_fetch && self.caches.fetch(&hit, &part, label)?) {
                    return Ok(None);
                }
                report = stored_report(self.store, &part)?;
            }
            Err(error) if error.is_missing() => return Ok(None),
            Err(error) => return Err(error.into()),
        }
        request.pins.map_or(Ok(()), |pins| pins.pin_fetch(label, derivation, hit.output))?;
        debug!(cell = label, %key, status = status.as_str(), builder = hit.builder, "hit");
        Ok(Some(Pass { status, hit, report, span: None, own: None }))
    }

    /// The second after a test last failed here, or 0. An older pass in a cache must not undo that.
    fn failed_until(&self, request: &Request) -> Result<u64> {
        let failure = if request.job.is_test() { self.store.failure(request.key)? } else { None };
        Ok(failure.map_or(0, |failure| failure.record.finished + 1))
    }

    fn lock(&self, request: &Request, executor: &dyn Executor) -> Result<Stage> {
        // Benches take the whole machine, once their inputs are here.
        if executor.is_remote() || request.job.policy == Policy::Measure {
            return Ok(Stage::Locked(Locks::default()));
        }
        Ok(match self.locker.try_lock(self.store, request)? {
            Ok(locks) => Stage::Locked(locks),
            Err(busy) => self.blocked(request, busy),
        })
    }

    fn blocked(&self, request: &Request, busy: Busy) -> Stage {
        debug!(cell = request.job.label, key = %request.key, on = ?busy, "waiting");
        let wait = if request.is_part { Wait::silent(busy) } else { Wait::new(busy) };
        Stage::Blocked(self.go_on(&request.job.label, wait))
    }

    fn go_on(&self, label: &str, wait: Wait) -> Wait {
        wait.go_on(label, self.events, self.caches.lease_time())
    }

    fn look_again(&self, request: &Request, wait: Wait) -> Result<Stage> {
        let is_free = match &wait.busy {
            Busy::Key(key) => self.locker.try_key(self.store, *key)?.is_some(),
            Busy::Lease(key, _) => !self.caches.is_leased(*key)?,
            Busy::Devices(names) => try_hold_devices(names)?.is_some(),
            Busy::Bench | Busy::Steps => MachineShare::try_take().is_some(),
        };
        Ok(match wait.busy {
            _ if !is_free => Stage::Blocked(self.go_on(&request.job.label, wait)),
            // Whoever held the key has very likely made its record.
            Busy::Key(_) | Busy::Lease(..) => self.look_up(request, None, false),
            _ => Stage::Ready,
        })
    }

    /// With the locks held: takes the lease, gets the inputs, runs, and records.
    fn run(&self, batch: &[&Request], executor: &dyn Executor) -> Result<Stage> {
        let (request, mut lease) = (batch[0], Lease::default());
        if request.job.policy == Policy::Cached && !executor.is_remote() {
            // Another process may have made it between the look-up and the lock.
            if let found @ (Stage::Done(_) | Stage::Push(..)) = self.look_up(request, None, false) {
                return Ok(found);
            }
            match self.lease(request)? {
                Leased::Held(held) => lease = held,
                Leased::Busy(holder) => {
                    return Ok(self.blocked(request, Busy::Lease(request.key, holder)));
                }
                Leased::Built(hit) => {
                    if let Some(pass) = self.check_hit(request, Status::Fetched, Some(hit), true)? {
                        return Ok(self.then_push(request, Realized::Passed(pass), lease));
                    }
                }
            }
        }
        request
            .pins
            .map_or(Ok(()), |pins| pins.may_fetch(&request.job.label, &request.job.derivation))?;
        let (executions, span) = self.execute(batch, executor)?;
        let each = batch.iter().zip(executions).map(|(request, execution)| {
            self.accept(request, execution, &span, executor.is_remote())
                .unwrap_or_else(Realized::from)
        });
        Ok(match <[_; 1]>::try_from(Vec::from_iter(each)) {
            Ok([only]) => self.then_push(request, only, lease),
            Err(all) => Stage::Done(all),
        })
    }

    fn lease(&self, request: &Request) -> Result<Leased> {
        let is_quick = request.expected_seconds.is_some_and(|seconds| seconds < WORTH_A_LEASE);
        if request.sharing != Sharing::Push || is_quick || request.job.script().is_none() {
            return Ok(Leased::Held(Lease::default()));
        }
        Ok(self.caches.lease(request.key, &request.job.label, self.failed_until(request)?)?)
    }

    /// Gets the inputs, and has the executor run and judge the jobs. Also says when they ran.
    fn execute(
        &self,
        batch: &[&Request],
        executor: &dyn Executor,
    ) -> Result<(Vec<Execution>, Range<Instant>)> {
        let (request, jobs) = (batch[0], Vec::from_iter(batch.iter().map(|it| &it.job)));
        let is_local = !executor.is_remote();
        let inputs = || jobs.iter().filter(|_| is_local).flat_map(|job| &job.inputs);
        let shown =
            (!request.is_part).then(|| Activity::new(self.events, request.expected_seconds));
        let on_phase = |label: &str, phase: &str| shown.iter().for_each(|it| it.show(label, phase));
        let mut vanishings = 0..VANISHINGS;
        loop {
            for input in inputs() {
                if !self.get_input(input)? {
                    let lost = jobs.iter().map(|_| Execution::InputLost(input.part.clone()));
                    return Ok((lost.collect(), Instant::now()..Instant::now()));
                }
            }
            let is_bench = is_local && request.job.policy == Policy::Measure;
            let _alone = is_bench.then(|| self.hold_machine(&jobs)).transpose()?;
            let restored = if is_local { self.working_sets.restore(&request.job)? } else { vec![] };
            debug!(cell = request.job.label, key = %request.key, here = is_local, "running");
            on_phase(&request.job.label, if is_local { "running" } else { "queued" });
            let began = Instant::now();
            match executor.execute(&jobs, &on_phase) {
                Err(fault)
                    if fault.blame == Blame::Machine
                        && vanishings.next().is_some()
                        && self.inputs.forget_vanished(self.store, inputs()) => {}
                executed => {
                    let (mut executions, span) = (executed?, began..Instant::now());
                    if let [Execution::Local(it)] = &mut executions[..] {
                        let (has_passed, sets) = (it.fault.is_none(), &self.working_sets);
                        it.saved = sets.collect(request, restored, has_passed, it.seconds)?;
                    }
                    return Ok((executions, span));
                }
            }
        }
    }

    /// For a caller that has found these not to be whole in the store. False if one is lost.
    pub(crate) fn download(&self, inputs: &[InputRef]) -> Result<bool> {
        self.inputs.forget_vanished(self.store, inputs.iter());
        inputs.iter().try_fold(true, |all, input| Ok(all && self.get_input(input)?))
    }

    /// Makes an input whole in the store. False if its bytes are nowhere to be had.
    fn get_input(&self, input: &InputRef) -> Result<bool> {
        let InputRef { label, part, source } = input;
        self.inputs.ensure(part, || match source {
            InputSource::Record(hit) => {
                Ok(self.store.holds(part)? || self.caches.fetch(hit, part, label)?)
            }
            // It gets a record here, by which `gc` knows when it was last used.
            InputSource::Entries([own, parcel]) => {
                let inputs = [("part".to_owned(), part.clone())].into();
                let fetch = |key: &Digest| self.caches.fetch_part(*key, part, label);
                let held = self.part(Builtin { inputs, ..Builtin::new("input", 1) }, || {
                    let holder = Dir([(Name::fixed("part"), part.clone())].into());
                    let is_here = fetch(own)? || fetch(parcel)?;
                    Ok(is_here.then(|| self.store.add_dir(holder)).transpose()?)
                });
                Ok(held?.is_some())
            }
        })
    }

    /// Waits until no other step runs on this machine, and keeps it so.
    fn hold_machine(&self, jobs: &[&Job]) -> Result<(WholeMachine, Vec<File>)> {
        let machine = WholeMachine::new()?;
        self.wait_for("benchmarks", Busy::Steps, || Ok(machine.try_take()?.then_some(())))?;
        Ok((machine, self.hold_devices(jobs)?))
    }

    /// Waits until no other step on this machine has the devices of `jobs`, and takes them.
    pub(crate) fn hold_devices(&self, jobs: &[&Job]) -> Result<Vec<File>> {
        let names = jobs.iter().flat_map(|job| job.attached.device_locks()).cloned().collect();
        self.wait_for(&jobs[0].label, Busy::Devices(Clone::clone(&names)), || {
            try_hold_devices(&names)
        })
    }

    fn wait_for<T>(
        &self,
        label: &str,
        busy: Busy,
        attempt: impl Fn() -> Result<Option<T>>,
    ) -> Result<T> {
        let mut wait = Wait::new(busy);
        loop {
            if let Some(got) = attempt()? {
                return Ok(got);
            }
            self.stop.sleep(wait.pause())?;
            wait = self.go_on(label, wait);
        }
    }

    /// Turns what an executor said of a job into its result.
    fn accept(
        &self,
        request: &Request,
        execution: Execution,
        span: &Range<Instant>,
        is_remote: bool,
    ) -> Result<Realized> {
        // No other machine's clock is read: its step is taken to have ended just now.
        let lasting = |seconds| {
            let start = span.end.checked_sub(Duration::from_secs_f64(seconds));
            start.map_or(span.start, |start| start.max(span.start))..span.end
        };
        match execution {
            Execution::Local(verdict) => {
                let Verdict { output, notes, seconds, .. } = verdict;
                let mut record =
                    Record::new(&request.job.derivation, output, notes, self.builder, seconds);
                (record.caches, record.saved) = (request.job.limits.caches.clone(), verdict.saved);
                self.record(request, verdict, record, None, span.clone())
            }
            Execution::Remote(mut verdict, record, signed) => {
                if let Ok(Some(part)) = request.reads.part_of(self.store, &Hit::of(&record, None)) {
                    verdict.report = stored_report(self.store, &part)?;
                }
                let span = lasting(verdict.seconds);
                self.record(request, verdict, *record, signed.as_ref(), span)
            }
            Execution::InCache { key, ran } => {
                let hit = self.caches.lookup(key)?.ok_or_else(Execution::not_in_cache)?;
                let status = if ran { Status::Ran } else { Status::Fetched };
                let span = ran.then(|| lasting(hit.seconds));
                let pass = self.check_hit(request, status, Some(hit), true)?.ok_or_else(|| {
                    Fault::machine("the cache has lost files of its result")
                        .help("`--rerun` makes them again")
                })?;
                Ok(Realized::Passed(Pass { span, ..pass }))
            }
            Execution::InputLost(part) => {
                debug!(cell = request.job.label, key = %request.key, "an input is lost");
                // Only a worker has seen that the cache's entry is damaged. The next push mends it.
                for input in request.job.inputs.iter().filter(|it| is_remote && it.part == part) {
                    if let InputSource::Record(hit) = &input.source {
                        self.caches.mark_damaged(hit.key)?;
                    }
                }
                Ok(Realized::InputLost(part))
            }
            Execution::SourceChanged => Ok(Realized::SourceChanged),
            Execution::NoHost => Ok(Realized::Absent),
        }
    }

    /// Stores a pass as a record, and a failure where it can never be a hit.
    fn record(
        &self,
        request: &Request,
        verdict: Verdict,
        record: Record,
        signed: Option<&Provenance>,
        span: Range<Instant>,
    ) -> Result<Realized> {
        let (job, span) = (&request.job, Some(span));
        let Verdict { report, mut fault, .. } = verdict;
        let is_check = job.policy == Policy::Check;
        if let Some(recorded) = &request.recorded {
            fault = check::compare(self.store, self.caches, job, recorded, &record, fault)?;
        } else if let (None, Some(pins)) = (&fault, request.pins) {
            fault =
                pins.pin_fetch(&job.label, &job.derivation, record.output).err().map(Fault::from);
        }
        debug!(cell = job.label, key = %record.key, passed = fault.is_none(), "judged");
        let Some(fault) = fault else {
            let hit = match &request.recorded {
                Some(recorded) => {
                    self.events.note(format!("{} gave the same bytes as its record", job.label));
                    let (seconds, builder) = (record.seconds, record.builder.clone());
                    Hit { seconds, builder, ..recorded.clone() }
                }
                None if is_check => Hit::of(&record, None),
                None => self.store.add_record(&record, signed)?,
            };
            let (status, own) = (Status::Ran, Some(Arc::new(record)));
            return Ok(Realized::Passed(Pass { status, hit, report, span, own }));
        };
        if !is_check {
            if matches!(job.policy, Policy::Rerun | Policy::Rebuild) {
                self.store.withdraw(record.key);
            }
            self.store.add_failure(&record, fault.to_string())?;
        }
        Ok(Realized::Failed(Arc::new(Failure { fault, record: Some(record), report, span })))
    }

    /// Judges an earlier failure of the key by this request's `xfail`. If that excuses it, the
    /// failure's record becomes the key's.
    pub(crate) fn excuse(&self, request: &Request, failure: &Failure) -> Option<Stage> {
        let (record, report) = (failure.record.as_ref()?, failure.report.clone()?);
        let judged = request.job.judge(&report, &request.job.limits.xfail_list());
        // An older worker records no ending, and its script may have crashed.
        if judged.fault.is_some() || report.ending.is_none() {
            return None;
        }
        debug!(cell = request.job.label, key = %record.key, "its earlier failure is excused");
        let realized = self.store.add_record(record, None).map_err(Fault::from).map(|hit| {
            let (status, report) = (Status::Cached, Some(report));
            Realized::Passed(Pass { status, hit, report, span: None, own: None })
        });
        Some(self.then_push(request, realized.unwrap_or_else(Realized::from), Lease::default()))
    }

    fn then_push(&self, request: &Request, realized: Realized, lease: Lease) -> Stage {
        let is_due = changes_cache(request, &realized) || self.working_sets.has_any(request.key);
        if is_due && request.sharing == Sharing::Push && !self.events.is_interrupted() {
            return Stage::Push(realized, lease);
        }
        Stage::Done(vec![realized])
    }

    /// A push that fails changes no result; `take_push_faults` has the fault.
    fn push(&self, request: &Request, realized: Realized) -> Realized {
        let (label, key) = (&request.job.label, request.key);
        match &realized {
            _ if !changes_cache(request, &realized) => {}
            Realized::Passed(ours) => match self.push_pass(request, ours) {
                Ok(Some(winner)) => return Realized::Passed(winner),
                Ok(None) => {}
                Err(fault) => locked(&self.push_faults).push(fault),
            },
            Realized::Failed(failure) => {
                debug!(cell = label, %key, "withdrawing its pass from the cache");
                let key = failure.record.as_ref().map_or(key, |record| record.key);
                if let Err(error) = self.caches.withdraw(key) {
                    self.events.warn(format!("the cache keeps the old pass of `{label}`: {error}"));
                }
            }
            _ => {}
        }
        realized
    }

    /// The winner's pass, if another machine was first with another output. Dependants must go on
    /// from that one, or their keys would be those of no other machine.
    fn push_pass(&self, request: &Request, ours: &Pass) -> Result<Option<Pass>> {
        let (label, key) = (&request.job.label, request.key);
        let Pushed::Theirs(hit) = self.caches.push(&ours.hit, label)? else {
            debug!(cell = label, %key, "the cache has it");
            return Ok(None);
        };
        debug!(cell = label, %key, winner = hit.builder, "lost the race to push");
        // A test's own report stands: the user is to see what happened here.
        let winner = self.check_hit(request, ours.status, Some(hit), true)?;
        Ok(winner.map(|winner| Pass { hit: winner.hit, ..ours.clone() }))
    }

    /// The duration in such a record is that of the cell's last build from an empty folder.
    fn push_working_sets(&self, request: &Request) {
        self.working_sets.push(request.key, |set| {
            let trees = [set.files, self.store.add_dir(Dir::default())?];
            let derivation = set.name.derivation(set.files);
            self.push_trees(&set.name.label(), &derivation, trees, set.cold_seconds)
        });
    }

    pub(crate) fn take_push_faults(&self) -> Vec<Fault> {
        std::mem::take(&mut locked(&self.push_faults))
    }

    /// Pushes trees that no step's key names, under the key of `derivation`.
    pub(crate) fn push_trees(
        &self,
        label: &str,
        derivation: &Derivation,
        [output, notes]: [Digest; 2],
        seconds: f64,
    ) -> Result<()> {
        let record = Record::new(derivation, output, notes, self.builder, seconds);
        self.caches.push(&self.store.add_record(&record, None)?, label)?;
        Ok(())
    }

    /// Realizes a part of another request's work. `None` if `make` gives none.
    fn part(
        &self,
        work: Builtin,
        make: impl Fn() -> Result<Option<Digest>>,
    ) -> Result<Option<Digest>> {
        let job = Job::new(work.tool.clone(), Derivation::Builtin(work));
        let request =
            Request { reads: Reads::Output, is_part: true, ..Request::new(job, Sharing::None) };
        match self.realize(&[&request], &InProcess(self.store, make), &|_| Ok(())).pop() {
            Some(Realized::Passed(pass)) => Ok(Some(pass.hit.output)),
            Some(Realized::Failed(failure)) => Err(failure.fault.clone()),
            _ => Ok(None),
        }
    }
}

/// Whether a run that pushes has a record to push or to withdraw for this result.
fn changes_cache(request: &Request, realized: &Realized) -> bool {
    let Job { policy, .. } = request.job;
    match realized {
        Realized::Passed(_) => !matches!(policy, Policy::Check | Policy::Measure),
        // A build keeps its entry: its output is no less good, and a channel may name it.
        Realized::Failed(it) => {
            policy == Policy::Rerun && request.job.is_test() && it.record.is_some()
        }
        _ => false,
    }
}

impl Memo for Realizer<'_> {
    fn once(&self, work: Builtin, make: &dyn Fn() -> Result<Digest>) -> Result<Digest> {
        Ok(self.part(work, || make().map(Some))?.expect("`make` gives a tree or a fault"))
    }
}
