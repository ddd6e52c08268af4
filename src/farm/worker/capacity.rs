//! A worker's cores and memory, and whose turn it is to ask for more work.
//!
//! The engine knows nothing of a step's size. So one session at a time asks for work, and only
//! while a core is free and no step waits for one: a full worker leaves the queue to the others.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::exec::Resources;
use crate::sync::{CancelToken, locked};

pub(super) struct Capacity {
    whole: Resources,
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    free: Resources,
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
    pub(super) fn new(whole: Resources) -> Arc<Self> {
        let state = State {
            free: whole,
            asking: None,
            waiting: VecDeque::new(),
            paused: false,
            draining: false,
        };
        Arc::new(Self { whole, state: Mutex::new(state), changed: Condvar::new() })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        locked(&self.state)
    }

    pub(super) fn permit(self: &Arc<Self>, session: u32, wanted: Resources) -> Permit {
        let share = Resources { cores: wanted.cores.max(1), ..wanted }.at_most(self.whole);
        Permit { capacity: self.clone(), session, share, is_taken: false }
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

/// The claim of one session's step to cores and memory.
pub(super) struct Permit {
    capacity: Arc<Capacity>,
    session: u32,
    pub(super) share: Resources,
    is_taken: bool,
}

impl Permit {
    /// Ends the session's turn to ask, and waits for the share. False if `withdrawn` comes first.
    pub(super) fn take(&mut self, withdrawn: &CancelToken) -> bool {
        let (capacity, session, share) = (self.capacity.clone(), self.session, self.share);
        let _waker = withdrawn.on_cancel(move || {
            // Under the lock, so that the waiter is either asleep or has yet to look at the token.
            let _state = capacity.state();
            capacity.changed.notify_all();
        });
        let mut state = self.capacity.state();
        state.asking.take_if(|asking| *asking == session);
        state.waiting.push_back(session);
        let is_due = |state: &State| share.fit_in(state.free) && state.waiting[0] == session;
        let waits = |state: &mut State| !is_due(state) && !withdrawn.is_cancelled();
        let woken = self.capacity.changed.wait_while(state, waits);
        let mut state = woken.unwrap_or_else(PoisonError::into_inner);
        self.is_taken = is_due(&state);
        if self.is_taken {
            state.free -= share;
        }
        state.waiting.retain(|waiting| *waiting != session);
        self.capacity.changed.notify_all();
        self.is_taken
    }

    /// For a step that goes on, and only waits.
    pub(super) fn leave(&mut self) {
        drop(self.give_back());
    }

    /// The session has the first claim to the next turn, since it can ask as it reports.
    pub(super) fn finish(mut self) {
        let session = self.session;
        self.give_back().may_ask(session);
    }

    fn give_back(&mut self) -> MutexGuard<'_, State> {
        let mut state = self.capacity.state();
        if std::mem::take(&mut self.is_taken) {
            state.free += self.share;
        }
        self.capacity.changed.notify_all();
        state
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_is_asked_for_only_while_a_core_is_free() {
        let capacity = Capacity::new(Resources { cores: 2, memory: 100 });
        let permit = |session, cores, memory| capacity.permit(session, Resources { cores, memory });
        let (mut small, mut large) = (permit(0, 1, 60), permit(0, u32::MAX, u64::MAX));
        let impatient = CancelToken::default();
        impatient.cancel();
        assert!(capacity.may_ask(0) && !capacity.may_ask(1));
        assert!(small.take(&impatient));
        assert!(capacity.may_ask(1));
        assert!(!permit(1, 1, 60).take(&impatient), "the memory is taken");
        small.finish();
        assert!(large.take(&impatient));
        assert!(!capacity.may_ask(0) && !capacity.may_ask(1));
        large.finish();
        assert!(!capacity.may_ask(1) && capacity.may_ask(0));
    }
}
