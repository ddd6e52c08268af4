//! Lays trees out as real folders: hard links for steps to read, and copies for anyone to change.

use std::fs;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rayon::prelude::*;
use rustix::fs::{AtFlags, CWD, Gid, Mode, OFlags, Uid};
use rustix::io::Errno;

use super::folders::{FIXED_TIMES, open_folder};
use super::{At, Error, Store, files, remove_tree};
use crate::model::digest::Digest;
use crate::model::tree::{Builder, Change, File, Name, Node, Tree};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Use {
    /// Bound read-only into sandboxes.
    Shared,
    /// A step's own writable copy.
    Step,
    /// Like `Step`, with the present time, so that `make` sees the change.
    Update,
    /// For the user, with the user's umask and the present time.
    User,
}

impl Store {
    /// Fills the empty `folder` with a copy of `tree` that a step can change.
    pub(crate) fn copy_for_step(&self, tree: &Tree, folder: &Path) -> Result<(), Error> {
        self.lay_out(tree, folder, Use::Step)
    }

    /// Brings `folder` from `old` to `new`, or fills it if there is no `old`. What differs gets the
    /// present time; the rest is left alone, and so is whatever a step has added.
    pub(crate) fn update_for_step(
        &self,
        old: Option<&Tree>,
        new: &Tree,
        folder: &Path,
        writable: bool,
    ) -> Result<(), Error> {
        let Some(old) = old else {
            return self.lay_out(new, folder, if writable { Use::Step } else { Use::Shared });
        };
        self.apply(&old.changes_to(new), folder, Use::Update)
    }

    pub(super) fn apply(&self, changes: &[Change], top: &Path, purpose: Use) -> Result<(), Error> {
        self.require(&self.files_brought_by(changes)?)?;
        let nothing = Builder::default().finish();
        for change in changes {
            let tree = match change.new {
                Some(Node::Dir(digest)) => &self.tree(digest)?,
                _ => &nothing,
            };
            let layout = Layout { store: self, tree, purpose };
            layout.apply(top, change).at("update", top.join(change.path.to_path_buf()))?;
        }
        Ok(())
    }

    /// Makes `path`, which must not exist, a copy of `node`. Disks that can will share the blocks.
    pub(crate) fn copy_out(&self, node: &Node, path: &Path) -> Result<(), Error> {
        match node {
            Node::Dir(digest) => {
                let tree = self.tree(*digest)?;
                fs::create_dir(path).at("create", path)?;
                self.lay_out(&tree, path, Use::User)
            }
            Node::File(file) => {
                copy(&self.file_path(file)?, CWD, path, file, Use::User).at("write", path)
            }
            Node::Link(target) => std::os::unix::fs::symlink(target, path).at("create", path),
        }
    }

    pub(super) fn lay_out(&self, tree: &Tree, path: &Path, purpose: Use) -> Result<(), Error> {
        self.require(&tree.files())?;
        let layout = Layout { store: self, tree, purpose };
        layout.fill(CWD, path, tree.digest()).at("write in", path)
    }
}

struct Layout<'a> {
    store: &'a Store,
    tree: &'a Tree,
    purpose: Use,
}

impl Layout<'_> {
    fn fill(&self, parent: BorrowedFd, name: &Path, digest: Digest) -> io::Result<()> {
        let folder = open_folder(parent, name)?;
        let dir = self.tree.dir(digest);
        let place = |(name, node): (&Name, &Node)| self.place(folder.as_fd(), name.as_ref(), node);
        // The kernel lets one thread at a time add to a folder, so only subfolders are shared out.
        if dir.subdirs().nth(1).is_some() {
            dir.0.par_iter().try_for_each(place)?;
        } else {
            dir.0.iter().try_for_each(place)?;
        }
        if self.purpose != Use::User {
            rustix::fs::fchmod(&folder, Mode::from_raw_mode(0o755))?;
        }
        self.settle(parent, name)
    }

    /// A step may have put links where folders were, so the way is walked by descriptor.
    fn apply(&self, top: &Path, change: &Change) -> io::Result<()> {
        let Some((name, parents)) = change.path.names().split_last() else { return Ok(()) };
        let remove = |folder: BorrowedFd, name: &Name| {
            remove_tree(&Path::new(&format!("/proc/self/fd/{}", folder.as_raw_fd())).join(name))
        };
        let mut folder = open_folder(CWD, top)?;
        for parent in parents {
            folder = open_folder(folder.as_fd(), parent.as_ref()).or_else(|_| {
                remove(folder.as_fd(), parent)?;
                rustix::fs::mkdirat(&folder, parent.as_bytes(), Mode::from_raw_mode(0o755))?;
                self.settle(folder.as_fd(), parent.as_ref())?;
                open_folder(folder.as_fd(), parent.as_ref())
            })?;
        }
        remove(folder.as_fd(), name)?;
        change.new.iter().try_for_each(|node| self.place(folder.as_fd(), name.as_ref(), node))?;
        if self.purpose == Use::Shared {
            rustix::fs::futimens(&folder, &FIXED_TIMES)?;
        }
        Ok(())
    }

    fn place(&self, folder: BorrowedFd, name: &Path, node: &Node) -> io::Result<()> {
        match node {
            Node::Dir(digest) => {
                rustix::fs::mkdirat(folder, name, Mode::from_raw_mode(0o777))?;
                return self.fill(folder, name, *digest);
            }
            Node::Link(target) => rustix::fs::symlinkat(target.as_bytes(), folder, name)?,
            Node::File(file) => {
                let source = files::path(&self.store.root, file);
                if self.purpose == Use::Shared {
                    match rustix::fs::linkat(CWD, &source, folder, name, AtFlags::empty()) {
                        // A file can have only so many names: the empty one gets there first.
                        Err(Errno::MLINK | Errno::PERM) => {}
                        linked => return Ok(linked?),
                    }
                }
                copy(&source, folder, name, file, self.purpose)?;
            }
        }
        self.settle(folder, name)
    }

    /// Gives an entry the owner and the time that a step must see.
    fn settle(&self, folder: BorrowedFd, name: &Path) -> io::Result<()> {
        if self.purpose == Use::User {
            return Ok(());
        }
        if let Some((user, group)) = self.store.owner {
            let (user, group) = (Some(Uid::from_raw(user)), Some(Gid::from_raw(group)));
            rustix::fs::chownat(folder, name, user, group, AtFlags::SYMLINK_NOFOLLOW)?;
        }
        if self.purpose == Use::Update {
            return Ok(());
        }
        Ok(rustix::fs::utimensat(folder, name, &FIXED_TIMES, AtFlags::SYMLINK_NOFOLLOW)?)
    }
}

fn copy(
    source: &Path,
    folder: BorrowedFd,
    name: &Path,
    file: &File,
    purpose: Use,
) -> io::Result<()> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mode = files::mode(file);
    let mut target =
        fs::File::from(rustix::fs::openat(folder, name, flags, Mode::from_raw_mode(mode))?);
    io::copy(&mut fs::File::open(source)?, &mut target)?;
    if purpose == Use::Update {
        // The kernel's own clock is coarser, and could tie with a file that was just built.
        target.set_modified(std::time::SystemTime::now())?;
    }
    match purpose {
        Use::User => Ok(()),
        Use::Shared | Use::Step | Use::Update => {
            target.set_permissions(fs::Permissions::from_mode(mode))
        }
    }
}
