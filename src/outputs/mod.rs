//! The user's own copies of outputs, which `frit build` writes under `frit-out/` or `--out`.
//!
//! `stamps` only spares a copy that is right already. What may be removed is decided from the list
//! in `written`, and from the file itself at that moment.

mod copies;
mod programs;
mod stamps;
mod writer;
mod written;

pub(crate) use copies::Copies;
