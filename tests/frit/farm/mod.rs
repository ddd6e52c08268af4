//! `--farm` and `frit worker`, on real BuildGrid and PostgreSQL.

mod access;
mod cable;
mod clients;
mod dialects;
mod engine;
mod lab;
mod logs;
mod outages;
mod placement;
pub mod process;
mod refusals;
mod results;
mod scenarios;
mod site;
mod workers;
