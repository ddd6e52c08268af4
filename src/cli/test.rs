//! `frit test`.

use super::Result;
use super::build;
use super::cases::{CaseArgs, steps_of};
use super::options::Common;
use super::session::{self, Session};
use crate::model::fault::Fault;
use crate::plan::Target;
use crate::recipe::Kind;
use crate::results::CaseFilter;
use crate::schedule::{Cases, Context, Goal, Options, Run};

#[derive(clap::Args)]
#[group(id = "test")]
pub(super) struct Args {
    #[command(flatten)]
    steps: build::Args,
    #[command(flatten)]
    cases: CaseArgs,
    /// Run only the cases that failed in the last whole run, or all if none did
    #[arg(long, conflicts_with = "patterns")]
    last_failed: bool,
    /// Rewrite each test's `xfail_file`, so that it expects the failures that there are
    #[arg(long, conflicts_with = "fail_fast")]
    accept: bool,
}

pub(super) fn run(common: &Common, args: &Args) -> Result {
    let drive: build::Drive =
        &|session, cx, targets, goal| test(session, cx, args, targets.to_vec(), goal);
    build::run_with(common, &args.steps, Kind::Test, drive)
}

fn accept(session: &Session, cx: &Context, targets: &[Target], goal: Goal) -> Result<Run> {
    let steps = steps_of(cx.project, targets);
    if let Some(step) = steps.first().filter(|_| steps.iter().all(|it| !it.has("xfail_file"))) {
        let fault = Fault::user(format!("--accept: `{}` has no `xfail_file`", step.name));
        return Err(fault.help("give the test `xfail_file = \"xfail.toml\"`").into());
    }
    let schedule = |cx: &Context, targets: &[_], goal: Goal| session.schedule(cx, targets, goal);
    crate::accept::accept(cx, (targets, goal), &schedule, &|| session::project(&session.common))
}

fn test(
    session: &Session,
    cx: &Context,
    args: &Args,
    mut targets: Vec<Target>,
    goal: Goal,
) -> Result<Run> {
    let cases = match args.last_failed {
        true => last_failed(session, cx, &mut targets)?,
        false => args.cases.choose(cx.project, &mut targets)?,
    };
    let options = &Options { cases, ..cx.options.clone() };
    let cx = &Context { options, ..*cx };
    let mut run = match args.accept {
        true => accept(session, cx, &targets, goal)?,
        false => session.schedule(cx, &targets, goal)?,
    };
    let unmatched = unmatched(&run);
    if !unmatched.is_empty() {
        let fault = CaseFilter(&unmatched).no_match();
        match args.cases.is_empty() {
            true => cx.events.warn(format!("--last-failed: {fault} any more")),
            false => run.faults.push(fault),
        }
    }
    Ok(run)
}

/// Also narrows `targets` to the cells that failed.
fn last_failed(session: &Session, cx: &Context, targets: &mut Vec<Target>) -> Result<Cases> {
    let planned = session.schedule(cx, targets, Goal::Lists)?;
    let nodes = planned.selected.iter().map(|one| &planned.graph[one.node]);
    let failed = crate::runs::last_failed(cx, nodes.filter(|node| node.kind == Kind::Test))?;
    if failed.is_empty() {
        cx.events.note("--last-failed: no test's last run here failed, so all cases count");
        return Ok(Cases::All);
    }
    *targets = failed.iter().map(|(label, _)| Ok(Target::parse(label)?)).collect::<Result<_>>()?;
    Ok(Cases::ByCell(failed.into_iter().collect()))
}

/// The patterns that match in no cell, though others do. There are none if cases may be missing.
fn unmatched(run: &Run) -> Vec<String> {
    let mut patterns = indexmap::IndexMap::<&String, bool>::new();
    for (_, _, result) in run.results().filter(|(.., it)| !it.hits.is_empty()) {
        let judged = result.tests.as_ref().filter(|judged| judged.is_whole);
        for (index, pattern) in result.partial.iter().enumerate() {
            let may_match = judged.is_none_or(|judged| judged.chosen_by.contains(&index));
            *patterns.entry(pattern).or_default() |= may_match;
        }
    }
    patterns.into_iter().filter(|(_, may_match)| !may_match).map(|(it, _)| it.clone()).collect()
}
