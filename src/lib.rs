//! Frit: a hermetic build and test runner. See `docs/architecture.md` for the order of the modules.

mod cache;
mod cli;
mod exec;
mod farm;
#[cfg(test)]
mod fuzz;
mod history;
mod http;
mod model;
mod plan;
mod recipe;
mod report;
mod results;
mod schedule;
mod serve;
mod settings;
mod source;
mod store;
mod sync;
mod sys;

/// Runs the command line. It is all that the library offers: programs use the flags and `--json`.
pub fn main() -> std::process::ExitCode {
    cli::main()
}
