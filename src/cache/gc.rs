//! Retention in a cache: dropping old records, and the blobs that nothing names any more.
//!
//! It decides and deletes under a lease. A push looks at that lease after writing its record, and
//! checks its blobs again if a collection ran meanwhile. So a push that has returned is whole.
//!
//! A full disk has no room for that lease, nor for any push. There it deletes until the lease fits.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};

use super::backend::Listed;
use super::channel::Body;
use super::entry::Entry;
use super::error::{Error, Result};
use super::layout::{self, BLOBS, CELLS, CHANNELS, HISTORY, LEASES, Object, RECORDS, RUNS};
use super::lease::Lease;
use super::parallel::{self, QUESTIONS};
use super::remote::Remote;
use super::{lease, list};
use crate::model::digest::Digest;
use crate::model::event::Events;
use crate::settings::Settings;

/// A younger blob that nothing names is probably part of a push that is under way.
const GRACE: u64 = 3600;
/// In a cache that is too large, such blobs go as soon as none has come for this long.
const QUIET: u64 = 60;
/// How many objects are deleted at first to make room for the lease. It doubles until that fits.
const FIRST_BATCH: usize = 16;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Retention {
    pub(crate) older_than: Option<Duration>,
    pub(crate) max_size: Option<u64>,
    /// How many of each channel's newest entries keep their files. All of them by default.
    pub(crate) channel_entries: Option<usize>,
    pub(crate) dry_run: bool,
}

#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
pub(crate) struct Summary {
    pub(crate) records_removed: usize,
    pub(crate) records_kept: usize,
    pub(crate) bytes_freed: u64,
    pub(crate) bytes_kept: u64,
}

/// What a record or a channel's entry keeps alive.
#[derive(Clone, Default)]
struct Needs {
    blobs: HashSet<Digest>,
    keys: Vec<Digest>,
}

struct Doomed {
    name: String,
    size: u64,
}

impl Doomed {
    fn is_record(&self) -> bool {
        self.name.starts_with(RECORDS)
    }
}

/// Remembers what it has read, so that a second collection reads only what is new.
pub(crate) struct Collector {
    remote: Arc<Remote>,
    host: String,
    /// By name, with the stamp that the object had.
    needs: HashMap<String, (String, Needs)>,
}

impl Collector {
    pub(crate) fn open(location: &str, settings: &Settings, events: &Events) -> Result<Self> {
        let remote = Arc::new(Remote::open(location, settings, events)?);
        Ok(Self { remote, host: settings.host_name(), needs: HashMap::default() })
    }

    pub(crate) fn collect(&mut self, retention: Retention) -> Result<Summary> {
        // The long reading is done before the lease is taken, since pushes wait for that.
        let (to_delete, summary) = self.plan(retention, false)?;
        if retention.dry_run || to_delete.is_empty() {
            return Ok(summary);
        }
        let (lease, deleted) = self.lease_with_room(retention)?;
        let (to_delete, mut summary) = self.plan(retention, !deleted.is_empty())?;
        self.delete(&to_delete, Some(&lease))?;
        for doomed in deleted {
            summary.records_removed += usize::from(doomed.is_record());
            summary.bytes_freed = summary.bytes_freed.saturating_add(doomed.size);
        }
        Ok(summary)
    }

    /// The lease, and what had to be deleted before there was room for it.
    fn lease_with_room(&mut self, retention: Retention) -> Result<(Lease, Vec<Doomed>)> {
        let mut deleted = Vec::new();
        loop {
            let full = match lease::sweep(&self.remote, &self.host) {
                Err(full @ Error::Full { .. }) => full,
                taken => return Ok((taken?, deleted)),
            };
            let (mut batch, _) = self.plan(retention, true)?;
            // A server that lists what it has deleted must not keep this going.
            let gone: HashSet<&String> = deleted.iter().map(|it: &Doomed| &it.name).collect();
            batch.retain(|doomed| !gone.contains(&doomed.name));
            batch.truncate(deleted.len().max(FIRST_BATCH));
            if batch.is_empty() {
                return Err(full);
            }
            self.delete(&batch, None)?;
            deleted.extend(batch);
        }
    }

    fn delete(&self, all: &[Doomed], lease: Option<&Lease>) -> Result<()> {
        for group in all.chunk_by(|a, b| a.is_record() == b.is_record()) {
            parallel::map(group, QUESTIONS, |doomed| match lease.is_none_or(Lease::is_held) {
                _ if self.remote.events.is_interrupted() => Err(Error::Interrupted),
                true => self.remote.delete(&doomed.name),
                false => Err(Error::Unavailable {
                    cache: self.remote.url.clone(),
                    cause: "the lease for collecting it was lost".into(),
                }),
            })?;
        }
        Ok(())
    }

    /// What to delete: first the records, so that none is ever left without its blobs.
    fn plan(&mut self, retention: Retention, was_full: bool) -> Result<(Vec<Doomed>, Summary)> {
        let mut all = BTreeMap::new();
        for folder in [RECORDS, CHANNELS, BLOBS, CELLS, LEASES, RUNS, HISTORY] {
            all.insert(folder, self.remote.list(folder)?);
        }
        let published = newest_entries(&all[CHANNELS], retention.channel_entries);
        self.read(all[RECORDS].iter().chain(published.iter().copied()).collect())?;
        let mut plan = Plan::new(&all, retention);
        let needs = |item: &Listed| &self.needs[&item.name].1;
        for item in all[RECORDS].iter().chain(published.iter().copied()) {
            needs(item).blobs.iter().for_each(|blob| *plan.users.entry(*blob).or_default() += 1);
        }
        plan.drop_unused(was_full);
        plan.drop_stale(&all);
        let named = published.iter().flat_map(|item| &needs(item).keys);
        let named: HashSet<String> = named.map(|key| layout::record(*key)).collect();
        let mut oldest_first: Vec<&Listed> = all[RECORDS].iter().collect();
        oldest_first.sort_by_key(|item| item.modified);
        for item in oldest_first.into_iter().filter(|item| !named.contains(&item.name)) {
            if plan.is_too_large() || plan.is_old(item) {
                plan.drop_record(item, needs(item));
            }
        }
        plan.to_delete.sort_by_key(|doomed| !doomed.is_record());
        Ok((plan.to_delete, plan.summary))
    }

    fn read(&mut self, mut items: Vec<&Listed>) -> Result<()> {
        let mut known = std::mem::take(&mut self.needs);
        items.retain(|item| match known.remove_entry(&item.name) {
            Some((name, read)) if read.0 == item.stamp => self.needs.insert(name, read).is_some(),
            _ => true,
        });
        let read = parallel::map(&items, QUESTIONS, |item| match self.needs_of(&item.name) {
            // What cannot be read can serve nobody, and keeps nothing alive.
            Err(Error::Damaged(_)) => Ok(Needs::default()),
            needs => needs,
        })?;
        let named = |(item, needs): (&Listed, _)| (item.name.clone(), (item.stamp.clone(), needs));
        self.needs.extend(items.into_iter().zip(read).map(named));
        Ok(())
    }

    /// Signatures are not checked: to keep too much is safe, and `gc` need not know every signer.
    fn needs_of(&self, name: &str) -> Result<Needs> {
        let mut needs = Needs::default();
        let Some(fetched) = self.remote.peek(name)? else { return Ok(needs) };
        let blobs = |bytes: &[u8]| -> Result<Vec<Digest>> {
            Ok(Entry::decode(bytes)?.all_blobs().map(|blob| blob.digest).collect())
        };
        if name.starts_with(RECORDS) {
            needs.blobs.extend(blobs(&fetched.bytes)?);
            return Ok(needs);
        }
        for cell in list::unverified::<Body>(&fetched.bytes)?.publication.cells {
            needs.keys.push(cell.record.key);
            needs.blobs.insert(cell.record.entry.digest);
            let copy = self.remote.get(&layout::blob(cell.record.entry.digest))?;
            needs.blobs.extend(copy.and_then(|copy| blobs(&copy.bytes).ok()).unwrap_or_default());
        }
        Ok(needs)
    }
}

struct Plan<'a> {
    now: u64,
    retention: Retention,
    blobs: HashMap<Digest, &'a Listed>,
    /// How many records and channel entries name each blob.
    users: HashMap<Digest, usize>,
    to_delete: Vec<Doomed>,
    summary: Summary,
}

impl<'a> Plan<'a> {
    fn new(all: &'a BTreeMap<&str, Vec<Listed>>, retention: Retention) -> Self {
        let by_digest = |item: &'a Listed| match Object::named(&item.name) {
            Some(Object::Blob(digest)) => Some((digest, item)),
            _ => None,
        };
        let bytes_kept = all.values().flatten().map(|item| item.size).fold(0, u64::saturating_add);
        Self {
            now: crate::sys::now(),
            retention,
            blobs: all[BLOBS].iter().filter_map(by_digest).collect(),
            users: HashMap::default(),
            to_delete: Vec::new(),
            summary: Summary { records_kept: all[RECORDS].len(), bytes_kept, ..Summary::default() },
        }
    }

    fn age(&self, item: &Listed) -> u64 {
        self.now.saturating_sub(item.modified / 1000)
    }

    fn is_old(&self, item: &Listed) -> bool {
        self.retention.older_than.is_some_and(|limit| self.age(item) >= limit.as_secs())
    }

    fn is_too_large(&self) -> bool {
        self.retention.max_size.is_some_and(|size| self.summary.bytes_kept > size)
    }

    fn delete(&mut self, item: &Listed) {
        self.to_delete.push(Doomed { name: item.name.clone(), size: item.size });
        self.summary.bytes_freed = self.summary.bytes_freed.saturating_add(item.size);
        self.summary.bytes_kept = self.summary.bytes_kept.saturating_sub(item.size);
    }

    fn drop_record(&mut self, item: &Listed, needs: &Needs) {
        self.delete(item);
        self.summary.records_removed += 1;
        self.summary.records_kept -= 1;
        for digest in &needs.blobs {
            let users = self.users.entry(*digest).and_modify(|users| *users -= 1).or_default();
            if *users == 0
                && let Some(blob) = self.blobs.get(digest)
            {
                self.delete(blob);
            }
        }
    }

    /// Blobs without a user. A push that fills the disk leaves many, and no record.
    fn drop_unused(&mut self, was_full: bool) {
        let unused = self.blobs.iter().filter(|(digest, _)| !self.users.contains_key(digest));
        let mut unused: Vec<&Listed> = unused.map(|(_, item)| *item).collect();
        let is_quiet = unused.iter().all(|item| self.age(item) > QUIET);
        let is_urgent = was_full || is_quiet && self.is_too_large();
        unused.retain(|item| is_urgent || self.age(item) > GRACE);
        unused.into_iter().for_each(|item| self.delete(item));
    }

    /// Spent leases, and old indexes and runs. History stays.
    fn drop_stale(&mut self, all: &BTreeMap<&str, Vec<Listed>>) {
        let is_spent = |item: &&Listed| {
            ![layout::SWEEP, layout::PROBE].contains(&&*item.name) && self.age(item) > GRACE
        };
        let mut stale: Vec<&Listed> = all[LEASES].iter().filter(is_spent).collect();
        stale.extend(all[CELLS].iter().filter(|item| self.is_old(item)));
        // A list may have no gaps, so a run goes as a whole.
        let runs = by_list(&all[RUNS]).into_values();
        stale.extend(runs.filter(|run| run.iter().all(|item| self.is_old(item))).flatten());
        stale.into_iter().for_each(|item| self.delete(item));
    }
}

fn by_list(items: &[Listed]) -> BTreeMap<&str, Vec<&Listed>> {
    let mut lists: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for item in items {
        lists.entry(item.name.rsplit_once('/').unwrap_or_default().0).or_default().push(item);
    }
    lists
}

fn newest_entries(channels: &[Listed], count: Option<usize>) -> Vec<&Listed> {
    let newest = |mut entries: Vec<_>| {
        let number = |item: &&Listed| item.name.rsplit('/').next()?.parse::<u32>().ok();
        entries.retain(|item| number(item).is_some());
        entries.sort_by_key(number);
        entries.into_iter().rev().take(count.unwrap_or(usize::MAX))
    };
    by_list(channels).into_values().flat_map(newest).collect()
}
