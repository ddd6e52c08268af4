//! Frit: a hermetic build and test runner. See `docs/architecture.md` for the order of the modules.

mod cache;
mod cli;
mod derivation;
mod diagnostic;
mod digest;
mod event;
mod exec;
mod fault;
#[cfg(test)]
mod fuzz;
mod history;
mod http;
mod plan;
mod platform;
mod recipe;
mod record;
mod report;
mod results;
mod schedule;
mod serve;
mod settings;
mod signals;
mod source;
mod stamp;
mod store;
mod sync;
mod tree;

/// Runs the command line. It is all that the library offers: programs use the flags and `--json`.
pub fn main() -> std::process::ExitCode {
    cli::main()
}
