//! One session with the engine, which holds one lease at a time.

use std::sync::Mutex;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use tonic::{Code, Status};

use super::capacity::Capacity;
use crate::farm::wire::{self, BotSession, Lease};
use crate::farm::{Engine, WorkerInfo, is_transient};
use crate::model::event::Events;
use crate::sync::{CancelToken, locked};

/// While a step runs, how often the engine hears that the worker lives, and can cancel the step.
const HEARTBEAT: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(100);
const RETRY: Duration = Duration::from_secs(1);
/// How often a draining worker tries to hand in its last result. The cache has it anyway.
const LAST_TRIES: u32 = 5;

/// Carries out a lease's payload for a session, unless the token withdraws it.
pub(super) type CarryOut<'a> =
    dyn Fn(u32, &wire::Any, &CancelToken) -> Result<wire::ActionResult, Status> + Sync + 'a;

/// What the sessions of one worker share.
pub(super) struct Shared<'a> {
    pub(super) id: &'a str,
    pub(super) info: &'a WorkerInfo,
    pub(super) engine: &'a Engine,
    pub(super) events: &'a Events,
    pub(super) capacity: &'a Capacity,
    pub(super) carry_out: &'a CarryOut<'a>,
    /// What was last said to be wrong with the engine.
    pub(super) trouble: Mutex<Option<Code>>,
}

impl Shared<'_> {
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
}

pub(super) struct Session<'a> {
    worker: &'a Shared<'a>,
    number: u32,
    /// As the engine is to be told next. It has no name while the engine knows no such session.
    state: BotSession,
}

impl<'a> Session<'a> {
    pub(super) fn new(worker: &'a Shared<'a>, number: u32) -> Self {
        let properties = worker.info.properties();
        let devices = vec![wire::Device { handle: worker.info.name.clone(), properties }];
        let state = BotSession {
            bot_id: format!("{}/{number}", worker.id),
            worker: Some(wire::Worker { devices }),
            ..BotSession::default()
        };
        Self { worker, number, state }
    }

    /// Until the worker drains.
    pub(super) fn serve(mut self) {
        while self.worker.capacity.await_turn(self.number) {
            self.take_work();
        }
    }

    /// Until the engine knows that this session takes no more.
    fn take_work(&mut self) {
        let capacity = self.worker.capacity;
        let mut last_tries = 0..LAST_TRIES;
        loop {
            let (asks, is_known) = (capacity.may_ask(self.number), !self.state.name.is_empty());
            self.state.status = match (asks, is_known) {
                (false, false) => return,
                (false, true) => wire::BOT_TERMINATING,
                // The engine then answers at once. A session whose name never came could not be
                // closed, and would be given work.
                (true, false) => wire::BOT_UNHEALTHY,
                (true, true) => wire::BOT_OK,
            };
            let is_idle = asks && is_known && self.state.leases.is_empty();
            let (number, began) = (self.number, Instant::now());
            let has_lost_turn = || is_idle && !capacity.may_ask(number);
            match self.exchange(has_lost_turn) {
                Ok(()) => match self.state.leases.iter().find(|lease| is_open(lease)).cloned() {
                    Some(lease) => self.work_on(lease),
                    // Not every engine holds its answer back.
                    None if is_idle => std::thread::sleep(POLL.saturating_sub(began.elapsed())),
                    None if asks => self.state.leases.clear(),
                    None => return self.state.leases.clear(),
                },
                Err(_) if capacity.is_draining() && last_tries.next().is_none() => return,
                Err(_) if is_known && self.state.name.is_empty() => {}
                Err(_) if has_lost_turn() => {}
                Err(_) => std::thread::sleep(RETRY),
            }
        }
    }

    fn exchange(&mut self, give_up: impl Fn() -> bool) -> Result<(), Status> {
        let answer = self.worker.engine.exchange(&self.state, &give_up);
        match &answer {
            Err(status) if !self.state.name.is_empty() && has_expired(status) => {
                (self.state.name, self.state.version, self.state.leases) = Default::default();
            }
            Err(_) if give_up() => {}
            answer => self.worker.note_contact(answer.as_ref().err()),
        }
        let BotSession { name, version, leases, .. } = answer?;
        (self.state.name, self.state.version, self.state.leases) = (name, version, leases);
        Ok(())
    }

    /// If the session expires meanwhile, the step goes on: whoever gets it next finds its lease or
    /// its result in the cache.
    fn work_on(&mut self, mut lease: Lease) {
        let (worker, number) = (self.worker, self.number);
        let must_accept = std::mem::replace(&mut lease.state, wire::LEASE_ACTIVE) != lease.state;
        self.state.leases = vec![lease.clone()];
        let payload = lease.payload.clone().unwrap_or_default();
        let withdrawn = CancelToken::default();
        let (working, ended) = mpsc::channel::<()>();
        let result = std::thread::scope(|scope| {
            let step = scope.spawn(|| {
                let _working = working;
                (worker.carry_out)(number, &payload, &withdrawn)
            });
            let mut pause = if must_accept { Duration::ZERO } else { HEARTBEAT };
            while ended.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                pause = HEARTBEAT;
                if !self.state.name.is_empty()
                    && !withdrawn.is_cancelled()
                    && self.exchange(|| step.is_finished()).is_ok()
                    && !self.state.leases.iter().any(|held| held.id == lease.id && is_open(held))
                {
                    withdrawn.cancel();
                }
            }
            step.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        });
        let held = self.state.leases.iter_mut().find(|held| held.id == lease.id && is_open(held));
        let Some(held) = held else { return };
        held.state = wire::LEASE_COMPLETED;
        held.status = Some(match &result {
            Ok(_) => wire::Status::default(),
            Err(why) => wire::Status { code: why.code() as i32, message: why.message().into() },
        });
        held.result = result.ok().map(|result| wire::Any::of_result(&result));
    }
}

fn is_open(lease: &Lease) -> bool {
    matches!(lease.state, wire::LEASE_PENDING | wire::LEASE_ACTIVE)
}

/// Engines differ in how they refuse a session that they have given up.
fn has_expired(status: &Status) -> bool {
    !is_transient(status)
        && !matches!(status.code(), Code::Unauthenticated | Code::PermissionDenied)
}
