//! What every kind of source works with, and the way that they share work.

use std::cell::Cell;
use std::path::PathBuf;

use super::lock::Lock;
use super::web::Web;
use super::{Error, Result};
use crate::model::derivation::Builtin;
use crate::model::digest::Digest;
use crate::model::event::Events;
use crate::model::fault::{Blame, Fault};
use crate::model::size::ByteSize;
use crate::settings::Settings;
use crate::store::Store;

/// Remembers the trees of built-in derivations, such as a download that several sources share.
pub(crate) trait Memo: Sync {
    /// The tree that `work` describes. `make` runs only if the store lacks it, and then in one
    /// thread of one process, while the others wait.
    fn once(
        &self,
        work: Builtin,
        make: &dyn Fn() -> Result<Digest, Fault>,
    ) -> Result<Digest, Fault>;
}

pub(super) struct Context<'a> {
    pub(super) store: &'a Store,
    pub(super) events: Events,
    pub(super) lock: Lock,
    pub(super) web: Web,
    pub(super) offline: bool,
    pub(super) reread: bool,
    /// The folders that hold included commits. Git tracks every file in them.
    pub(super) copies: Vec<PathBuf>,
    pub(super) max_unpacked: ByteSize,
    memo: &'a dyn Memo,
}

impl<'a> Context<'a> {
    pub(super) fn new(
        store: &'a Store,
        memo: &'a dyn Memo,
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
            reread: false,
            copies: Vec::new(),
            max_unpacked: settings.max_unpacked(),
            memo,
        }
    }

    pub(super) fn check_interrupt(&self) -> Result {
        if self.events.is_interrupted() { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// [`Memo::once`], which keeps the kind of error that `make` gives.
    pub(super) fn once(&self, work: Builtin, make: impl Fn() -> Result<Digest>) -> Result<Digest> {
        let own_error = Cell::new(None);
        let keep = |error: Error| {
            let fault = Fault::step(&error);
            own_error.set(Some(error));
            fault
        };
        self.memo.once(work, &|| make().map_err(keep)).map_err(|fault| match own_error.take() {
            Some(error) => error,
            None if fault.blame == Blame::Interrupt => Error::Interrupted,
            None => std::io::Error::other(fault.message).into(),
        })
    }
}
