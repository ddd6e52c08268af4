//! Every measurement and test result, with its commit, date, cell, machine and series.
//!
//! Entries never change, and each has an identity, so histories merge by plain union: in any order,
//! and any number of times. They have a database of their own, which `gc` does not touch.

mod database;
mod entry;
mod filter;
mod time;

pub(crate) use database::History;
pub(crate) use entry::{Commit, Entry, TestResult};
pub(crate) use filter::Filter;
pub(crate) use time::{Time, timestamp};
