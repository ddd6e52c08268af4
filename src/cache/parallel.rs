//! Threads for transfers, and the budget that keeps their buffers within a fixed memory.

use std::collections::VecDeque;
use std::panic::resume_unwind;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Condvar, LazyLock, Mutex, PoisonError};
use std::thread::{self, ScopedJoinHandle};

use super::error::Result;
use super::locked;

/// Threads for work that moves bytes, and for work that only waits for short answers.
pub(super) const TRANSFERS: usize = 8;
pub(super) const QUESTIONS: usize = 32;

const BUDGET: u64 = 96 << 20;

/// Shared by all transfers of the process, however many threads start them.
static SPENT: (Mutex<u64>, Condvar) = (Mutex::new(0), Condvar::new());

pub(super) struct Memory(u64);

/// Waits until `bytes` fit in the budget. A thread must not ask while it holds some.
pub(super) fn reserve(bytes: u64) -> Memory {
    let bytes = bytes.min(BUDGET);
    let spent = SPENT.1.wait_while(locked(&SPENT.0), |spent| *spent + bytes > BUDGET);
    *spent.unwrap_or_else(PoisonError::into_inner) += bytes;
    Memory(bytes)
}

impl Drop for Memory {
    fn drop(&mut self) {
        *locked(&SPENT.0) -= self.0;
        SPENT.1.notify_all();
    }
}

pub(super) static CORES: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));

/// Runs `work` once a core is free of other such work. There are more threads than cores, to wait
/// for the network; taking turns at random, each would find its bytes gone from the processor's cache.
pub(super) fn on_a_core<T>(work: impl FnOnce() -> T) -> T {
    static BUSY: (Mutex<usize>, Condvar) = (Mutex::new(0), Condvar::new());
    struct Turn;
    impl Drop for Turn {
        fn drop(&mut self) {
            *locked(&BUSY.0) -= 1;
            BUSY.1.notify_one();
        }
    }
    let busy = BUSY.1.wait_while(locked(&BUSY.0), |busy| *busy >= *CORES);
    *busy.unwrap_or_else(PoisonError::into_inner) += 1;
    let _turn = Turn;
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
