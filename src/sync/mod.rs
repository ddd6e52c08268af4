//! Frit's concurrency: blocking threads, one tokio runtime, one rayon pool, and one token that
//! cancels waits.

mod cancel;
mod locks;
mod threads;

pub(crate) use cancel::{CancelToken, Cancelled};
pub(crate) use locks::locked;
pub(crate) use threads::{STACK_SIZE, runtime, start_threads};
