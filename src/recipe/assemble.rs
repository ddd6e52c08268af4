//! Makes a [`Project`] of its own steps, those that it includes, and those that these need.

use std::path::Path;
use std::sync::Arc;

use indexmap::IndexSet;

use super::axis::{AxisValue, Domain, MAX_CELLS, too_many_cells};
use super::extends::{Definitions, named_twice, owner_of};
use super::git_include::GitInclude;
use super::include::{GetCommit, Includes};
use super::load::Loader;
use super::project::{Defaults, Project, absolute};
use super::step::{Step, StepId};
use super::xfail;
use crate::model::diagnostic::{self, Span};
use crate::model::error::Result;
use crate::model::fault::Fault;

impl Project {
    /// Reads the project in `dir`, with `sets` in the place of the defaults of those variables.
    pub(crate) fn open(
        dir: &Path,
        sets: &[(String, String)],
        get_commit: GetCommit,
    ) -> Result<Self> {
        let dir = absolute(dir)?;
        let (mut loader, mut includes) = (Loader::new(sets), Includes::new(get_commit));
        let top = loader.read_project(&dir, None)?;
        let mut wanted: IndexSet<usize> = (0..loader.definitions.all.len()).collect();
        wanted.extend(includes.follow_all(&mut loader, &top)?);
        let (mut definitions, vars) = loader.finish()?;
        definitions.inherit_all()?;
        let folder_name =
            || dir.file_name().map_or("project".into(), |it| it.to_string_lossy().into());
        let mut project = Self {
            name: top.name.unwrap_or_else(folder_name),
            format: top.defaults.format,
            system: top.defaults.system.clone(),
            files: top.files,
            caches: top.caches,
            trust: top.trust,
            emulators: top.emulators,
            sets: sets.to_vec(),
            commits: includes.commits.values().cloned().collect(),
            included: includes.into_projects(),
            vars,
            dir,
            ..Self::default()
        };
        add_steps(&mut project, &top.defaults, &mut definitions, wanted)?;
        project.xfail_files = xfail::read_files(&project.dir, &project.steps, &project.vars)?;
        for file in project.xfail_files.values() {
            if let Some(included) = &file.source.included {
                project.included[included.project].files.push(file.path.clone());
            }
        }
        Ok(project)
    }

    /// The same recipes and commits, without `--set`. It asks no repository.
    pub(crate) fn as_written(&self) -> Result<Self> {
        Self::open(&self.dir, &[], &|wanted: &GitInclude| {
            let mut known = self.commits.iter();
            let found = known.find(|it| it.url == wanted.url && it.reference == wanted.reference);
            found.cloned().ok_or_else(|| Fault::user("`--set` chose another commit"))
        })
    }

    /// For a project that includes no commit.
    #[cfg(test)]
    pub(crate) fn load(dir: &Path, sets: &[(String, String)]) -> diagnostic::Result<Self> {
        let refuse = |_: &GitInclude| Err(Fault::user("this test has no store"));
        Self::open(dir, sets, &refuse).map_err(|error| match error {
            crate::model::error::Error::Recipe(mistake) => mistake,
            _ => diagnostic::Diagnostic::new("this test cannot include a commit"),
        })
    }
}

/// Makes a step of each of the `wanted` definitions, which grow by those that included steps name.
fn add_steps(
    project: &mut Project,
    own_defaults: &Defaults,
    definitions: &mut Definitions,
    mut wanted: IndexSet<usize>,
) -> diagnostic::Result<()> {
    let (mut next, mut cells, mut made_of) = (0, 0_usize, Vec::new());
    while let Some(&id) = wanted.get_index(next) {
        next += 1;
        let definition = &mut definitions.all[id];
        let Some(kind) = definition.kind else { continue };
        let included = owner_of(&definition.span).map(|index| &project.included[index]);
        let suite = included.map_or(own_defaults, |it| &it.defaults).suite.as_ref();
        let step = Step::new(kind, definition, suite, &project.vars)?;
        cells = cells.saturating_add(step.combinations());
        if cells > MAX_CELLS {
            return Err(too_many_cells().at(step.span_of("matrix")));
        }
        if let Some(first) = project.names.insert(Arc::clone(&step.name), StepId(made_of.len())) {
            return Err(named_twice(&definitions.all[made_of[first.0]], &definitions.all[id]));
        }
        if !project.included.is_empty() {
            step.for_sample(|values| {
                for (name, span) in named_by(project, &step, values) {
                    // The project's own recipes get only what `path` chooses, and what that needs.
                    if let owner @ Some(_) = owner_of(&span) {
                        wanted.extend(definitions.find(owner, &name));
                    }
                }
                Ok(())
            })?;
        }
        made_of.push(id);
        project.steps.push(step);
    }
    Ok(())
}

/// The steps that a cell names, each with where. Mistakes are left for the planner to report.
fn named_by(project: &Project, step: &Step, values: &[Arc<AxisValue>]) -> Vec<(String, Span)> {
    let links = project.links(step, values).unwrap_or_default();
    let links = links.iter().map(|link| (link.reference.name.clone(), link.span.clone()));
    let listers = step.axes.iter().enumerate().filter_map(|(position, axis)| {
        let Domain::Listed(written) = &axis.domain else { return None };
        Some((project.listing(step, &values[..position], written).ok()?.name, written.span.clone()))
    });
    links.chain(listers).collect()
}
