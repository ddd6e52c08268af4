//! Names, paths and link targets that are valid by construction, so that `..` cannot be a name,
//! and the ways in which they or a tree can be invalid.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::model::digest::Digest;
use crate::sys;

pub(crate) const MAX_ENTRIES: usize = 5_000_000;
pub(crate) const MAX_DEPTH: usize = 512;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("`{0}` cannot be the name of a file")]
    Name(String),
    #[error("a link's target must be 1 to 4095 bytes, with no NUL")]
    LinkTarget,
    #[error("the tree has more than {MAX_DEPTH} levels, which is the limit")]
    TooDeep,
    #[error("the tree has more than 5,000,000 entries, which is the limit")]
    TooManyEntries,
    #[error("`{0}` is a link, and a path may not cross one")]
    Link(TreePath),
    #[error("`{0}` is not a folder")]
    NotFolder(TreePath),
    #[error("`{0}` does not exist")]
    NotFound(TreePath),
    #[error("Windows cannot hold `{path}`: {why}")]
    NotOnWindows { path: TreePath, why: String },
    #[error("the listing of folder {0} is missing")]
    MissingDir(Digest),
    #[error("a folder listing is damaged: {0}")]
    Encoding(&'static str),
}

/// One entry's name: 1 to 255 bytes, with no `/` or NUL, and not `.` or `..`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Name(Box<[u8]>);

impl Name {
    pub(crate) fn new(bytes: impl AsRef<[u8]>) -> Result<Self, Error> {
        let bytes = bytes.as_ref();
        let forbidden = matches!(bytes, b"" | b"." | b"..")
            || bytes.len() > 255
            || bytes.iter().any(|&byte| byte == b'/' || byte == 0);
        if forbidden {
            return Err(Error::Name(shown(&bytes[..bytes.len().min(300)])));
        }
        Ok(Self(bytes.into()))
    }

    /// For names that frit itself chooses.
    pub(crate) fn fixed(text: &str) -> Self {
        Self::new(text).expect("frit's own file names are valid")
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

impl AsRef<Path> for Name {
    fn as_ref(&self) -> &Path {
        sys::path_of(&self.0)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&shown(&self.0))
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{self}\"")
    }
}

/// A name may hold any bytes; those that would steer a terminal are shown escaped.
fn shown(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            if c.is_control() { text.extend(c.escape_default()) } else { text.push(c) }
        }
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    text
}

/// A path from the top of a tree; the empty path is the tree itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct TreePath(Vec<Name>);

impl TreePath {
    /// Splits at `/`. Empty parts and `.` are dropped; `..` is an error.
    pub(crate) fn parse(bytes: impl AsRef<[u8]>) -> Result<Self, Error> {
        let parts = bytes.as_ref().split(|&byte| byte == b'/');
        let names = parts.filter(|part| !matches!(*part, b"" | b".")).map(Name::new);
        let names: Vec<Name> = names.take(MAX_DEPTH + 1).collect::<Result<_, _>>()?;
        if names.len() > MAX_DEPTH { Err(Error::TooDeep) } else { Ok(Self(names)) }
    }

    pub(crate) fn names(&self) -> &[Name] {
        &self.0
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn join(&self, name: &Name) -> Self {
        self.0.iter().chain([name]).cloned().collect()
    }

    pub(crate) fn to_path_buf(&self) -> PathBuf {
        self.0.iter().collect()
    }
}

impl FromIterator<Name> for TreePath {
    fn from_iter<I: IntoIterator<Item = Name>>(names: I) -> Self {
        Self(names.into_iter().collect())
    }
}

impl From<&[Name]> for TreePath {
    fn from(names: &[Name]) -> Self {
        Self(names.to_vec())
    }
}

impl fmt::Display for TreePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, name) in self.0.iter().enumerate() {
            write!(f, "{}{name}", if index == 0 { "" } else { "/" })?;
        }
        Ok(())
    }
}

/// What a symbolic link says. It is only ever text: frit follows no link on the host.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct LinkTarget(Box<[u8]>);

impl LinkTarget {
    pub(crate) fn new(bytes: impl AsRef<[u8]>) -> Result<Self, Error> {
        let bytes = bytes.as_ref();
        if bytes.is_empty() || bytes.len() > 4095 || bytes.contains(&0) {
            return Err(Error::LinkTarget);
        }
        Ok(Self(bytes.into()))
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

impl AsRef<Path> for LinkTarget {
    fn as_ref(&self) -> &Path {
        sys::path_of(&self.0)
    }
}

impl fmt::Display for LinkTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&shown(&self.0))
    }
}
