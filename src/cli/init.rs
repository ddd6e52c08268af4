//! `frit init`.

use std::path::{Path, PathBuf};

use super::options::Common;
use super::{Result, output};
use crate::init::{self, Started};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Where to start the project [default: the current folder]
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
}

pub(super) fn run(common: &Common, args: &Args) -> Result {
    let base = common.directory.as_deref().unwrap_or(Path::new("."));
    let folder = args.folder.as_ref().map_or_else(|| base.to_owned(), |folder| base.join(folder));
    let Started { files, found, has_tests } = init::start(&folder)?;
    if common.json {
        output::document(true, &serde_json::json!({"files": files, "build_system": found}))?;
    }
    let next = match has_tests {
        true => "`frit test` there builds and tests it",
        false => "`frit build` there builds it; its makefile has no target `check` or `test`",
    };
    let what =
        found.map_or("a small example".into(), |name| format!("a recipe for this {name} project"));
    output::tell(&format!("wrote {what} in {}: {}\n{next}\n", folder.display(), files.join(", ")));
    Ok(())
}
