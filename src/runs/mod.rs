//! What is kept of a finished run: its outcomes, its logs, and its entries in the history.

mod history;
mod logs;
mod merged;
mod outcomes;
mod saved;
mod shared_history;
mod timeline;

pub(crate) use history::add_to_history;
pub(crate) use logs::{Log, logs};
pub(crate) use outcomes::{CellOutcome, Outcomes};
pub(crate) use saved::SavedRuns;
pub(crate) use shared_history::{pull_history, push_history, read_history};
pub(crate) use timeline::Timeline;
