//! The caches of one run, in the order in which they are asked. Writes go to the first.

use std::sync::{Arc, Mutex};

use foldhash::{HashMap, HashSet};

use super::error::{Error, Result};
use super::remote::Remote;
use crate::model::event::Events;
use crate::settings::Settings;
use crate::sync::locked;

#[derive(Default)]
pub(super) struct Remotes {
    listed: Vec<Arc<Remote>>,
    /// Caches that are not listed, but that stored records came from.
    unlisted: Mutex<HashMap<String, Arc<Remote>>>,
    offline: bool,
    /// What has been warned of, so that each warning comes once.
    warned: Mutex<HashSet<String>>,
}

impl Remotes {
    pub(super) fn open(
        urls: &[String],
        settings: &Settings,
        events: &Events,
        offline: bool,
        push: bool,
    ) -> Result<Self> {
        let mut listed: Vec<Arc<Remote>> = Vec::new();
        for url in urls {
            let remote = Remote::open(url, settings, events)?;
            if offline && !remote.is_local() {
                if push && listed.is_empty() {
                    return Err(Error::Offline(remote.url));
                }
            } else if listed.iter().all(|other| other.url != remote.url) {
                listed.push(Arc::new(remote));
            }
        }
        if push && listed.is_empty() {
            return Err(Error::NoCache("pushing"));
        }
        Ok(Self { listed, offline, ..Self::default() })
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Arc<Remote>> {
        self.listed.iter()
    }

    pub(super) fn first(&self) -> Result<&Arc<Remote>> {
        self.listed.first().ok_or(Error::NoCache("this"))
    }

    pub(super) fn is_first(&self, remote: &Arc<Remote>) -> bool {
        self.first().is_ok_and(|first| Arc::ptr_eq(first, remote))
    }

    /// The cache that a stored record came from, unless this run asks it anyway or may not.
    pub(super) fn unlisted(
        &self,
        url: &str,
        settings: &Settings,
        events: &Events,
    ) -> Option<Arc<Remote>> {
        if self.iter().any(|remote| remote.url == url) {
            return None;
        }
        let mut unlisted = locked(&self.unlisted);
        if !unlisted.contains_key(url) {
            unlisted.insert(url.to_owned(), Arc::new(Remote::open(url, settings, events).ok()?));
        }
        unlisted.get(url).filter(|remote| remote.is_local() || !self.offline).cloned()
    }

    /// Turns a cache's failure to supply `what` into a warning, since another cache or a build can
    /// stand in. Failed authentication, a wrong set-up and the store's own errors stay errors.
    pub(super) fn tolerate<T>(
        &self,
        remote: &Remote,
        what: &str,
        result: Result<T>,
    ) -> Result<Option<T>> {
        let url = &remote.url;
        let (topic, text) = match result {
            Ok(value) => return Ok(Some(value)),
            Err(
                error @ (Error::Unavailable { .. } | Error::Refused { .. } | Error::Full { .. }),
            ) => (url.clone(), format!("{error}; going on without it")),
            Err(Error::Damaged(why)) => {
                (format!("{url} {why}"), format!("refused {what} from the cache {url}: {why}"))
            }
            Err(error) => return Err(error),
        };
        if locked(&self.warned).insert(topic) {
            remote.events.warn(text);
        }
        Ok(None)
    }
}
