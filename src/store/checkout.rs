//! Checkouts: trees as folders of hard links, which sandboxes bind read-only.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use rustix::fs::CWD;
use rustix::io::Errno;

use super::layout::Use;
use super::{At, Error, Store, gc, locked};
use crate::model::digest::Digest;
use crate::model::tree::{Node, Tree};

/// Checkouts are never synced, so they are believed only until the machine next starts.
pub(super) static BOOT: LazyLock<String> = LazyLock::new(|| {
    let id = fs::read_to_string("/proc/sys/kernel/random/boot_id");
    id.map_or_else(
        |_| format!("{}-{}", std::process::id(), crate::sys::now()),
        |id| id.trim().into(),
    )
});

impl Store {
    /// A path that holds `node`, for a read-only bind.
    pub(crate) fn checkout(&self, node: &Node) -> Result<PathBuf, Error> {
        match *node {
            Node::Dir(digest) => self.find_or_fill(digest, |folder| self.fill(digest, folder)),
            Node::File(file) => self.file_path(&file),
            Node::Link(_) => Err(crate::model::tree::Error::LinkTarget.into()),
        }
    }

    /// The checkout named `id`. `make` runs only if there is none, so `id` must determine its result.
    pub(crate) fn checkout_as(
        &self,
        id: Digest,
        make: impl FnOnce() -> Result<Tree, Error>,
    ) -> Result<PathBuf, Error> {
        self.find_or_fill(id, |folder| self.lay_out(&make()?, folder, Use::Shared))
    }

    fn find_or_fill(
        &self,
        id: Digest,
        fill: impl FnOnce(&Path) -> Result<(), Error>,
    ) -> Result<PathBuf, Error> {
        // Threads that want it at once wait for one of them, rather than each making its own.
        let turn = locked(&self.checkouts_in_use).entry(id).or_default().clone();
        let (mut is_there, path) = (locked(&turn), self.checkout_path(id));
        if !*is_there {
            self.session.pin([id])?;
            if !path.exists() {
                let scratch = self.scratch()?;
                fill(scratch.path())?;
                self.put_in_place(scratch.path(), &path)?;
            }
            *is_there = true;
        }
        Ok(path)
    }

    fn put_in_place(&self, filled: &Path, path: &Path) -> Result<(), Error> {
        fs::create_dir_all(self.checkouts()).at("create", self.checkouts())?;
        // A plain rename would replace a rival's checkout of an empty tree while it is being bound.
        let flags = rustix::fs::RenameFlags::NOREPLACE;
        let renamed = match rustix::fs::renameat_with(CWD, filled, CWD, path, flags) {
            Err(Errno::INVAL) => rustix::fs::rename(filled, path),
            other => other,
        };
        match renamed {
            Err(Errno::EXIST | Errno::NOTEMPTY) => Ok(()),
            other => other.at("create", path),
        }
    }

    /// Linking a compiler's whole source takes seconds, so an idle checkout of a tree much like it
    /// is taken over and changed.
    fn fill(&self, digest: Digest, folder: &Path) -> Result<(), Error> {
        if !self.is_large(digest)? {
            return self.lay_out(&self.tree(digest)?, folder, Use::Shared);
        }
        let is_idle = |other| {
            !locked(&self.checkouts_in_use).contains_key(&other)
                && self.checkout_path(other).exists()
        };
        match self.kin_of(digest, is_idle)? {
            Some(kin) if self.take_over(kin.digest, folder)? => {
                self.apply(&kin.changes, folder, Use::Shared)?;
            }
            _ => self.lay_out(&self.tree(digest)?, folder, Use::Shared)?,
        }
        self.mark(digest);
        Ok(())
    }

    /// Moves the checkout `id` to `folder`, unless anyone may be using it. Every user pins it before
    /// looking for it, and while `gc`'s lock is held no pin can be added.
    fn take_over(&self, id: Digest, folder: &Path) -> Result<bool, Error> {
        let lock = gc::lock_file(&self.root)?;
        // A pin holds the lock for a moment. For `gc` or `verify` it is not worth waiting.
        let try_lock = |_| {
            lock.try_lock().inspect_err(|_| std::thread::sleep(Duration::from_millis(1))).is_ok()
        };
        if !(0..50).any(try_lock) || self.session.is_pinned_by_others(id)? {
            return Ok(false);
        }
        let in_use = locked(&self.checkouts_in_use);
        Ok(!in_use.contains_key(&id) && fs::rename(self.checkout_path(id), folder).is_ok())
    }

    pub(super) fn checkouts(&self) -> PathBuf {
        self.root.join("checkouts").join(&*BOOT)
    }

    fn checkout_path(&self, id: Digest) -> PathBuf {
        self.checkouts().join(id.to_string())
    }
}
