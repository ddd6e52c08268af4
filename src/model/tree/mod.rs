//! Trees of files as Merkle folders: what every step takes and yields. No I/O.

mod builder;
mod changes;
mod dir;
#[cfg(test)]
mod fuzz;
mod name;
#[cfg(test)]
mod tests;
mod windows;

use std::sync::Arc;

pub(crate) use builder::{Builder, Entry};
pub(crate) use changes::{Change, changes};
pub(crate) use dir::{Dir, File, Node};
use foldhash::{HashMap, HashSet};
pub(crate) use name::{Error, LinkTarget, MAX_DEPTH, MAX_ENTRIES, Name, TreePath};

use crate::model::digest::Digest;

/// A walk shares out its work only above this level. Each level that does so puts the thread
/// pool's frames on the stack, and `MAX_DEPTH` of those would not fit.
pub(crate) const PARALLEL_DEPTH: usize = 16;

/// The time of every stored file: 1980-01-01, the earliest that zip can hold.
pub(crate) const FILE_TIME: i64 = 315_532_800;

type Dirs = HashMap<Digest, Arc<Dir>>;

/// A folder and all the folders beneath it, within the limits. It names files but holds no bytes.
#[derive(Clone, Debug)]
pub(crate) struct Tree {
    root: Digest,
    dirs: Dirs,
}

impl Tree {
    /// Collects the folders under `root`. `find` must give the folder that has the digest.
    pub(crate) fn load<E: From<Error>>(
        root: Digest,
        mut find: impl FnMut(Digest) -> Result<Option<Arc<Dir>>, E>,
    ) -> Result<Self, E> {
        let mut dirs = Dirs::default();
        measure(root, 0, &mut find, &mut dirs, &mut HashMap::default())?;
        Ok(Self { root, dirs })
    }

    /// Fails with a path that Windows cannot hold, if there is one.
    pub(crate) fn check_for_windows(&self) -> Result<(), Error> {
        windows::check(self.digest(), |digest| self.dir(digest))
    }

    pub(crate) fn digest(&self) -> Digest {
        self.root
    }

    /// A folder that a node of this tree names.
    pub(crate) fn dir(&self, digest: Digest) -> &Dir {
        &self.dirs[&digest]
    }

    /// Each distinct folder, in no order.
    pub(crate) fn dirs(&self) -> impl Iterator<Item = (Digest, &Arc<Dir>)> {
        self.dirs.iter().map(|(digest, dir)| (*digest, dir))
    }

    pub(crate) fn get(&self, path: &TreePath) -> Result<Node, Error> {
        descend(self.root, path, |digest| Ok(self.dirs.get(&digest).cloned()))
    }

    /// The tree of a folder inside this one.
    pub(crate) fn subtree(&self, digest: Digest) -> Result<Self, Error> {
        Self::load(digest, |digest| Ok(self.dirs.get(&digest).cloned()))
    }

    /// Calls `see` for each entry in path order, a folder before its contents.
    pub(crate) fn visit<E>(
        &self,
        mut see: impl FnMut(&[Name], &Node) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut path = Vec::new();
        let mut open = vec![self.dir(self.root).0.iter()];
        while let Some(entries) = open.last_mut() {
            let Some((name, node)) = entries.next() else {
                open.pop();
                path.pop();
                continue;
            };
            path.push(name.clone());
            see(&path, node)?;
            match node {
                Node::Dir(digest) => open.push(self.dir(*digest).0.iter()),
                _ => drop(path.pop()),
            }
        }
        Ok(())
    }

    /// Each distinct file, in the order of its first path.
    pub(crate) fn files(&self) -> Vec<File> {
        let (mut seen, mut files) = (HashSet::default(), Vec::new());
        let Ok(()) = self.visit(|_, node| {
            if let Node::File(file) = node
                && seen.insert(*file)
            {
                files.push(*file);
            }
            Ok::<_, std::convert::Infallible>(())
        });
        files
    }
}

/// The node at `path` under the folder `root`, asking only for the folders on the way.
pub(crate) fn descend<E: From<Error>>(
    root: Digest,
    path: &TreePath,
    mut find: impl FnMut(Digest) -> Result<Option<Arc<Dir>>, E>,
) -> Result<Node, E> {
    let names = path.names();
    let mut node = Node::Dir(root);
    for (index, name) in names.iter().enumerate() {
        let digest = match node {
            Node::Dir(digest) => digest,
            Node::Link(_) => return Err(Error::Link(names[..index].into()).into()),
            Node::File(_) => return Err(Error::NotFolder(names[..index].into()).into()),
        };
        let dir = find(digest)?.ok_or(Error::MissingDir(digest))?;
        node = dir.get(name).ok_or_else(|| Error::NotFound(names[..=index].into()))?.clone();
    }
    Ok(node)
}

/// Counts the entries and levels under a folder. A folder that occurs several times counts each time,
/// but is read once, so a few listings that describe a vast tree are refused at no cost.
fn measure<E: From<Error>>(
    digest: Digest,
    depth: usize,
    find: &mut impl FnMut(Digest) -> Result<Option<Arc<Dir>>, E>,
    dirs: &mut Dirs,
    sizes: &mut HashMap<Digest, (usize, usize)>,
) -> Result<(usize, usize), E> {
    if let Some(size) = sizes.get(&digest) {
        return Ok(*size);
    }
    if depth > MAX_DEPTH {
        return Err(Error::TooDeep.into());
    }
    let dir = find(digest)?.ok_or(Error::MissingDir(digest))?;
    let (mut entries, mut levels) = (dir.0.len(), usize::from(!dir.0.is_empty()));
    for subdir in dir.subdirs() {
        let (inner_entries, inner_levels) = measure(subdir, depth + 1, find, dirs, sizes)?;
        entries += inner_entries;
        levels = levels.max(inner_levels + 1);
        if entries > MAX_ENTRIES {
            break;
        }
    }
    if entries > MAX_ENTRIES {
        return Err(Error::TooManyEntries.into());
    }
    if levels > MAX_DEPTH {
        return Err(Error::TooDeep.into());
    }
    dirs.insert(digest, dir);
    sizes.insert(digest, (entries, levels));
    Ok((entries, levels))
}
