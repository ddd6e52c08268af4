//! Threads for transfers, and the budget that keeps their buffers within a fixed memory.

use std::collections::VecDeque;
use std::panic::resume_unwind;
use std::sync::LazyLock;
use std::thread;

use tokio::sync::{Semaphore, SemaphorePermit};

use super::error::Result;
pub(super) use crate::http::in_parallel as map;
use crate::sync::runtime;
use crate::sys;

/// How many threads move bytes at once.
pub(super) const TRANSFERS: usize = 8;
/// How many threads wait for short answers at once.
pub(super) const QUESTIONS: usize = 32;

const BUDGET: u32 = 96 << 20;

pub(super) static CORES: LazyLock<u64> = LazyLock::new(|| sys::host_cores().into());

/// Waits until `bytes` fit in the budget of the whole process, and holds them until the result is
/// dropped. A thread must not ask while it holds some.
pub(super) fn reserve(bytes: u64) -> SemaphorePermit<'static> {
    static MEMORY: Semaphore = Semaphore::const_new(BUDGET as usize);
    let bytes = bytes.min(BUDGET.into()) as u32;
    runtime().block_on(MEMORY.acquire_many(bytes)).expect("it is never closed")
}

/// Runs `work` once a core is free of other such work. There are more threads than cores, to wait
/// for the network. If all ran at once, they would push each other's bytes out of the processor's cache.
/// One more is let in, since such work also waits for the file system.
pub(super) fn on_a_core<T>(work: impl FnOnce() -> T) -> T {
    static FREE: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(*CORES as usize + 1));
    let _core = runtime().block_on(FREE.acquire());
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
