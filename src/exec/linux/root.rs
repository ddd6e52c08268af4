//! Merges a step's layers into the one folder that becomes its `/`.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use frit_sandbox::{GID, Mount, UID};

use crate::model::digest::Digest;
use crate::model::id;
use crate::model::tree::{Builder, Entry, File, Name, Node, Tree, TreePath};
use crate::store::{Error, Store};

/// These are empty in every root, whatever the layers hold there.
pub(crate) const MOUNT_POINTS: [&str; 8] =
    ["build", "dev", "frit", "in", "out", "proc", "sys", "tmp"];

/// A place in the root where one step needs something mounted.
pub(super) struct MountPoint {
    path: PathBuf,
    is_folder: bool,
}

/// The mount points that `mounts` need beyond those that every root has.
pub(super) fn mount_points(mounts: &[Mount]) -> Vec<MountPoint> {
    let mut scaffolds = vec![std::path::Path::new("/dev")];
    let mut points = Vec::new();
    for mount in mounts {
        let (target, is_folder) = match mount {
            Mount::Tmpfs { target } => (target, None),
            Mount::File { target, .. } => (target, Some(None)),
            Mount::Bind { source, target, .. } | Mount::Device { source, target } => {
                (target, Some(Some(source)))
            }
        };
        let is_fixed =
            MOUNT_POINTS.iter().any(|name| target.strip_prefix("/") == Ok(name.as_ref()));
        if !is_fixed && !scaffolds.iter().any(|scaffold| target.starts_with(scaffold)) {
            let is_folder = is_folder.is_none_or(|source| source.is_some_and(|path| path.is_dir()));
            points.push(MountPoint { path: target.clone(), is_folder });
        }
        if is_folder.is_none() || is_fixed {
            scaffolds.push(target);
        }
    }
    points
}

/// Names the merged root, without making it.
pub(super) fn id(layers: &[Digest], points: &[MountPoint]) -> Digest {
    let point = |MountPoint { path, is_folder }: &MountPoint| {
        format!("MountPoint {{ path: {}, is_folder: {is_folder} }}", id::quoted(path))
    };
    let (layers, points) = (id::list(layers), id::list(points.iter().map(point)));
    Digest::of(format!("root 1 {layers} {points}").as_bytes())
}

/// All that the files of the merged root come from, apart from empty ones.
pub(super) fn parts(layers: &[Digest]) -> Vec<Node> {
    let own = etc_files().map(|(_, text)| {
        let (digest, size) = (Digest::of(text.as_bytes()), text.len() as u64);
        Node::File(File { digest, size, executable: false })
    });
    layers.iter().copied().map(Node::Dir).chain(own).collect()
}

pub(super) fn merge(
    store: &Store,
    layers: &[Digest],
    points: &[MountPoint],
) -> Result<Tree, Error> {
    let mut root = Builder::default();
    for layer in layers {
        root.overlay(&store.tree(*layer)?)?;
    }
    for name in MOUNT_POINTS.map(Name::fixed) {
        root.remove(std::slice::from_ref(&name));
        root.add_folder(&[name])?;
    }
    let etc = make_folder(&mut root, &[Name::fixed("etc")])?;
    for (name, text) in etc_files() {
        let path = [&etc[..], &[Name::fixed(name)]].concat();
        root.add_file(&path, store.add_bytes(text.as_bytes(), false)?)?;
    }
    for point in points {
        let path = TreePath::parse(point.path.as_os_str().as_bytes())?;
        match path.names().split_last() {
            Some((name, parents)) if !point.is_folder => {
                let path =
                    [&make_folder(&mut root, parents)?[..], std::slice::from_ref(name)].concat();
                if !matches!(root.get(&path), Some(Entry::File(_))) {
                    root.add_file(&path, store.add_bytes(b"", false)?)?;
                }
            }
            _ => drop(make_folder(&mut root, path.names())?),
        }
    }
    Ok(root.finish())
}

/// Makes `path` lead to a folder, through the root's own links, and says where that is.
fn make_folder(root: &mut Builder, path: &[Name]) -> Result<Vec<Name>, Error> {
    let mut reached = Vec::new();
    for name in path {
        reached.push(name.clone());
        reached = root.resolve_folder(&reached).unwrap_or(reached);
        root.add_folder(&reached)?;
    }
    Ok(reached)
}

fn etc_files() -> [(&'static str, String); 5] {
    let passwd = format!(
        "root:x:0:0:root:/root:/bin/sh\nfrit:x:{UID}:{GID}:frit:/tmp:/bin/sh\n\
         nobody:x:65534:65534:nobody:/nonexistent:/bin/false\n"
    );
    [
        ("passwd", passwd),
        ("group", format!("root:x:0:\nfrit:x:{GID}:\nnogroup:x:65534:\n")),
        ("hostname", "localhost\n".into()),
        ("hosts", "127.0.0.1 localhost\n::1 localhost\n".into()),
        ("resolv.conf", String::new()),
    ]
}
