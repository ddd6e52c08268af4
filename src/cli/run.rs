//! `frit run`.

use std::ffi::OsString;
use std::path::Path;

use super::Result;
use super::extras::{Extras, Layers};
use super::one_cell::{only_cell, pass_on};
use super::options::{Common, Running};
use super::session::{self, Session};
use crate::exec::{Entry, Job, MOUNT_POINTS, SandboxExecutor};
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
    extras: Extras,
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
        let program = program.to_path_buf();
        let is_hidden = MOUNT_POINTS.iter().any(|name| program.starts_with(name));
        argv.insert(0, Path::new(if is_hidden { "/out" } else { "/" }).join(program).into());
    } else if argv.is_empty() {
        return Err(Fault::user("no program is named")
            .help(format!("frit run {} -- PROGRAM", args.reference))
            .into());
    }
    let (folders, here) = (args.extras.folders()?, std::env::current_dir().unwrap_or_default());
    let cwd = folders.iter().find_map(|folder| folder.inside(&here));
    let entry = Entry { argv, cwd, folders, ..Entry::default() };
    session.with_context(&session.options(&args.running)?, session.pinning(), |cx| {
        only_cell(&session.schedule(cx, &targets, Goal::Lists)?, &args.reference)?;
        args.extras.check(&session, cx)?;
        let run = session.schedule(cx, &targets, Goal::Runnable)?;
        if run.blame().is_some() {
            return session.close(&run);
        }
        let selected = only_cell(&run, &args.reference)?
            .ok_or_else(|| Fault::user("the reference names no cell"))?;
        pass_on(enter(cx, &run, selected, args.extras.layers(&session, cx)?, entry)?)
    })
}

/// The root is the output over its runtime, or over the root that built it if it has no runtime.
/// The layers of `with` lie between the two.
fn enter(cx: &Context, run: &Run, selected: &Selected, with: Layers, entry: Entry) -> Result<u8> {
    let mut script = Script::default();
    let mut beneath: &[Input] = &[];
    if let Work::Script(planned) = &run.graph[selected.node].work {
        beneath = if planned.runtime.is_empty() { &planned.root } else { &planned.runtime };
    }
    let own = Input::One(crate::plan::Edge { node: selected.node, sub_path: Default::default() });
    script.env = with.env_beneath(run.root_env(beneath.iter().chain([&own])));
    let own = run.layer(cx.store, &own)?;
    for layer in beneath {
        script.root.push(run.layer(cx.store, layer)?);
    }
    script.root.extend(with.trees.into_iter().chain([own]));
    let mut job = Job::new(String::new(), Derivation::Script(script.into()));
    job.limits.cores = cx.options.cores;
    let sandbox = SandboxExecutor::new(cx.store, &cx.project.name, cx.events, cx.stop);
    // A program that was installed with the prefix /out looks for its files there.
    Ok(sandbox.enter(&job, Entry { out: Some(own), ..entry }, |_| ())?)
}
