//! Shows a run to people and to programs.

mod closing;
pub(crate) mod export;
mod grid;
mod junit;
mod markdown;
mod outcomes;
mod progress;
mod shared;
pub(crate) mod why;

pub(crate) use closing::{closing, describe_fault, duration};
pub(crate) use junit::junit;
pub(crate) use markdown::markdown;
pub(crate) use outcomes::{Entry, Outcomes};
pub(crate) use progress::Progress;
