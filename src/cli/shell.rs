//! `frit shell`.

use std::ffi::OsString;
use std::io::IsTerminal;

use super::extras::Extras;
use super::one_cell::pass_on;
use super::options::{Common, Running};
use super::session::Session;
use super::{Result, output, step_sandbox};
use crate::exec::{Entry, FailedBuildDir, IncrementalDir, Job, SandboxExecutor};
use crate::model::derivation::{Derivation, Script};
use crate::model::fault::Fault;
use crate::results::printable;
use crate::schedule::Context;

/// bash if the root has it, for its line editing.
const SHELL: [&str; 3] =
    ["/bin/sh", "-c", "if command -v bash >/dev/null; then exec bash; else exec /bin/sh; fi"];

#[derive(clap::Args)]
pub(super) struct Args {
    /// NAME[:axis=value,...]
    reference: String,
    /// Start in the /build that the step's last failure left here
    #[arg(long)]
    failed: bool,
    /// Which shard of a test to enter, from 0
    #[arg(long, value_name = "N", default_value_t = 0)]
    shard: usize,
    /// Run this in place of a shell
    #[arg(value_name = "COMMAND", last = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    extras: Extras,
    #[command(flatten)]
    running: Running,
}

pub(super) fn run(common: &Common, args: &Args) -> Result {
    let session = Session::open(common)?;
    let entry = Entry { folders: args.extras.folders()?, ..Entry::default() };
    session.with_context(&session.options(&args.running)?, session.pinning(), |cx| {
        args.extras.check(&session, cx)?;
        let (_, _, job) = step_sandbox::prepare(&session, cx, &args.reference, args.shard)?;
        let mut script = job.script().expect("only a script has a sandbox").clone();
        let with = args.extras.layers(&session, cx)?;
        let failed = args.failed.then(|| failed_build(cx, &job.label, &script)).transpose()?;
        let is_incremental = cx.options.incremental && script.incremental && !args.failed;
        let kept = if is_incremental { kept_build(cx, &job.label, &script)? } else { None };
        let entry = Entry {
            build: failed
                .as_ref()
                .map(FailedBuildDir::build)
                .or(kept.as_ref().map(IncrementalDir::build)),
            inputs: kept
                .as_ref()
                .filter(|kept| kept.why_clean.is_none())
                .map(IncrementalDir::inputs),
            ..entry
        };
        script.env = with.env_beneath(script.env);
        script.root.extend(with.trees);
        enter(cx, args, Job { derivation: Derivation::Script(script.into()).into(), ..job }, entry)
    })
}

fn enter(cx: &Context, args: &Args, job: Job, entry: Entry) -> Result {
    let label = &job.label;
    let _devices = cx.realizer.hold_devices(&[&job])?;
    let is_terminal = std::io::stdin().is_terminal();
    let term = std::env::var_os("TERM").filter(|_| is_terminal);
    let entry = Entry {
        argv: if args.command.is_empty() {
            SHELL.map(Into::into).into()
        } else {
            args.command.clone()
        },
        env: Vec::from_iter(term.map(|term| ("TERM".into(), term))),
        ..entry
    };
    let greet = |command: &[OsString]| {
        let command = command.join(" ".as_ref());
        let hint = format!(
            "in the sandbox of {label}; `{}` runs its script, and nothing here is recorded",
            command.display()
        );
        if is_terminal {
            output::tell(&format!("{}\n", printable(&hint)));
        }
    };
    let sandbox = SandboxExecutor::new(cx.store, &cx.project.name, cx.events, cx.stop);
    pass_on(sandbox.enter(&job, entry, greet)?)
}

fn failed_build(cx: &Context, label: &str, script: &Script) -> Result<FailedBuildDir> {
    let kept = FailedBuildDir::open(cx.store, cx.cell_id(label))?;
    match kept.script() {
        None => {
            let fault =
                Fault::user(format!("no failure of `{label}` has left a /build on this machine"));
            return Err(fault
                .help("without --failed, the shell starts from the step's inputs")
                .into());
        }
        Some(failed) if failed != *script => cx.events.warn(
            "the step has changed since it failed: /build is as it was then, and all else is new",
        ),
        Some(_) => {}
    }
    Ok(kept)
}

fn kept_build(cx: &Context, label: &str, script: &Script) -> Result<Option<IncrementalDir>> {
    let kept = IncrementalDir::visit(cx.store, cx.cell_id(label), script)?;
    match kept.as_ref().map(|kept| &kept.why_clean) {
        None => cx.events.warn(format!("{label} has no kept /build yet; `frit build --incremental` makes one")),
        Some(Some(reason)) => cx.events.warn(format!("/build is as the last run left it, and file times in /in do not show what changed: {reason}")),
        Some(None) => {}
    }
    Ok(kept)
}
