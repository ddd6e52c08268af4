//! Puts a tree together, entry by entry or layer by layer.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::{
    Dir, Dirs, Error, File, LinkTarget, MAX_DEPTH, MAX_ENTRIES, Name, Node, Tree, TreePath,
};
use crate::model::digest::Digest;

/// As many links as the kernel follows in one path.
const MAX_LINKS: usize = 40;

type Folder = BTreeMap<Name, Slot>;

#[derive(Clone)]
enum Slot {
    File(File),
    Link(LinkTarget),
    Folder(Folder),
}

/// What a builder holds at some path.
#[derive(Debug, PartialEq)]
pub(crate) enum Entry<'a> {
    File(File),
    Link(&'a LinkTarget),
    Folder,
}

/// A tree that can still change. Missing parents are made, and a later entry replaces an earlier.
#[derive(Clone, Default)]
pub(crate) struct Builder {
    top: Folder,
    added: usize,
}

impl Builder {
    pub(crate) fn add_file(&mut self, path: &[Name], file: File) -> Result<(), Error> {
        self.put(path, Slot::File(file))
    }

    pub(crate) fn add_link(&mut self, path: &[Name], target: LinkTarget) -> Result<(), Error> {
        self.put(path, Slot::Link(target))
    }

    /// Keeps what the folder already holds.
    pub(crate) fn add_folder(&mut self, path: &[Name]) -> Result<(), Error> {
        match self.get(path) {
            Some(Entry::Folder) => Ok(()),
            _ => self.put(path, Slot::Folder(Folder::new())),
        }
    }

    /// Places all of `tree` at `path`, following no link.
    pub(crate) fn add_tree(&mut self, path: &[Name], tree: &Tree) -> Result<(), Error> {
        self.add_folder(path)?;
        tree.visit(|inner, node| {
            let path = [path, inner].concat();
            match node {
                Node::File(file) => self.add_file(&path, *file),
                Node::Link(target) => self.add_link(&path, target.clone()),
                Node::Dir(_) => self.add_folder(&path),
            }
        })
    }

    /// Lays `tree` over what is there, as one layer of a root. Where one side has a folder and the
    /// other a link to a folder, as with `/lib` and `usr/lib`, the link stays and the contents meet.
    pub(crate) fn overlay(&mut self, tree: &Tree) -> Result<(), Error> {
        self.overlay_dir(&[], tree, tree.digest())
    }

    fn overlay_dir(&mut self, at: &[Name], tree: &Tree, digest: Digest) -> Result<(), Error> {
        let mut displaced = Vec::new();
        for (name, node) in &tree.dir(digest).0 {
            let path = [at, std::slice::from_ref(name)].concat();
            match node {
                Node::File(file) => self.add_file(&path, *file)?,
                Node::Dir(digest) => {
                    let path = self.resolve_folder(&path).unwrap_or(path);
                    self.add_folder(&path)?;
                    self.overlay_dir(&path, tree, *digest)?;
                }
                Node::Link(target) => {
                    if let Some(Slot::Folder(contents)) = self.take(&path) {
                        displaced.push((path.clone(), contents));
                    }
                    self.add_link(&path, target.clone())?;
                }
            }
        }
        // The link's target may come later in this same folder, so this waits until now.
        for (link, contents) in displaced {
            if let Some(target) = self.resolve_folder(&link) {
                underlay(self.folder_mut(&target)?, contents);
            }
        }
        Ok(())
    }

    /// The folder that `path` leads to, with links followed as if the tree were `/`.
    pub(crate) fn resolve_folder(&self, path: &[Name]) -> Option<Vec<Name>> {
        let mut ahead: VecDeque<&[u8]> = path.iter().map(Name::as_bytes).collect();
        let mut reached: Vec<Name> = Vec::new();
        let mut links = 0;
        while let Some(part) = ahead.pop_front() {
            let Ok(name) = Name::new(part) else {
                if part == b".." {
                    reached.pop();
                }
                continue;
            };
            reached.push(name);
            match self.get(&reached)? {
                Entry::Folder => {}
                Entry::Link(target) if links < MAX_LINKS => {
                    links += 1;
                    reached.pop();
                    if target.as_bytes().starts_with(b"/") {
                        reached.clear();
                    }
                    for part in target.as_bytes().rsplit(|&byte| byte == b'/') {
                        ahead.push_front(part);
                    }
                }
                _ => return None,
            }
        }
        Some(reached)
    }

    /// Follows no link.
    pub(crate) fn get(&self, path: &[Name]) -> Option<Entry<'_>> {
        let Some((last, parents)) = path.split_last() else {
            return Some(Entry::Folder);
        };
        let mut folder = &self.top;
        for name in parents {
            let Slot::Folder(inner) = folder.get(name)? else { return None };
            folder = inner;
        }
        Some(match folder.get(last)? {
            Slot::File(file) => Entry::File(*file),
            Slot::Link(target) => Entry::Link(target),
            Slot::Folder(_) => Entry::Folder,
        })
    }

    pub(crate) fn remove(&mut self, path: &[Name]) {
        self.take(path);
    }

    pub(crate) fn finish(self) -> Tree {
        let mut dirs = Dirs::default();
        let root = seal(self.top, &mut dirs);
        Tree { root, dirs }
    }

    fn take(&mut self, path: &[Name]) -> Option<Slot> {
        self.get(path)?;
        let (last, parents) = path.split_last()?;
        self.folder_mut(parents).ok()?.remove(last)
    }

    fn put(&mut self, path: &[Name], slot: Slot) -> Result<(), Error> {
        if path.len() > MAX_DEPTH {
            return Err(Error::TooDeep);
        }
        let (last, parents) = path.split_last().ok_or_else(|| Error::Name(String::new()))?;
        self.folder_mut(parents)?.insert(last.clone(), slot);
        self.added += 1;
        if self.added > MAX_ENTRIES { Err(Error::TooManyEntries) } else { Ok(()) }
    }

    fn folder_mut(&mut self, path: &[Name]) -> Result<&mut Folder, Error> {
        let mut folder = &mut self.top;
        for (index, name) in path.iter().enumerate() {
            if !folder.contains_key(name) {
                self.added += 1;
                folder.insert(name.clone(), Slot::Folder(Folder::new()));
            }
            folder = match folder.get_mut(name) {
                Some(Slot::Folder(inner)) => inner,
                Some(Slot::Link(_)) => return Err(Error::Link(TreePath::from(&path[..=index]))),
                _ => return Err(Error::NotFolder(TreePath::from(&path[..=index]))),
            };
        }
        Ok(folder)
    }
}

/// Adds to `upper` whatever of `lower` it does not have.
fn underlay(upper: &mut Folder, lower: Folder) {
    for (name, slot) in lower {
        match (upper.get_mut(&name), slot) {
            (Some(Slot::Folder(upper)), Slot::Folder(lower)) => underlay(upper, lower),
            (Some(_), _) => {}
            (None, slot) => drop(upper.insert(name, slot)),
        }
    }
}

fn seal(folder: Folder, dirs: &mut Dirs) -> Digest {
    let entries = folder.into_iter().map(|(name, slot)| match slot {
        Slot::File(file) => (name, Node::File(file)),
        Slot::Link(target) => (name, Node::Link(target)),
        Slot::Folder(inner) => (name, Node::Dir(seal(inner, dirs))),
    });
    let dir = Dir(entries.collect());
    let digest = dir.digest();
    dirs.insert(digest, Arc::new(dir));
    digest
}
