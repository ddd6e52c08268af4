//! Waiting for a lock that another process holds, in a way that Ctrl-C can end.

use std::time::Duration;

use crate::model::event::Events;
use crate::model::fault::Fault;

const PAUSE: Duration = Duration::from_millis(25);
/// A wait of fewer pauses is not worth a line.
const LONG: u64 = 40;

/// Repeats `attempt` until it yields. `on_wait` hears of the wait when it begins, and with `true`
/// once more if it gets long.
pub(crate) fn poll<T>(
    events: &Events,
    attempt: impl Fn() -> Result<Option<T>, Fault>,
    on_wait: impl Fn(bool),
) -> Result<T, Fault> {
    let mut pauses = 0;
    loop {
        match attempt()? {
            Some(got) => return Ok(got),
            None if events.is_interrupted() => return Err(Fault::interrupted()),
            None if pauses == 0 || pauses == LONG => on_wait(pauses == LONG),
            None => {}
        }
        std::thread::sleep(PAUSE);
        pauses += 1;
    }
}
