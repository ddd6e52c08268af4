//! Tests that drive the real `frit` program: a file for each behaviour.
#![allow(dead_code)]

mod building;
mod commands;
mod harness;
mod store;
mod trees;
