//! Carries out derivations on other machines, through a server of the Remote Execution API v2.
//!
//! That server, the *engine*, queues, matches hosts and retries lost work. All that it carries is
//! an [`Order`] one way and a signed [`Reply`] back. Files and records travel through the cache.

mod action;
mod client;
mod engine;
pub(crate) mod live;
mod order;
mod place;
mod receipt;
mod roster;
pub(crate) mod wire;
pub(crate) mod worker;

pub(crate) use action::{Queued, queue, read_order};
pub(crate) use client::{Farm, Options, Wait};
pub(crate) use engine::{Engine, is_transient};
pub(crate) use order::{Answer, Order, Piece, Reply, Step, parcel};
pub(crate) use place::Place;
pub(crate) use receipt::{Receipt, accept};
pub(crate) use roster::{BEAT, Member, Roster};
