//! A step's own copy of its root or its inputs. Nothing keeps the step from writing there, so the
//! copy is compared with its tree afterwards.

use std::path::Path;

use crate::model::digest::Digest;
use crate::model::tree::{Name, Node, Tree, TreePath};
use crate::store::{At, Error, LiveFolder, Scratch, Store};
use crate::sys::{self, FolderHandle, Kind, Stamp};

pub(super) struct Copy {
    folder: Scratch,
    tree: Tree,
    /// What has not changed since this is as it was copied.
    mark: Stamp,
}

impl Copy {
    pub(super) fn new(store: &Store, tree: Tree) -> Result<Self, Error> {
        let folder = store.scratch()?;
        store.copy_for_step(&tree, folder.path())?;
        let mark = LiveFolder { store, path: folder.path() }.mark()?;
        Ok(Self { folder, tree, mark })
    }

    pub(super) fn path(&self) -> &Path {
        self.folder.path()
    }

    /// A path that was changed, added or removed, if there is one.
    pub(super) fn changed(&self) -> Result<Option<TreePath>, Error> {
        let Ok(top) = FolderHandle::current().open_folder(self.path()) else {
            return Ok(Some(TreePath::default()));
        };
        self.changed_in(&top, self.tree.digest(), &TreePath::default(), false)
    }

    /// With `is_suspect`, a folder above may have been put in the place of another.
    fn changed_in(
        &self,
        folder: &FolderHandle,
        digest: Digest,
        at: &TreePath,
        is_suspect: bool,
    ) -> Result<Option<TreePath>, Error> {
        let (dir, place) = (self.tree.dir(digest), self.path().join(at.to_path_buf()));
        for (name, _) in folder.entries().at("list", &place)? {
            let name = Name::new(sys::bytes_of(&name))?;
            if dir.get(&name).is_none() {
                return Ok(Some(at.join(&name)));
            }
        }
        for (name, node) in &dir.0 {
            let (entry, path) = (name.as_ref(), at.join(name));
            let Ok(found) = folder.metadata(entry) else { return Ok(Some(path)) };
            // A virus scanner also touches files, so only their bytes decide.
            let is_suspect = is_suspect || found.stamp.changed_after(self.mark);
            let changed = match (node, found.kind) {
                (Node::Dir(inner), Kind::Folder) => {
                    let handle = folder.open_folder(entry).at("open", &place)?;
                    self.changed_in(&handle, *inner, &path, is_suspect)?
                }
                (Node::File(file), Kind::File) if found.size == file.size => {
                    let read = || Digest::of_reader(folder.open_file(entry)?);
                    (is_suspect && read().at("read", &place)?.0 != file.digest).then_some(path)
                }
                _ => Some(path),
            };
            if changed.is_some() {
                return Ok(changed);
            }
        }
        Ok(None)
    }
}
