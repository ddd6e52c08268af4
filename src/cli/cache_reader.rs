//! The caches, for a command that only reads them and needs no project.

use super::options::Common;
use super::{Result, session};
use crate::cache::{self, Caches, Keys};
use crate::model::event::Events;
use crate::recipe::Project;
use crate::settings::Settings;
use crate::store::Store;

pub(super) struct CacheReader {
    pub(super) settings: Settings,
    pub(super) keys: Keys,
    store: Store,
    events: Events,
    urls: Vec<String>,
    offline: bool,
}

impl CacheReader {
    /// A project adds the caches that it names, and the keys that it trusts.
    pub(super) fn open(common: &Common, project: Option<Project>, events: Events) -> Result<Self> {
        let settings = session::settings()?;
        Ok(Self {
            store: Store::open(&session::store_path(common, &settings)?)?,
            keys: session::keys(common, &settings, project.as_ref())?,
            urls: session::cache_urls(common, &settings, project.as_ref()),
            offline: common.offline,
            settings,
            events,
        })
    }

    pub(super) fn caches(&self) -> Result<Caches<'_>> {
        let Self { settings, keys, store, events, urls, offline } = self;
        let options = cache::Options { offline: *offline, ..Default::default() };
        Ok(Caches::open(store, settings, keys, events, urls, options)?)
    }
}
