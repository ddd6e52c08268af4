//! For the commands that take exactly one cell: finding it, and ending as a program in it did.

use frit_sandbox::Exit;

use super::{Error, Result};
use crate::model::fault::Fault;
use crate::plan::Selected;
use crate::schedule::Run;

/// Nothing if the cells are not known yet.
pub(super) fn only_cell<'a>(run: &'a Run, reference: &str) -> Result<Option<&'a Selected>> {
    if let [first, _, ..] = &run.selected[..] {
        let fault = Fault::user(format!(
            "`{reference}` has {} cells, and this command takes one",
            run.selected.len()
        ));
        return Err(fault
            .help(format!("name every axis, as in `{}`", run.graph[first.node].label()))
            .into());
    }
    Ok(run.selected.first())
}

/// Ends as the program did.
pub(super) fn pass_on(exit: Exit) -> Result {
    match exit {
        Exit::Code(0) => Ok(()),
        Exit::Code(status) => Err(Error::Status(status as u8)),
        Exit::Signal(number) => Err(Error::Status(128 + number as u8)),
        Exit::Cancelled => Err(Fault::interrupted().into()),
        Exit::TimedOut | Exit::OutOfMemory => {
            Err(Fault::step("the program ran past its limits").into())
        }
    }
}
