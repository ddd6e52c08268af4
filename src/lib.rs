//! Frit: a hermetic build and test runner. See `docs/architecture.md` for the order of the modules.
#![allow(dead_code, unused_imports)]

mod cache;
mod derivation;
mod diagnostic;
mod digest;
mod event;
mod http;
mod plan;
mod platform;
mod recipe;
mod record;
mod results;
mod settings;
mod source;
mod store;
mod tree;
