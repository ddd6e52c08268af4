//! Moves a git source from commit to commit: to find the one that broke a step, or to measure each.

mod range;
mod search;
mod trial;

pub(crate) use range::{Range, moving_cells};
use search::{Mark, Search};
pub(crate) use trial::Trial;
use trial::{Close, Schedule, Trials};

use crate::model::error::Result;
use crate::model::fault::Fault;
use crate::plan::Target;
use crate::schedule::Context;
use crate::source::Ancestor;

/// What to search for, in the user's words.
pub(crate) struct Query<'a> {
    /// The step that fails.
    pub(crate) reference: &'a str,
    pub(crate) source: &'a str,
    pub(crate) good: &'a str,
    pub(crate) bad: &'a str,
}

/// Returns the commits that could be the first bad one, and the trials that it took.
pub(crate) fn bisect(
    cx: &Context,
    query: &Query,
    schedule: Schedule,
    close: Close,
) -> Result<(Vec<Ancestor>, Vec<Trial>)> {
    let targets = &[Target::parse(query.reference)?];
    let (url, moving) = moving_cells(cx, schedule, targets, query.reference, query.source)?;
    let (done, lacking) = Default::default();
    let mut trials = Trials { cx, schedule, close, targets, moving, done, lacking };
    Ok((suspects(&mut trials, &url, query)?, trials.done))
}

/// The first bad commit, or all commits that could be it.
///
/// The search follows first parents. If it ends at a merge, it goes on in the branch that was merged.
fn suspects(trials: &mut Trials, url: &str, query: &Query) -> Result<Vec<Ancestor>> {
    let sources = trials.cx.sources;
    let mut good = sources.commits(url, &[query.good, query.bad])?;
    let bad = good.pop().expect("there is a commit for each reference");
    let line = sources.first_parents(url, &bad, &good)?;
    let Some(start) = line.first().and_then(|oldest| oldest.parents.first()).cloned() else {
        let fault = Fault::user(format!("`{}` does not come after `{}`", query.bad, query.good));
        return Err(fault.help("a shallow clone needs `git fetch --unshallow`").into());
    };
    if trials.judge(&bad)?.mark == Mark::Good {
        let fault = Fault::user(format!("`{}` passes at --bad {}", query.reference, query.bad));
        return Err(fault.into());
    }
    let mut suspects = narrow(trials, &line)?;
    // Unless the search ends beside --good, it has seen a good commit for itself.
    if suspects[0].commit == line[0].commit && trials.judge(&start)?.mark == Mark::Bad {
        let fault = Fault::user(format!("`{}` already fails at {start:.12}", query.reference));
        return Err(fault.help("give an older revision as --good").into());
    }
    while let [merge] = &suspects[..]
        && let Some(first) = merge.parents.first()
    {
        good.push(first.clone());
        match in_branches(trials, url, merge, &good)? {
            Merged::Innocent => return Ok(suspects),
            Merged::Suspects(inner) => suspects = inner,
            Merged::Unknown => break,
        }
    }
    let passed = trials.done.iter().filter(|trial| trial.mark == Mark::Good);
    good.extend(passed.map(|trial| trial.commit.clone()));
    with_merged_commits(trials, url, suspects, good)
}

/// What the branches of a merge have to do with its being the first bad commit of its line.
enum Merged {
    Innocent,
    /// The first bad commit is one of these.
    Suspects(Vec<Ancestor>),
    /// The end of a branch was skipped, and nothing before it is bad.
    Unknown,
}

fn in_branches(
    trials: &mut Trials,
    url: &str,
    merge: &Ancestor,
    good: &[String],
) -> Result<Merged> {
    let mut found = Merged::Innocent;
    for branch in &merge.parents[1..] {
        let mut line = trials.cx.sources.first_parents(url, branch, good)?;
        if line.is_empty() || trials.judge(branch)?.mark == Mark::Good {
            continue;
        }
        line.push(merge.clone());
        let inner = narrow(trials, &line)?;
        if inner.last().is_some_and(|last| last.commit == merge.commit) {
            found = Merged::Unknown;
            continue;
        }
        // A branch can be bad from its start, by lacking a fix; then the merge is to blame.
        if let Some(fork) = line[0].parents.first().filter(|_| inner[0].commit == line[0].commit)
            && trials.judge(fork)?.mark == Mark::Bad
        {
            continue;
        }
        return Ok(Merged::Suspects(inner));
    }
    Ok(found)
}

/// Adds the commits that the merges among `suspects` brought in, less all that `known` descend from.
fn with_merged_commits(
    trials: &Trials,
    url: &str,
    suspects: Vec<Ancestor>,
    mut known: Vec<String>,
) -> Result<Vec<Ancestor>> {
    let mut all = Vec::new();
    for suspect in suspects {
        let before = known.len();
        for parents in suspect.parents.windows(2) {
            known.push(parents[0].clone());
            let line = trials.cx.sources.first_parents(url, &parents[1], &known)?;
            all.extend(with_merged_commits(trials, url, line, known.clone())?);
        }
        known.truncate(before);
        all.push(suspect);
    }
    Ok(all)
}

/// Searches `line`, whose last commit is bad. Returns at least one suspect.
fn narrow(trials: &mut Trials, line: &[Ancestor]) -> Result<Vec<Ancestor>> {
    let mut search = Search::new(line.len());
    loop {
        let candidates = search.candidates().into_iter().map(|at| (at, line[at].commit.as_str()));
        let Some(at) = trials.cheapest(candidates)? else {
            return Ok(line[search.suspects()].to_vec());
        };
        let (left, Ancestor { commit, subject, .. }) = (search.suspects().len(), &line[at]);
        trials.cx.events.note(format!("{left} commits are left; trying {commit:.12} {subject}"));
        search.learn(at, trials.judge(commit)?.mark);
    }
}
