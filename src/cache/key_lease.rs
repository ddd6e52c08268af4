//! The lease of a key, so that machines which push to one cache build the key once.

use std::sync::Arc;
use std::time::Duration;

use super::error::{Result, quoted};
use super::lease::{Lease, State, live};
use super::remote::{Fetched, Remote};
use super::{Caches, layout};
use crate::model::digest::Digest;
use crate::store::Hit;
use crate::sync::locked;

pub(crate) enum Leased {
    /// Build it, push it, and then drop this.
    Held(Lease),
    /// Another machine has built it meanwhile, and its record is in the store.
    Built(Hit),
    /// The machine of this name is building it.
    Busy(String),
}

impl Caches<'_> {
    /// Takes the lease of `key`, unless another machine holds it or has built the key meanwhile.
    /// `since` is as for `lookup_since`.
    pub(crate) fn lease(&self, key: Digest, cell: &str, since: u64) -> Result<Leased> {
        let remote = self.remotes.first()?;
        let leased = self.contend(remote, key, since);
        let leased = self.remotes.tolerate(remote, &format!("the lease of `{cell}`"), leased)?;
        Ok(leased.unwrap_or(Leased::Held(Lease::default())))
    }

    /// Whether a machine that is worth waiting for still holds the lease of `key`.
    pub(crate) fn is_leased(&self, key: Digest) -> Result<bool> {
        let remote = self.remotes.first()?;
        let holder = self.remotes.tolerate(remote, "a lease", self.holder(remote, key))?;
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
            let state = State::new(self.settings.host_name(), self.keys.public());
            let name = layout::lease(key);
            match Lease::take(remote, &name, state, present.as_ref(), self.lease_time)? {
                Some(lease) => return Ok(Leased::Held(lease)),
                None => remote.sleep(Duration::from_millis(20))?,
            }
        }
    }
}
