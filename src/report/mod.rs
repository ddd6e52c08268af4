//! Shows a run to people and to programs.

mod closing;
mod outcomes;
mod progress;

pub(crate) use closing::{closing, describe_fault, duration};
pub(crate) use outcomes::{Entry, Outcomes};
pub(crate) use progress::Progress;
