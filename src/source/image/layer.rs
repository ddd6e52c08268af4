//! Reads an image's layers, and applies them in order.

use std::io::{BufReader, ErrorKind, Read};

use tar::EntryType;

use crate::model::tree::{Builder, Entry, Name, TreePath};
use crate::source::compression::decompressed;
use crate::source::entries::{Budget, Header, damaged, for_each_tar_entry, inside, link, refused};
use crate::source::error::shown;
use crate::source::select::{Leaf, joined};
use crate::source::{Context, Result};

const WHITEOUT: &[u8] = b".wh.";
/// After [`WHITEOUT`], the name that empties its folder.
const OPAQUE: &[u8] = b".wh..opq";

#[derive(Default)]
pub(super) struct Layer {
    /// Folders, each with the name to remove from it. `None` stands for all.
    whiteouts: Vec<(TreePath, Option<Name>)>,
    entries: Vec<(TreePath, Change)>,
}

enum Change {
    Add(Leaf),
    /// Its target may be in a lower layer.
    HardLink(TreePath),
    /// A device or a FIFO, which no tree can hold. It still hides what lay there.
    Special,
}

impl Layer {
    /// Stores the files of a tar file, compressed or not. One layer is often most of an image, so
    /// another thread decompresses it.
    pub(super) fn read(context: &Context, file: impl Read + Send) -> Result<Self> {
        let (tar, mut into) = std::io::pipe()?;
        std::thread::scope(|scope| {
            let copy = move || {
                std::io::copy(
                    &mut BufReader::with_capacity(64 << 10, decompressed(file)?),
                    &mut into,
                )
            };
            let copying = std::thread::Builder::new().spawn_scoped(scope, copy)?;
            let layer = Self::read_tar(context, tar);
            match copying.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)) {
                Err(cause) if cause.kind() != ErrorKind::BrokenPipe => Err(damaged(cause)),
                _ => layer,
            }
        })
    }

    fn read_tar(context: &Context, file: impl Read) -> Result<Self> {
        let (mut layer, mut budget) = (Self::default(), Budget::new(context));
        for_each_tar_entry(file, |entry| {
            let Some(header) = Header::read(entry, &mut budget)? else { return Ok(()) };
            let name = header.name.clone();
            let path = in_root(&name).map_err(|reason| refused(&name, reason))?;
            let Some((last, folder)) = path.names().split_last() else { return Ok(()) };
            if let Some(hidden) = last.as_bytes().strip_prefix(WHITEOUT) {
                let hidden = (hidden != OPAQUE).then(|| Name::new(hidden)).transpose();
                let hidden = hidden.map_err(|reason| refused(&name, reason))?;
                layer.whiteouts.push((folder.into(), hidden));
                return Ok(());
            }
            let target = entry.link_name_bytes().unwrap_or_default().into_owned();
            let change = match entry.header().entry_type() {
                _ if header.is_folder => Change::Add(Leaf::Folder),
                _ if header.is_file => Change::Add(header.store_file(entry, &budget)?),
                EntryType::Symlink => Change::Add(link(&name, &target)?),
                EntryType::Link => {
                    Change::HardLink(in_root(&target).map_err(|reason| refused(&name, reason))?)
                }
                _ => Change::Special,
            };
            layer.entries.push((path, change));
            Ok(())
        })?;
        Ok(layer)
    }

    /// A whiteout hides only what lower layers have, wherever it stands in its own.
    pub(super) fn apply(self, root: &mut Builder) -> Result {
        let is_folder = |change: &Change| matches!(change, Change::Add(Leaf::Folder));
        // A folder that takes the place of a link must do so first, or its whiteouts would follow that.
        for (path, _) in self.entries.iter().filter(|(_, change)| is_folder(change)) {
            if let Some(Entry::Link(_)) = root.get(path.names()) {
                root.remove(path.names());
            }
        }
        for (folder, name) in self.whiteouts {
            let Some(folder) = root.resolve_folder(folder.names()) else { continue };
            match name {
                Some(name) => root.remove(&[folder, vec![name]].concat()),
                None if folder.is_empty() => *root = Builder::default(),
                None => {
                    root.remove(&folder);
                    root.add_folder(&folder)?;
                }
            }
        }
        for (path, change) in self.entries {
            add(root, &path, change).map_err(|reason| refused(&joined(path.names()), reason))?;
        }
        Ok(())
    }
}

fn add(root: &mut Builder, path: &TreePath, change: Change) -> Result<(), String> {
    let path = through_links(root, path);
    let added = match change {
        Change::Add(Leaf::File(file)) => root.add_file(&path, file),
        Change::Add(Leaf::Link(target)) => root.add_link(&path, target),
        Change::Add(Leaf::Folder) => root.add_folder(&path),
        Change::HardLink(target) => match root.get(&through_links(root, &target)) {
            Some(Entry::File(file)) => root.add_file(&path, file),
            Some(Entry::Link(target)) => root.add_link(&path, target.clone()),
            _ => {
                let target = shown(&joined(target.names()));
                return Err(format!(
                    "it is a hard link to `{target}`, which is no file of the image"
                ));
            }
        },
        Change::Special => {
            root.remove(&path);
            Ok(())
        }
    };
    added.map_err(|error| error.to_string())
}

/// Follows the links among the path's folders, as if the tree were `/`. So none leads out of it.
fn through_links(root: &Builder, path: &TreePath) -> Vec<Name> {
    let names = path.names();
    let resolved = |end| Some([&root.resolve_folder(&names[..end])?[..], &names[end..]].concat());
    (0..names.len()).rev().find_map(resolved).unwrap_or_default()
}

/// Nix and Bazel write names that start with `/`.
fn in_root(name: &[u8]) -> Result<TreePath, String> {
    inside(&name[name.iter().take_while(|&&byte| byte == b'/').count()..])
}
