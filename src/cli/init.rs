//! `frit init`.

use std::io::Write;
use std::path::{Path, PathBuf};

use super::options::Common;
use super::{Result, output};
use crate::model::fault::Fault;
use crate::model::system::System;
use crate::recipe::PROJECT_FILE;

const RECIPE: &str = include_str!("init/recipe.toml");
const PROGRAM: (&str, &str) = ("hello/hello.c", include_str!("init/hello.c"));

#[derive(clap::Args)]
pub(super) struct Args {
    /// Where to start the project [default: the current folder]
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
}

pub(super) fn run(common: &Common, args: &Args) -> Result {
    let base = common.directory.as_deref().unwrap_or(Path::new("."));
    let folder = args.folder.as_ref().map_or_else(|| base.to_owned(), |folder| base.join(folder));
    for name in [PROJECT_FILE, PROGRAM.0] {
        let path = folder.join(name);
        if path.symlink_metadata().is_ok() {
            let text = format!("{} exists already; nothing was written", path.display());
            return Err(Fault::user(text).into());
        }
    }
    fs_err::create_dir_all(folder.join("hello"))?;
    let whole = fs_err::canonicalize(&folder)?;
    let name = whole.file_name().map_or("project".into(), |name| name.to_string_lossy());
    let plain = name.replace(|c: char| !c.is_alphanumeric() && !"._-".contains(c), "-");
    let recipe = RECIPE.replace("@SYSTEM@", System::host().as_str()).replace("@NAME@", &plain);
    for (name, text) in [PROGRAM, (PROJECT_FILE, &recipe)] {
        fs_err::File::create_new(folder.join(name))?.write_all(text.as_bytes())?;
    }
    if common.json {
        output::document(true, &serde_json::json!({"files": [PROJECT_FILE, PROGRAM.0]}))?;
    }
    let (program, folder) = (PROGRAM.0, folder.display());
    let wrote = format!("wrote {PROJECT_FILE} and {program} in {folder}");
    output::tell(&format!("{wrote}; `frit test` there builds and tests it\n"));
    Ok(())
}
