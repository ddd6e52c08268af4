//! Shows a run to people and to programs.

mod closing;
mod drawing;
pub(crate) mod github;
mod grid;
mod history;
mod html;
mod junit;
mod lines;
mod markdown;
mod progress;
mod streams;
mod trace;
mod trends;
mod triage;

pub(crate) use closing::{closing, describe_fault, describe_warning, duration};
pub(crate) use drawing::Drawing;
pub(crate) use history::{history_csv, history_tables};
pub(crate) use html::{Past, Preference, html};
pub(crate) use junit::junit;
pub(crate) use lines::Lines;
pub(crate) use markdown::{SUMMARY_BYTES, markdown};
pub(crate) use progress::Progress;
pub(crate) use trace::trace;
pub(crate) use trends::{case_history, trend_tables};
