//! Every measurement, test result and total of a diff, with its commit, date, cell, machine and series.
//!
//! Entries never change, and each has an identity, so histories merge by plain union: in any order,
//! and any number of times. They have a database of their own, which `gc` does not touch.

mod case_list;
mod database;
mod entry;
mod filter;
mod tested;
mod time;

pub(crate) use case_list::CaseList;
pub(crate) use database::History;
pub(crate) use entry::{Commit, DiffResult, DiffTotal, Entry, MAIN_SERIES, TestResult};
pub(crate) use filter::Filter;
pub(crate) use tested::{CommitState, SourceCommit, Tested};
pub(crate) use time::{Time, timestamp};
