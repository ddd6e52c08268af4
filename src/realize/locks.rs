//! The locks that a request holds while it runs here. All are taken at once or not at all, and none
//! is waited for, so a request that waits holds nothing.

use std::collections::BTreeSet;
use std::fs::File;
use std::sync::{Arc, Mutex};

use foldhash::HashSet;

use super::{Busy, Request};
use crate::exec::machine_lock::{MachineShare, try_hold_devices};
use crate::model::digest::Digest;
use crate::model::fault::Result;
use crate::store::{KeyLock, Store};
use crate::sync::locked;

/// The keys that this process holds. The store's locks keep out only other processes.
#[derive(Clone, Default)]
pub(super) struct Locker(Arc<Mutex<HashSet<Digest>>>);

#[derive(Default)]
pub(crate) struct Locks {
    pub(super) key: Option<HeldKey>,
    _devices: Vec<File>,
    _machine: Option<MachineShare>,
}

pub(super) struct HeldKey {
    locker: Locker,
    key: Digest,
    lock: Option<KeyLock>,
}

impl Locker {
    pub(super) fn try_lock(&self, store: &Store, request: &Request) -> Result<Result<Locks, Busy>> {
        let machine = match (!request.is_part).then(MachineShare::try_take) {
            Some(None) => return Ok(Err(Busy::Bench)),
            share => share.flatten(),
        };
        let Some(key) = self.try_key(store, request.key)? else {
            return Ok(Err(Busy::Key(request.key)));
        };
        let names: BTreeSet<String> = request.job.attached.device_locks().cloned().collect();
        Ok(match try_hold_devices(&names)? {
            Some(devices) => Ok(Locks { key: Some(key), _devices: devices, _machine: machine }),
            None => Err(Busy::Devices(names)),
        })
    }

    pub(super) fn try_key(&self, store: &Store, key: Digest) -> Result<Option<HeldKey>> {
        if !locked(&self.0).insert(key) {
            return Ok(None);
        }
        let mut held = HeldKey { locker: self.clone(), key, lock: None };
        held.lock = store.try_lock(key)?;
        Ok(held.lock.is_some().then_some(held))
    }
}

impl Drop for HeldKey {
    fn drop(&mut self) {
        // The store's lock goes first, or it would undo that of the next thread to take the key.
        self.lock = None;
        locked(&self.locker.0).remove(&self.key);
    }
}
