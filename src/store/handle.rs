//! `Store`: what the rest of frit asks of the store. Its parts do the work, and `records.rs` and
//! `cells.rs` add the queries of their tables.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::checkout::Checkouts;
use super::commit::Committer;
use super::database::Database;
use super::files::Files;
use super::layout::{Layout, Purpose};
use super::session::Session;
use super::trees::Trees;
use super::{At, KeyLock, NewFile, Result, Scratch, StateDir, index, ingest, paths};
use crate::model::digest::Digest;
use crate::model::tree::{self, Change, Dir, File, Node, Tree, TreePath};
use crate::sys::{self, FolderHandle};

pub(crate) struct Store {
    pub(super) db: Arc<Database>,
    trees: Arc<Trees>,
    checkouts: Checkouts,
    /// Each key's lock is one byte of this file.
    key_locks: Arc<fs::File>,
}

impl Store {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let root = paths::root(path)?;
        // Others stay out: when frit is root, the stored files belong to the steps' user.
        sys::create_private_folders(&root).at("create", &root)?;
        let index = Mutex::new(index::open(&root)?);
        let key_locks = Arc::new(paths::lock_file(&root.join("keys.lock"))?);
        let (committer, session) = (Committer::start(root.clone()), Session::new(&root));
        let db = Arc::new(Database { root, index, committer, session });
        let trees = Arc::new(Trees::new(&db));
        Ok(Self { checkouts: Checkouts::new(&db, &trees), db, trees, key_locks })
    }

    pub(crate) fn path(&self) -> &Path {
        self.db.root.parent().unwrap_or(&self.db.root)
    }

    /// A place in the store for another module's own data. `gc` leaves it alone.
    pub(crate) fn own_path(&self, name: &str) -> PathBuf {
        self.db.root.join(name)
    }

    /// Waits until all that was added is durable, and visible to other processes.
    pub(crate) fn flush(&self) -> Result<()> {
        self.db.committer.flush()
    }

    /// Locks a key, so that processes which share the store run it once. Returns `None` if another
    /// process holds it. Threads of this process do not exclude each other.
    pub(crate) fn try_lock(&self, key: Digest) -> Result<Option<KeyLock>> {
        let offset = (u64::from_be_bytes(key.as_bytes().as_chunks().0[0]) >> 2) as i64;
        KeyLock::try_take(&self.key_locks, offset).at("lock a key in", &self.db.root)
    }

    /// Whether another process is at work on this store.
    pub(crate) fn is_used_by_others(&self) -> Result<bool> {
        self.db.session.has_others()
    }

    /// Unlocks once all that was added so far is committed, so that the next holder finds it.
    pub(crate) fn unlock_when_saved(&self, lock: impl Send + 'static) {
        self.db.committer.once_saved(move || drop(lock));
    }
}

/// Files.
impl Store {
    pub(super) fn files(&self) -> &Files {
        &self.trees.files
    }

    pub(crate) fn new_file(&self) -> Result<NewFile<'_>> {
        self.trees.files.new_file()
    }

    pub(crate) fn add_bytes(&self, bytes: &[u8], executable: bool) -> Result<File> {
        self.trees.files.add_bytes(bytes, executable)
    }

    /// Hashes what it writes, so the result is right even if the source changes meanwhile.
    pub(crate) fn add_reader(&self, reader: impl Read, executable: bool) -> Result<File> {
        self.trees.files.add_reader(reader, executable)
    }

    /// Adds a file that `missing_files` has named. Returns false if these are not its bytes.
    pub(crate) fn add_missing(&self, file: &File, bytes: &[u8]) -> Result<bool> {
        self.trees.files.add_missing(file, bytes)
    }

    /// Those of `files` that are not here. The rest are pinned, and ready for use.
    pub(crate) fn missing_files(&self, files: &[File]) -> Result<Vec<File>> {
        self.trees.files.missing(files)
    }

    pub(crate) fn has_file(&self, file: &File) -> Result<bool> {
        self.trees.files.has(file)
    }

    /// Where a stored file lies. It must never be written to.
    pub(crate) fn file_path(&self, file: &File) -> Result<PathBuf> {
        self.trees.files.path(file)
    }

    pub(crate) fn open_file(&self, file: &File) -> Result<fs::File> {
        let path = self.file_path(file)?;
        fs::File::open(&path).at("open", &path)
    }

    pub(crate) fn read_file(&self, file: &File) -> Result<Vec<u8>> {
        let path = self.file_path(file)?;
        fs::read(&path).at("read", &path)
    }
}

/// Trees. The store may hold a tree's listings without its files.
impl Store {
    pub(crate) fn add_tree(&self, tree: &Tree) -> Result<Digest> {
        self.add_dirs(tree.dirs().map(|(digest, dir)| (digest, dir.clone())).collect())?;
        Ok(tree.digest())
    }

    /// Adds one listing, whose folders are stored already.
    pub(crate) fn add_dir(&self, dir: Dir) -> Result<Digest> {
        let digest = dir.digest();
        if self.dir(digest)?.is_none() {
            self.add_dirs(vec![(digest, Arc::new(dir))])?;
        }
        Ok(digest)
    }

    pub(crate) fn add_dirs(&self, dirs: Vec<(Digest, Arc<Dir>)>) -> Result<()> {
        self.trees.listings.add(dirs)
    }

    pub(crate) fn dir(&self, digest: Digest) -> Result<Option<Arc<Dir>>> {
        self.trees.listings.get(digest)
    }

    /// Fails with an error that `is_missing` if any listing is absent.
    pub(crate) fn tree(&self, digest: Digest) -> Result<Tree> {
        self.trees.load(digest)
    }

    pub(crate) fn node_at(&self, root: Digest, path: &TreePath) -> Result<Node> {
        tree::descend(root, path, |digest| self.dir(digest))
    }

    /// The distinct files of a node, in path order.
    pub(crate) fn files_of(&self, node: &Node) -> Result<Vec<File>> {
        self.trees.files_of(node)
    }

    /// Whether every listing and every file of `node` is here. If so, they stay.
    pub(crate) fn holds(&self, node: &Node) -> Result<bool> {
        self.trees
            .holds(node)
            .or_else(|error| if error.is_missing() { Ok(false) } else { Err(error) })
    }
}

/// Real folders.
impl Store {
    /// Stores what is in `folder`, by moving files out of it. It must be on the store's file system,
    /// and no process may be left that can write to it.
    pub(crate) fn ingest(&self, folder: &Path) -> Result<Digest> {
        ingest::folder(&self.trees, folder)
    }

    /// A path that holds each of `inputs`, for a read-only bind. No two files in them are one inode,
    /// and none is one with a file of a root that is made of `root`.
    pub(crate) fn checkout_inputs(&self, root: &[Node], inputs: &[&Node]) -> Result<Vec<PathBuf>> {
        self.checkouts.of_inputs(root, inputs)
    }

    /// The root named `id`. `make` runs only if there is none, so `id` must determine its result.
    pub(crate) fn checkout_root(
        &self,
        id: Digest,
        make: impl FnOnce() -> Result<Tree>,
    ) -> Result<PathBuf> {
        self.checkouts.of_root(id, make)
    }

    /// Fills the empty `folder` as a checkout of `tree` beside a root that is made of `root`.
    pub(crate) fn link_for_step(&self, root: &[Node], tree: &Tree, folder: &Path) -> Result<()> {
        self.layout(Purpose::Checkout)
            .linking(self.checkouts.planner.files(root)?)
            .fill(tree, folder)
    }

    /// Fills the empty `folder` with a copy of `tree` that a step can change.
    pub(crate) fn copy_for_step(&self, tree: &Tree, folder: &Path) -> Result<()> {
        self.layout(Purpose::Step).fill(tree, folder)
    }

    /// Makes `changes` in `folder`, as copies with the present time. The rest is left alone.
    pub(crate) fn update_for_step(&self, changes: &[Change], folder: &Path) -> Result<()> {
        self.layout(Purpose::Update).apply(changes, folder)
    }

    /// Makes `path`, which must not exist, a copy of `node`. Disks that can will share the blocks.
    pub(crate) fn copy_out(&self, node: &Node, path: &Path) -> Result<()> {
        self.layout(Purpose::User).create(node, path)
    }

    fn layout(&self, purpose: Purpose) -> Layout<'_> {
        Layout::new(&self.trees, purpose)
    }

    pub(crate) fn scratch(&self) -> Result<Scratch> {
        Scratch::new(&self.db.session)
    }

    /// An empty folder that a step can write to, and that looks the same whoever runs frit.
    pub(crate) fn step_folder(&self) -> Result<Scratch> {
        let folder = self.scratch()?;
        let path = folder.path();
        FolderHandle::current().set_folder_mode(path).at("set the mode of", path)?;
        self.hand_to_steps(path)?;
        Ok(folder)
    }

    /// Gives a folder or file to the user that steps run as.
    pub(crate) fn hand_to_steps(&self, path: &Path) -> Result<()> {
        FolderHandle::current().give_to_steps(path).at("change the owner of", path)
    }

    /// Waits for the folder that `kind` and `id` name, and makes it if it is new.
    pub(crate) fn state_dir(&self, kind: &str, id: Digest) -> Result<StateDir> {
        StateDir::open(&self.db, kind, id, fs::File::lock)
    }

    /// Like `state_dir`, for a folder that several holders can use at once.
    pub(crate) fn shared_state_dir(&self, kind: &str, id: Digest) -> Result<StateDir> {
        StateDir::open(&self.db, kind, id, fs::File::lock_shared)
    }
}
