//! Paths as the bytes that trees, ids and git's listings hold.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub(crate) fn bytes_of(path: &(impl AsRef<OsStr> + ?Sized)) -> &[u8] {
    path.as_ref().as_bytes()
}

pub(crate) fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// A path with `/` between its names, as trees and git have them.
pub(crate) fn slashed(path: &Path) -> Cow<'_, [u8]> {
    bytes_of(path).into()
}
