//! `frit completions` and `frit man`.

use std::path::PathBuf;

use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, Result, output};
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

pub(super) fn completions(args: &CompletionsArgs) -> Result {
    // The generator panics on a failed write, so it must not be the one to meet a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "frit", &mut script);
    Ok(output::data(|out| out.write_all(&script))?)
}

pub(super) fn man(args: &ManArgs) -> Result {
    let Some(folder) = &args.out else {
        return Ok(output::data(|out| clap_mangen::Man::new(Cli::command()).render(out))?);
    };
    fs_err::create_dir_all(folder)?;
    clap_mangen::generate_to(Cli::command(), folder).map_err(|error| {
        Fault::machine(format!("cannot write the pages to {}: {error}", folder.display())).into()
    })
}
