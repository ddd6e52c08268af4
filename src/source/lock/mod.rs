//! The lock during a run: which pins hold, which are made anew, and saving them.

mod conda;
mod format;
#[cfg(test)]
mod fuzz;
mod image;
mod inherited;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

pub(crate) use conda::CondaFile;
pub(super) use conda::{CondaPin, CondaQuestion};
use format::FetchPin;
pub(crate) use format::Pins;
pub(super) use format::{
    Commit, Date, GitPin, PackagesPin, Pin, PoolFile, Question, RepositoryPin, SourcePin,
};
pub(super) use image::{Blob, ImagePin};
use inherited::{Inherited, step_of};

use super::{Error, Result};
use crate::model::derivation::Derivation;
use crate::model::digest::Digest;
use crate::model::event::Events;
use crate::recipe::{LOCK_FILE, Project};
use crate::sync::locked;
use crate::sys::RealPath;

/// A new lock is written under a name that starts so, and then renamed.
pub(super) const TEMPORARY_PREFIX: &str = ".frit.lock.";
const MAX_SIZE: u64 = 64 << 20;
const CHANGES_SHOWN: usize = 20;

#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    pub(crate) offline: bool,
    /// No stamp counts as evidence that a local file is unchanged.
    pub(crate) reread: bool,
    /// Whatever needs a pin must have one already.
    pub(crate) locked: bool,
    /// If not, new pins last only as long as this run.
    pub(crate) write_lock: bool,
    /// The steps whose pins are made anew.
    pub(crate) update: Vec<String>,
}

pub(crate) struct Lock {
    folder: PathBuf,
    path: PathBuf,
    options: Options,
    events: Events,
    state: Mutex<State>,
    inherited: Inherited,
}

#[derive(Default)]
struct State {
    pins: Pins,
    used: BTreeSet<Question>,
    /// Answered in this run: asking again would give the same.
    fresh: BTreeSet<Question>,
    /// To be answered again. The old pin stays in the file until there is a new one.
    expired: BTreeSet<Question>,
    /// What the file still lacks. `None` stands for a pin to remove.
    unsaved: BTreeMap<Question, Option<Pin>>,
    /// Each is held by the thread that is finding the answer.
    asking: BTreeMap<Question, Arc<Mutex<()>>>,
}

impl Lock {
    pub(super) fn open(folder: &Path, options: &Options, events: Events) -> Result<Self> {
        let path = folder.join(LOCK_FILE);
        let pins = read(&path)?;
        let is_updated = |pin: &&Pin| matches!(pin, Pin::Fetch(pin) if options.update.iter().any(|name| name == step_of(&pin.step)));
        let expired = pins.0.values().filter(is_updated).map(Pin::question).collect();
        let state = Mutex::new(State { pins, expired, ..State::default() });
        Ok(Self {
            folder: folder.to_owned(),
            path,
            options: options.clone(),
            events,
            state,
            inherited: Inherited::default(),
        })
    }

    /// The project's lock, with the pins of its includes, and the locks of the included projects.
    pub(super) fn of_project(project: &Project, options: &Options, events: Events) -> Result<Self> {
        let mut lock = Self::open(&project.dir, options, events)?;
        lock.inherited = Inherited::of(project, read)?;
        let mut state = locked(&lock.state);
        for copy in &project.commits {
            let pin = inherited::pin_of(copy);
            state.used.insert(pin.question());
            if copy.is_new {
                state.fresh.insert(pin.question());
                state.pins.0.insert(pin.question(), pin.clone());
                state.unsaved.insert(pin.question(), Some(pin));
            }
        }
        drop(state);
        Ok(lock)
    }

    /// Whether `question` was answered in this run.
    pub(super) fn is_fresh(&self, question: &Question) -> bool {
        locked(&self.state).fresh.contains(question)
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// What a pin calls a path on this disk, if that is written relative to the project.
    pub(super) fn relative(&self, path: &Path) -> Option<String> {
        Some(format!("./{}", path.strip_prefix(&self.folder).ok()?.to_str()?))
    }

    /// Whether a new pin outlives this run. An image or conda packages are then unpacked before they
    /// are pinned, so that a damaged one leaves the lock as it was.
    pub(super) fn is_written(&self) -> bool {
        self.options.write_lock
    }

    /// Whether `frit lock --update` names the step, so that no earlier result of it will do.
    pub(crate) fn is_updating(&self, label: &str) -> bool {
        self.options.update.iter().any(|name| name == label || name == step_of(label))
            && !self.inherited.pins_fetch(step_of(label))
    }

    /// The pin for `question`. If there is no valid one, `answer` makes one.
    pub(super) fn pin(
        &self,
        step: &str,
        question: Question,
        answer: impl FnOnce() -> Result<Pin>,
    ) -> Result<Pin> {
        let turn = locked(&self.state).asking.entry(question.clone()).or_default().clone();
        let _turn = locked(&turn);
        if let Some(pin) = self.valid_pin(step, &question) {
            return Ok(pin);
        }
        if self.options.locked {
            return Err(Error::Unpinned(step.to_owned()));
        }
        self.set(step, answer()?)
    }

    /// Whether a step would have to do without a pin for `question`.
    pub(super) fn refuses(&self, step: &str, question: &Question) -> bool {
        self.options.locked && self.valid_pin(step, question).is_none()
    }

    fn valid_pin(&self, label: &str, question: &Question) -> Option<Pin> {
        if let Some(pin) = self.inherited.pin(step_of(label), question) {
            return Some(pin);
        }
        let mut state = locked(&self.state);
        state.used.insert(question.clone());
        if self.is_updating(label) && !state.fresh.contains(question) {
            state.expired.insert(question.clone());
        }
        state.pins.0.get(question).filter(|_| !state.expired.contains(question)).cloned()
    }

    fn set(&self, label: &str, mut pin: Pin) -> Result<Pin> {
        let question = pin.question();
        let mut state = locked(&self.state);
        if let Some(old) = state.pins.0.get(&question) {
            let changes = changes(old, &pin);
            if changes.is_empty() && same_places(old, &pin) {
                // Only the index's date would change, and that is not worth a commit.
                pin = old.clone();
            } else if !changes.is_empty() {
                self.events
                    .note(format!("the pin of `{label}` moved:\n  {}", changes.join("\n  ")));
            }
        }
        state.expired.remove(&question);
        state.fresh.insert(question.clone());
        state.pins.0.insert(question.clone(), pin.clone());
        state.unsaved.insert(question, Some(pin.clone()));
        self.save_state(&mut state)?;
        Ok(pin)
    }

    /// The error for when no mirror has what `pin` names. It is `Expired`, so that the step is resolved
    /// again, if that is allowed and can help.
    pub(super) fn expire(&self, pin: &Pin, cause: Error) -> Error {
        if let Some(project) = self.inherited.holder_of(pin) {
            return Error::IncludedGone { cause: cause.into(), project: project.to_owned() };
        }
        if self.options.locked {
            return Error::Gone { cause: cause.into() };
        }
        let question = pin.question();
        let mut state = locked(&self.state);
        if state.pins.0.get(&question) == Some(pin) {
            if state.fresh.contains(&question) {
                return cause;
            }
            if state.expired.insert(question.clone()) {
                self.events.warn(format!("{cause}\nresolving {question} again"));
            }
        }
        Error::Expired(question.to_string())
    }

    /// What the `fetch` cell with this derivation must yield.
    pub(crate) fn fetch_pin(&self, label: &str, fetch: &Derivation) -> Option<Digest> {
        let question = Question::Fetch(fetch.pin_key());
        let inherited = self.inherited.pin(step_of(label), &question);
        match inherited.or_else(|| self.valid_pin("", &question)) {
            Some(Pin::Fetch(pin)) => Some(pin.output),
            _ => None,
        }
    }

    /// Fails if a `fetch` cell has no pin and may not get one, so that its script need not start.
    pub(crate) fn may_fetch(&self, label: &str, fetch: &Derivation) -> Result {
        if self.refuses(label, &Question::Fetch(fetch.pin_key())) {
            return Err(Error::Unpinned(label.to_owned()));
        }
        Ok(())
    }

    /// Pins what a `fetch` cell yielded, or checks it against its pin.
    pub(crate) fn pin_fetch(&self, label: &str, fetch: &Derivation, output: Digest) -> Result {
        let key = fetch.pin_key();
        let answer = || {
            self.note_other_output(label, key, output);
            Ok(Pin::Fetch(FetchPin { step: label.to_owned(), key, output }))
        };
        match self.pin(label, Question::Fetch(key), answer)? {
            Pin::Fetch(pin) if pin.output != output => Err(Error::FetchChanged {
                label: label.to_owned(),
                step: step_of(label).to_owned(),
                pinned: pin.output,
                fetched: output,
            }),
            _ => Ok(()),
        }
    }

    /// Says so if a cell that has a new key yields other files than all its earlier pins. Those
    /// pins no longer hold it to anything, and the change of key may have been unintended.
    fn note_other_output(&self, label: &str, key: Digest, output: Digest) {
        let state = locked(&self.state);
        let earlier = Vec::from_iter(state.pins.0.values().filter_map(|pin| match pin {
            Pin::Fetch(pin) if pin.step == label => Some(pin),
            _ => None,
        }));
        if let Some(old) = earlier.first()
            && earlier.iter().all(|pin| pin.key != key && pin.output != output)
        {
            let (old, new) = (old.output.short(), output.short());
            self.events.note(format!(
                "`{label}` has another script or input, and gets a new pin:\n  output: {old} -> {new}"
            ));
        }
    }

    /// The pins that this run has used, under those that came with `step` if it is included.
    pub(crate) fn used(&self, step: &str) -> Pins {
        let state = locked(&self.state);
        let mut pins = state.pins.clone();
        pins.0.retain(|question, _| state.used.contains(question));
        pins.0.extend(self.inherited.of_step(step).into_iter().flat_map(|it| it.0.clone()));
        pins
    }

    /// Removes the pins that this run has not used, and says how many those were.
    pub(crate) fn prune(&self) -> Result<usize> {
        let mut state = locked(&self.state);
        let State { pins, used, unsaved, .. } = &mut *state;
        let unused = pins.0.extract_if(.., |question, _| !used.contains(question));
        let unused: Vec<_> = unused.map(|(question, _)| (question, None)).collect();
        let count = unused.len();
        unsaved.extend(unused);
        self.save_state(&mut state)?;
        Ok(count)
    }

    /// Each new pin is saved as it is made; this is for a last try after a failure to save.
    pub(crate) fn save(&self) -> Result {
        self.save_state(&mut locked(&self.state))
    }

    /// Makes this run's changes to the file as it is now, so that other runs' pins are kept.
    fn save_state(&self, state: &mut State) -> Result {
        if state.unsaved.is_empty() || !self.options.write_lock || self.options.locked {
            return Ok(());
        }
        let folder = crate::sys::open_folder_lock(&self.folder)?;
        // Some network file systems cannot lock a folder. The rename still keeps the file whole.
        let _ = folder.lock();
        let before = read(&self.path)?;
        let mut pins = before.clone();
        for (question, pin) in &state.unsaved {
            match pin {
                Some(pin) => pins.0.insert(question.clone(), pin.clone()),
                None => pins.0.remove(question),
            };
        }
        if pins != before {
            self.replace_with(&pins.to_text()).map_err(|cause| {
                io::Error::new(
                    cause.kind(),
                    format!("cannot write {}: {cause}", self.path.display()),
                )
            })?;
        }
        state.unsaved.clear();
        Ok(())
    }

    fn replace_with(&self, text: &str) -> io::Result<()> {
        // A lock that several projects share through a link stays shared, also before it exists.
        let path = self.path.real_path().unwrap_or_else(|_| {
            self.path.read_link().map_or(self.path.clone(), |target| self.folder.join(target))
        });
        let folder = path.parent().unwrap_or(&self.folder);
        let mut file = crate::sys::temporary_file(folder, TEMPORARY_PREFIX)?;
        file.write_all(text.as_bytes())?;
        file.as_file().sync_all()?;
        crate::sys::persist(file, &path)
    }
}

pub(super) fn read(path: &Path) -> Result<Pins> {
    let file = match fs_err::File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Pins::default()),
        file => file?,
    };
    let mut bytes = Vec::new();
    if file.take(MAX_SIZE + 1).read_to_end(&mut bytes)? as u64 > MAX_SIZE {
        let message = "the file is larger than 64 MiB, which is the limit".to_owned();
        return Err(Error::LockSyntax { path: path.to_owned(), line: 1, message });
    }
    Pins::parse(path, &bytes)
}

fn same_places(old: &Pin, new: &Pin) -> bool {
    match (old, new) {
        (Pin::Source(old), Pin::Source(new)) => old.file == new.file,
        (Pin::Packages(old), Pin::Packages(new)) => old.files == new.files,
        _ => old == new,
    }
}

/// A line for each difference between two answers.
fn changes(old: &Pin, new: &Pin) -> Vec<String> {
    let (old, new) = (old.parts(), new.parts());
    let names: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    let line = |name| match (old.get(name), new.get(name)) {
        (Some(old), Some(new)) if old != new => Some(format!("{name}: {} -> {}", old.0, new.0)),
        (Some(old), None) => Some(format!("{name}: {} removed", old.0)),
        (None, Some(new)) => Some(format!("{name}: {} added", new.0)),
        _ => None,
    };
    let mut lines: Vec<_> = names.into_iter().filter_map(line).collect();
    if lines.len() > CHANGES_SHOWN {
        let more = lines.drain(CHANGES_SHOWN..).count();
        lines.push(format!("and {more} more"));
    }
    lines
}
