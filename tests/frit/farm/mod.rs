//! `--farm` and `frit worker`, on real BuildGrid and PostgreSQL.
//!
//! An engine takes seconds to start, so each test takes one farm through several stages.

mod faults;
mod lab;
mod leases;
mod pipeline;
