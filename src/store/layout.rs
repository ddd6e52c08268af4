//! Lays trees out as real folders: hard links for steps to read, and copies for anyone to change.

use std::fs;
use std::io;
use std::path::Path;
use std::sync::Mutex;

use foldhash::HashSet;
use rayon::prelude::*;

use super::trees::Trees;
use super::{At, Result};
use crate::model::digest::Digest;
use crate::model::tree::{Builder, Change, FILE_TIME, File, Name, Node, PARALLEL_DEPTH, Tree};
use crate::sync::locked;
use crate::sys::{self, FolderHandle};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// Bound read-only into sandboxes.
    Checkout,
    /// A step's own writable copy.
    Step,
    /// Like `Step`, with the present time, so that `make` sees the change.
    Update,
    /// For the user, with the user's umask and the present time.
    User,
}

pub(super) struct Layout<'a> {
    trees: &'a Trees,
    purpose: Purpose,
    /// The files that must be copies from here on. With `None`, all must.
    claimed: Option<Mutex<HashSet<File>>>,
    /// The folder has hard links already, which `claimed` does not list.
    has_earlier_links: bool,
}

impl<'a> Layout<'a> {
    /// A layout that copies every file.
    pub(super) fn new(trees: &'a Trees, purpose: Purpose) -> Self {
        Self { trees, purpose, claimed: None, has_earlier_links: false }
    }

    /// Makes one path of each file a hard link, unless the file is one of `claimed`.
    pub(super) fn linking(self, claimed: HashSet<File>) -> Self {
        Self { claimed: Some(Mutex::new(claimed)), ..self }
    }

    /// Links only files that are in no checkout at all, and so cannot be in this one.
    pub(super) fn beside_earlier_links(self) -> Self {
        Self { has_earlier_links: true, ..self }
    }

    /// Fills the empty folder at `path`.
    pub(super) fn fill(&self, tree: &Tree, path: &Path) -> Result<()> {
        if cfg!(windows) {
            tree.check_for_windows()?;
        }
        self.trees.require(&tree.files())?;
        self.fill_folder(FolderHandle::current(), path, tree, tree.digest(), 0).at("write in", path)
    }

    /// Creates `path`, which must not exist.
    pub(super) fn create(&self, node: &Node, path: &Path) -> Result<()> {
        let here = FolderHandle::current();
        match node {
            Node::Dir(digest) => {
                let tree = self.trees.load(*digest)?;
                here.create_folder(path).at("create", path)?;
                self.fill(&tree, path)
            }
            Node::File(file) => {
                self.copy(&self.trees.files.path(file)?, here, path, file).at("write", path)
            }
            Node::Link(target) => here.create_link(path, target.as_bytes()).at("create", path),
        }
    }

    pub(super) fn apply(&self, changes: &[Change], top: &Path) -> Result<()> {
        self.trees.require(&self.trees.files_brought_by(changes)?)?;
        let empty = Builder::default().finish();
        for change in changes {
            let tree = match change.new {
                Some(Node::Dir(digest)) => &self.trees.load(digest)?,
                _ => &empty,
            };
            self.apply_one(top, change, tree).at("update", top.join(change.path.to_path_buf()))?;
        }
        Ok(())
    }

    /// A step may have put links where folders were, so each folder on the way is opened in turn.
    fn apply_one(&self, top: &Path, change: &Change, tree: &Tree) -> io::Result<()> {
        let Some((name, parents)) = change.path.names().split_last() else { return Ok(()) };
        let mut folder = FolderHandle::current().open_folder(top)?;
        for parent in parents.iter().map(Name::as_ref) {
            folder = folder.open_folder(parent).or_else(|_| {
                folder.remove(parent)?;
                folder.create_folder(parent)?;
                folder.set_folder_mode(parent)?;
                self.normalize(&folder, parent)?;
                folder.open_folder(parent)
            })?;
        }
        folder.remove(name.as_ref())?;
        change.new.iter().try_for_each(|node| self.place(&folder, name.as_ref(), tree, node, 0))?;
        if self.purpose == Purpose::Checkout {
            folder.set_times(".".as_ref(), FILE_TIME)?;
        }
        Ok(())
    }

    fn fill_folder(
        &self,
        parent: &FolderHandle,
        name: &Path,
        tree: &Tree,
        digest: Digest,
        depth: usize,
    ) -> io::Result<()> {
        let (folder, dir) = (parent.open_folder(name)?, tree.dir(digest));
        let place =
            |(name, node): (&Name, _)| self.place(&folder, name.as_ref(), tree, node, depth);
        // The kernel lets one thread at a time add to a folder, so only subfolders are shared out.
        if depth < PARALLEL_DEPTH && dir.subdirs().nth(1).is_some() {
            dir.0.par_iter().try_for_each(place)?;
        } else {
            dir.0.iter().try_for_each(place)?;
        }
        if self.purpose != Purpose::User {
            folder.set_folder_mode(".".as_ref())?;
        }
        self.normalize(parent, name)
    }

    fn place(
        &self,
        folder: &FolderHandle,
        name: &Path,
        tree: &Tree,
        node: &Node,
        depth: usize,
    ) -> io::Result<()> {
        match node {
            Node::Dir(digest) => {
                folder.create_folder(name)?;
                return self.fill_folder(folder, name, tree, *digest, depth + 1);
            }
            Node::Link(target) => folder.create_link(name, target.as_bytes())?,
            Node::File(file) => {
                let source = self.trees.files.place_of(file);
                if self.claim(file, &source)? && folder.create_hard_link(name, &source)? {
                    return Ok(());
                }
                self.copy(&source, folder, name, file)?;
            }
        }
        self.normalize(folder, name)
    }

    /// Whether this path of `file` may be the one that is a hard link. An empty file never is: its
    /// copy takes no space, and it is the file that trees most often have in common.
    fn claim(&self, file: &File, source: &Path) -> io::Result<bool> {
        let Some(claimed) = self.claimed.as_ref().filter(|_| file.size > 0) else {
            return Ok(false);
        };
        if self.has_earlier_links && FolderHandle::current().metadata(source)?.has_other_names {
            return Ok(false);
        }
        Ok(locked(claimed).insert(*file))
    }

    fn copy(
        &self,
        source: &Path,
        folder: &FolderHandle,
        name: &Path,
        file: &File,
    ) -> io::Result<()> {
        let mut target = folder.create_file(name, file.executable)?;
        if file.size > 0 {
            io::copy(&mut fs::File::open(source)?, &mut target)?;
        }
        if self.purpose == Purpose::Update {
            // The kernel's own clock is coarser, and could tie with a file that was just built.
            target.set_modified(std::time::SystemTime::now())?;
        }
        if self.purpose == Purpose::User { Ok(()) } else { sys::set_mode(&target, file.executable) }
    }

    /// Gives an entry the owner and the time that a step must see.
    fn normalize(&self, folder: &FolderHandle, name: &Path) -> io::Result<()> {
        match self.purpose {
            Purpose::User => Ok(()),
            Purpose::Update => folder.give_to_steps(name),
            Purpose::Checkout | Purpose::Step => {
                folder.give_to_steps(name).and_then(|()| folder.set_times(name, FILE_TIME))
            }
        }
    }
}
