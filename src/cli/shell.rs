//! `frit shell`.

use std::ffi::OsString;
use std::io::IsTerminal;

use super::one_cell::{only_cell, pass_on};
use super::options::{Common, Running};
use super::session::{self, Session};
use super::{Result, output};
use crate::exec::{Entry, FailedBuildDir, Job, Limits, SandboxExecutor};
use crate::model::derivation::{Derivation, Script};
use crate::model::fault::Fault;
use crate::plan::{self, Work};
use crate::results::printable;
use crate::schedule::{self, Context, Goal};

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
    running: Running,
}

pub(super) fn run(common: &Common, args: &Args) -> Result {
    let session = Session::open(common)?;
    let targets = session::whole_targets(std::slice::from_ref(&args.reference), &[])?;
    session.with_context(&session.options(&args.running)?, session.pinning(), |cx| {
        only_cell(&session.schedule(cx, &targets, Goal::Lists)?, &args.reference)?;
        let run = session.schedule(cx, &targets, Goal::Inputs)?;
        let id = only_cell(&run, &args.reference)?.map(|selected| selected.node);
        let derivations = id.and_then(|id| run.cell(id)).map(|settled| &settled.derivations[..]);
        let (Some(id), Some(derivations @ [_, ..])) = (id, derivations) else {
            session.close(&run)?;
            let text = format!("`{}` cannot be entered on this host", args.reference);
            return Err(Fault::machine(text).into());
        };
        if !run.faults.is_empty() {
            return session.close(&run);
        }
        match derivations.get(args.shard).map(|(label, derivation)| (label, &**derivation)) {
            Some((label, Derivation::Script(script))) => {
                enter(cx, args, &run.graph[id], label, script)
            }
            Some(_) => {
                Err(Fault::user(format!("`{}` has no script, and so no sandbox", args.reference))
                    .help("`frit run` enters an output")
                    .into())
            }
            None => {
                Err(Fault::user(format!("--shard must be less than {}", derivations.len())).into())
            }
        }
    })
}

fn enter(cx: &Context, args: &Args, node: &plan::Node, label: &str, script: &Script) -> Result {
    let Work::Script(planned) = &node.work else {
        unreachable!("only scripts have a script's derivation")
    };
    let wanted = schedule::requirements(node.kind, &planned.spec);
    if let lacking @ [_, ..] = &cx.host.lacks(&wanted)[..] {
        let text = format!("`{label}` needs {}, which this host lacks", lacking.join(", "));
        return Err(Fault::machine(text).into());
    }
    let failed = args.failed.then(|| failed_build(cx, label, script)).transpose()?;
    let job = Job {
        limits: Limits { timeout: None, ..schedule::limits(&planned.spec, cx.options.cores) },
        attached: cx.host.attach(&wanted)?,
        ..Job::new(label.to_owned(), Derivation::Script(script.clone().into()))
    };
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
        build: failed.as_ref().map(FailedBuildDir::build),
        out: None,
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
