//! A project: `frit.toml` and the recipes that it includes.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;

use super::axis::Axis;
use super::cell::Cell;
use super::spec::Kind;
use super::step::{Step, StepId};
use super::value::Value;
use super::xfail::XfailFile;
use crate::model::diagnostic::{Diagnostic, Result};
use crate::model::included::CommitCopy;
use crate::model::recipe_format::RecipeFormat;
use crate::model::system::System;
use crate::sys::RealPath;

/// The file that makes a folder a project.
pub(crate) const PROJECT_FILE: &str = "frit.toml";
/// The lock, which lies beside it.
pub(crate) const LOCK_FILE: &str = "frit.lock";

#[derive(Default)]
pub(crate) struct Project {
    /// The absolute path of the folder that holds `frit.toml`.
    pub dir: PathBuf,
    pub name: String,
    /// Of its own steps. [`Project::format_of`] also knows the included ones.
    pub format: RecipeFormat,
    /// The default of its own steps.
    pub system: System,
    /// The absolute path of each recipe, `frit.toml` first.
    pub files: Vec<PathBuf>,
    /// URLs, or absolute paths of folders.
    pub caches: Vec<String>,
    pub trust: Vec<String>,
    /// What `--set` gave.
    pub sets: Vec<(String, String)>,
    /// What each `include` of a git repository stands for, also in included projects.
    pub commits: Vec<Arc<CommitCopy>>,
    pub included: Vec<IncludedProject>,
    /// By the name of each test that has one.
    pub xfail_files: HashMap<Arc<str>, Arc<XfailFile>>,
    /// For each system that has one, the reference to its emulator.
    pub(super) emulators: HashMap<System, Value>,
    pub(super) vars: Vec<Value>,
    pub(super) steps: Vec<Step>,
    pub(super) names: HashMap<Arc<str>, StepId>,
}

/// A project in another repository, some of whose steps this one has.
pub(crate) struct IncludedProject {
    pub copy: Arc<CommitCopy>,
    pub defaults: Defaults,
    /// Its recipes, in the copy.
    pub files: Vec<PathBuf>,
    /// `None` for recipes with no `frit.toml` above them. The file need not exist.
    pub lock: Option<PathBuf>,
    /// The repository that the project's own `include` names, and that leads here.
    pub through: String,
}

/// What `[project]` gives to the steps of its project.
#[derive(Clone, Default)]
pub(crate) struct Defaults {
    pub format: RecipeFormat,
    pub system: System,
    pub(super) suite: Option<Value>,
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

    /// The project that the step of this name comes from, if it is included.
    pub(crate) fn home_of(&self, step: &str) -> Option<&IncludedProject> {
        if self.included.is_empty() {
            return None;
        }
        Some(&self.included[self.step(*self.names.get(step)?).included()?.project])
    }

    /// An included step keeps the format of its own project, and so its keys.
    pub(crate) fn format_of(&self, step: &str) -> RecipeFormat {
        self.home_of(step).map_or(self.format, |home| home.defaults.format)
    }

    /// The included commits that these steps have any of their text from, each once.
    pub(crate) fn commits_behind<'a>(
        &self,
        steps: impl IntoIterator<Item = &'a str>,
    ) -> Vec<&CommitCopy> {
        let steps = steps.into_iter().filter_map(|name| Some(self.step(*self.names.get(name)?)));
        let all = steps.flat_map(Step::spans).filter_map(|span| span.file.included.as_ref());
        let by_name = all.map(|included| (&included.copy.commit, &*included.copy));
        std::collections::BTreeMap::from_iter(by_name).into_values().collect()
    }

    /// Whether the recipes still have this cell. Any value of a listed axis is taken to exist.
    pub(crate) fn has_cell(&self, name: &str, cell: &Cell) -> bool {
        let Some(step) = self.names.get(name).map(|id| self.step(*id)) else { return false };
        let has_value = |axis: &Arc<Axis>| {
            cell.get(&axis.name)
                .is_some_and(|value| axis.written().is_none_or(|all| all.contains_key(value)))
        };
        // The cell of a diff also names the partitions that were chosen.
        (step.kind == Kind::Diff || cell.iter().len() == step.axes.len())
            && step.axes.iter().all(has_value)
            && !step.excludes(|position| cell.get(&step.axes[position].name))
    }

    pub(crate) fn step_named(&self, name: &str) -> Result<StepId> {
        self.names.get(name).copied().ok_or_else(|| {
            let steps = self.steps.iter().map(|step| &*step.name);
            Diagnostic::new(format!("no step is named `{name}`")).suggest(name, "steps", steps)
        })
    }
}

pub(super) fn absolute(dir: &Path) -> Result<PathBuf> {
    dir.real_path().map_err(|error| {
        Diagnostic::new(format!("cannot open the folder {}: {error}", dir.display()))
    })
}
