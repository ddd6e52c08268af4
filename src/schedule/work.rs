//! What the jobs do for a task: look it up, claim it, get its inputs, run it, record it, push it.

use std::sync::Arc;
use std::time::Instant;

use super::Context;
use super::needs::{Held, Need};
use super::queue::Seat;
use super::tasks::{Action, Done, Eager, Failed, Outcome, Task};
use crate::cache::{Lease, Leased, Pushed};
use crate::exec::{self, Lasting, MachineShare, Verdict};
use crate::model::derivation::{Derivation, ScriptKind};
use crate::model::event::{Event, Status};
use crate::model::fault::{Blame, Fault};
use crate::model::record::{REPORT, Record};
use crate::model::tree::{Name, Node};
use crate::store::{Failure, Hit, KeyLock};

/// For a step known to be quicker than this, a lease would cost more than it could save.
const WORTH_A_LEASE: f64 = 10.0;

pub(super) enum Local {
    None,
    /// The record is here, but not what the cell reads of it.
    Partial(Hit),
    Whole(Done),
}

pub(super) fn look_here(cx: &Context, task: &Task) -> Result<Local, Fault> {
    weigh(cx, task, cx.store.find(task.key, &|signer| cx.keys.trusts(signer))?)
}

/// What the store's record, if it has one, is worth to the task.
pub(super) fn weigh(cx: &Context, task: &Task, found: Option<Hit>) -> Result<Local, Fault> {
    let Some(hit) = found else { return Ok(Local::None) };
    Ok(match eager_part(cx, task, &hit) {
        _ if !agrees_with_pin(cx, task, &hit)? => Local::None,
        Ok(Some(part)) if !cx.store.holds(&part)? => Local::Partial(hit),
        Ok(_) => Local::Whole(done(cx, task, Status::Cached, hit)?),
        Err(error) if error.is_missing() => Local::None,
        Err(error) => return Err(error.into()),
    })
}

pub(super) fn look_in_caches(
    cx: &Context,
    task: &Task,
    partial: Option<Hit>,
) -> Result<Option<Done>, Fault> {
    if cx.events.is_interrupted() {
        return Err(Fault::interrupted());
    }
    if let Some(hit) = partial
        && let Some(done) = complete(cx, task, Status::Cached, hit)?
    {
        return Ok(Some(done));
    }
    match cx.caches.lookup(task.key)? {
        Some(hit) => complete(cx, task, Status::Fetched, hit),
        None => Ok(None),
    }
}

/// Fetches what the cell reads of a record. Nothing if that cannot be had.
pub(super) fn complete(
    cx: &Context,
    task: &Task,
    status: Status,
    hit: Hit,
) -> Result<Option<Done>, Fault> {
    let whole = match eager_part(cx, task, &hit)? {
        Some(part) => cx.store.holds(&part)? || cx.caches.fetch(&hit, &part, &task.label)?,
        None => true,
    };
    (whole && agrees_with_pin(cx, task, &hit)?).then(|| done(cx, task, status, hit)).transpose()
}

fn eager_part(cx: &Context, task: &Task, hit: &Hit) -> Result<Option<Node>, crate::store::Error> {
    Ok(match task.eager {
        Eager::Nothing => None,
        Eager::Output => Some(Node::Dir(hit.output)),
        Eager::Report => {
            Some(cx.store.node_at(hit.notes, &[Name::fixed(REPORT)].into_iter().collect())?)
        }
    })
}

fn done(cx: &Context, task: &Task, status: Status, hit: Hit) -> Result<Done, Fault> {
    let mut report = None;
    if let Some(Node::File(file)) = eager_part(cx, task, &hit)? {
        let read = serde_json::from_slice(&cx.store.read_file(&file)?);
        let damaged = |error| {
            Fault::machine(format!("its stored report is not readable: {error}"))
                .help("`--rerun` replaces it")
        };
        report = Some(Arc::new(read.map_err(damaged)?));
    }
    Ok(Done { status, hit, report, span: None })
}

fn is_pinned_kind(task: &Task) -> bool {
    matches!(&*task.derivation, Derivation::Script(script) if script.kind == ScriptKind::Fetch && !script.tainted)
}

/// The lock decides what a `fetch` step yields; a record that says otherwise is no hit.
fn agrees_with_pin(cx: &Context, task: &Task, hit: &Hit) -> Result<bool, Fault> {
    if !is_pinned_kind(task) {
        return Ok(true);
    }
    if cx.sources.fetch_pin(task.key).is_some_and(|pin| pin != hit.output) {
        return Ok(false);
    }
    cx.sources.pin_fetch(&task.label, task.key, hit.output)?;
    Ok(true)
}

pub(super) fn push(cx: &Context, task: &Task, ours: &Done) -> Result<Done, Fault> {
    let Pushed::Theirs(hit) = cx.caches.push(&ours.hit, &task.label)? else {
        return Ok(ours.clone());
    };
    // A test's own report stands: the user is to see what happened here.
    Ok(match complete(cx, task, ours.status, hit)? {
        Some(theirs) => Done { hit: theirs.hit, ..ours.clone() },
        None => ours.clone(),
    })
}

pub(super) struct Job<'a> {
    pub(super) cx: &'a Context<'a>,
    pub(super) id: usize,
    pub(super) task: Arc<Task>,
    pub(super) seat: Seat<'a>,
    /// The next job may have its cores while its output is being stored.
    pub(super) leaves_early: bool,
    pub(super) needs: Vec<Need>,
    pub(super) held: Arc<Held>,
    pub(super) expected_seconds: Option<f64>,
    /// When the whole run began.
    pub(super) began: Instant,
}

impl Job<'_> {
    /// The lease, if one was taken, must be held until the result is pushed.
    pub(super) fn run(&self) -> (Outcome, Option<Lease>) {
        let mut lease = None;
        let outcome = self.lock().and_then(|lock| {
            let outcome = self.run_locked(&mut lease);
            self.cx.store.unlock_when_saved(lock);
            outcome
        });
        self.cx.events.send(Event::Ended { id: self.id });
        (outcome.unwrap_or_else(Outcome::from), lease)
    }

    fn phase(&self, phase: &str) {
        let (id, label, expected_seconds) = (self.id, &self.task.label, self.expected_seconds);
        self.cx.events.send(Event::Working { id, label, phase, expected_seconds });
    }

    /// Polls without cores until `attempt` yields.
    pub(super) fn wait_for<T>(
        &self,
        whom: &str,
        attempt: impl Fn() -> Result<Option<T>, Fault>,
    ) -> Result<T, Fault> {
        let on_wait = |is_long| if is_long { self.announce_wait(whom) } else { self.seat.leave() };
        exec::poll(self.cx.events, attempt, on_wait)
    }

    fn announce_wait(&self, whom: &str) {
        self.phase("waiting");
        self.cx.events.note(format!("{} is waiting for {whom}", self.task.label));
    }

    fn lock(&self) -> Result<KeyLock, Fault> {
        self.wait_for("another frit process, which is running it", || {
            Ok(self.cx.store.try_lock(self.task.key)?)
        })
    }

    fn run_locked(&self, lease: &mut Option<Lease>) -> Result<Outcome, Fault> {
        let (cx, task) = (self.cx, &*self.task);
        if !task.fresh {
            if let Local::Whole(done) = look_here(cx, task)? {
                return Ok(Outcome::Done(done));
            }
            if let Some(done) = self.take_lease(lease)? {
                return Ok(Outcome::Done(done));
            }
        }
        if is_pinned_kind(task) {
            cx.sources.may_fetch(&task.label, task.key)?;
        }
        if let Action::Script { attached, .. } = &task.action {
            // The runner takes the devices; waiting for them here spares the cores meanwhile.
            self.wait_for("a device that another step is using", || attached.try_hold())?;
        }
        let _share =
            self.wait_for("a benchmark of another frit process", || Ok(MachineShare::try_take()))?;
        self.seat.resume()?;
        if let Some(lost) = self.held.obtain_all(cx, &self.needs)? {
            return Ok(lost);
        }
        self.phase("running");
        let start = self.began.elapsed().as_secs_f64();
        let verdict = match self.act() {
            Ok(Some(verdict)) => verdict,
            Err(fault) if fault.blame != Blame::Machine || self.held.confirm(cx, &self.needs) => {
                return Err(fault);
            }
            Ok(None) | Err(_) => return Ok(Outcome::Stale),
        };
        record(cx, task, verdict, (start, self.began.elapsed().as_secs_f64()))
    }

    /// The result of whoever held the lease first, if they finished.
    fn take_lease(&self, lease: &mut Option<Lease>) -> Result<Option<Done>, Fault> {
        let (cx, task) = (self.cx, &*self.task);
        let is_quick = self.expected_seconds.is_some_and(|seconds| seconds < WORTH_A_LEASE);
        if !cx.options.push
            || !task.shared
            || is_quick
            || !matches!(task.action, Action::Script { .. })
        {
            return Ok(None);
        }
        let on_wait = |holder: &str| {
            self.seat.leave();
            self.announce_wait(&format!("{holder}, which is running it"));
        };
        match cx.caches.lease(task.key, &task.label, &on_wait)? {
            Leased::Built(hit) => complete(cx, task, Status::Fetched, hit),
            Leased::Held(held) => {
                *lease = Some(held);
                Ok(None)
            }
        }
    }

    /// Nothing if a source changed under it.
    fn act(&self) -> Result<Option<Verdict>, Fault> {
        let cx = self.cx;
        let began = Instant::now();
        let output = match (&self.task.action, &*self.task.derivation) {
            (Action::Script { spec, attached }, Derivation::Script(script)) => {
                let lasting = match cx.cell_id(&self.task.label) {
                    _ if self.task.checks.is_some() => Lasting::Nothing,
                    cell if cx.options.incremental && script.incremental => Lasting::Build(cell),
                    cell => Lasting::Failure(cell),
                };
                let job = exec::Job::new(script, attached, &cx.project.name, self.seat.cores());
                let job = exec::Job { lasting, ..job.following(spec) };
                return exec::run_with_retries(
                    cx.runner,
                    cx.store,
                    &job,
                    spec.retries,
                    &spec.xfail,
                    || {
                        if self.leaves_early {
                            self.seat.leave()
                        }
                    },
                )
                .map(Some);
            }
            (Action::Script { .. }, Derivation::Builtin(_)) => {
                unreachable!("a script's task has a script's derivation")
            }
            (Action::Builtin(work), _) => work(cx.store)?,
            (Action::Source(resolved), _) => match cx.sources.realise(resolved) {
                Err(error) if error.is_stale() => return Ok(None),
                output => output?,
            },
        };
        let (notes, seconds) =
            (cx.store.add_dir(Default::default())?, began.elapsed().as_secs_f64());
        Ok(Some(Verdict { output, notes, seconds, report: None, status: None, fault: None }))
    }
}

pub(super) fn record(
    cx: &Context,
    task: &Task,
    verdict: Verdict,
    span: (f64, f64),
) -> Result<Outcome, Fault> {
    let span = Some(span);
    if let Some(recorded) = &task.checks {
        return super::check::compare(cx, task, recorded, verdict, span);
    }
    let Verdict { output, notes, seconds, report, status, mut fault } = verdict;
    let mut record = Record::new(&task.derivation, output, notes, &cx.host.name, seconds);
    if let Action::Script { spec, .. } = &task.action {
        record.caches.clone_from(&spec.caches);
    }
    if fault.is_none() && is_pinned_kind(task) {
        fault = cx.sources.pin_fetch(&task.label, task.key, output).err().map(Fault::from);
    }
    let Some(fault) = fault else {
        let hit = cx.store.add_record(&record, None)?;
        return Ok(Outcome::Done(Done { status: Status::Ran, hit, report, span }));
    };
    if task.fresh {
        cx.store.withdraw(task.key);
    }
    cx.store.add_failure(&Failure { record: record.clone(), reason: fault.to_string() })?;
    Ok(Outcome::Failed(Arc::new(Failed { fault, record: Some(record), report, status, span })))
}
