//! Frit: a hermetic build and test runner. See `docs/architecture.md` for the order of the modules.

// What only the commands that need Linux call is not used there.
#![cfg_attr(windows, allow(dead_code, unused_imports))]

mod accept;
mod bisect;
mod cache;
mod channel;
mod cli;
#[cfg(unix)]
mod compdb;
mod exec;
mod explain;
mod export;
mod farm;
#[cfg(test)]
mod fuzz;
mod history;
mod http;
mod init;
mod model;
mod outputs;
mod pinning;
mod plan;
mod realize;
mod recipe;
#[cfg(all(test, unix))]
mod reference;
mod report;
mod results;
mod runs;
mod schedule;
mod serve;
mod settings;
mod source;
mod store;
mod sync;
mod sys;
mod trends;

/// Runs the command line. It is all that the library offers: programs use the flags and `--json`.
pub fn main() -> std::process::ExitCode {
    cli::main()
}
