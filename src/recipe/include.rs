//! Follows `include` into other projects' commits, and reads those projects.
//!
//! An included project is read whole and on its own, with its format, defaults, variables, axes and
//! templates, so that its steps mean what they mean at home. `path` only chooses among its steps.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use indexmap::IndexMap;

use super::confine;
use super::extends::{Owner, owner_of};
use super::git_include::{GitInclude, project_of};
use super::load::{Loader, Recipes};
use super::project::{Defaults, IncludedProject, LOCK_FILE, PROJECT_FILE};
use crate::model::error::Result;
use crate::model::fault::Fault;
use crate::model::included::{CommitCopy, Included};

/// How deep included projects may include others.
const MAX_DEPTH: usize = 16;

/// Finds the commit that an entry stands for, and puts its files on disk.
pub(crate) type GetCommit<'a> =
    &'a dyn Fn(&GitInclude) -> std::result::Result<Arc<CommitCopy>, Fault>;

pub(super) struct Includes<'a> {
    get_commit: GetCommit<'a>,
    /// By the lock that is asked first, the URL and the ref.
    pub commits: IndexMap<(Option<PathBuf>, String, String), Arc<CommitCopy>>,
    /// By the copy and the folder of `frit.toml`, so that each is read once.
    projects: IndexMap<(PathBuf, Option<PathBuf>), Member>,
    /// The definitions that each project takes from those that it includes.
    taken: HashMap<Owner, Vec<usize>>,
}

struct Member {
    copy: Arc<CommitCopy>,
    recipes: Recipes,
    /// Files that `path` names although the project does not.
    strays: Vec<PathBuf>,
    lock: Option<PathBuf>,
    through: String,
}

/// The project whose `include` is being followed.
#[derive(Clone, Copy)]
struct Asker<'a> {
    owner: Owner,
    defaults: &'a Defaults,
    depth: usize,
}

impl<'a> Includes<'a> {
    pub(super) fn new(get_commit: GetCommit<'a>) -> Self {
        let (commits, projects, taken) = Default::default();
        Self { get_commit, commits, projects, taken }
    }

    /// Reads all that the project includes, and gives the definitions that its `path`s choose.
    pub(super) fn follow_all(&mut self, loader: &mut Loader, top: &Recipes) -> Result<Vec<usize>> {
        let asker = Asker { owner: None, defaults: &top.defaults, depth: 0 };
        top.git_includes.iter().try_for_each(|include| self.follow(loader, include, asker))?;
        Ok(self.taken.remove(&None).unwrap_or_default())
    }

    fn follow(&mut self, loader: &mut Loader, include: &GitInclude, asker: Asker) -> Result {
        if asker.depth == MAX_DEPTH {
            let text = format!("`include` is nested more than {MAX_DEPTH} deep");
            return Err(include.span.error(text).into());
        }
        let question = (include.lock.clone(), include.url.clone(), include.reference.clone());
        let copy = match self.commits.get(&question) {
            Some(known) => Arc::clone(known),
            None => (self.get_commit)(include).map_err(|fault| Fault {
                message: format!("cannot get what {} includes: {fault}", include.span),
                ..fault
            })?,
        };
        self.commits.insert(question, Arc::clone(&copy));
        let files = include.files(&copy)?;
        let mut by_project: IndexMap<Option<&Path>, Vec<&Path>> = IndexMap::new();
        files
            .iter()
            .for_each(|file| by_project.entry(project_of(&copy, file)).or_default().push(file));
        for (dir, files) in by_project {
            let project = self.open(loader, &copy, dir, asker)?;
            loader.definitions.include(asker.owner, project);
            let chosen = self.choose(loader, project, &files)?;
            self.taken.entry(asker.owner).or_default().extend(chosen);
        }
        Ok(())
    }

    /// Reads the project in `dir`, unless it is known. Recipes with no `frit.toml` above them have no
    /// `dir`, and take the defaults of the project that includes them.
    fn open(
        &mut self,
        loader: &mut Loader,
        copy: &Arc<CommitCopy>,
        dir: Option<&Path>,
        asker: Asker,
    ) -> Result<usize> {
        let identity = (copy.top.clone(), dir.map(Path::to_owned));
        if let Some(known) = self.projects.get_index_of(&identity) {
            return Ok(known);
        }
        let project = self.projects.len();
        let included = Included { copy: Arc::clone(copy), project };
        let mut recipes = match dir {
            Some(dir) => loader.read_project(dir, Some(included))?,
            None => Recipes::loose(included, asker.defaults.clone()),
        };
        let lock = dir.map(|dir| dir.join(LOCK_FILE));
        lock.iter().try_for_each(|lock| confine::check_inside(copy, lock))?;
        let through = asker.owner.map_or(&copy.shown_url, |it| &self.projects[it].through).clone();
        let (nested, defaults) =
            (std::mem::take(&mut recipes.git_includes), recipes.defaults.clone());
        let member = Member {
            copy: Arc::clone(copy),
            recipes,
            strays: Vec::new(),
            lock: lock.clone(),
            through,
        };
        self.projects.insert(identity, member);
        let asker = Asker { owner: Some(project), defaults: &defaults, depth: asker.depth + 1 };
        for mut include in nested {
            include.lock.clone_from(&lock);
            self.follow(loader, &include, asker)?;
        }
        Ok(project)
    }

    /// The definitions in `files`. `frit.toml` stands for the whole project.
    fn choose(
        &mut self,
        loader: &mut Loader,
        project: usize,
        files: &[&Path],
    ) -> Result<Vec<usize>> {
        let Member { copy, recipes, strays, lock, .. } = &mut self.projects[project];
        let is_listed = |file: &&Path| recipes.files.iter().any(|listed| listed == file);
        // A glob may also match TOML that is no recipe, so the project's own list decides if it can.
        let is_project = lock.is_some();
        if !(is_project && files.iter().any(is_listed)) {
            for file in files {
                let read = if is_project { &*strays } else { &recipes.files };
                if !read.iter().any(|known| known == file) {
                    loader.read_file(recipes, file)?;
                    (if is_project { &mut *strays } else { &mut recipes.files }).push(file.into());
                }
            }
        }
        let is_whole = files.iter().any(|file| file.ends_with(PROJECT_FILE));
        let names: Vec<String> = match is_whole {
            true => recipes.files.iter().map(|file| copy.name_of(file)).collect(),
            false => files.iter().map(|file| copy.name_of(file)).collect(),
        };
        let own = loader.definitions.all.iter().enumerate().filter(|(_, definition)| {
            owner_of(&definition.span) == Some(project)
                && names.contains(&definition.span.file.name)
        });
        let nested = self.taken.get(&Some(project)).filter(|_| is_whole).into_iter().flatten();
        Ok(own.map(|(id, _)| id).chain(nested.copied()).collect())
    }

    pub(super) fn into_projects(self) -> Vec<IncludedProject> {
        let finish = |Member { copy, recipes, lock, through, .. }| IncludedProject {
            copy,
            defaults: recipes.defaults,
            files: recipes.files,
            lock,
            through,
        };
        self.projects.into_values().map(finish).collect()
    }
}
