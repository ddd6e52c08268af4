//! For the commands that take exactly one cell: finding it, and ending as a program in it did.

use super::{Error, Result};
use crate::model::fault::Fault;
use crate::plan::Selected;
use crate::schedule::Run;

/// `None` if the cells are not known yet.
pub(super) fn only_cell<'a>(run: &'a Run, reference: &str) -> Result<Option<&'a Selected>> {
    if let [first, _, ..] = &run.selected[..] {
        let (count, first) = (run.selected.len(), run.graph[first.node].label());
        let fault =
            Fault::user(format!("`{reference}` has {count} cells, and this command takes one"));
        return Err(fault.help(format!("name every axis, as in `{first}`")).into());
    }
    Ok(run.selected.first())
}

/// Ends as the program did.
pub(super) fn pass_on(status: u8) -> Result {
    if status == 0 { Ok(()) } else { Err(Error::Status(status)) }
}
