//! The life of a key, for every caller: the scheduler, a farm's worker, and the parts of a source.
//! `life.rs` has it from start to end. No other module makes or withdraws a record.

mod check;
mod inputs;
mod life;
mod locks;
mod request;
mod waiting;
mod working_sets;

pub(crate) use life::{Realizer, Stage};
pub(crate) use request::{Failure, Pass, Reads, Realized, Request, Sharing, report_in};
pub(crate) use waiting::{Activity, Busy, Wait};
