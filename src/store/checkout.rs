//! Checkouts: trees as folders of hard links and copies, which sandboxes bind read-only.

use std::fs;
use std::io::ErrorKind::{AlreadyExists, DirectoryNotEmpty, InvalidInput};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use foldhash::{HashMap, HashSet};

use super::database::Database;
use super::layout::{Layout, Purpose};
use super::sharing::{Planner, Sharing};
use super::trees::Trees;
use super::{At, Result, Scratch, paths, removal};
use crate::model::digest::Digest;
use crate::model::tree::{self, Builder, Name, Node, Tree};
use crate::sync::locked;
use crate::sys::FolderHandle;

/// The name of a single file in the folder that is its checkout.
const SINGLE_FILE: &str = "file";

pub(super) struct Checkouts {
    db: Arc<Database>,
    trees: Arc<Trees>,
    pub(super) planner: Planner,
    /// Those that this process has asked for, and whether each is there yet.
    in_use: Mutex<HashMap<Digest, Arc<Mutex<bool>>>>,
}

impl Checkouts {
    pub(super) fn new(db: &Arc<Database>, trees: &Arc<Trees>) -> Self {
        let planner = Planner::new(trees);
        Self { db: db.clone(), trees: trees.clone(), planner, in_use: Mutex::default() }
    }

    pub(super) fn of_root(
        &self,
        id: Digest,
        make: impl FnOnce() -> Result<Tree>,
    ) -> Result<PathBuf> {
        // An earlier frit may share the store. Under `id` itself it keeps a root whose equal files
        // are one inode.
        self.find_or_fill(Digest::of(format!("root {id}").as_bytes()), |folder| {
            let layout = Layout::new(&self.trees, Purpose::Checkout).linking(HashSet::default());
            layout.fill(&make()?, folder)
        })
    }

    pub(super) fn of_inputs(&self, root: &[Node], inputs: &[&Node]) -> Result<Vec<PathBuf>> {
        let plan = self.planner.plan(root, inputs)?;
        inputs.iter().zip(&plan).map(|(node, sharing)| self.of_input(node, sharing)).collect()
    }

    fn of_input(&self, node: &Node, sharing: &Sharing) -> Result<PathBuf> {
        match *node {
            Node::Dir(digest) => {
                self.find_or_fill(sharing.id(digest), |folder| self.fill(digest, sharing, folder))
            }
            Node::File(file) => {
                let mut folder = Builder::default();
                folder.add_file(&[Name::fixed(SINGLE_FILE)], file)?;
                let tree = folder.finish();
                // Not the name of an input that is such a folder, since a step may have both.
                let id = sharing.id(Digest::of(format!("file {}", tree.digest()).as_bytes()));
                let fill = |folder: &Path| self.layout(sharing).fill(&tree, folder);
                Ok(self.find_or_fill(id, fill)?.join(SINGLE_FILE))
            }
            Node::Link(_) => Err(tree::Error::LinkTarget.into()),
        }
    }

    fn layout(&self, sharing: &Sharing) -> Layout<'_> {
        let layout = Layout::new(&self.trees, Purpose::Checkout);
        match sharing {
            Sharing::LinksExcept(files) => layout.linking(files.iter().copied().collect()),
            Sharing::Copies(_) => layout,
        }
    }

    fn find_or_fill(&self, id: Digest, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
        // Threads that want it at once wait for one of them, rather than each making its own.
        let slot = locked(&self.in_use).entry(id).or_default().clone();
        let (mut is_there, path) = (locked(&slot), self.path(id));
        if !*is_there {
            self.db.session.pin([id])?;
            removal::finish(&self.db.root, &path)?;
            if !path.exists() {
                let scratch = Scratch::new(&self.db.session)?;
                fill(scratch.path())?;
                self.put_in_place(scratch.path(), &path)?;
            }
            *is_there = true;
        }
        Ok(path)
    }

    fn put_in_place(&self, filled: &Path, path: &Path) -> Result<()> {
        let all = paths::checkouts(&self.db.root);
        fs::create_dir_all(&all).at("create", &all)?;
        // A plain rename would replace a rival's checkout of an empty tree while it is being bound.
        let renamed = match FolderHandle::current().rename_new(filled, path) {
            Err(error) if error.kind() == InvalidInput => fs::rename(filled, path),
            other => other,
        };
        match renamed {
            Err(error) if matches!(error.kind(), AlreadyExists | DirectoryNotEmpty) => Ok(()),
            other => other.at("create", path),
        }
    }

    /// Linking a compiler's whole source takes seconds, so an idle checkout of a tree much like it
    /// is taken over and changed.
    fn fill(&self, digest: Digest, sharing: &Sharing, folder: &Path) -> Result<()> {
        let layout = self.layout(sharing);
        if !self.trees.is_large(digest)? {
            return layout.fill(&self.trees.load(digest)?, folder);
        }
        let is_idle = |other| {
            let id = sharing.id(other);
            !locked(&self.in_use).contains_key(&id) && self.path(id).exists()
        };
        match self.trees.find_similar(digest, is_idle)? {
            Some(similar) if self.take_over(sharing.id(similar.digest), folder)? => {
                layout.beside_earlier_links().apply(&similar.changes, folder)?;
            }
            _ => layout.fill(&self.trees.load(digest)?, folder)?,
        }
        self.trees.files.marks.add(digest);
        Ok(())
    }

    /// Moves the checkout `id` to `folder`, unless anyone may be using it. Every user pins it before
    /// looking for it, and while `gc`'s lock is held no pin can be added.
    fn take_over(&self, id: Digest, folder: &Path) -> Result<bool> {
        let lock = paths::gc_lock(&self.db.root)?;
        // A pin holds the lock for a moment. For `gc` or `verify` it is not worth waiting.
        let try_lock = |_| {
            lock.try_lock().inspect_err(|_| std::thread::sleep(Duration::from_millis(1))).is_ok()
        };
        if !(0..50).any(try_lock) || self.db.session.is_pinned_by_others(id)? {
            return Ok(false);
        }
        let in_use = locked(&self.in_use);
        Ok(!in_use.contains_key(&id) && fs::rename(self.path(id), folder).is_ok())
    }

    fn path(&self, id: Digest) -> PathBuf {
        paths::checkouts(&self.db.root).join(id.to_string())
    }
}
