//! Tests that drive the real `frit` program: a file for each behaviour.
#![allow(dead_code)]

mod benches;
mod building;
mod commands;
mod diffs;
mod grid;
mod describing;
mod dynamic_axes;
mod harness;
mod matrices;
mod recipe_errors;
mod layout;
mod store;
mod test_results;
mod trees;
