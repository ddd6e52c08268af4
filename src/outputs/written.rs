//! The list of all that frit wrote under `frit-out/` or one `--out`.
//!
//! The file is a version line, then two fields for each entry, a folder before its contents. Each
//! field ends in a NUL. The first is the entry's depth, a space and its [`Written`] as JSON, and the
//! second is its name.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::model::digest::Digest;
use crate::model::id;
use crate::model::tree::{File, MAX_DEPTH, Name, Node, Tree};
use crate::sys;

const VERSION: &[u8] = b"frit-written-1\n";

/// What frit put at a path.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Made {
    /// Nothing, though it may have written inside a folder that was there.
    #[default]
    Nothing,
    Folder,
    /// With its [`content_id`].
    File(Digest),
    Link(Digest),
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Written {
    pub(super) made: Made,
    /// Tells apart the references that were copied to one `--out`.
    pub(super) reference: u64,
    /// As it was just after the write. An entry that was taken from the stamps file has none.
    pub(super) stamp: Option<[u64; 4]>,
    #[serde(skip)]
    pub(super) entries: BTreeMap<OsString, Written>,
}

impl Made {
    pub(super) fn of(node: &Node) -> Self {
        match node {
            Node::Dir(_) => Self::Folder,
            Node::File(_) => Self::File(content_id(node)),
            Node::Link(_) => Self::Link(content_id(node)),
        }
    }
}

impl Written {
    /// A copy whose reference is not known. The tree's digest stands in for it.
    pub(super) fn of_tree(tree: &Tree) -> Self {
        let entry = |made| Self { made, reference: number(tree.digest()), ..Self::default() };
        let mut top = entry(Made::Folder);
        let Ok(()) = tree.visit(|names, node| {
            *top.at(names.iter().map(os_name)) = entry(Made::of(node));
            Ok::<_, std::convert::Infallible>(())
        });
        top
    }

    pub(super) fn is_empty(&self) -> bool {
        self.made == Made::Nothing && self.entries.is_empty()
    }

    /// The entry at a path below this one. It is added if it is new.
    pub(super) fn at<'a>(&mut self, path: impl IntoIterator<Item = &'a OsStr>) -> &mut Self {
        path.into_iter().fold(self, |above, name| above.entries.entry(name.into()).or_default())
    }

    pub(super) fn get<'a>(&self, path: impl IntoIterator<Item = &'a OsStr>) -> Option<&Self> {
        path.into_iter().try_fold(self, |above, name| above.entries.get(name))
    }

    /// What cannot be read is left out, so those files stay.
    pub(super) fn read(file: &Path) -> Self {
        let bytes = std::fs::read(file).unwrap_or_default();
        let mut fields = bytes.strip_prefix(VERSION).unwrap_or_default().split(|&byte| byte == 0);
        let mut next = || {
            let (depth, entry) = str::from_utf8(fields.next()?).ok()?.split_once(' ')?;
            let (depth, name): (usize, _) = (depth.parse().ok()?, Name::new(fields.next()?).ok()?);
            Some((depth, name, serde_json::from_str::<Self>(entry).ok()?))
        };
        let Some((0, _, mut top)) = next() else { return Self::default() };
        let mut path: Vec<Name> = Vec::new();
        // The folders of a step and its cell come on top of a tree's own depth.
        while let Some((depth @ 1.., name, entry)) = next()
            && depth <= (path.len() + 1).min(2 * MAX_DEPTH)
        {
            path.truncate(depth - 1);
            path.push(name);
            *top.at(path.iter().map(os_name)) = entry;
        }
        top
    }

    pub(super) fn write(&self, file: &Path) -> io::Result<()> {
        let new = sys::temporary_file(file.parent().unwrap_or(file), ".frit-written.")?;
        let mut out = BufWriter::with_capacity(1 << 18, new);
        out.write_all(VERSION)?;
        self.encode("top".as_ref(), 0, &mut out)?;
        sys::persist(out.into_inner()?, file)
    }

    fn encode(&self, name: &OsStr, depth: usize, out: &mut impl Write) -> io::Result<()> {
        write!(out, "{depth} ")?;
        serde_json::to_writer(&mut *out, self)?;
        out.write_all(&[b"\0", sys::bytes_of(name), b"\0"].concat())?;
        let mut entries = self.entries.iter().filter(|(_, entry)| !entry.is_empty());
        entries.try_for_each(|(name, entry)| entry.encode(name, depth + 1, out))
    }
}

/// The start of a digest, for [`Written::reference`].
pub(super) fn number(digest: Digest) -> u64 {
    u64::from_le_bytes(digest.as_bytes().as_chunks().0[0])
}

pub(super) fn os_name(name: &Name) -> &OsStr {
    AsRef::<Path>::as_ref(name).as_os_str()
}

/// What a copy or one of its entries holds. `docs/reference/formats.md` states the encoding.
pub(super) fn content_id(part: &Node) -> Digest {
    let text = match part {
        Node::Dir(digest) => return *digest,
        Node::File(File { digest, size, executable }) => {
            format!("File(File {{ digest: {digest}, size: {size}, executable: {executable} }})")
        }
        Node::Link(target) => format!("Link(LinkTarget({}))", id::list(target.as_bytes())),
    };
    Digest::of(text.as_bytes())
}

#[test]
fn the_id_of_a_file_is_pinned() {
    let file = File { digest: Digest::from_bytes([0; 32]), size: 5, executable: true };
    assert_eq!(content_id(&Node::File(file)).short(), "bf7591a175f0");
}
