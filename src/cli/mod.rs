//! The command line: a file for each command.

mod bench;
mod bisect;
mod build;
mod cache_reader;
mod cases;
mod channel;
#[cfg(unix)]
mod compdb;
mod diff;
mod doctor;
mod effects;
mod export;
#[cfg(unix)]
mod extras;
mod farm;
#[cfg(all(test, unix))]
mod flags_page;
mod gc;
mod graph;
mod history;
mod includes;
mod init;
mod job;
mod key;
mod list;
mod lock;
mod log;
mod manual;
#[cfg(windows)]
mod needs_linux;
mod one_cell;
mod options;
mod outline;
mod output;
mod past;
mod plan;
mod publish;
mod report;
mod reports;
mod revisions;
#[cfg(unix)]
mod run;
mod serve;
mod session;
#[cfg(unix)]
mod shell;
#[cfg(unix)]
mod step_sandbox;
mod test;
mod unused_flags;
mod verify;
mod why;
mod worker;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
#[cfg(windows)]
use needs_linux::{self as compdb, self as run, self as shell};
use options::Common;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{filter, fmt};

use crate::model::error::{Error, Result};
use crate::model::fault::Fault;
use crate::runs::Outcomes;

/// A hermetic build and test runner: build each configuration once, and test it everywhere.
#[derive(Parser)]
#[command(name = "frit", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    common: Common,
}

#[derive(Subcommand)]
enum Command {
    /// Write a recipe for this CMake, Meson, make or Cargo checkout, or for a small example
    Init(init::Args),
    /// Bring steps up to date, and copy their outputs to frit-out/
    Build(build::Args),
    /// Run tests whose results are not cached
    Test(test::Args),
    /// Measure benchmarks, alone on this machine
    Bench(bench::Args),
    /// Compare a base with a head, and print the summary
    Diff(build::Args),
    /// List the cells of steps
    List(outline::OutlineArgs),
    /// Draw the steps and what they need
    Graph(graph::Args),
    /// Show what would run and what is cached
    Plan(plan::Args),
    /// Say why a step would run, or why it ran
    Why(why::Args),
    /// Print the log of a step, or follow it as it runs
    Log(log::Args),
    /// Run a program from a step's output, in a sandbox
    Run(run::Args),
    /// Open a shell in a step's sandbox
    Shell(shell::Args),
    /// Print a step's compile_commands.json, with paths that an editor can open
    Compdb(compdb::Args),
    /// Find the commit that broke a step, or tripped a diff's gate
    Bisect(bisect::Args),
    /// Write an output with its runtime as a tar file or an OCI image
    Export(export::Args),
    /// List earlier measurements and test results
    History(history::Args),
    /// Write an HTML page of results and trends, or merge the jobs of a CI run
    Report(report::Args),
    /// Pin what frit.lock lacks, and remove the pins that nothing uses
    Lock(lock::Args),
    /// Print your public key, and make the pair on first use
    Key(key::Args),
    /// Build and push steps, then move a channel to them
    Publish(publish::Args),
    /// Show a channel's newest entry, and print its NAME@N
    Channel(channel::Args),
    /// Serve a folder as a binary cache
    Serve(serve::Args),
    /// Run the steps that a farm hands out
    Worker(worker::Args),
    /// Look at a farm's workers, its queue and its running steps
    Farm(farm::Args),
    /// Carry out one order of a farm
    #[command(hide = true)]
    Act(worker::ActArgs),
    /// Free space in the store, or in a cache
    Gc(gc::Args),
    /// Check the store for damage
    Verify(verify::Args),
    /// Print a JSON Schema of recipes, for editors
    Schema,
    /// Print a shell's completions for frit
    Completions(manual::CompletionsArgs),
    /// Print the manual page
    Man(manual::ManArgs),
    /// Try each thing that frit needs of this machine, and name the remedies
    Doctor,
}

pub(crate) fn main() -> ExitCode {
    let mut cli = Cli::command();
    let arguments = command_first(&cli, std::env::args_os().collect());
    let parsed = cli.try_get_matches_from_mut(&arguments);
    let parsed = parsed.and_then(|matches| Ok((Cli::from_arg_matches(&matches)?, matches)));
    let (Cli { command, common }, matches) = match parsed {
        Ok(parsed) => parsed,
        Err(error) => {
            if error.use_stderr() && arguments.iter().any(|argument| argument == "--json") {
                let _ = output::json(&Outcomes::refused(Fault::user(error.kind())));
            }
            error.exit()
        }
    };
    if let Err(error) = effects::check(&cli, &matches).map_err(Error::from).and_then(|()| prepare())
    {
        return ExitCode::from(output::error(error, common.json));
    }
    let result = match command {
        Command::Init(args) => init::run(&common, &args),
        Command::Build(args) => build::run(&common, &args),
        Command::Test(args) => test::run(&common, &args),
        Command::Bench(args) => bench::run(&common, &args),
        Command::Diff(args) => diff::run(&common, &args),
        Command::List(args) => list::run(&common, &args),
        Command::Graph(args) => graph::run(&common, &args),
        Command::Plan(args) => plan::run(&common, &args),
        Command::Why(args) => why::run(&common, &args),
        Command::Bisect(args) => bisect::run(&common, &args),
        Command::Export(args) => export::run(&common, &args),
        Command::Log(args) => log::run(&common, &args),
        Command::Run(args) => run::run(&common, &args),
        Command::History(args) => history::run(&common, &args),
        Command::Report(args) => report::run(&common, &args),
        Command::Lock(args) => lock::run(&common, &args),
        Command::Key(args) => key::run(&common, &args),
        Command::Publish(args) => publish::run(&common, &args),
        Command::Channel(args) => channel::run(&common, &args),
        Command::Serve(args) => serve::run(&args),
        Command::Shell(args) => shell::run(&common, &args),
        Command::Compdb(args) => compdb::run(&common, &args),
        Command::Worker(args) => worker::run(&common, &args),
        Command::Farm(args) => farm::run(&common, &args),
        Command::Act(args) => worker::act(&common, &args),
        Command::Gc(args) => gc::run(&common, &args),
        Command::Verify(args) => verify::run(&common, &args),
        Command::Schema => manual::schema(),
        Command::Completions(args) => manual::completions(Cli::command(), &args),
        Command::Man(args) => manual::man(Cli::command(), &args),
        Command::Doctor => doctor::run(&common),
    };
    ExitCode::from(result.map_or_else(|error| output::error(error, common.json), |()| 0))
}

/// Sets up what every command shares. `FRIT_LOG=debug` shows each decision about a key.
fn prepare() -> Result {
    crate::sys::allow_many_files();
    crate::sync::start_threads()?;
    let level = std::env::var("FRIT_LOG").unwrap_or_default();
    if !level.is_empty() {
        let bad = |_| Fault::user(format!("FRIT_LOG is `{level}`")).help("write `debug`");
        let level: tracing::Level = level.trim().parse().map_err(bad)?;
        // Only frit's own lines: those of its HTTP clients could hold credentials.
        let own = filter::Targets::new().with_target("frit", level);
        let lines = fmt::layer().with_writer(std::io::stderr).with_timer(fmt::time::uptime());
        // It fails only in a program that calls `frit::main` and has a subscriber of its own.
        let _ = tracing_subscriber::registry().with(own).with(lines.with_target(false)).try_init();
    }
    Ok(())
}

/// Moves the command ahead of the options before it. Given a repeatable option on both sides of
/// the command, as in `--set a=1 build --set b=2`, clap would keep only the later ones.
fn command_first(cli: &clap::Command, mut arguments: Vec<OsString>) -> Vec<OsString> {
    let mut at = 1;
    while let Some(word) = arguments.get(at).map(|word| word.to_string_lossy())
        && word.starts_with('-')
    {
        at += if takes_value(cli, &word) { 2 } else { 1 };
    }
    if arguments.get(at).is_some_and(|word| cli.find_subcommand(word).is_some()) {
        arguments[1..=at].rotate_right(1);
    }
    leave_verbose_to_program(cli, &mut arguments);
    arguments
}

/// In `frit run gcc/bin/gcc -v`, a `-v` after the reference is the program's.
fn leave_verbose_to_program(cli: &clap::Command, arguments: &mut Vec<OsString>) {
    let is_run = arguments.get(1).is_some_and(|word| word == "run");
    let Some(run) = cli.find_subcommand("run").filter(|_| is_run) else { return };
    let (mut at, mut has_reference) = (2, false);
    while let Some(word) = arguments.get(at).map(|word| word.to_string_lossy().into_owned()) {
        if has_reference && (word.starts_with("-v") || word.starts_with("--verbose")) {
            return arguments.insert(at, "--".into());
        }
        let is_option = word.starts_with('-');
        let is_known = |it: &clap::Command| it.get_arguments().any(|flag| is_named(flag, &word));
        if word == "--" || has_reference && !is_known(cli) && !is_known(run) {
            return;
        }
        has_reference |= !is_option;
        at += if takes_value(cli, &word) || takes_value(run, &word) { 2 } else { 1 };
    }
}

/// Whether `word` is this option, with or without a value joined to it.
fn is_named(option: &clap::Arg, word: &str) -> bool {
    let name = word.split('=').next().unwrap_or(word);
    option.get_long().is_some_and(|long| name == format!("--{long}"))
        || option.get_short().is_some_and(|short| word.starts_with(&format!("-{short}")))
}

/// Whether the word after `word` is its value.
fn takes_value(command: &clap::Command, word: &str) -> bool {
    command.get_arguments().filter(|option| option.get_action().takes_values()).any(|option| {
        option.get_long().is_some_and(|long| word == format!("--{long}"))
            || option.get_short().is_some_and(|short| word == format!("-{short}"))
    })
}

#[cfg(unix)]
#[test]
fn every_flag_has_a_stated_effect_on_every_command() {
    assert_eq!(effects::gaps(Cli::command()), [""; 0], "see EFFECTS in effects.rs");
    let grown = Cli::command().arg(clap::Arg::new("new").long("new").global(true));
    assert!(effects::gaps(grown).contains(&"`farm.log --new` is in 0 rows".into()));
}

#[cfg(unix)]
#[test]
fn the_reference_page_of_flags_is_current() {
    crate::reference::assert_page("flags.md", &flags_page::page(Cli::command()));
}
