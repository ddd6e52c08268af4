//! Tests that drive the real `frit` program: a file for each behaviour.
#![allow(dead_code)]

mod archives;
mod benches;
mod building;
mod cache;
mod cache_faults;
mod cache_servers;
mod channels;
mod commands;
mod debian;
mod describing;
mod devices;
mod diffs;
mod dynamic_axes;
mod emulation;
mod farm;
mod git;
mod grid;
mod harness;
mod keys;
mod layout;
mod leases;
mod lock;
mod matrices;
mod origins;
mod rebuilding;
mod recipe_errors;
mod sandbox;
mod serve;
mod shell;
mod sources;
mod store;
mod test_results;
mod trees;
