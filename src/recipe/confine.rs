//! Keeps an included recipe to the files of its own commit.

use std::path::Path;

use crate::model::diagnostic::{Diagnostic, Result};
use crate::model::included::CommitCopy;
use crate::sys::RealPath;

/// Refuses a path that leaves the copy, by its name or through a link. It need not exist.
pub(super) fn check_inside(copy: &CommitCopy, path: &Path) -> Result<()> {
    let nearest = path.ancestors().find_map(|path| path.real_path().ok());
    if !nearest.as_ref().is_some_and(|real| real.starts_with(&copy.top)) {
        return Err(outside(copy));
    }
    // Git has no empty folders, so this one stands for a submodule.
    match nearest.filter(|real| real.read_dir().is_ok_and(|mut all| all.next().is_none())) {
        Some(folder) if folder != copy.top => {
            let text = format!("{} is a submodule, which is not included", copy.name_of(&folder));
            let help = "take it with `git = \".\"`, `submodules = true` and `subdir`";
            Err(Diagnostic::new(text).help(help))
        }
        _ => Ok(()),
    }
}

/// The error for anything on this machine that is not in the copy.
pub(super) fn outside(copy: &CommitCopy) -> Diagnostic {
    Diagnostic::new("an included recipe can name only files of its own commit")
        .note(format!("this is outside {}", copy.label()))
}
