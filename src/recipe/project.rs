//! A project: `frit.toml` and the recipes that it includes.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;

use super::step::{Step, StepId};
use super::value::Value;
use crate::model::diagnostic::{Diagnostic, Result};
use crate::model::recipe_format::RecipeFormat;
use crate::model::system::System;

/// The file that makes a folder a project.
pub(crate) const PROJECT_FILE: &str = "frit.toml";

#[derive(Debug, Default)]
pub(crate) struct Project {
    /// The absolute path of the folder that holds `frit.toml`.
    pub dir: PathBuf,
    pub name: String,
    pub format: RecipeFormat,
    /// The default of every step.
    pub system: System,
    /// The absolute path of each recipe, `frit.toml` first.
    pub files: Vec<PathBuf>,
    /// URLs, or absolute paths of folders.
    pub caches: Vec<String>,
    pub trust: Vec<String>,
    pub(super) vars: Vec<Value>,
    pub(super) steps: Vec<Step>,
    pub(super) names: HashMap<Arc<str>, StepId>,
}

impl Project {
    /// The nearest folder at or above `start` that holds a `frit.toml`.
    pub(crate) fn find(start: &Path) -> Result<PathBuf> {
        let start = absolute(start)?;
        let found = start.ancestors().find(|dir| dir.join(PROJECT_FILE).exists());
        found.map(Path::to_owned).ok_or_else(|| {
            let text = format!("there is no {PROJECT_FILE} in {} or above it", start.display());
            let help = "`frit init` starts a project here, and `-C DIR` names one elsewhere";
            Diagnostic::new(text).help(help)
        })
    }

    /// In the order of the files.
    pub(crate) fn steps(&self) -> impl ExactSizeIterator<Item = (StepId, &Step)> {
        self.steps.iter().enumerate().map(|(index, step)| (StepId(index), step))
    }

    pub(crate) fn step(&self, id: StepId) -> &Step {
        &self.steps[id.0]
    }

    pub(crate) fn step_named(&self, name: &str) -> Result<StepId> {
        self.names.get(name).copied().ok_or_else(|| {
            let steps = self.steps.iter().map(|step| &*step.name);
            Diagnostic::new(format!("no step is named `{name}`")).suggest(name, "steps", steps)
        })
    }
}

pub(super) fn absolute(dir: &Path) -> Result<PathBuf> {
    dir.canonicalize().map_err(|error| {
        Diagnostic::new(format!("cannot open the folder {}: {error}", dir.display()))
    })
}
