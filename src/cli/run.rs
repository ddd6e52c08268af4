//! `frit run`.

use std::ffi::OsString;
use std::path::Path;

use super::Result;
use super::one_cell::{only_cell, pass_on};
use super::options::{Common, Running};
use super::session::{self, Session};
use crate::exec::{Entry, Job, SandboxExecutor};
use crate::model::derivation::{Derivation, Script};
use crate::model::fault::Fault;
use crate::plan::{Input, Selected, Work};
use crate::schedule::{Context, Goal, Run};

#[derive(clap::Args)]
pub(super) struct Args {
    /// NAME[:axis=value,...], or with /path/of/the/program in the output
    reference: String,
    /// The program, unless the reference names it, and its arguments
    #[arg(value_name = "COMMAND", trailing_var_arg = true, allow_hyphen_values = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    running: Running,
}

pub(super) fn run(common: &Common, args: &Args) -> Result {
    let session = Session::open(common)?;
    let mut targets = session::targets(std::slice::from_ref(&args.reference), &[])?;
    // The program needs the rest of the output around it.
    let program = targets[0].take_sub_path();
    let mut argv = args.command.clone();
    if !program.is_empty() {
        argv.insert(0, Path::new("/").join(program.to_path_buf()).into());
    } else if argv.is_empty() {
        return Err(Fault::user("no program is named")
            .help(format!("frit run {} -- PROGRAM", args.reference))
            .into());
    }
    session.with_context(&session.options(&args.running)?, session.pinning(), |cx| {
        only_cell(&session.schedule(cx, &targets, Goal::Lists)?, &args.reference)?;
        let run = session.schedule(cx, &targets, Goal::Runnable)?;
        if run.blame().is_some() {
            return session.close(&run);
        }
        let selected = only_cell(&run, &args.reference)?
            .ok_or_else(|| Fault::user("the reference names no cell"))?;
        pass_on(enter(cx, &run, selected, argv)?)
    })
}

/// The root is the output over its runtime, or over the root that built it if it has no runtime.
fn enter(cx: &Context, run: &Run, selected: &Selected, argv: Vec<OsString>) -> Result<u8> {
    let mut script = Script::default();
    let mut beneath: &[Input] = &[];
    if let Work::Script(planned) = &run.graph[selected.node].work {
        beneath = if planned.runtime.is_empty() { &planned.root } else { &planned.runtime };
    }
    let own = Input::One(crate::plan::Edge { node: selected.node, sub_path: Default::default() });
    script.root = beneath
        .iter()
        .chain([&own])
        .map(|layer| run.layer(cx.store, layer))
        .collect::<std::result::Result<_, _>>()?;
    let mut job = Job::new(String::new(), Derivation::Script(script.into()));
    job.limits.cores = cx.options.cores;
    // A program that was installed with the prefix /out looks for its files there.
    let out = Some(run.layer(cx.store, &own)?);
    let sandbox = SandboxExecutor::new(cx.store, &cx.project.name, cx.events, cx.stop);
    Ok(sandbox.enter(&job, Entry { argv, out, ..Entry::default() }, |_| ())?)
}
