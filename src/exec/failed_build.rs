//! The build folder that a failure leaves, for `frit shell --failed`.

use std::path::{Path, PathBuf};

use super::{Job, Persistence};
use crate::model::derivation::Script;
use crate::model::digest::Digest;
use crate::model::event::Events;
use crate::model::fault::{Fault, Result};
use crate::store::{At, StateDir, Store};
use crate::sys::remove_tree;

const VERSION: u32 = 1;

/// The `/build` that a cell's last failure left. A plain `frit gc` removes it.
pub(crate) struct FailedBuildDir(StateDir);

impl FailedBuildDir {
    pub(crate) fn open(store: &Store, cell: Digest) -> Result<Self> {
        Ok(Self(store.state_dir(crate::store::gc::DISPOSABLE, cell)?))
    }

    /// Keeps `build`, if the job that has failed in it is one whose folder is kept.
    pub(super) fn keep_for(store: &Store, events: &Events, job: &Job, build: &Path) {
        if let (Persistence::FailedBuild(cell), Some(script)) = (job.persistence, job.script())
            && let Err(fault) = Self::open(store, cell).and_then(|kept| kept.keep(build, script))
        {
            events.warn(format!("its /build could not be kept: {fault}"));
        }
    }

    fn keep(&self, build: &Path, script: &Script) -> Result<()> {
        let (derivation, place) = (self.0.path().join("derivation.json"), self.build());
        for old in [&derivation, &place] {
            remove_tree(old).at("remove", old)?;
        }
        fs_err::rename(build, &place)?;
        Ok(fs_err::write(
            derivation,
            serde_json::to_vec(&(VERSION, script)).map_err(Fault::machine)?,
        )?)
    }

    /// The script that failed, if one did.
    pub(crate) fn script(&self) -> Option<Script> {
        let stored =
            serde_json::from_slice(&std::fs::read(self.0.path().join("derivation.json")).ok()?);
        stored
            .ok()
            .and_then(|(version, script): (u32, Script)| (version == VERSION).then_some(script))
    }

    pub(crate) fn build(&self) -> PathBuf {
        self.0.path().join("build")
    }
}
