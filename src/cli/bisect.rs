//! `frit bisect`.

mod search;
mod trial;

use search::{Search, Verdict};
use trial::Trials;

use super::options::{Common, Running};
use super::session::{self, Session};
use super::{Error, Result, output};
use crate::model::fault::{Blame, Fault};
use crate::plan::{self, Target, Work};
use crate::recipe::Origin;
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
    running: Running,
}

pub(super) fn run(common: &Common, args: &Args) -> Result {
    let session = Session::open(common)?;
    let targets = &session::targets(std::slice::from_ref(&args.reference), &[])?;
    // A failure is an answer here, and must not stop the trials after it.
    let options = session.options(&Running { fail_fast: false, ..args.running.clone() })?;
    let pinning = source::Options { write_lock: false, ..session.pinning() };
    session.with_context(&options, pinning, |cx| {
        let (url, moving) = moving_cells(&session, cx, targets, args)?;
        let (done, lacking) = Default::default();
        let mut trials = Trials { session: &session, cx, targets, moving, done, lacking };
        let suspects = bisect(&mut trials, &url, args)?;
        show(&trials, &suspects, common.json)
    })
}

/// The repository, and the cells of `--source` that the step is made from. A diff's base stays put.
fn moving_cells(
    session: &Session,
    cx: &Context,
    targets: &[Target],
    args: &Args,
) -> Result<(String, Vec<String>)> {
    let named = session.schedule(cx, &[Target::parse(&args.source)?], Goal::Lists)?;
    let planned = session.schedule(cx, targets, Goal::Lists)?;
    let is_base = |source: &plan::Node| {
        planned.selected.iter().any(|one| match &planned.graph[one.node].work {
            Work::Diff(diff) => source.cell.get(&diff.spec.axis) == Some(diff.spec.base.as_str()),
            _ => false,
        })
    };
    let (mut urls, mut moving) = (std::collections::BTreeSet::new(), Vec::new());
    for one in &named.selected {
        let node = &named.graph[one.node];
        let origin =
            if let Work::Source(source) = &node.work { Some(&source.origin) } else { None };
        let Some(Origin::Git { url, .. }) = origin else {
            let fault = Fault::user(format!("`{}` is not a git source", node.label()));
            return Err(fault
                .help("a source with `git = \".\"` has the project's own commits")
                .into());
        };
        let is_used = planned.graph.nodes.iter().any(|used| used.label() == node.label());
        if is_used && (one.fully_named || !is_base(node)) {
            urls.insert(url.clone());
            moving.push(node.label());
        }
    }
    let Args { reference, source, .. } = args;
    match (urls.pop_first(), urls.is_empty()) {
        (Some(url), true) => Ok((url, moving)),
        (None, _) => Err(Fault::user(format!("`{reference}` is not made from `{source}`")).into()),
        _ => Err(Fault::user(format!("the cells of `{source}` are in several repositories"))
            .help(format!("name one, as in `--source {}`", moving[0]))
            .into()),
    }
}

/// The first bad commit, or all that it could be.
///
/// The search follows first parents. If it ends at a merge, it goes on in the branch that was merged.
fn bisect(trials: &mut Trials, url: &str, args: &Args) -> Result<Vec<Ancestor>> {
    let sources = trials.cx.sources;
    let mut good = sources.commits(url, &[&args.good, &args.bad])?;
    let bad = good.pop().expect("there is a commit for each reference");
    let mut line = sources.first_parents(url, &bad, &good)?;
    let Some(start) = line.first().and_then(|oldest| oldest.parents.first()).cloned() else {
        let fault = Fault::user(format!("`{}` does not come after `{}`", args.bad, args.good));
        return Err(fault.help("a shallow clone needs `git fetch --unshallow`").into());
    };
    if trials.judge(&bad)?.verdict == Verdict::Good {
        return Err(
            Fault::user(format!("`{}` passes at --bad {}", args.reference, args.bad)).into()
        );
    }
    let mut suspects = narrow(trials, &line)?;
    // Unless the search ends beside --good, it has seen a good commit for itself.
    if suspects[0].commit == line[0].commit && trials.judge(&start)?.verdict == Verdict::Bad {
        let fault = Fault::user(format!("`{}` already fails at {start:.12}", args.reference));
        return Err(fault.help("give an older revision as --good").into());
    }
    while let [merge] = &suspects[..]
        && let [first, branch] = &merge.parents[..]
    {
        good.push(first.clone());
        line = sources.first_parents(url, branch, &good)?;
        if line.is_empty() || trials.judge(branch)?.verdict != Verdict::Bad {
            break;
        }
        let inner = narrow(trials, &line)?;
        // A branch can be bad from its start, by lacking a fix; then the merge is all that is sure.
        if let Some(fork) = line[0].parents.first().filter(|_| inner[0].commit == line[0].commit)
            && trials.judge(fork)?.verdict == Verdict::Bad
        {
            break;
        }
        suspects = inner;
    }
    Ok(suspects)
}

/// Never empty.
fn narrow(trials: &mut Trials, line: &[Ancestor]) -> Result<Vec<Ancestor>> {
    let mut search = Search::new(line.len());
    loop {
        let candidates = search.candidates().into_iter().map(|at| (at, line[at].commit.as_str()));
        let Some(at) = trials.cheapest(candidates)? else {
            return Ok(line[search.suspects()].to_vec());
        };
        let (left, Ancestor { commit, subject, .. }) = (search.suspects().len(), &line[at]);
        trials.cx.events.note(format!("{left} commits are left; trying {commit:.12} {subject}"));
        search.learn(at, trials.judge(commit)?.verdict);
    }
}

fn show(trials: &Trials, suspects: &[Ancestor], json: bool) -> Result {
    let found = if let [only] = suspects { Some(only) } else { None };
    let built = trials.done.iter().filter(|trial| trial.builds > 0).count();
    let outcome = match found {
        Some(_) => "the first bad commit is",
        None => "some commits could not be judged, so the first bad one is among",
    };
    output::tell(&format!("tried {}, built {built}; {outcome}:\n", trials.done.len()));
    if json {
        let body =
            serde_json::json!({ "first_bad": found, "suspects": suspects, "trials": trials.done });
        output::json(&output::Document::new(found.is_some(), &body))?;
    } else {
        let line = |one: &Ancestor| format!("{} {}\n", one.commit, printable(&one.subject));
        output::print(&suspects.iter().map(line).collect::<String>())?;
    }
    found.map(drop).ok_or(Error::Shown(Blame::Step))
}
