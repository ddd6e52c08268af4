//! Tests that drive the real `frit` program: a file for each behaviour.
#![allow(dead_code)]

mod benches;
mod building;
mod commands;
mod diffs;
mod grid;
mod harness;
mod store;
mod test_results;
mod trees;
