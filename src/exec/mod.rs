//! Carries out one derivation.

mod attempts;
mod host;
mod root;
mod runner;

pub(crate) use attempts::{Verdict, judge_report, run_with_retries};
pub(crate) use host::{Attached, Host};
pub(crate) use runner::{Attempt, Job, Runner};
