//! The pins that included projects bring. They hold for those projects' steps alone, and never move.

use std::path::{Path, PathBuf};

use foldhash::HashMap;

use super::format::{Commit, GitPin, Pin, Pins, Question};
use crate::model::included::CommitCopy;
use crate::recipe::Project;
use crate::source::{Error, Result};

#[derive(Default)]
pub(super) struct Inherited {
    /// For each included project, its name in messages and its pins.
    locks: Vec<(String, Pins)>,
    /// The position in `locks` for each included step.
    steps: HashMap<String, usize>,
}

impl Inherited {
    pub(super) fn of(project: &Project, read: impl Fn(&Path) -> Result<Pins>) -> Result<Self> {
        let mut locks = Vec::new();
        for included in &project.included {
            let name = |path: PathBuf| included.copy.name_of(&path).into();
            let pins =
                included.lock.as_deref().map(&read).transpose().map_err(|error| match error {
                    Error::LockSyntax { path, line, message } => {
                        Error::LockSyntax { path: name(path), line, message }
                    }
                    Error::LockVersion { path, version } => {
                        Error::LockVersion { path: name(path), version }
                    }
                    other => other,
                })?;
            locks.push((included.copy.label(), pins.unwrap_or_default()));
        }
        let steps = project.steps().filter_map(|(_, step)| {
            step.included().map(|included| (step.name.to_string(), included.project))
        });
        Ok(Self { locks, steps: steps.collect() })
    }

    /// The pins of the project that `step` comes from.
    pub(super) fn of_step(&self, step: &str) -> Option<&Pins> {
        self.steps.get(step).map(|&lock| &self.locks[lock].1)
    }

    pub(super) fn pin(&self, step: &str, question: &Question) -> Option<Pin> {
        self.of_step(step)?.0.get(question).cloned()
    }

    /// Whether the lock that came with `step` pins it as a `fetch`.
    pub(super) fn pins_fetch(&self, step: &str) -> bool {
        let mut pins = self.of_step(step).into_iter().flat_map(|pins| pins.0.values());
        pins.any(|pin| matches!(pin, Pin::Fetch(pin) if step_of(&pin.step) == step))
    }

    /// The name of an included project that has this very pin.
    pub(super) fn holder_of(&self, pin: &Pin) -> Option<&str> {
        let holds = |(_, pins): &&(String, Pins)| pins.0.get(&pin.question()) == Some(pin);
        self.locks.iter().find(holds).map(|(name, _)| name.as_str())
    }
}

/// The step's name in a cell's label, `NAME:axis=value`.
pub(super) fn step_of(label: &str) -> &str {
    label.split([':', ' ']).next().unwrap_or(label)
}

/// The pin that says which commit an `include` stands for.
pub(super) fn pin_of(copy: &CommitCopy) -> Pin {
    Pin::Git(GitPin {
        url: copy.shown_url.clone(),
        reference: copy.reference.clone(),
        commit: Commit::try_from(copy.commit.clone()).expect("it came from a pin"),
        time: copy.time,
    })
}

impl Pins {
    pub(in crate::source) fn commit_for(&self, question: &Question) -> Option<GitPin> {
        match self.0.get(question)? {
            Pin::Git(pin) => Some(pin.clone()),
            _ => None,
        }
    }
}
