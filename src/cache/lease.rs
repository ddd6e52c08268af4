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
use super::{Caches, nonce};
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

/// Waits until the lease is absent, released or dead, or `keep_waiting` says no; gives what is there.
fn outwait(
    remote: &Remote,
    name: &str,
    time: Duration,
    mut keep_waiting: impl FnMut(&State) -> bool,
) -> Result<Option<Fetched>> {
    let (mut last, mut since) = (Vec::new(), Instant::now());
    let mut pause = Duration::from_millis(50);
    loop {
        let present = remote.get(name)?;
        let Some((state, fetched)) = State::held_in(present.as_ref()).zip(present.as_ref()) else {
            return Ok(present);
        };
        if fetched.bytes != last {
            (last, since) = (fetched.bytes.clone(), Instant::now());
        }
        if since.elapsed() >= time || !keep_waiting(&state) {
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
    /// Blocks while another machine builds `key`, and tells `on_wait` which one.
    pub(crate) fn lease(&self, key: Digest, cell: &str, on_wait: &dyn Fn(&str)) -> Result<Leased> {
        let remote = self.first()?;
        let leased = self.contend(remote, key, on_wait);
        let leased = self.tolerate(remote, &format!("the lease of `{cell}`"), leased)?;
        Ok(leased.unwrap_or(Leased::Held(Lease::default())))
    }

    fn contend(&self, remote: &Arc<Remote>, key: Digest, on_wait: &dyn Fn(&str)) -> Result<Leased> {
        let name = layout::lease(key);
        let mut awaited = None;
        loop {
            let mut stranger = false;
            let seen = outwait(remote, &name, self.lease_time, |state| {
                // There is no point in waiting for a record that would then be refused.
                stranger = !state.signer.as_deref().is_some_and(|key| self.keys.trusts(key));
                if !stranger && awaited.replace(state.nonce.clone()).as_ref() != Some(&state.nonce)
                {
                    on_wait(&quoted(&state.holder));
                }
                !stranger
            })?;
            // A holder pushes before it releases, so with this order no finished build is missed.
            if let Some(hit) = self.lookup(key)? {
                return Ok(Leased::Built(hit));
            }
            if stranger {
                return Ok(Leased::Held(Lease::default()));
            }
            let state = new_state(self.settings.host_name(), self.keys.public());
            match Lease::take(remote, &name, state, seen.as_ref(), self.lease_time)? {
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
pub(super) fn settled(remote: &Remote, time: Duration) -> Result<Epoch> {
    let mut present = outwait(remote, layout::SWEEP, time, |_| true)?;
    if let Some(dead) = State::held_in(present.as_ref()) {
        // Released in its holder's name, so that nobody else has to wait it out.
        let released = State { released: true, ..dead }.encode();
        remote.put(layout::SWEEP, released, &remote::unchanged(present.as_ref()))?;
        present = outwait(remote, layout::SWEEP, time, |_| true)?;
    }
    Ok(Epoch(present.map(|fetched| fetched.bytes)))
}

/// The lease under which `gc` deletes.
pub(super) fn sweep(remote: &Arc<Remote>, holder: &str) -> Result<Lease> {
    let time = time()?;
    loop {
        let seen = outwait(remote, layout::SWEEP, time, |_| true)?;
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
