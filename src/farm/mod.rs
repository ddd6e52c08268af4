//! Carries out jobs on other machines, through a server of the Remote Execution API v2.
//!
//! That server, the *engine*, queues, matches hosts and retries lost work. All that it carries is
//! a work request one way and a signed reply back. Files and records travel through the cache.

mod action;
mod client;
mod dialect;
mod engine;
mod executor;
mod filter;
pub(crate) mod live;
mod mirror;
mod protocol;
mod roster;
mod wire;
pub(crate) mod worker;

pub(crate) use action::{Queued, queue, queue_to_follow};
pub(crate) use client::{Farm, Options, Wait};
pub(crate) use engine::{Engine, is_transient};
pub(crate) use executor::FarmExecutor;
pub(crate) use filter::WorkerFilter;
pub(crate) use roster::{Roster, WorkerInfo};
