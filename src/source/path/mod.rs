//! Snapshots of a folder on this disk. When nothing has changed, one costs a `stat` for each entry.

mod as_on_linux;
#[cfg(test)]
#[cfg(unix)]
mod fuzz;
mod ignore;
mod patterns;
mod seen;
mod walk;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;
use seen::{Folder, Item};
use walk::Walk;

use super::own_files::OwnFiles;
use super::select::{Selected, Selection};
use super::{Context, Error, Result, VERSION};
use crate::model::derivation::{Builtin, Derivation};
use crate::model::digest::Digest;
use crate::model::tree::{self, Dir, File, Name, Node, Tree};
use crate::sys::RealPath;
use crate::{store, sys};

pub(super) struct Snapshot {
    top: PathBuf,
    seen: Folder,
    /// Names the state folder that holds `seen` between runs.
    id: Digest,
    /// What it is after `strip`, and without git's changes for Windows.
    reshaped: Option<Tree>,
}

impl Snapshot {
    /// Files that are new or changed are stored as they are hashed, so a later edit cannot reach them.
    pub(super) fn take(
        context: &Context,
        own_files: &OwnFiles,
        path: &Path,
        selection: &Selection,
    ) -> Result<Self> {
        let unreadable = |cause| Error::Unreadable { what: "source", path: path.to_owned(), cause };
        let whole = path.real_path().map_err(unreadable)?;
        if whole.is_dir() && selection.strip == 0 {
            let top = whole.join(selection.subdir.to_path_buf());
            if !top.is_dir() || top.real_path().map_err(unreadable)? != top {
                return Err(Error::NoSubdir { subdir: selection.subdir.clone(), hint: "" });
            }
            return Self::walk(context, own_files, top, None, selection);
        }
        let (top, alone) = match (whole.parent(), whole.file_name()) {
            _ if whole.is_dir() => (whole.clone(), None),
            (Some(top), Some(name)) if whole.is_file() => {
                (top.into(), Some(Name::new(sys::bytes_of(name))?))
            }
            _ => return Err(unreadable(io::Error::other("it is neither a folder nor a file"))),
        };
        let mut snapshot = Self::walk(context, own_files, top, alone, &Selection::default())?;
        let mut selected = Selected::new(selection);
        selected.offer_tree(&snapshot.tree()?)?;
        snapshot.reshaped = Some(selected.finish()?);
        Ok(snapshot)
    }

    fn walk(
        context: &Context,
        own_files: &OwnFiles,
        top: PathBuf,
        single_file: Option<Name>,
        selection: &Selection,
    ) -> Result<Self> {
        let own_files = &own_files.inside(&top);
        let question = Builtin::new("walk", VERSION)
            .with("top", sys::bytes_of(&top))
            .with("alone", single_file.as_ref().map(Name::as_bytes))
            .with("without", own_files.0.clone());
        let id = Derivation::Builtin(selection.add_to(question)).key();
        let state_dir = context.store.state_dir("stat", id)?;
        let mut seen =
            if context.reread { Folder::default() } else { Folder::load(state_dir.path()) };
        let is_all_tracked = context.copies.iter().any(|copy| top.starts_with(copy));
        let walk = Walk {
            context,
            top: &top,
            selection,
            own_files,
            single_file,
            is_all_tracked,
            entries: 0.into(),
        };
        if walk.refresh(&mut seen)? {
            seen.save(state_dir.path())?;
        }
        let mut snapshot = Self { top, seen, id, reshaped: None };
        if cfg!(windows) {
            let (Context { store, events, .. }, walked) = (context, snapshot.walked()?);
            snapshot.reshaped = as_on_linux::restore(store, events, &snapshot.top, &walked)?;
        }
        Ok(snapshot)
    }

    fn tree(&self) -> Result<Tree, tree::Error> {
        self.reshaped.clone().map_or_else(|| self.walked(), Ok)
    }

    pub(super) fn digest(&self) -> Digest {
        self.reshaped.as_ref().map_or_else(|| self.seen.digest(), Tree::digest)
    }

    /// The file, if the snapshot is of one file.
    pub(super) fn only_file(&self) -> Option<File> {
        match self.seen.entries.as_slice() {
            [(_, Item::File(_, file))] => Some(*file),
            _ => None,
        }
    }

    fn walked(&self) -> Result<Tree, tree::Error> {
        let mut dirs: HashMap<Digest, Arc<Dir>> = HashMap::default();
        let mut ahead = vec![&self.seen];
        while let Some(folder) = ahead.pop() {
            dirs.insert(folder.digest(), Arc::new(folder.listing()));
            ahead.extend(folder.subfolders().map(|(_, inner)| inner));
        }
        Tree::load(self.seen.digest(), |digest| Ok(dirs.get(&digest).cloned()))
    }

    /// Stores the tree. Files that `gc` took since they were hashed are read again, and checked.
    pub(super) fn store(&self, context: &Context) -> Result<Digest> {
        let store = context.store;
        match &self.reshaped {
            Some(tree) => store.add_tree(tree).map(drop)?,
            None => store.add_dirs(self.new_listings(context)?)?,
        }
        if !store.holds(&Node::Dir(self.digest()))? {
            let tree = self.tree()?;
            self.read_again(context, store.missing_files(&tree.files())?)?;
            store.add_tree(&tree)?;
        }
        Ok(self.digest())
    }

    /// A folder whose listing is in the store is not entered.
    fn new_listings(&self, context: &Context) -> Result<Vec<(Digest, Arc<Dir>)>> {
        let (mut dirs, mut ahead) = (Vec::new(), vec![&self.seen]);
        while let Some(folder) = ahead.pop() {
            if context.store.dir(folder.digest())?.is_none() {
                dirs.push((folder.digest(), Arc::new(folder.listing())));
                ahead.extend(folder.subfolders().map(|(_, it)| it).filter(|it| !it.is_void()));
            }
        }
        Ok(dirs)
    }

    fn read_again(&self, context: &Context, missing: Vec<File>) -> Result {
        let outcome = self.paths_of(missing).par_iter().try_for_each(|(path, file)| {
            context.check_interrupt()?;
            let opened = sys::open_without_waiting(path);
            match opened.map(|handle| context.store.add_reader(handle, file.executable)) {
                Ok(Ok(stored)) if stored == *file => Ok(()),
                Ok(Err(error)) if !matches!(error, store::Error::Reading(_)) => Err(error.into()),
                _ => Err(Error::Changed(path.clone())),
            }
        });
        if outcome.as_ref().is_err_and(Error::is_stale) {
            // If its stamp did not show the change, the next snapshot would be wrong again.
            Folder::default().save(context.store.state_dir("stat", self.id)?.path())?;
        }
        outcome
    }

    /// For each of `files`, one path at which it was seen.
    fn paths_of(&self, files: Vec<File>) -> Vec<(PathBuf, File)> {
        let mut wanted: HashSet<File> = files.into_iter().collect();
        let (mut paths, mut ahead) = (Vec::new(), vec![(self.top.clone(), &self.seen)]);
        while let Some((path, folder)) = ahead.pop().filter(|_| !wanted.is_empty()) {
            for (name, item) in &folder.entries {
                match item {
                    Item::File(_, file) if wanted.remove(file) => {
                        paths.push((path.join(name), *file))
                    }
                    Item::Folder(inner) => ahead.push((path.join(name), inner)),
                    _ => {}
                }
            }
        }
        paths
    }
}
