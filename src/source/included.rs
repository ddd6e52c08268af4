//! Gets the commits that a project includes. This comes before the project is known whole.

use std::path::Path;
use std::sync::Arc;

use rayon::prelude::*;

use super::context::{Context, Memo};
use super::git::{self, Export};
use super::lock::{self, GitPin, Lock, Options, Question};
use super::program::without_passwords;
use super::select::Selection;
use super::{Error, Result};
use crate::model::derivation::Builtin;
use crate::model::digest::Digest;
use crate::model::event::Events;
use crate::model::fault::Fault;
use crate::model::included::CommitCopy;
use crate::model::tree::{Node, TreePath};
use crate::recipe::GitInclude;
use crate::settings::Settings;
use crate::store::Store;
use crate::sys::RealPath;

/// The name of the copy in its state folder. It appears only when it is whole.
const COPY: &str = "commit";

pub(crate) struct IncludedCommits<'a> {
    pub(crate) store: &'a Store,
    pub(crate) settings: &'a Settings,
    pub(crate) events: &'a Events,
    /// The folder of the including project.
    pub(crate) project: &'a Path,
    pub(crate) offline: bool,
    pub(crate) locked: bool,
}

impl IncludedCommits<'_> {
    /// With `update`, asks the repository whatever the lock says. A new pin is not written here: the
    /// run does that, once the recipes have proved sound.
    pub(crate) fn get(&self, wanted: &GitInclude, update: bool) -> Result<Arc<CommitCopy>, Fault> {
        self.copy(wanted, update).map(Arc::new).map_err(|error| match error {
            Error::NoSuchCommit { .. } => Fault::from(error)
                .help("`frit lock --update` takes the commit that the ref names now"),
            other => other.into(),
        })
    }

    fn copy(&self, wanted: &GitInclude, update: bool) -> Result<CommitCopy> {
        let Self { store, settings, events, project, offline, locked } = *self;
        let GitInclude { url, written, reference, .. } = wanted;
        let shown_url = without_passwords(written);
        let update = Vec::from_iter(update.then(|| shown_url.clone()));
        let options = Options { offline, locked, update, ..Options::default() };
        let lock = Lock::open(project, &options, events.clone())?;
        let context = Context::new(store, &NoMemo, settings, events.clone(), lock, offline);
        let question = Question::Git { url: shown_url.clone(), reference: reference.clone() };
        let inherited = wanted.lock.as_deref().map(lock::read).transpose()?;
        let pin = match inherited.and_then(|pins| pins.commit_for(&question)) {
            Some(pin) => pin,
            None => {
                let wanted = git::Wanted { url, written, reference, submodules: false };
                git::pin_remote(&context, &shown_url, &wanted)?
            }
        };
        // Nobody changes a whole copy, and `gc` keeps it while this process has the store.
        let state_dir = store.state_dir("include", Digest::of(pin.commit.as_str().as_bytes()))?;
        let top = state_dir.path().real_path()?.join(COPY);
        if !top.exists() {
            write_copy(&context, url, &pin, &top)?;
        }
        Ok(CommitCopy {
            url: url.clone(),
            shown_url,
            reference: pin.reference,
            commit: pin.commit.to_string(),
            time: pin.time,
            top,
            is_new: context.lock.is_fresh(&question),
        })
    }
}

fn write_copy(context: &Context, url: &str, pin: &GitPin, top: &Path) -> Result {
    let export = Export::of_commit(url, pin.commit.clone(), pin.time, false, Selection::default());
    let (store, tree) = (context.store, export.store(context)?);
    let scratch = store.scratch()?;
    let filled = scratch.path().join(COPY);
    store.copy_out(&Node::Dir(tree), &filled)?;
    // Or a crash could leave empty files under the final name.
    let mut files = Vec::new();
    store.tree(tree)?.visit(|path, node| {
        files.extend(
            matches!(node, Node::File(_)).then(|| filled.join(TreePath::from(path).to_path_buf())),
        );
        Result::<()>::Ok(())
    })?;
    files.par_iter().try_for_each(|path| crate::sys::FolderHandle::current().sync_file(path))?;
    Ok(fs_err::rename(filled, top)?)
}

/// Exporting a commit shares no work with other sources.
struct NoMemo;

impl Memo for NoMemo {
    fn once(&self, _: Builtin, make: &dyn Fn() -> Result<Digest, Fault>) -> Result<Digest, Fault> {
        make()
    }
}
