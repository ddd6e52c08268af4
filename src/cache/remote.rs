//! One cache, with what every back end needs: retries, resumed reads, limits, and whether it is
//! down. An outage thus costs one delay, and not one for each step.

use std::ops::Range;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use bytes::Bytes;
use foldhash::HashSet;

use super::backend::{self, Backend, BackendError, Condition, Download, Listed, Version};
use super::entry::Blob;
use super::error::{Error, Result};
use super::layout::{self, Object};
use crate::model::event::{Direction, Events};
use crate::settings::Settings;
use crate::sync::locked;

/// The pauses between the tries of one request, in milliseconds.
const PAUSES: [u64; 4] = [100, 300, 800, 1800];
/// A request that has failed for this long is not tried again.
const GIVE_UP: Duration = Duration::from_secs(30);
/// The most that one request waits in all because the server told it to.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(120);
/// How long a cache that is down is left alone. It doubles each time.
const FIRST_BACK_OFF: Duration = Duration::from_secs(60);

pub(super) struct Remote {
    pub(super) url: String,
    pub(super) events: Events,
    backend: Box<dyn Backend>,
    health: Mutex<Health>,
    /// Whether the server heeds the conditions of writes, once that is known.
    heeds_conditions: Mutex<Option<bool>>,
    /// The blobs whose last byte has been downloaded.
    served: Mutex<HashSet<Blob>>,
}

#[derive(Default)]
struct Health {
    /// Until when, and why.
    down: Option<(Instant, String)>,
    outages: u32,
    /// From a `Retry-After`, which all threads obey.
    not_before: Option<Instant>,
    /// How long a request goes on trying after its pauses are spent.
    patience: Duration,
    has_warned: bool,
}

pub(super) struct Fetched {
    pub(super) bytes: Vec<u8>,
    pub(super) version: Version,
}

impl Remote {
    pub(super) fn open(location: &str, settings: &Settings, events: &Events) -> Result<Self> {
        let (backend, url) = backend::open(location, settings, events)?;
        let (health, heeds_conditions, served) = Default::default();
        Ok(Self { url, events: events.clone(), backend, health, heeds_conditions, served })
    }

    pub(super) fn outwait_outages(&self, time: Duration) {
        locked(&self.health).patience = time;
    }

    pub(super) fn has_been_down(&self) -> bool {
        locked(&self.health).outages > 0
    }

    pub(super) fn is_local(&self) -> bool {
        std::path::Path::new(&self.url).is_absolute()
    }

    /// A whole object. One past its limit is cut one byte later, and so fails to decode or verify;
    /// the version still lets a writer replace it.
    pub(super) fn get(&self, name: &str) -> Result<Option<Fetched>> {
        self.whole(name, false)
    }

    /// Like `get`, but `frit serve` does not count it as a use.
    pub(super) fn peek(&self, name: &str) -> Result<Option<Fetched>> {
        self.whole(name, true)
    }

    fn whole(&self, name: &str, peek: bool) -> Result<Option<Fetched>> {
        let limit = Object::named(name).map_or(0, Object::limit);
        let count = |bytes| self.events.count(Direction::Down, bytes);
        self.retry(|| {
            let mut download = Download { peek, ..Download::whole(limit, &count) };
            let version = self.backend.get(name, &mut download)?;
            Ok(version.map(|version| Fetched { bytes: download.bytes, version }))
        })
    }

    /// A range of a blob. After a break it goes on from where it was.
    pub(super) fn read(
        &self,
        blob: Blob,
        range: Range<u32>,
        count: &dyn Fn(u64),
    ) -> Result<Vec<u8>> {
        if u64::from(blob.size) > layout::MAX_OBJECT {
            return Err(Error::damaged("it names a blob that is too large"));
        }
        let name = layout::blob(blob.digest);
        let bytes = Vec::with_capacity(range.len());
        let wanted = range.start.into()..range.end.into();
        let mut download = Download { bytes, exact: true, range: wanted, count, peek: false };
        let mut found = true;
        while found && download.bytes.len() < range.len() {
            let before = download.bytes.len();
            found = self.retry(|| match self.backend.get(&name, &mut download) {
                // Good progress earns a fresh set of tries.
                Err(BackendError::Transient(_, None)) if download.bytes.len() > before + 16_384 => {
                    Ok(true)
                }
                Err(BackendError::Transient(..)) if download.bytes.len() == range.len() => Ok(true),
                Ok(Some(_)) if download.bytes.len() < range.len() => Err(BackendError::Short),
                other => other.map(|version| version.is_some()),
            })?;
        }
        if !found {
            return Err(Error::damaged(format!("the blob {} is missing", blob.digest.short())));
        }
        if range.end == blob.size {
            locked(&self.served).insert(blob);
        }
        Ok(download.bytes)
    }

    pub(super) fn has_served(&self, blob: Blob) -> bool {
        locked(&self.served).contains(&blob)
    }

    /// A whole blob, checked against its digest.
    pub(super) fn read_checked(&self, blob: Blob) -> Result<Vec<u8>> {
        let bytes = self.read(blob, 0..blob.size, &|n| self.events.count(Direction::Down, n))?;
        let wrong = || Error::damaged(format!("the blob {} has wrong bytes", blob.digest.short()));
        (Blob::of(&bytes) == blob).then_some(bytes).ok_or_else(wrong)
    }

    pub(super) fn exists(&self, name: &str) -> Result<bool> {
        Ok(self.retry(|| self.backend.size(name))?.is_some())
    }

    pub(super) fn has(&self, blob: Blob) -> Result<bool> {
        let size = self.retry(|| self.backend.size(&layout::blob(blob.digest)))?;
        Ok(size == Some(blob.size.into()))
    }

    /// `None` if the condition does not hold.
    pub(super) fn put(
        &self,
        name: &str,
        bytes: Bytes,
        when: &Condition,
    ) -> Result<Option<Version>> {
        if !matches!(when, Condition::Always) && !self.is_local() {
            self.require_conditions()?;
        }
        self.events.count(Direction::Up, bytes.len() as u64);
        self.retry(|| self.backend.put(name, bytes.clone(), when))
    }

    /// A server that ignores conditions would give two machines one lease, and let one entry of a
    /// channel replace another. So it must first refuse two writes whose conditions do not hold.
    fn require_conditions(&self) -> Result<()> {
        let mut known = locked(&self.heeds_conditions);
        if known.is_none() {
            let bytes = Bytes::from(format!(r#"{{"version":{}}}"#, layout::VERSION));
            let refuses = |when: Condition| {
                let written = self.retry(|| self.backend.put(layout::PROBE, bytes.clone(), &when));
                written.map(|version| version.is_none())
            };
            // The first write may create the object, and an older `gc` may remove it once.
            let absent = || refuses(Condition::Absent);
            let stale = Condition::Unchanged(self.backend.stale_version());
            *known = Some((absent()? || absent()? || absent()?) && refuses(stale)?);
        }
        if *known == Some(true) {
            return Ok(());
        }
        let cause = "it ignores `If-None-Match` or `If-Match` on PUT, so machines would overwrite \
                     each other's entries; use a server, and proxies, with conditional writes";
        Err(Error::Unusable { cache: self.url.clone(), cause: cause.into() })
    }

    /// Leaves the counting of bytes to the caller's progress bar.
    pub(super) fn put_blob(&self, blob: Blob, bytes: Bytes) -> Result<()> {
        let name = layout::blob(blob.digest);
        self.retry(|| self.backend.put(&name, bytes.clone(), &Condition::Always)).map(drop)
    }

    pub(super) fn delete(&self, name: &str) -> Result<()> {
        self.retry(|| self.backend.delete(name))
    }

    /// Leaves out what frit would not have written.
    pub(super) fn list(&self, folder: &str) -> Result<Vec<Listed>> {
        let mut listed = self.retry(|| self.backend.list(folder))?;
        listed.retain(|item| item.name.starts_with(folder) && Object::named(&item.name).is_some());
        Ok(listed)
    }

    pub(super) fn sleep(&self, time: Duration) -> Result<()> {
        self.events.token().sleep(time).map_err(|_| Error::Interrupted)
    }

    fn retry<T>(&self, mut request: impl FnMut() -> Result<T, BackendError>) -> Result<T> {
        let cache = || self.url.clone();
        let (mut pauses, mut began) = (PAUSES.into_iter(), Instant::now());
        let mut told = Duration::ZERO;
        loop {
            self.wait_for_turn()?;
            match request() {
                Ok(value) => return Ok(value),
                Err(BackendError::Transient(cause, Some(wait))) => {
                    told = told.saturating_add(wait.max(Duration::from_secs(1)));
                    if told > MAX_RETRY_AFTER {
                        return Err(self.go_down(cause));
                    }
                    began = Instant::now() + wait.max(Duration::from_millis(100));
                    let mut health = locked(&self.health);
                    health.not_before = health.not_before.max(Some(began));
                }
                Err(BackendError::Transient(cause, None)) => match pauses.next() {
                    Some(pause) if began.elapsed() < GIVE_UP => {
                        self.sleep(Duration::from_millis(pause))?;
                    }
                    _ if began.elapsed() < locked(&self.health).patience => {
                        self.warn_of_wait(&cause);
                        self.sleep(Duration::from_secs(1))?;
                    }
                    _ => return Err(self.go_down(cause)),
                },
                Err(BackendError::Io(cause)) => {
                    return Err(Error::Unavailable { cache: cache(), cause: cause.to_string() });
                }
                Err(BackendError::Denied(cause)) => {
                    return Err(Error::Denied { cache: cache(), cause });
                }
                Err(BackendError::Refused(cause)) => {
                    return Err(Error::Refused { cache: cache(), cause });
                }
                Err(BackendError::Unusable(cause)) => {
                    return Err(Error::Unusable { cache: cache(), cause });
                }
                Err(BackendError::Full(cause)) => {
                    return Err(Error::Full { cache: cache(), cause });
                }
                Err(BackendError::Short) => return Err(Error::damaged("a blob is cut short")),
                Err(BackendError::Interrupted) => return Err(Error::Interrupted),
            }
        }
    }

    fn wait_for_turn(&self) -> Result<()> {
        let now = Instant::now();
        let health = locked(&self.health);
        if let Some((_, cause)) = health.down.as_ref().filter(|(until, _)| *until > now) {
            return Err(Error::Unavailable { cache: self.url.clone(), cause: cause.clone() });
        }
        let wait = health.not_before.and_then(|time| time.checked_duration_since(now));
        drop(health);
        wait.map_or(Ok(()), |wait| self.sleep(wait))
    }

    fn warn_of_wait(&self, cause: &str) {
        if !std::mem::replace(&mut locked(&self.health).has_warned, true) {
            self.events.warn(format!("the cache {} is not available: {cause}; waiting", self.url));
        }
    }

    fn go_down(&self, cause: String) -> Error {
        let now = Instant::now();
        let mut health = locked(&self.health);
        if health.down.as_ref().is_none_or(|(until, _)| *until <= now) {
            health.down =
                Some((now + FIRST_BACK_OFF * (1 << health.outages.min(4)), cause.clone()));
            health.outages += 1;
        }
        Error::Unavailable { cache: self.url.clone(), cause }
    }
}

/// The condition for replacing what a read found, or did not find.
pub(super) fn unchanged(found: Option<&Fetched>) -> Condition {
    found.map_or(Condition::Absent, |found| Condition::Unchanged(found.version.clone()))
}

/// Tells apart writers that would otherwise write the same bytes.
pub(super) fn nonce() -> String {
    let unique = (std::time::SystemTime::now(), std::thread::current().id());
    format!("{:016x}", std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), unique))
}
