//! Carries out one derivation.

mod attempts;
mod bench;
mod check;
mod device;
mod diff;
mod host;
mod kept;
mod machine;
mod root;
mod runner;
mod waiting;

pub(crate) use attempts::{Verdict, judge_report, run_with_retries};
pub(crate) use bench::measure;
pub(crate) use check::describe_differences;
pub(crate) use diff::{Compare, Measured, Merge, Part, read_summary};
pub(crate) use host::{Attached, EMULATOR, Host};
pub(crate) use kept::Wreck;
pub(crate) use machine::{MachineShare, WholeMachine};
pub(crate) use runner::{Attempt, Job, Lasting, Runner};
pub(crate) use waiting::poll;
