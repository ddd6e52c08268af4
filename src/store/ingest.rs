//! Takes a finished folder into the store, hashing on all cores and moving files rather than copying.

use std::io::{self, Seek};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use rayon::prelude::*;

use super::trees::Trees;
use super::{At, Error, Result};
use crate::model::digest::Digest;
use crate::model::tree::{
    self, Dir, File, LinkTarget, MAX_DEPTH, MAX_ENTRIES, Name, Node, PARALLEL_DEPTH, TreePath,
};
use crate::sync::locked;
use crate::sys::{self, FolderHandle, Kind, Metadata};

pub(super) fn folder(trees: &Trees, top: &Path) -> Result<Digest> {
    let walk = Walk { trees, top, dirs: Mutex::default(), entries: 0.into() };
    FolderHandle::current().unprotect(top).at("read", top)?;
    let digest = walk.folder(FolderHandle::current(), top, &TreePath::default())?;
    trees.listings.add(std::mem::take(&mut locked(&walk.dirs)))?;
    Ok(digest)
}

struct Walk<'a> {
    trees: &'a Trees,
    top: &'a Path,
    dirs: Mutex<Vec<(Digest, Arc<Dir>)>>,
    entries: AtomicUsize,
}

impl Walk<'_> {
    fn folder(&self, parent: &FolderHandle, name: &Path, at: &TreePath) -> Result<Digest> {
        let folder = self.reading(at, parent.open_folder(name))?;
        let (found, depth) = (self.reading(at, folder.entries())?, at.names().len());
        if self.entries.fetch_add(found.len(), Ordering::Relaxed) + found.len() > MAX_ENTRIES {
            return Err(tree::Error::TooManyEntries.into());
        }
        if depth >= MAX_DEPTH && !found.is_empty() {
            return Err(tree::Error::TooDeep.into());
        }
        let entry = |(path, _): &(PathBuf, bool)| {
            let name = Name::new(sys::bytes_of(path))?;
            let node = self.entry(&folder, path, &at.join(&name))?;
            Ok((name, node))
        };
        // Waking the pool costs more than hashing a small output.
        let entries: Result<_> = if found.len() > 1 && depth < PARALLEL_DEPTH {
            found.par_iter().map(entry).collect()
        } else {
            found.iter().map(entry).collect()
        };
        let dir = Dir(entries?);
        let digest = dir.digest();
        locked(&self.dirs).push((digest, Arc::new(dir)));
        Ok(digest)
    }

    fn entry(&self, folder: &FolderHandle, name: &Path, at: &TreePath) -> Result<Node> {
        let metadata = self.reading(at, folder.unprotect(name))?;
        match metadata.kind {
            Kind::Folder => self.folder(folder, name, at).map(Node::Dir),
            Kind::File => self.file(folder, name, &metadata, at).map(Node::File),
            Kind::Link => {
                Ok(Node::Link(LinkTarget::new(self.reading(at, folder.read_link(name))?)?))
            }
            Kind::Special(kind) => Err(Error::Special { path: at.clone(), kind }),
        }
    }

    fn file(
        &self,
        folder: &FolderHandle,
        name: &Path,
        metadata: &Metadata,
        at: &TreePath,
    ) -> Result<File> {
        let (files, executable) = (&self.trees.files, metadata.is_executable);
        if metadata.size == 0 {
            return files.add_bytes(b"", executable);
        }
        let mut handle = self.reading(at, folder.open_file(name))?;
        let (digest, size) = self.reading(at, Digest::of_reader(&handle))?;
        let file = File { digest, size, executable };
        if files.has_exactly(&file)? {
            return Ok(file);
        }
        // Other names and extended attributes are not part of a tree, so such a file is copied.
        if metadata.has_other_names || sys::has_extended_attributes(&handle) {
            self.reading(at, handle.rewind())?;
            return files.add_reader(handle, executable);
        }
        files.adopt(&handle, folder, name, &file)?;
        Ok(file)
    }

    fn reading<T>(&self, at: &TreePath, result: io::Result<T>) -> Result<T> {
        result.or_else(|cause| Err(cause).at("read", self.top.join(at.to_path_buf())))
    }
}
