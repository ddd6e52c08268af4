//! Stands on Windows for the commands that enter a sandbox: `shell`, `run` and `compdb`.

use super::Result;
use super::options::Common;
use crate::model::fault::Fault;

#[derive(clap::Args)]
pub(super) struct Args {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true, hide = true)]
    ignored: Vec<String>,
}

pub(super) fn run(_: &Common, _: &Args) -> Result {
    let fault = Fault::user("this command enters a sandbox, and so needs Linux");
    Err(fault.help("there, `--emulate` also enters a step of Windows").into())
}
