//! What every call needs: wide strings, and its error.

use std::ffi::OsStr;
use std::io;
use std::os::windows::ffi::OsStrExt;

/// With a NUL at its end, and none before.
pub(crate) fn wide(text: impl AsRef<OsStr>) -> io::Result<Vec<u16>> {
    let mut units: Vec<u16> = text.as_ref().encode_wide().collect();
    if units.contains(&0) {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "it holds a NUL"));
    }
    units.push(0);
    Ok(units)
}

/// For a call that returns zero when it fails.
pub(crate) fn check(result: i32) -> io::Result<()> {
    if result == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
