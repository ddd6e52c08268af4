//! Threads for transfers, and the budget that keeps their buffers within a fixed memory.

use std::collections::VecDeque;
use std::panic::resume_unwind;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Condvar, LazyLock, Mutex, PoisonError};
use std::thread::{self, ScopedJoinHandle};

use super::error::Result;
use super::locked;
use crate::sys;

/// Threads for work that moves bytes, and for work that only waits for short answers.
pub(super) const TRANSFERS: usize = 8;
pub(super) const QUESTIONS: usize = 32;

const BUDGET: u64 = 96 << 20;

pub(super) static CORES: LazyLock<u64> = LazyLock::new(|| sys::host_cores().into());

/// How much of something is in use, by all transfers of the process.
struct Spent(Mutex<u64>, Condvar);

/// A part of it, until this is dropped.
pub(super) struct Taken(&'static Spent, u64);

impl Spent {
    const fn nothing() -> Self {
        Self(Mutex::new(0), Condvar::new())
    }

    /// Waits until `amount` more fits within `limit`.
    fn take(&'static self, amount: u64, limit: u64) -> Taken {
        let spent = self.1.wait_while(locked(&self.0), |spent| *spent + amount > limit);
        *spent.unwrap_or_else(PoisonError::into_inner) += amount;
        Taken(self, amount)
    }
}

impl Drop for Taken {
    fn drop(&mut self) {
        let Self(Spent(spent, freed), amount) = *self;
        *locked(spent) -= amount;
        freed.notify_all();
    }
}

/// Waits until `bytes` fit in the budget. A thread must not ask while it holds some.
pub(super) fn reserve(bytes: u64) -> Taken {
    static MEMORY: Spent = Spent::nothing();
    MEMORY.take(bytes.min(BUDGET), BUDGET)
}

/// Runs `work` once a core is free of other such work. There are more threads than cores, to wait
/// for the network; taking turns at random, each would find its bytes gone from the processor's cache.
/// One more is let in, since such work also waits for the file system.
pub(super) fn on_a_core<T>(work: impl FnOnce() -> T) -> T {
    static BUSY: Spent = Spent::nothing();
    let _core = BUSY.take(1, *CORES + 1);
    work()
}

/// The results in the order of `jobs`. After an error no more jobs start.
pub(super) fn map<J: Sync, T: Send>(
    jobs: &[J],
    threads: usize,
    work: impl Fn(&J) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let next = AtomicUsize::new(0);
    let take_jobs = || {
        let mut done = Vec::new();
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(job) = jobs.get(index) else { return done };
            let result = work(job);
            if result.is_err() {
                next.store(jobs.len(), Ordering::Relaxed);
            }
            done.push((index, result));
        }
    };
    let mut done = thread::scope(|scope| {
        let others: Vec<_> = (1..threads.min(jobs.len())).map(|_| scope.spawn(take_jobs)).collect();
        let mut done = take_jobs();
        done.extend(others.into_iter().flat_map(join));
        done
    });
    done.sort_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, result)| result).collect()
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
            take(join(first)?)?;
            started.extend(coming.next());
        }
        Ok(())
    })
}

fn join<T>(thread: ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| resume_unwind(panic))
}
