//! Git sources: a commit of a local or a remote repository, or a work tree as it is.
//!
//! A tree is made from a commit's own blobs, so no filter, attribute or setting of a machine can
//! change it.

mod blobs;
mod export;
mod gitmodules;
mod history;
mod index;
mod lineage;
mod mirror;
mod partial;
mod repository;
mod worktree;

use std::path::{Path, PathBuf};

pub(super) use export::Export;
pub(crate) use export::Revision;
use export::{Checkout, Home};
pub(crate) use history::Ancestor;
pub(super) use history::{commits, first_parents, lineage};
pub(crate) use lineage::Lineage;
use mirror::Mirror;
use repository::Repository;
pub(super) use repository::{modes_and_line_ends, tracked_files};

use super::lock::{Commit, GitPin, Pin, Question};
use super::own_files::OwnFiles;
use super::program::without_passwords;
use super::select::Selection;
use super::{Context, Error, Result};
use crate::model::event::Events;
use crate::model::recipe_format::RecipeFormat;
use crate::model::tree::TreePath;
use crate::recipe::IncludedProject;
use crate::sys::{self, RealPath};

const WORKTREE: &str = ":worktree";

pub(super) struct Wanted<'a> {
    /// A URL, or an absolute path.
    pub(super) url: &'a str,
    pub(super) written: &'a str,
    pub(super) reference: &'a str,
    pub(super) submodules: bool,
}

pub(super) fn resolve(
    context: &Context,
    own_files: &OwnFiles,
    step: &str,
    wanted: &Wanted,
    selection: Selection,
) -> Result<Export> {
    let Wanted { url, reference, submodules, .. } = *wanted;
    if !Path::new(url).is_absolute() {
        let pin = pin_remote(context, step, wanted)?;
        let checkout = Checkout::of(Home::Remote(url.to_owned()), pin.commit.clone());
        return Ok(Export::new(checkout, pin.time, submodules, selection, Some(pin)));
    }
    let repository = Repository::open(Path::new(url), &context.events)?;
    let no_such_ref = || repository.no_such_ref(url.to_owned(), reference);
    let (commit, time) = repository
        .commit(if reference == WORKTREE { "HEAD" } else { reference })?
        .ok_or_else(no_such_ref)?;
    let mut checkout = Checkout::of(Home::Local(PathBuf::from(url)), commit);
    if reference == WORKTREE {
        let top = repository.top()?;
        let reader = worktree::Reader {
            context,
            own_files: own_files.inside(&top),
            selection: &selection,
            submodules,
        };
        checkout.edits = reader.edits(&top, &[])?;
    }
    Ok(Export::new(checkout, time, submodules, selection, None))
}

/// A source that an included recipe makes of its own repository.
pub(super) fn resolve_included(
    context: &Context,
    home: &IncludedProject,
    wanted: &Wanted,
    selection: Selection,
) -> Result<Export> {
    let (copy, reference) = (&home.copy, wanted.reference);
    let known = Commit::try_from(copy.commit.clone()).ok().filter(|_| reference == copy.commit);
    // Only a bisection asks for another commit.
    let (commit, time) = match known {
        Some(commit) => (commit, copy.time),
        None => Mirror::open(context, &copy.url)?.resolve(reference)?.ok_or_else(|| {
            Error::NoSuchRef { repository: copy.shown_url.clone(), reference: reference.to_owned() }
        })?,
    };
    let mut export = Export::of_commit(&copy.url, commit, time, wanted.submodules, selection);
    if home.defaults.format >= RecipeFormat::Two {
        export.without = OwnFiles::of_included(home).inside(&copy.top).0;
    }
    Ok(export)
}

pub(super) fn pin_remote(context: &Context, step: &str, wanted: &Wanted) -> Result<GitPin> {
    let (url, reference) = (without_passwords(wanted.written), wanted.reference.to_owned());
    if reference == WORKTREE {
        let expected = "a local repository, which `:worktree` needs";
        return Err(Error::invalid(url, expected));
    }
    let question = Question::Git { url: url.clone(), reference: reference.clone() };
    let answer = || {
        let found = Mirror::open(context, wanted.url)?.resolve(&reference)?;
        let no_such_ref =
            || Error::NoSuchRef { repository: url.clone(), reference: reference.clone() };
        let (commit, time) = found.ok_or_else(no_such_ref)?;
        Ok(GitPin { url: url.clone(), reference: reference.clone(), commit, time })
    };
    // A commit's whole name is a pin by itself; the lock only spares asking for its time.
    if Commit::try_from(reference.clone()).is_ok() && context.lock.refuses(step, &question) {
        return answer();
    }
    match context.lock.pin(step, question, || answer().map(Pin::Git))? {
        Pin::Git(pin) => Ok(pin),
        _ => unreachable!("a pin is of the same kind as its question"),
    }
}

/// The top of the work tree that `path` lies in, found without starting git.
fn top_above(path: &Path) -> Option<&Path> {
    path.ancestors().find(|folder| folder.join(".git").exists())
}

/// What differs from the last commit under `path`, relative to it. It is empty outside a repository.
pub(crate) fn uncommitted(path: &Path, events: &Events) -> Result<Vec<TreePath>> {
    let Ok(path) = path.real_path() else { return Ok(Vec::new()) };
    let Some(top) = top_above(&path) else { return Ok(Vec::new()) };
    let status = "--literal-pathspecs status --porcelain -z --no-renames --untracked-files=all --";
    let arguments = status.split(' ').map(Path::new).chain([&*path]);
    let listing = Repository::at(top, events).read(arguments)?;
    let changed = repository::records(&listing).filter_map(|line| {
        let name = top.join(sys::path_of(line.get(3..)?));
        TreePath::parse(sys::slashed(name.strip_prefix(&path).ok()?)).ok()
    });
    Ok(changed.collect())
}

/// The commit of the repository that `folder` lies in. It is dirty if a tracked file differs.
pub(crate) fn checked_out(folder: &Path, events: &Events) -> Option<Revision> {
    let repository = Repository::at(top_above(folder)?, events);
    let (commit, time) = repository.commit("HEAD").ok()??;
    let changes = repository.read(["status", "--porcelain", "--untracked-files=no"]).ok()?;
    Some(Revision { commit: commit.to_string(), dirty: !changes.is_empty(), time })
}
