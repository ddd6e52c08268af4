//! Absolute paths without links, in the form that people and other programs know.

use std::io;
use std::path::{Path, PathBuf};

pub(crate) trait RealPath {
    /// Like `canonicalize`. On Windows it starts with `\\?\` only if it must.
    fn real_path(&self) -> io::Result<PathBuf>;
}

impl RealPath for Path {
    fn real_path(&self) -> io::Result<PathBuf> {
        dunce::canonicalize(self)
    }
}
