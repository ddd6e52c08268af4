//! What is kept of a finished run: its outcomes, its logs, and its entries in the history.

mod baseline;
mod case_lists;
mod commits;
mod excerpts;
mod file;
mod findings;
mod history;
mod last_failed;
mod logs;
mod merged;
mod outcomes;
mod saved;
mod shared_history;
mod tested;
mod timeline;
mod triage;

pub(crate) use case_lists::CaseLists;
pub(crate) use excerpts::locate_error;
pub(crate) use findings::Findings;
pub(crate) use history::add_to_history;
pub(crate) use last_failed::last_failed;
pub(crate) use logs::{CellLogs, Log, LogState, logs};
pub(crate) use outcomes::{CellOutcome, Outcomes, RunName};
pub(crate) use saved::SavedRuns;
pub(crate) use shared_history::{pull_history, push_history, read_history};
pub(crate) use timeline::Timeline;
pub(crate) use triage::{CommitRange, FailingCases};
