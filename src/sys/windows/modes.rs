//! Windows has no modes, and a step sees only copies of stored files. So these have nothing to do.

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::SystemTime;

pub(crate) fn set_mode(_: &File, _executable: bool) -> io::Result<()> {
    Ok(())
}

pub(crate) fn has_mode(_: &File, _executable: bool) -> io::Result<bool> {
    Ok(true)
}

pub(crate) fn normalize_stored(_: &File, _: SystemTime, _executable: bool) -> io::Result<()> {
    Ok(())
}

pub(crate) fn owner_below_root(_: &Path) -> Option<u32> {
    None
}
