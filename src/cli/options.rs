//! The options that every command takes, and those of the commands that run steps.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use crate::farm;
use crate::report::github;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Common options")]
pub(super) struct Common {
    /// Look for the project from this folder upwards
    #[arg(short = 'C', value_name = "DIR", global = true)]
    pub(super) directory: Option<PathBuf>,
    /// Use this many cores [default: all]
    #[arg(short, long, value_name = "N", global = true)]
    pub(super) jobs: Option<NonZeroU32>,
    /// Give a variable of the recipes another value
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment, global = true)]
    pub(super) set: Vec<(String, String)>,
    /// The local store [default: $XDG_CACHE_HOME/frit]
    #[arg(long, value_name = "DIR", env = "FRIT_STORE", hide_env_values = true, global = true)]
    pub(super) store: Option<PathBuf>,
    /// A binary cache: a folder, http(s)://, s3://, az:// or gs:// [env: FRIT_CACHE]
    #[arg(long, value_name = "URL", global = true)]
    pub(super) cache: Vec<String>,
    /// Accept records that this public key signed [env: FRIT_TRUST]
    #[arg(long, value_name = "KEY", global = true)]
    pub(super) trust: Vec<String>,
    /// Take the cells that are published in this channel [env: FRIT_CHANNEL]
    #[arg(long, value_name = "NAME[@N]", global = true)]
    pub(super) channel: Vec<String>,
    /// What this host offers to `requires` [env: FRIT_LABEL]
    #[arg(long, value_name = "LABEL", global = true)]
    pub(super) label: Vec<String>,
    /// Fail rather than change frit.lock
    #[arg(long, global = true)]
    pub(super) locked: bool,
    /// Do not use the network
    #[arg(long, global = true)]
    pub(super) offline: bool,
    /// Read every file of local sources again, even if its size and times are as before
    #[arg(long, global = true)]
    pub(super) reread: bool,
    /// Print one JSON document on standard output
    #[arg(long, global = true)]
    pub(super) json: bool,
}

#[derive(Clone, Default, clap::Args)]
pub(super) struct Running {
    /// Print the logs of running steps, each line after its cell's name
    #[arg(short, long)]
    pub(super) verbose: bool,
    /// Push results to the first cache, also those built earlier
    #[arg(long)]
    pub(super) push: bool,
    /// Do not run the scripts of steps whose name matches this glob
    #[arg(long, value_name = "NAME")]
    pub(super) no_build: Vec<String>,
    /// Run the named steps even if they are cached; their inputs are not rebuilt
    #[arg(long)]
    pub(super) rerun: bool,
    /// Build the named steps again, from clean, and compare with their records
    #[arg(long)]
    pub(super) check: bool,
    /// Keep /build between runs of steps with `incremental = true`; such results are never pushed
    #[arg(long)]
    pub(super) incremental: bool,
    /// Run steps of another architecture under qemu, and those of Windows under Wine
    #[arg(long)]
    pub(super) emulate: bool,
    /// In a diff of a bench, take the base's last measurement on this machine, if there is one
    #[arg(long)]
    pub(super) reuse_base: bool,
    /// Stop at the first failure
    #[arg(long)]
    pub(super) fail_fast: bool,
    /// Fail if any cell cannot run on this host
    #[arg(long)]
    pub(super) require_all: bool,
    /// Run scripts on the workers of this Remote Execution API server; implies --push
    #[arg(long, value_name = "URL", env = "FRIT_FARM", hide_env_values = true)]
    pub(super) farm: Option<String>,
    /// How long a step waits for a worker that suits it to join, or `forever` [default: 30s]
    #[arg(long, value_name = "TIME", env = "FRIT_FARM_WAIT", hide_env_values = true)]
    #[arg(value_parser = farm_wait)]
    pub(super) farm_wait: Option<farm::Wait>,
    /// After how long the engine may end a step [default: 7d on BuildGrid, else 24h]
    #[arg(long, value_name = "TIME", env = "FRIT_FARM_TIMEOUT", hide_env_values = true)]
    #[arg(value_parser = farm_timeout)]
    pub(super) farm_timeout: Option<Duration>,
}

impl Running {
    /// An empty URL names no farm, so that a call can undo `FRIT_FARM`.
    pub(super) fn farm(&self) -> Option<farm::Options> {
        let url = self.farm.clone().filter(|url| !url.is_empty())?;
        let wait = self.farm_wait.unwrap_or(farm::Wait::For(Duration::from_secs(30)));
        let shows_logs = self.verbose || github::is_actions();
        Some(farm::Options {
            url,
            wait,
            timeout: self.farm_timeout,
            emulate: self.emulate,
            shows_logs,
        })
    }
}

fn farm_wait(text: &str) -> Result<farm::Wait, humantime::DurationError> {
    match text {
        "forever" => Ok(farm::Wait::Forever),
        time => humantime::parse_duration(time).map(farm::Wait::For),
    }
}

/// To an engine, no seconds mean no timeout of the step's own.
fn farm_timeout(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text).map_err(|error| error.to_string())? {
        time if time.as_secs() == 0 => Err("write at least `1s`".into()),
        time => Ok(time),
    }
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

/// The values of a repeatable flag, then those of its variable, which spaces or commas part.
pub(super) fn with_variable(flags: &[String], variable: &str) -> Vec<String> {
    let text = std::env::var(variable).unwrap_or_default();
    let listed = text.split([' ', '\n', '\t', ',']).filter(|word| !word.is_empty());
    flags.iter().cloned().chain(listed.map(str::to_owned)).collect()
}
