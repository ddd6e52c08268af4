//! Writes a tree as a tar file whose bytes depend on the tree alone.

use std::io::{self, Write};
use std::path::Path;

use tar::{EntryType, Header};

use super::Store;
use crate::model::event::Events;
use crate::model::fault::{Fault, Result};
use crate::model::tree::{FILE_TIME, Name, Node, Tree, TreePath};

/// A link's target fits its header up to this length.
const SHORT_TARGET: usize = 100;

pub(crate) fn mode(node: &Node) -> u32 {
    match node {
        Node::File(file) if !file.executable => 0o644,
        Node::Link(_) => 0o777,
        _ => 0o755,
    }
}

/// Writes, in path order, the entries that `mode_of` gives a mode.
pub(crate) fn write_entries(
    store: &Store,
    events: &Events,
    tree: &Tree,
    mode_of: impl Fn(&[Name], &Node) -> Result<Option<u32>>,
    out: &mut dyn Write,
) -> Result {
    let mut archive = tar::Builder::new(out);
    tree.visit(|names, node| {
        if events.is_interrupted() {
            return Err(Fault::interrupted());
        }
        let Some(mode) = mode_of(names, node)? else { return Ok(()) };
        let path = TreePath::from(names).to_path_buf();
        match node {
            Node::Dir(_) => {
                let mut header = header(EntryType::Directory, mode, 0);
                archive.append_data(&mut header, path.join(""), io::empty())?;
            }
            Node::File(file) => {
                let mut header = header(EntryType::Regular, mode, file.size);
                archive.append_data(&mut header, path, store.open_file(file)?)?;
            }
            Node::Link(target) => append_link(&mut archive, &path, target.as_bytes(), mode)?,
        }
        Ok(())
    })?;
    Ok(archive.finish()?)
}

pub(crate) fn header(kind: EntryType, mode: u32, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(FILE_TIME as u64);
    header
}

/// The tar crate's own way tidies the target as a path, and a link must keep its bytes.
fn append_link(
    archive: &mut tar::Builder<impl Write>,
    path: &Path,
    target: &[u8],
    mode: u32,
) -> io::Result<()> {
    if target.len() > SHORT_TARGET {
        let whole = [target, b"\0"].concat();
        let mut long = header(EntryType::GNULongLink, 0o644, whole.len() as u64);
        long.as_old_mut().name[..13].copy_from_slice(b"././@LongLink");
        long.set_cksum();
        archive.append(&long, &whole[..])?;
    }
    let mut link = header(EntryType::Symlink, mode, 0);
    let short = &target[..target.len().min(SHORT_TARGET)];
    link.as_old_mut().linkname[..short.len()].copy_from_slice(short);
    archive.append_data(&mut link, path, io::empty())
}
