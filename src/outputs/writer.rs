//! Writes one copy: it takes back what frit wrote there before, and lays the output over the rest
//! as `cp -r` does.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rayon::prelude::*;

use super::written::{Made, Written, os_name};
use crate::model::digest::Digest;
use crate::model::fault::{Fault, Result};
use crate::model::tree::{Dir, FILE_TIME, File, LinkTarget, Name, Node, PARALLEL_DEPTH};
use crate::store::{self, At, Store};
use crate::sync::locked;
use crate::sys::{self, FolderHandle, Kind, Metadata};

#[derive(Clone, Copy)]
pub(super) struct Writer<'a> {
    pub(super) store: &'a Store,
    /// The copy goes under `--out`, and not under `frit-out`.
    pub(super) chosen_by_user: bool,
    /// See [`Written::reference`].
    pub(super) reference: u64,
    /// What stays in a copy under `frit-out` though it is no part of the output.
    pub(super) strays: &'a Mutex<Vec<PathBuf>>,
}

impl Writer<'_> {
    /// Makes `path` a copy of `part`. `written` stays true also after an error.
    pub(super) fn copy(&self, part: &Node, path: &Path, written: &mut Written) -> Result {
        let here = FolderHandle::current();
        // An install prefix gathers several outputs. A folder with nothing but a copy is that copy.
        let earlier = written.entries.values().next().map(|entry| entry.reference);
        let is_one_copy = |reference| holds_only(here, path, written, reference).unwrap_or(false);
        let takes_all = !self.chosen_by_user
            || earlier.filter(|&it| it != self.reference).is_some_and(is_one_copy);
        let removal = Removal { writer: self, takes_all };
        removal.take_back(here, path, written, Some(part), 0).at("clear", path)?;
        self.lay_over(part, path, written)
    }

    /// Makes `path` a real folder, on the way to a copy.
    pub(super) fn make_folder(&self, path: &Path, written: &mut Written) -> Result {
        let here = FolderHandle::current();
        if matches!(written.made, Made::File(_) | Made::Link(_)) {
            let removal = Removal { writer: self, takes_all: true };
            removal.take_back(here, path, written, None, 0).at("clear", path)?;
        }
        match here.metadata(path) {
            Ok(found) if found.kind == Kind::Folder => {}
            Ok(found) => return Err(self.in_the_way(path, found)),
            Err(_) => {
                fs_err::create_dir(path)?;
                *written = Written { made: Made::Folder, ..Written::default() };
            }
        }
        Ok(())
    }

    fn lay_over(&self, node: &Node, path: &Path, written: &mut Written) -> Result {
        let here = FolderHandle::current();
        if let Ok(found) = here.metadata(path) {
            match (found.kind, node) {
                (Kind::Folder, Node::Dir(digest)) => return self.fill(*digest, path, written),
                (Kind::File, Node::File(_)) | (Kind::File | Kind::Link, Node::Link(_)) => {
                    fs_err::remove_file(path)?;
                }
                (Kind::Link, Node::File(file)) if self.may_write_through(path, found) => {
                    let mut target = fs_err::File::create(path)?;
                    return Ok(io::copy(&mut self.store.open_file(file)?, &mut target).map(drop)?);
                }
                _ => return Err(self.in_the_way(path, found)),
            }
        }
        self.store.copy_out(node, path)?;
        *written = self.describe(here, path, node).at("read", path)?;
        Ok(())
    }

    /// Lays a folder's entries over a folder that exists.
    fn fill(&self, digest: Digest, path: &Path, written: &mut Written) -> Result {
        let dir = self.dir(digest)?;
        for (name, node) in &dir.0 {
            self.lay_over(node, &path.join(name), written.at([os_name(name)]))?;
        }
        written.stamp = Some(FolderHandle::current().metadata(path)?.stamp.identity());
        if !self.chosen_by_user {
            for entry in fs_err::read_dir(path)? {
                let entry = entry?;
                if find(&dir, entry.file_name().as_ref()).is_none() {
                    locked(self.strays).push(entry.path());
                }
            }
        }
        Ok(())
    }

    /// A link that a step made could lead anywhere, so only the user's own is followed. As with
    /// `cp`, it must lead to something.
    fn may_write_through(&self, path: &Path, link: Metadata) -> bool {
        self.chosen_by_user
            && link.stamp.modified().as_secs() != FILE_TIME as u64
            && Metadata::of_target(path).is_ok_and(|target| target.kind != Kind::Folder)
    }

    /// The list's entry for a new copy of `node`.
    fn describe(&self, folder: &FolderHandle, name: &Path, node: &Node) -> io::Result<Written> {
        let mut written =
            Written { made: Made::of(node), reference: self.reference, ..Written::default() };
        match node {
            Node::Dir(digest) => {
                let (inner, dir) = (folder.open_folder(name)?, self.dir(*digest)?);
                for (name, node) in &dir.0 {
                    *written.at([os_name(name)]) = self.describe(&inner, name.as_ref(), node)?;
                }
            }
            // The date marks it as a step's link even if the list is lost.
            Node::Link(_) => folder.set_times(name, FILE_TIME)?,
            Node::File(_) => {}
        }
        written.stamp = Some(folder.metadata(name)?.stamp.identity());
        Ok(written)
    }

    fn dir(&self, digest: Digest) -> io::Result<std::sync::Arc<Dir>> {
        let dir = self.store.dir(digest).and_then(|dir| dir.ok_or(store::Error::Missing(digest)));
        dir.map_err(io::Error::other)
    }

    fn in_the_way(&self, path: &Path, found: Metadata) -> Fault {
        let kind = match found.kind {
            Kind::File => "file",
            Kind::Folder => "folder",
            Kind::Link => "link",
            Kind::Special(name) => name,
        };
        Fault::user(format!("the {kind} {} is in the way of the output", path.display()))
            .help("move it away, or give `--out` another path")
    }
}

struct Removal<'a> {
    writer: &'a Writer<'a>,
    /// Also what was written for other references goes.
    takes_all: bool,
}

impl Removal<'_> {
    /// Removes what `written` lists and is unchanged. `next` is what will be written at `name`.
    /// No link is followed.
    fn take_back(
        &self,
        folder: &FolderHandle,
        name: &Path,
        written: &mut Written,
        next: Option<&Node>,
        depth: usize,
    ) -> io::Result<()> {
        let may_go = self.takes_all || written.reference == self.writer.reference;
        if matches!(written.made, Made::File(_) | Made::Link(_)) {
            if may_go || next.is_some() {
                if is_expendable(folder, name, written, next).unwrap_or(false) {
                    folder.remove_file(name)?;
                }
                *written = Written::default();
            }
            return Ok(());
        }
        if written.is_empty() {
            return Ok(());
        }
        let Ok(inner) = folder.open_folder(name) else {
            *written = Written::default();
            return Ok(());
        };
        let dir = match next {
            Some(Node::Dir(digest)) => Some(self.writer.dir(*digest)?),
            _ => None,
        };
        let take_back = |(name, entry): (&std::ffi::OsString, &mut Written)| {
            let next = dir.as_ref().and_then(|dir| find(dir, name.as_ref()));
            self.take_back(&inner, name.as_ref(), entry, next, depth + 1)
        };
        if depth < PARALLEL_DEPTH && written.entries.len() > 1 {
            written.entries.par_iter_mut().try_for_each(take_back)?;
        } else {
            written.entries.iter_mut().try_for_each(take_back)?;
        }
        written.entries.retain(|_, entry| !entry.is_empty());
        // The folder that the user named may be a mount point, or someone's working folder.
        let stays = depth == 0 && self.writer.chosen_by_user && dir.is_some();
        if may_go && !stays && written.made == Made::Folder && folder.remove_folder(name).is_ok() {
            *written = Written::default();
        }
        Ok(())
    }
}

/// Whether a listed file or link is as frit wrote it, or is about to be replaced in any case. Its
/// bytes are read, since on some file systems an edit can leave the stamp as it was.
fn is_expendable(
    folder: &FolderHandle,
    name: &Path,
    written: &Written,
    next: Option<&Node>,
) -> io::Result<bool> {
    let found = folder.metadata(name)?;
    let node = match (found.kind, next) {
        (Kind::File, Some(Node::File(_) | Node::Link(_))) => return Ok(true),
        (Kind::File, _) if written.stamp.is_none_or(|stamp| stamp == found.stamp.identity()) => {
            let (digest, size) = Digest::of_reader(folder.open_file(name)?)?;
            Node::File(File { digest, size, executable: found.is_executable })
        }
        (Kind::Link, _) => {
            Node::Link(LinkTarget::new(folder.read_link(name)?).map_err(io::Error::other)?)
        }
        _ => return Ok(false),
    };
    Ok(Made::of(&node) == written.made)
}

/// Whether frit wrote all that is in the folder `name`, and for this one reference.
fn holds_only(
    folder: &FolderHandle,
    name: &Path,
    written: &Written,
    reference: u64,
) -> io::Result<bool> {
    let inner = folder.open_folder(name)?;
    for (name, is_folder) in inner.entries()? {
        let is_listed = match written.entries.get(name.as_os_str()) {
            Some(entry) if entry.made != Made::Nothing && entry.reference == reference => {
                !is_folder || holds_only(&inner, &name, entry, reference)?
            }
            _ => false,
        };
        if !is_listed {
            return Ok(false);
        }
    }
    Ok(true)
}

fn find<'a>(dir: &'a Dir, name: &Path) -> Option<&'a Node> {
    dir.get(&Name::new(sys::bytes_of(name)).ok()?)
}
