//! `frit bisect`.

use super::cases::CaseArgs;
use super::options::{Common, Running};
use super::session::{self, Session};
use super::{Error, Result, output};
use crate::bisect::{Query, Trial, bisect};
use crate::model::fault::Blame;
use crate::plan::Target;
use crate::results::printable;
use crate::schedule::{Context, Goal};
use crate::source::{self, Ancestor};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The test, diff or build that fails: NAME[:axis=value,...]
    reference: String,
    /// The git source whose commits are tried: NAME[:axis=value,...]
    #[arg(long, value_name = "NAME")]
    source: String,
    /// A revision at which the step passes
    #[arg(long, value_name = "REV")]
    good: String,
    /// A later revision at which it fails
    #[arg(long, value_name = "REV")]
    bad: String,
    #[command(flatten)]
    cases: CaseArgs,
    #[command(flatten)]
    running: Running,
}

pub(super) fn run(common: &Common, args: &Args) -> Result {
    let session = Session::open(common)?;
    let Args { reference, source, good, bad, .. } = args;
    session::refuse_paths(&[reference.clone(), source.clone()])?;
    // A failure is an answer here, and must not stop the trials after it.
    let mut options = session.options(&Running { fail_fast: false, ..args.running.clone() })?;
    options.cases = args.cases.choose(&session.project, &mut vec![Target::parse(reference)?])?;
    let pinning = source::Options { write_lock: false, ..session.pinning() };
    session.with_context(&options, pinning, |cx| {
        let query = Query { reference, source, good, bad };
        let schedule =
            |cx: &Context, targets: &[_], goal: Goal| session.schedule(cx, targets, goal);
        let (suspects, trials) = bisect(cx, &query, &schedule, &|run| session.close(run))?;
        show(&trials, &suspects, common.json)
    })
}

fn show(trials: &[Trial], suspects: &[Ancestor], json: bool) -> Result {
    let found = if let [only] = suspects { Some(only) } else { None };
    let built = trials.iter().filter(|trial| trial.builds > 0).count();
    let outcome = match found {
        Some(_) => "the first bad commit is",
        None => "some commits could not be judged, so the first bad one is among",
    };
    output::tell(&format!("tried {}, built {built}; {outcome}:\n", trials.len()));
    if json {
        let body =
            serde_json::json!({ "first_bad": found, "suspects": suspects, "trials": trials });
        output::document(found.is_some(), &body)?;
    } else {
        let line = |one: &Ancestor| format!("{} {}\n", one.commit, printable(&one.subject));
        output::print(&suspects.iter().map(line).collect::<String>())?;
    }
    found.map(drop).ok_or(Error::Shown(Blame::Step))
}
