//! Adds files to a folder that steps may be using at this moment, and stores files from it.
//!
//! A step may have put a link anywhere in it, so none is followed.

use std::fs;
use std::io::{self, ErrorKind::NotFound, Seek};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::{At, Result, Store};
use crate::model::digest::Digest;
use crate::model::tree::{self, Builder, File, MAX_DEPTH, MAX_ENTRIES, Name, Node, Tree, TreePath};
use crate::sys::{self, FolderHandle, Kind, Metadata, Stamp};

pub(crate) struct LiveFolder<'a> {
    pub(crate) store: &'a Store,
    pub(crate) path: &'a Path,
}

impl LiveFolder<'_> {
    /// Gives the folder the files of `tree`, which the store must hold, and leaves its other files
    /// alone. Each appears whole or not at all.
    pub(crate) fn merge(&self, tree: &Tree) -> Result<()> {
        let mut wanted = Vec::new();
        tree.visit(|path, node| {
            if let Node::File(file) = node {
                wanted.push((TreePath::from_iter(path.iter().cloned()), *file));
            }
            Ok::<_, tree::Error>(())
        })?;
        let lacks = |(path, file): &&(TreePath, File)| !self.has(path, file).unwrap_or(false);
        let mut lacking = Builder::default();
        for (path, file) in wanted.par_iter().filter(lacks).collect::<Vec<_>>() {
            lacking.add_file(path.names(), *file)?;
        }
        let copies = self.store.scratch()?;
        self.store.copy_for_step(&lacking.finish(), copies.path())?;
        let open = |path| FolderHandle::current().open_folder(path).at("open", path);
        move_into(&open(copies.path())?, &open(self.path)?).at("write in", self.path)
    }

    fn has(&self, path: &TreePath, file: &File) -> io::Result<bool> {
        let handle = self.open(path)?;
        let Metadata { size, is_executable, .. } = Metadata::of_file(&handle)?;
        Ok((size, is_executable) == (file.size, file.executable)
            && Digest::of_reader(handle)?.0 == file.digest)
    }

    fn open(&self, path: &TreePath) -> io::Result<fs::File> {
        let (name, parents) = path.names().split_last().ok_or(NotFound)?;
        let mut folder = FolderHandle::current().open_folder(self.path)?;
        for parent in parents {
            folder = folder.open_folder(parent.as_ref())?;
        }
        folder.open_file(name.as_ref())
    }

    /// Whatever is written or touched from now on has changed after this stamp.
    pub(crate) fn mark(&self) -> Result<Stamp> {
        let scratch = self.store.scratch()?;
        let stamp = Metadata::of_target(scratch.path()).at("read", scratch.path())?.stamp;
        stamp.after_tick();
        Ok(stamp)
    }

    /// The plain files, at any depth.
    pub(crate) fn list(&self) -> Result<Vec<(TreePath, Metadata)>> {
        let top = FolderHandle::current().open_folder(self.path).at("open", self.path)?;
        let mut files = Vec::new();
        self.list_into(&top, &TreePath::default(), &mut files)?;
        Ok(files)
    }

    fn list_into(
        &self,
        folder: &FolderHandle,
        at: &TreePath,
        files: &mut Vec<(TreePath, Metadata)>,
    ) -> Result<()> {
        if at.names().len() >= MAX_DEPTH {
            return Err(tree::Error::TooDeep.into());
        }
        for (name, _) in folder.entries().at("list", self.place_of(at))? {
            let path = at.join(&Name::new(sys::bytes_of(&name))?);
            match folder.metadata(&name) {
                Ok(_) if files.len() >= MAX_ENTRIES => Err(tree::Error::TooManyEntries)?,
                Ok(metadata) if metadata.kind == Kind::File => files.push((path, metadata)),
                Ok(metadata) if metadata.kind == Kind::Folder => match folder.open_folder(&name) {
                    Err(error) if error.kind() == NotFound => {}
                    inner => {
                        self.list_into(&inner.at("open", self.place_of(&path))?, &path, files)?
                    }
                },
                Err(error) if error.kind() != NotFound => {
                    Err(error).at("read", self.place_of(&path))?
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Copies the files at `paths` into the store, as a tree. One that a step removes or changes
    /// meanwhile is left out.
    pub(crate) fn store(&self, paths: &[&TreePath]) -> Result<Digest> {
        let files = paths.par_iter().map(|path| self.store_file(path));
        let mut tree = Builder::default();
        for (path, file) in paths.iter().zip(files.collect::<Result<Vec<_>>>()?) {
            file.map_or(Ok(()), |file| tree.add_file(path.names(), file))?;
        }
        self.store.add_tree(&tree.finish())
    }

    fn store_file(&self, path: &TreePath) -> Result<Option<File>> {
        let place = &self.place_of(path);
        let mut handle = match self.open(path) {
            Err(error) if error.kind() == NotFound => return Ok(None),
            opened => opened.at("open", place)?,
        };
        let before = Metadata::of_file(&handle).at("read", place)?;
        if before.kind != Kind::File {
            return Ok(None);
        }
        let (digest, size) = Digest::of_reader(&handle).at("read", place)?;
        let file = File { digest, size, executable: before.is_executable };
        let is_stored = self.store.has_file(&file)? || {
            handle.rewind().at("read", place)?;
            self.store.add_reader(&handle, file.executable)? == file
        };
        let is_unchanged = Metadata::of_file(&handle).at("read", place)?.stamp == before.stamp;
        Ok((is_stored && is_unchanged).then_some(file))
    }

    fn place_of(&self, path: &TreePath) -> PathBuf {
        self.path.join(path.to_path_buf())
    }
}

/// Moves all that is in `from`, in place of what has the same path in `to`.
fn move_into(from: &FolderHandle, to: &FolderHandle) -> io::Result<()> {
    for (name, is_folder) in from.entries()? {
        match to.open_folder(&name) {
            Ok(inner) if is_folder => move_into(&from.open_folder(&name)?, &inner)?,
            present => {
                if is_folder || present.is_ok() {
                    to.remove(&name)?;
                }
                from.move_to(&name, to)?;
            }
        }
    }
    Ok(())
}
