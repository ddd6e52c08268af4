//! Shows a run to people and to programs.

mod closing;
pub(crate) mod export;
mod grid;
mod history;
mod html;
mod junit;
mod markdown;
mod outcomes;
mod progress;
mod saved;
mod shared;
mod timeline;
mod trace;
pub(crate) mod why;

pub(crate) use closing::{closing, describe_fault, duration};
pub(crate) use history::{history_csv, history_tables};
pub(crate) use html::{Preference, html};
pub(crate) use junit::junit;
pub(crate) use markdown::markdown;
pub(crate) use outcomes::{Entry, Outcomes, counts_of};
pub(crate) use progress::Progress;
pub(crate) use saved::SavedRuns;
pub(crate) use trace::trace;
