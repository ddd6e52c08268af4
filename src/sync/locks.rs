//! Taking a mutex.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic ends the run, and leaves no guarded value half-changed, so poisoning says nothing.
pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
