//! What `shared_caches` add to the life of a key. Before a build, its folders get the cell's newest
//! working sets. After it, what it wrote or touched there is stored, to be pushed.
//!
//! None of this decides a hit or an output, so whatever goes wrong is only a warning.

use std::sync::Mutex;
use std::time::{Duration, Instant, UNIX_EPOCH};

use foldhash::HashMap;
use tracing::debug;

use super::{Request, Sharing};
use crate::cache::{Caches, WorkingSetName};
use crate::exec::{Job, Persistence, cache_folder};
use crate::model::digest::Digest;
use crate::model::event::Events;
use crate::model::fault::{Blame, Fault, Result};
use crate::model::tree::{Node, Tree, TreePath};
use crate::store::{Hit, LiveFolder, StateDir, Store};
use crate::sync::locked;
use crate::sys::{Metadata, Stamp};

/// Go touches a file that it uses only if that is older than this.
const TOUCH_INTERVAL: Duration = Duration::from_secs(3600);

pub(super) struct WorkingSets<'a> {
    store: &'a Store,
    caches: &'a Caches<'a>,
    events: &'a Events,
    /// By the key of the build that used them.
    to_push: Mutex<HashMap<Digest, Vec<WorkingSet>>>,
}

/// One shared cache of a build that is about to run.
pub(super) struct Restored {
    name: WorkingSetName,
    folder: StateDir,
    /// The working sets that it starts from.
    earlier: Vec<Tree>,
    /// How long the cell last took from an empty folder.
    cold_seconds: Option<f64>,
    /// How long it took to fill the folder.
    seconds: f64,
    mark: Stamp,
}

pub(super) struct WorkingSet {
    pub(super) name: WorkingSetName,
    pub(super) files: Digest,
    pub(super) cold_seconds: f64,
}

impl<'a> WorkingSets<'a> {
    pub(super) fn new(store: &'a Store, caches: &'a Caches<'a>, events: &'a Events) -> Self {
        Self { store, caches, events, to_push: Mutex::default() }
    }

    pub(super) fn restore(&self, job: &Job) -> Result<Vec<Restored>> {
        let is_due = job.persistence != Persistence::Nothing && !self.caches.is_empty();
        let Some(script) = job.script().filter(|_| is_due) else { return Ok(Vec::new()) };
        let project = self.caches.project();
        let restore = |cache: &String| {
            let name = WorkingSetName {
                cell: job.label.clone(),
                cache: cache.clone(),
                folder: cache_folder::id(project, script, cache),
                series: job.limits.series.clone(),
            };
            let folder = cache_folder::open(self.store, project, job, script, cache)?;
            self.tolerate(&name, "fetched", self.restore_one(name.clone(), folder))
        };
        job.limits.shared_caches.iter().map(restore).filter_map(Result::transpose).collect()
    }

    /// A series starts from its own working set and from that of `main`. The newer has the last word.
    fn restore_one(&self, name: WorkingSetName, folder: StateDir) -> Result<Restored> {
        let began = Instant::now();
        let main = name.series.as_ref().map(|_| WorkingSetName { series: None, ..name.clone() });
        let mut found = Vec::new();
        for name in main.iter().chain([&name]) {
            found.extend(self.caches.working_set(name)?.map(|(hit, time)| (time, hit, name)));
        }
        found.sort_by_key(|(time, ..)| *time);
        let (mut earlier, mut cold_seconds) = (Vec::new(), None);
        for (_, hit, name) in &found {
            if let Some(tree) = self.tolerate(name, "fetched", self.add_to(&folder, name, hit))? {
                earlier.push(tree);
                cold_seconds = Some(hit.seconds);
            }
        }
        if found.is_empty() && fs_err::read_dir(folder.path())?.next().is_none() {
            let WorkingSetName { cell, cache, .. } = &name;
            self.events.warn(format!("no cache has a `{cache}` for {cell}, so it starts empty"));
        }
        let mark = self.live(&folder).mark()?;
        let seconds = began.elapsed().as_secs_f64();
        Ok(Restored { name, folder, earlier, cold_seconds, seconds, mark })
    }

    fn add_to(&self, folder: &StateDir, name: &WorkingSetName, hit: &Hit) -> Result<Tree> {
        let (tree, label) = (self.store.tree(hit.output)?, name.label());
        // Adding it again would undo what later builds here have made of its files.
        let note = note_of(folder, name);
        if fs_err::read(&note).is_ok_and(|last| last == hit.key.as_bytes()) {
            return Ok(tree);
        }
        let mut size = 0u64;
        tree.visit(|_, node| {
            if let Node::File(file) = node {
                size = size.saturating_add(file.size);
            }
            self.check_size(size)
        })?;
        if !self.caches.fetch(hit, &Node::Dir(hit.output), &label)? {
            return Err(Fault::machine("no cache has its files"));
        }
        self.live(folder).merge(&tree)?;
        fs_err::write(note, hit.key.as_bytes())?;
        debug!(cell = label, key = %hit.key, bytes = size, "restored");
        Ok(tree)
    }

    /// After a build that took `seconds`: keeps its working sets for `push`, if it pushes, and says
    /// how many seconds they saved.
    pub(super) fn collect(
        &self,
        request: &Request,
        restored: Vec<Restored>,
        has_passed: bool,
        seconds: f64,
    ) -> Result<Option<f64>> {
        let cold = restored.iter().filter_map(|it| it.cold_seconds).reduce(f64::max);
        let spent = seconds + restored.iter().map(|it| it.seconds).sum::<f64>();
        let is_pushed = request.sharing == Sharing::Push && !request.job.derivation.is_tainted();
        for one in restored.iter().filter(|_| is_pushed && !self.events.is_interrupted()) {
            let files = self.tolerate(&one.name, "pushed", self.store_used(one, has_passed))?;
            if let Some(files) = files.flatten() {
                // A build that failed early says nothing of how long a whole one takes.
                let own = if has_passed { seconds } else { 0.0 };
                let cold_seconds = one.cold_seconds.map_or(own, |cold| cold.max(own));
                let set = WorkingSet { name: one.name.clone(), files, cold_seconds };
                locked(&self.to_push).entry(request.key).or_default().push(set);
            }
        }
        let saved = cold.map(|cold| (cold - spent).round()).filter(|saved| *saved > 0.0);
        Ok(saved.filter(|_| has_passed))
    }

    /// `None` if the build left the folder alone. One that failed did not get to use all that the
    /// next will, so it keeps all that it started from.
    fn store_used(&self, one: &Restored, has_passed: bool) -> Result<Option<Digest>> {
        let folder = self.live(&one.folder);
        let lately = UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(TOUCH_INTERVAL);
        let is_touched = |metadata: &Metadata| metadata.stamp.changed_after(one.mark);
        let is_used = |(path, metadata): &&(TreePath, Metadata)| {
            is_touched(metadata)
                || (!has_passed || metadata.stamp.modified() > lately)
                    && one.earlier.iter().any(|tree| tree.get(path).is_ok())
        };
        let all = folder.list()?;
        if !all.iter().any(|(_, metadata)| is_touched(metadata)) {
            return Ok(None);
        }
        let used = Vec::from_iter(all.iter().filter(is_used));
        self.check_size(used.iter().map(|(_, it)| it.size).fold(0, u64::saturating_add))?;
        let files = folder.store(&Vec::from_iter(used.iter().map(|(path, _)| path)))?;
        let key = one.name.derivation(files).key();
        fs_err::write(note_of(&one.folder, &one.name), key.as_bytes())?;
        Ok(Some(files))
    }

    pub(super) fn has_any(&self, key: Digest) -> bool {
        locked(&self.to_push).contains_key(&key)
    }

    /// Gives each working set of the build `key` to `push`.
    pub(super) fn push(&self, key: Digest, push: impl Fn(&WorkingSet) -> Result<()>) {
        let sets = locked(&self.to_push).remove(&key);
        for set in sets.iter().flatten() {
            // All that is left is an interrupt, which the run has seen too.
            let _ = self.tolerate(&set.name, "pushed", push(set));
        }
    }

    fn check_size(&self, bytes: u64) -> Result<()> {
        match self.caches.settings().max_working_set() {
            limit if bytes > limit.0 => {
                Err(Fault::machine(format!("it is larger than `max-working-set`, {limit}")))
            }
            _ => Ok(()),
        }
    }

    fn live<'f>(&'f self, folder: &'f StateDir) -> LiveFolder<'f> {
        LiveFolder { store: self.store, path: folder.path() }
    }

    fn tolerate<T>(&self, name: &WorkingSetName, not: &str, done: Result<T>) -> Result<Option<T>> {
        match done {
            Err(fault) if fault.blame != Blame::Interrupt => {
                let WorkingSetName { cell, cache, .. } = name;
                self.events.warn(format!("the `{cache}` of {cell} was not {not}: {fault}"));
                Ok(None)
            }
            other => other.map(Some),
        }
    }
}

/// The file with the key of the last working set of this name that the folder has had.
fn note_of(folder: &StateDir, name: &WorkingSetName) -> std::path::PathBuf {
    folder.note(Digest::of(name.label().as_bytes()))
}
