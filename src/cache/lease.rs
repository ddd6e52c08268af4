//! Leases, by conditional write. A lease saves work, and never decides what is correct.
//!
//! No two clocks are compared: a holder rewrites its lease, and a waiter that has seen the same
//! bytes for the lease time, on its own clock, takes the holder for dead.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::backend::Condition;
use super::error::{Error, Result};
use super::layout::{self, VERSION};
use super::remote::{self, Fetched, Remote, nonce};

const VARIABLE: &str = "FRIT_LEASE_TIME";

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct State {
    version: u32,
    pub(super) holder: String,
    /// The key that the holder will sign its result with.
    pub(super) signer: Option<String>,
    nonce: String,
    renewals: u64,
    released: bool,
}

impl State {
    pub(super) fn new(holder: String, signer: Option<&str>) -> Self {
        let signer = signer.map(str::to_owned);
        Self { version: VERSION, holder, signer, nonce: nonce(), renewals: 0, released: false }
    }

    fn encode(&self) -> bytes::Bytes {
        serde_json::to_vec(self).expect("a lease is plain data").into()
    }

    /// Returns `None` if the lease is absent, released or unreadable.
    fn held_in(fetched: Option<&Fetched>) -> Option<Self> {
        serde_json::from_slice(&fetched?.bytes).ok().filter(|state: &Self| !state.released)
    }
}

/// Renews itself, and is released when dropped. It is empty where no lease could be had.
#[derive(Default)]
pub(crate) struct Lease {
    renewer: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Lease {
    /// Takes a lease that is free or dead, unless another waiter is faster.
    pub(super) fn take(
        remote: &Arc<Remote>,
        name: &str,
        mut state: State,
        seen: Option<&Fetched>,
        time: Duration,
    ) -> Result<Option<Self>> {
        // The write could never succeed, and the caller would try for ever.
        if seen.is_some_and(|seen| seen.version.is_empty()) {
            let cause = "its answers have no `ETag`; a proxy must pass that header on".into();
            return Err(Error::Refused { cache: remote.url.clone(), cause });
        }
        let Some(mut version) = write(remote, name, &state, remote::unchanged(seen))? else {
            return Ok(None);
        };
        let (remote, name) = (remote.clone(), name.to_owned());
        let (stop, stopped) = mpsc::channel();
        let renew = move || {
            while !state.released {
                state.released = stopped.recv_timeout(time / 6) != Err(RecvTimeoutError::Timeout);
                state.renewals += 1;
                match write(&remote, &name, &state, version.clone()) {
                    Ok(Some(next)) => version = next,
                    // It was taken over. Both will finish, and the first record will win.
                    Ok(None) => return,
                    Err(_) => {}
                }
            }
        };
        Ok(Some(Self { renewer: Some((stop, std::thread::spawn(renew))) }))
    }

    /// Returns false once another machine has taken the lease over.
    pub(super) fn is_held(&self) -> bool {
        self.renewer.as_ref().is_some_and(|(_, thread)| !thread.is_finished())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.renewer.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

/// Writes the lease. Returns the condition for the next write, or `None` if it is not ours.
fn write(remote: &Remote, name: &str, state: &State, when: Condition) -> Result<Option<Condition>> {
    if let Some(version) = remote.put(name, state.encode(), &when)? {
        return Ok(Some(Condition::Unchanged(version)));
    }
    // A write whose answer was lost makes its own retry fail.
    let present = remote.get(name)?;
    let ours = State::held_in(present.as_ref()).is_some_and(|held| held.nonce == state.nonce);
    Ok(ours.then(|| remote::unchanged(present.as_ref())))
}

/// The bytes that a waiter last saw in a lease, and since when.
pub(super) type Sighting = Option<(Vec<u8>, Instant)>;

/// The state in `present`, unless the lease is released or has not been renewed for `time`.
pub(super) fn live(
    present: Option<&Fetched>,
    last: &mut Sighting,
    time: Duration,
) -> Option<State> {
    let (state, bytes) = (State::held_in(present)?, &present?.bytes);
    last.take_if(|(seen, _)| seen != bytes);
    let (_, since) = last.get_or_insert_with(|| (bytes.clone(), Instant::now()));
    (since.elapsed() < time).then_some(state)
}

/// Waits until `gc`'s lease is absent, released or dead, and gives what is there.
fn await_sweep(remote: &Remote, time: Duration) -> Result<Option<Fetched>> {
    let (mut last, mut pause) = (None, Duration::from_millis(50));
    loop {
        let present = remote.get(layout::SWEEP)?;
        if live(present.as_ref(), &mut last, time).is_none() {
            return Ok(present);
        }
        remote.sleep(pause)?;
        pause = (pause * 2).min(time / 15);
    }
}

/// Stays the same for as long as no `gc` deletes anything.
#[derive(Clone, PartialEq)]
pub(super) struct Epoch(Option<Vec<u8>>);

/// Waits until no `gc` is deleting.
pub(super) fn after_sweep(remote: &Remote, time: Duration) -> Result<Epoch> {
    let mut present = await_sweep(remote, time)?;
    if let Some(dead) = State::held_in(present.as_ref()) {
        // Released in its holder's name, so that nobody else has to wait it out.
        let released = State { released: true, ..dead }.encode();
        remote.put(layout::SWEEP, released, &remote::unchanged(present.as_ref()))?;
        present = await_sweep(remote, time)?;
    }
    Ok(Epoch(present.map(|fetched| fetched.bytes)))
}

/// The lease under which `gc` deletes.
pub(super) fn sweep(remote: &Arc<Remote>, holder: &str) -> Result<Lease> {
    let time = time()?;
    loop {
        let seen = await_sweep(remote, time)?;
        let state = State::new(holder.to_owned(), None);
        match Lease::take(remote, layout::SWEEP, state, seen.as_ref(), time)? {
            Some(lease) => return Ok(lease),
            None => remote.sleep(Duration::from_millis(100))?,
        }
    }
}

/// How long a lease lasts without renewal.
pub(super) fn time() -> Result<Duration> {
    let Ok(text) = std::env::var(VARIABLE) else { return Ok(Duration::from_secs(30)) };
    let time = humantime::parse_duration(&text).ok().filter(|time| time.as_millis() >= 100);
    time.ok_or_else(|| {
        Error::Setting(format!("{VARIABLE} must be a time such as `30s`, and at least `100ms`"))
    })
}
