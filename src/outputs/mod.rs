//! The user's own copies of outputs, which `frit build` writes under `frit-out/` or `--out`.

mod copies;
mod stamps;

pub(crate) use copies::Copies;
