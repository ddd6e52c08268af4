//! What every kind of source works with, and the way that they share work.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::lock::Lock;
use super::web::Web;
use super::{Error, locked};
use crate::model::derivation::{Builtin, Derivation};
use crate::model::digest::Digest;
use crate::model::event::Events;
use crate::model::record::Record;
use crate::model::size::ByteSize;
use crate::model::tree::{Dir, Node};
use crate::settings::Settings;
use crate::store::{KeyLock, Store};

const LOCK_POLL: Duration = Duration::from_millis(50);

pub(super) struct Context<'a> {
    pub(super) store: &'a Store,
    pub(super) events: Events,
    pub(super) lock: Lock,
    pub(super) web: Web,
    pub(super) offline: bool,
    pub(super) max_unpacked: ByteSize,
    builder: String,
    /// The trees that `once` has made or found, each behind the lock that its maker holds.
    made: Mutex<HashMap<Digest, Arc<Mutex<Option<Digest>>>>>,
}

impl<'a> Context<'a> {
    pub(super) fn new(
        store: &'a Store,
        settings: &Settings,
        events: Events,
        lock: Lock,
        offline: bool,
    ) -> Self {
        Self {
            store,
            events,
            lock,
            web: Web::default(),
            offline,
            max_unpacked: settings.max_unpacked(),
            builder: settings.host_name(),
            made: Mutex::default(),
        }
    }

    pub(super) fn check_interrupt(&self) -> Result<(), Error> {
        if self.events.is_interrupted() { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// The tree that `work` describes. `make` runs only if the store lacks it, and then in one
    /// thread of one process, while the others wait.
    pub(super) fn once(
        &self,
        work: Builtin,
        make: impl FnOnce() -> Result<Digest, Error>,
    ) -> Result<Digest, Error> {
        let derivation = Derivation::Builtin(work);
        let key = derivation.key();
        let slot = locked(&self.made).entry(key).or_default().clone();
        let mut slot = locked(&slot);
        if let Some(tree) = *slot {
            return Ok(tree);
        }
        let held = self.wait_for(key)?;
        if let Some(hit) = self.store.find(key, &|_| false)?
            && self.store.holds(&Node::Dir(hit.output))?
        {
            return Ok(*slot.insert(hit.output));
        }
        let began = Instant::now();
        let tree = make()?;
        let notes = self.store.add_dir(Dir::default())?;
        let seconds = began.elapsed().as_secs_f64();
        let record = Record::new(&derivation, tree, notes, &self.builder, seconds);
        self.store.add_record(&record, None)?;
        self.store.unlock_when_saved(held);
        Ok(*slot.insert(tree))
    }

    fn wait_for(&self, key: Digest) -> Result<KeyLock, Error> {
        // Not the key itself: a scheduler may hold that for a step, and would lose it with ours.
        let name = Digest::of(key.as_bytes());
        loop {
            if let Some(held) = self.store.try_lock(name)? {
                return Ok(held);
            }
            self.check_interrupt()?;
            std::thread::sleep(LOCK_POLL);
        }
    }
}
