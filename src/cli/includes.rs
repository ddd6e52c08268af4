//! Opens a project together with the commits that it includes.

use std::cell::OnceCell;
use std::path::Path;

use super::options::Common;
use super::{Error, Result};
use crate::model::event::Events;
use crate::model::fault::Fault;
use crate::recipe::{GitInclude, Project};
use crate::settings::Settings;
use crate::source::IncludedCommits;
use crate::store::Store;

/// Says which includes are pinned anew.
pub(super) type Update<'a> = &'a dyn Fn(&GitInclude) -> bool;

pub(super) struct ProjectReader<'a> {
    pub(super) common: &'a Common,
    pub(super) folder: &'a Path,
    pub(super) events: &'a Events,
}

impl ProjectReader<'_> {
    pub(super) fn read(
        &self,
        settings: &Settings,
        store: &Store,
        update: Update,
    ) -> Result<Project> {
        let commits = self.commits(settings, store);
        Project::open(self.folder, &self.common.set, &|wanted| commits.get(wanted, update(wanted)))
    }

    /// For a command that needs no store of its own. `open` is called only if a commit is included.
    pub(super) fn read_lazily(
        &self,
        open: impl Fn() -> Result<(Settings, Store)>,
    ) -> Result<Project> {
        let opened = OnceCell::new();
        Project::open(self.folder, &self.common.set, &|wanted| {
            let (settings, store) =
                opened.get_or_init(&open).as_ref().map_err(|error| match error {
                    Error::Fault(fault) => fault.clone(),
                    _ => Fault::machine("cannot open the store"),
                })?;
            self.commits(settings, store).get(wanted, false)
        })
    }

    fn commits<'a>(&'a self, settings: &'a Settings, store: &'a Store) -> IncludedCommits<'a> {
        let Common { offline, locked, .. } = *self.common;
        IncludedCommits {
            store,
            settings,
            events: self.events,
            project: self.folder,
            offline,
            locked,
        }
    }
}
