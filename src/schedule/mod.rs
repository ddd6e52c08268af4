//! Brings cells up to date.
//!
//! One thread owns all the state. A *cell* waits for its inputs and then asks for *tasks*: one for
//! most steps, one for each shard of a test. A task is a request to `realize`.
//!
//! | file | job |
//! |---|---|
//! | `scheduler` | the loop, which takes a `Message` at a time |
//! | `cells` | the states of the graph's cells |
//! | `dispatch` | the states of tasks: which thread, queue or wait each stage gets |
//! | `admission`, `pool` | cores and memory; threads |
//! | `past` | the last run's results, which order this one's work |
//! | `view`, `inputs` | questions about a cell, which change nothing |
//! | `script`, `source`, `diff`, `bench` | each kind's tasks, and what it makes of their results |
//! | `verdict` | a test's raw results, judged by its cell's `xfail` |
//! | `delivery` | outputs whose bytes the caller or the planner needs |

mod admission;
mod bench;
mod cells;
mod context;
mod delivery;
mod diff;
mod dispatch;
mod inputs;
pub(crate) mod listings;
mod message;
mod past;
mod pool;
mod result;
mod scheduler;
mod script;
mod source;
mod task;
#[cfg(test)]
mod tests;
mod verdict;
mod view;

pub(crate) use context::{Cases, Context, Goal, Options, StoredFailures};
pub(crate) use diff::measured;
pub(crate) use result::{CellResult, Run};
pub(crate) use scheduler::run;
pub(crate) use script::{UNKNOWN, shard_suffix};
pub(crate) use task::{SharedExecutor, limits, requirements};
