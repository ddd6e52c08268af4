//! `frit schema`, `frit completions` and `frit man`.

use std::path::PathBuf;

use clap_complete::Shell;

use super::{Result, output};
use crate::model::fault::Fault;

#[derive(clap::Args)]
pub(super) struct CompletionsArgs {
    shell: Shell,
}

#[derive(clap::Args)]
pub(super) struct ManArgs {
    /// Write frit.1 and a page for each command into this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub(super) fn schema() -> Result {
    Ok(output::print(&format!("{:#}\n", crate::recipe::json_schema()))?)
}

pub(super) fn completions(mut cli: clap::Command, args: &CompletionsArgs) -> Result {
    // The generator panics on a failed write, so it must not be the one to meet a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut cli, "frit", &mut script);
    Ok(output::data(|out| out.write_all(&script))?)
}

pub(super) fn man(cli: clap::Command, args: &ManArgs) -> Result {
    let Some(folder) = &args.out else {
        return Ok(output::data(|out| clap_mangen::Man::new(cli).render(out))?);
    };
    fs_err::create_dir_all(folder)?;
    clap_mangen::generate_to(cli, folder).map_err(|error| {
        Fault::machine(format!("cannot write the pages to {}: {error}", folder.display())).into()
    })
}
