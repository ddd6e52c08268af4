//! A worker's cores and memory, and whose turn it is to ask for more work.
//!
//! The engine knows nothing of a step's size. So one session at a time asks for work, and only
//! while a core is free and no step waits for one: a full worker leaves the queue to the others.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::sync::locked;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Share {
    pub(super) cores: u32,
    pub(super) memory: u64,
}

pub(super) struct Capacity {
    whole: Share,
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    free: Share,
    /// The session that asks for work.
    asking: Option<u32>,
    /// The sessions that have a step and no cores for it, first come first.
    waiting: VecDeque<u32>,
    paused: bool,
    draining: bool,
}

impl State {
    fn may_ask(&mut self, session: u32) -> bool {
        if self.asking.is_none() && self.waiting.is_empty() && self.free.cores > 0 {
            self.asking = Some(session);
        }
        !self.draining && !self.paused && self.asking == Some(session)
    }
}

impl Capacity {
    pub(super) fn new(whole: Share) -> Self {
        let state = State {
            free: whole,
            asking: None,
            waiting: VecDeque::new(),
            paused: false,
            draining: false,
        };
        Self { whole, state: Mutex::new(state), changed: Condvar::new() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        locked(&self.state)
    }

    /// A step that wants more than there is gets all there is.
    pub(super) fn seat(&self, session: u32, cores: u32, memory: u64) -> Seat<'_> {
        let share = Share {
            cores: cores.clamp(1, self.whole.cores),
            memory: memory.min(self.whole.memory),
        };
        Seat { capacity: self, session, share, is_taken: false }
    }

    pub(super) fn may_ask(&self, session: u32) -> bool {
        self.state().may_ask(session)
    }

    /// False if the worker drains first.
    pub(super) fn await_turn(&self, session: u32) -> bool {
        let waits = |state: &mut State| !state.may_ask(session) && !state.draining;
        let state = self.changed.wait_while(self.state(), waits);
        !state.unwrap_or_else(PoisonError::into_inner).draining
    }

    /// While it is paused, no session asks for work.
    pub(super) fn pause(&self, paused: bool) {
        self.state().paused = paused;
        self.changed.notify_all();
    }

    pub(super) fn drain(&self) {
        self.state().draining = true;
        self.changed.notify_all();
    }

    pub(super) fn is_draining(&self) -> bool {
        self.state().draining
    }

    /// Sleeps for `time`, or until the worker drains. False in that case.
    pub(super) fn rest(&self, time: Duration) -> bool {
        let rested = self.changed.wait_timeout_while(self.state(), time, |state| !state.draining);
        !rested.unwrap_or_else(PoisonError::into_inner).0.draining
    }
}

/// The claim of one session's step to a share.
pub(super) struct Seat<'a> {
    capacity: &'a Capacity,
    session: u32,
    pub(super) share: Share,
    is_taken: bool,
}

impl Seat<'_> {
    /// Ends the session's turn to ask, and waits for the share. False if `is_wanted` says no first.
    pub(super) fn take(&mut self, is_wanted: impl Fn() -> bool) -> bool {
        let Self { capacity, session, share, .. } = *self;
        let mut state = capacity.state();
        state.asking.take_if(|asking| *asking == session);
        state.waiting.push_back(session);
        while !self.is_taken {
            let fits = share.cores <= state.free.cores && share.memory <= state.free.memory;
            if fits && state.waiting.front() == Some(&session) {
                state.free.cores -= share.cores;
                state.free.memory -= share.memory;
                self.is_taken = true;
            } else if is_wanted() {
                let woken = capacity.changed.wait_timeout(state, Duration::from_millis(200));
                state = woken.unwrap_or_else(PoisonError::into_inner).0;
            } else {
                break;
            }
        }
        state.waiting.retain(|waiting| *waiting != session);
        capacity.changed.notify_all();
        self.is_taken
    }

    /// For a step that goes on, and only waits.
    pub(super) fn leave(&mut self) {
        self.free(&mut self.capacity.state());
    }

    /// The session has the first claim to the next turn, since it can ask as it reports.
    pub(super) fn finish(mut self) {
        let mut state = self.capacity.state();
        self.free(&mut state);
        state.may_ask(self.session);
    }

    fn free(&mut self, state: &mut State) {
        if std::mem::take(&mut self.is_taken) {
            state.free.cores += self.share.cores;
            state.free.memory += self.share.memory;
        }
        self.capacity.changed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_is_asked_for_only_while_a_core_is_free() {
        let capacity = Capacity::new(Share { cores: 2, memory: 100 });
        let (mut small, mut large) =
            (capacity.seat(0, 1, 60), capacity.seat(0, u32::MAX, u64::MAX));
        assert!(capacity.may_ask(0) && !capacity.may_ask(1));
        assert!(small.take(|| false));
        assert!(capacity.may_ask(1));
        assert!(!capacity.seat(1, 1, 60).take(|| false), "the memory is taken");
        small.finish();
        assert!(large.take(|| false));
        assert!(!capacity.may_ask(0) && !capacity.may_ask(1));
        large.finish();
        assert!(!capacity.may_ask(1) && capacity.may_ask(0));
    }
}
