//! Tests that drive the real `frit` program: a file for each behaviour.
#![allow(dead_code)]

mod archives;
mod benches;
mod building;
mod commands;
mod debian;
mod diffs;
mod git;
mod grid;
mod describing;
mod diffs;
mod dynamic_axes;
mod grid;
mod harness;
mod keys;
mod matrices;
mod recipe_errors;
mod layout;
mod lock;
mod origins;
mod sources;
mod sandbox;
mod store;
mod test_results;
mod trees;
