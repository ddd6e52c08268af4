//! Finds a program among the copies that may not start outside its sandbox.

use std::io::Read;
use std::path::PathBuf;

use crate::model::digest::Digest;
use crate::model::fault::{Fault, Result};
use crate::model::system::System;
use crate::model::tree::{File, Name, Node};
use crate::store::Store;

/// How many executable files of one output are looked at.
const MOST_TRIED: usize = 64;

/// Returns the path of a program in the tree that needs the host's loader and libraries.
/// Those in a `bin` folder come first.
pub(super) fn find_dynamic(store: &Store, tree: Digest) -> Result<Option<PathBuf>> {
    let mut executables = Vec::new();
    store.tree(tree)?.visit(|names, node| {
        if let Node::File(file @ File { executable: true, .. }) = node {
            let is_in_bin = names.iter().rev().nth(1).map(Name::as_bytes) == Some(b"bin");
            executables.push(((!is_in_bin, names.len()), PathBuf::from_iter(names), *file));
        }
        Ok::<_, Fault>(())
    })?;
    executables.sort_by_key(|(rank, ..)| *rank);
    for (_, path, file) in executables.into_iter().take(MOST_TRIED) {
        if is_dynamic(store, &file)? {
            return Ok(Some(path));
        }
    }
    Ok(None)
}

/// Whether it is a 64-bit ELF file for this processor that names a loader.
pub(super) fn is_dynamic(store: &Store, file: &File) -> Result<bool> {
    const PT_INTERP: &[u8] = &[3, 0, 0, 0];

    let mut start = Vec::new();
    store.open_file(file)?.take(4096).read_to_end(&mut start)?;
    let half = |at: usize| Some(usize::from(u16::from_le_bytes(*start.get(at..)?.first_chunk()?)));
    let machine = if System::host().arch() == "aarch64" { 183 } else { 62 };
    let (Some(offset), Some(size), Some(count)) = (half(32), half(54), half(56)) else {
        return Ok(false);
    };
    let is_loader =
        |index| start.get(offset + index * size..).is_some_and(|it| it.starts_with(PT_INTERP));
    Ok(start.starts_with(b"\x7fELF\x02\x01")
        && half(18) == Some(machine)
        && (0..count).any(is_loader))
}
