//! Paths as bytes, and in the form that has no limit of 260 characters.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Component, Path, PathBuf, Prefix};

pub(crate) fn bytes_of(path: &(impl AsRef<OsStr> + ?Sized)) -> &[u8] {
    path.as_ref().as_encoded_bytes()
}

/// Bytes that are not UTF-8 give a name that no file can have.
pub(crate) fn path_of(bytes: &[u8]) -> &Path {
    Path::new(str::from_utf8(bytes).unwrap_or("<not UTF-8>"))
}

pub(crate) fn slashed(path: &Path) -> Cow<'_, [u8]> {
    bytes_of(path).iter().map(|&byte| if byte == b'\\' { b'/' } else { byte }).collect()
}

/// An absolute path that starts with `\\?\`. Windows takes each name after that as it is.
pub(super) fn verbatim(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let mut parts = path.components();
    let Some(Component::Prefix(prefix)) = parts.next() else { return Ok(path) };
    let start = match prefix.kind() {
        Prefix::Disk(_) => OsString::from_iter([r"\\?\".as_ref(), prefix.as_os_str()]),
        Prefix::UNC(server, share) => {
            OsString::from_iter([r"\\?\UNC\".as_ref(), server, r"\".as_ref(), share])
        }
        _ => return Ok(path),
    };
    Ok(Path::new(&start).join(parts.as_path()))
}

#[test]
fn any_absolute_path_can_be_made_verbatim() {
    let made = |path: &str| verbatim(path.as_ref()).unwrap().into_os_string();
    assert_eq!(made("C:/a/./b/../c"), r"\\?\C:\a\c");
    assert_eq!(made(r"\\server\share\a"), r"\\?\UNC\server\share\a");
    assert_eq!(made(r"\\?\C:\a"), r"\\?\C:\a");
}
