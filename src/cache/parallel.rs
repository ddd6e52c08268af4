//! Threads for transfers, and the budget that keeps their buffers within a fixed memory.

use std::collections::VecDeque;
use std::panic::resume_unwind;
use std::sync::{Condvar, LazyLock, Mutex, PoisonError};
use std::thread;

use super::error::Result;
pub(super) use crate::http::in_parallel as map;
use crate::sync::locked;
use crate::sys;

/// How many threads move bytes at once.
pub(super) const TRANSFERS: usize = 8;
/// How many threads wait for short answers at once.
pub(super) const QUESTIONS: usize = 32;

const BUDGET: u64 = 96 << 20;

pub(super) static CORES: LazyLock<u64> = LazyLock::new(|| sys::host_cores().into());

/// How much of something is in use, by all transfers of the process.
struct Usage(Mutex<u64>, Condvar);

/// A part of it, until this is dropped.
pub(super) struct Reservation(&'static Usage, u64);

impl Usage {
    const fn new() -> Self {
        Self(Mutex::new(0), Condvar::new())
    }

    /// Waits until `amount` more fits within `limit`.
    fn take(&'static self, amount: u64, limit: u64) -> Reservation {
        let used = self.1.wait_while(locked(&self.0), |used| *used + amount > limit);
        *used.unwrap_or_else(PoisonError::into_inner) += amount;
        Reservation(self, amount)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let Self(Usage(used, freed), amount) = *self;
        *locked(used) -= amount;
        freed.notify_all();
    }
}

/// Waits until `bytes` fit in the budget. A thread must not ask while it holds some.
pub(super) fn reserve(bytes: u64) -> Reservation {
    static MEMORY: Usage = Usage::new();
    MEMORY.take(bytes.min(BUDGET), BUDGET)
}

/// Runs `work` once a core is free of other such work. There are more threads than cores, to wait
/// for the network. If all ran at once, they would push each other's bytes out of the processor's cache.
/// One more is let in, since such work also waits for the file system.
pub(super) fn on_a_core<T>(work: impl FnOnce() -> T) -> T {
    static BUSY: Usage = Usage::new();
    let _core = BUSY.take(1, *CORES + 1);
    work()
}

/// Hands `make(0)`, `make(1)`, ... to `take` in order, with up to `ahead` of them in the making.
pub(super) fn in_order<T: Send>(
    count: usize,
    ahead: usize,
    make: impl Fn(usize) -> Result<T> + Sync,
    mut take: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    if count == 1 {
        return take(make(0)?);
    }
    let make = &make;
    thread::scope(|scope| {
        let mut coming = (0..count).map(|index| scope.spawn(move || make(index)));
        let mut started: VecDeque<_> = coming.by_ref().take(ahead).collect();
        while let Some(first) = started.pop_front() {
            take(first.join().unwrap_or_else(|panic| resume_unwind(panic))?)?;
            started.extend(coming.next());
        }
        Ok(())
    })
}
