//! Leases, by conditional write. One saves work and never decides what is correct.
//!
//! No two clocks are compared: a holder rewrites its lease, and a waiter that has seen the same
//! bytes for the lease time, on its own clock, takes the holder for dead.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::backend::Condition;
use super::error::{Error, Result, quoted};
use super::layout::{self, VERSION};
use super::remote::{self, Fetched, Remote};
use super::{Caches, locked, nonce};
use crate::model::digest::Digest;
use crate::store::Hit;

const VARIABLE: &str = "FRIT_LEASE_TIME";

#[derive(Clone, Serialize, Deserialize)]
struct State {
    version: u32,
    holder: String,
    /// The key that the holder will sign its result with.
    signer: Option<String>,
    nonce: String,
    renewals: u64,
    released: bool,
}

impl State {
    fn encode(&self) -> bytes::Bytes {
        serde_json::to_vec(self).expect("a lease is plain data").into()
    }

    /// What cannot be read holds nobody up.
    fn held_in(fetched: Option<&Fetched>) -> Option<Self> {
        serde_json::from_slice(&fetched?.bytes).ok().filter(|state: &Self| !state.released)
    }
}

pub(crate) enum Leased {
    /// Build it, push it, and then drop this.
    Held(Lease),
    /// Another machine has built it meanwhile, and its record is in the store.
    Built(Hit),
    /// The machine of this name is building it.
    Busy(String),
}

/// Renews itself, and is released when dropped. It is empty where no lease could be had.
#[derive(Default)]
pub(crate) struct Lease {
    renewer: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Lease {
    /// Takes a lease that is free or dead, unless another waiter is faster.
    fn take(
        remote: &Arc<Remote>,
        name: &str,
        mut state: State,
        seen: Option<&Fetched>,
        time: Duration,
    ) -> Result<Option<Self>> {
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

    /// False once another has taken the lease over.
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

/// The condition for the next write, if the lease is ours afterwards.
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
fn live(present: Option<&Fetched>, last: &mut Sighting, time: Duration) -> Option<State> {
    let (state, bytes) = (State::held_in(present)?, &present?.bytes);
    last.take_if(|(seen, _)| seen != bytes);
    let (_, since) = last.get_or_insert_with(|| (bytes.clone(), Instant::now()));
    (since.elapsed() < time).then_some(state)
}

/// Waits until `gc`'s lease is absent, released or dead, and gives what is there.
fn outwait_sweep(remote: &Remote, time: Duration) -> Result<Option<Fetched>> {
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

fn new_state(holder: String, signer: Option<&str>) -> State {
    let signer = signer.map(str::to_owned);
    State { version: VERSION, holder, signer, nonce: nonce(), renewals: 0, released: false }
}

impl Caches<'_> {
    /// Takes the lease of `key`, unless another machine holds it or has built the key meanwhile.
    /// `since` is as for `lookup_since`.
    pub(crate) fn lease(&self, key: Digest, cell: &str, since: u64) -> Result<Leased> {
        let remote = self.first()?;
        let leased = self.contend(remote, key, since);
        let leased = self.tolerate(remote, &format!("the lease of `{cell}`"), leased)?;
        Ok(leased.unwrap_or(Leased::Held(Lease::default())))
    }

    /// Whether a machine that is worth waiting for still holds the lease of `key`.
    pub(crate) fn is_leased(&self, key: Digest) -> Result<bool> {
        let remote = self.first()?;
        let holder = self.tolerate(remote, "a lease", self.holder(remote, key))?;
        Ok(holder.and_then(|(_, state)| state).is_some_and(|state| self.is_awaited(&state)))
    }

    /// The lease's object, and its state if it has a live holder.
    fn holder(&self, remote: &Remote, key: Digest) -> Result<(Option<Fetched>, Option<State>)> {
        let present = remote.get(&layout::lease(key))?;
        let mut seen = locked(&self.seen);
        let state = live(present.as_ref(), seen.leases.entry(key).or_default(), self.lease_time);
        Ok((present, state))
    }

    /// There is no point in waiting for a record that would then be refused.
    fn is_awaited(&self, state: &State) -> bool {
        state.signer.as_deref().is_some_and(|key| self.keys.trusts(key))
    }

    fn contend(&self, remote: &Arc<Remote>, key: Digest, since: u64) -> Result<Leased> {
        loop {
            let (present, holder) = self.holder(remote, key)?;
            if let Some(state) = holder.as_ref().filter(|state| self.is_awaited(state)) {
                return Ok(Leased::Busy(quoted(&state.holder)));
            }
            // A holder pushes before it releases, so with this order no finished build is missed.
            if let Some(hit) = self.lookup_since(key, since)? {
                return Ok(Leased::Built(hit));
            }
            if holder.is_some() {
                return Ok(Leased::Held(Lease::default()));
            }
            let state = new_state(self.settings.host_name(), self.keys.public());
            let name = layout::lease(key);
            match Lease::take(remote, &name, state, present.as_ref(), self.lease_time)? {
                Some(lease) => return Ok(Leased::Held(lease)),
                None => remote.sleep(Duration::from_millis(20))?,
            }
        }
    }
}

/// Stays the same for as long as no `gc` deletes anything.
#[derive(Clone, PartialEq)]
pub(super) struct Epoch(Option<Vec<u8>>);

/// Waits until no `gc` is deleting.
pub(super) fn after_sweep(remote: &Remote, time: Duration) -> Result<Epoch> {
    let mut present = outwait_sweep(remote, time)?;
    if let Some(dead) = State::held_in(present.as_ref()) {
        // Released in its holder's name, so that nobody else has to wait it out.
        let released = State { released: true, ..dead }.encode();
        remote.put(layout::SWEEP, released, &remote::unchanged(present.as_ref()))?;
        present = outwait_sweep(remote, time)?;
    }
    Ok(Epoch(present.map(|fetched| fetched.bytes)))
}

/// The lease under which `gc` deletes.
pub(super) fn sweep(remote: &Arc<Remote>, holder: &str) -> Result<Lease> {
    let time = time()?;
    loop {
        let seen = outwait_sweep(remote, time)?;
        let state = new_state(holder.to_owned(), None);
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
