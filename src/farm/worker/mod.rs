//! `frit worker`: takes requests from the engine over the Remote Workers API, and only dials out.
//!
//! Each request runs in a process of its own, `frit act`, as it does on any other kind of worker. So
//! a cancelled or crashed step takes no other with it, and what it pinned is free when it ends.

mod act;
mod capacity;
mod daemon;
mod link;
mod session;

pub(crate) use act::Act;
pub(crate) use daemon::{Config, Worker};
pub(crate) use link::WorkerLink;
