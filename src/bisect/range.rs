//! Which cells of a source follow a commit, and which commits a range stands for.

use std::num::NonZeroUsize;
use std::str::FromStr;

use super::trial::Schedule;
use crate::model::error::Result;
use crate::model::fault::Fault;
use crate::plan::{self, Target, Work};
use crate::recipe::Origin;
use crate::schedule::{Context, Goal};
use crate::source::Ancestor;

/// `A..B`: as in git, the commits after `A`, up to `B`.
#[derive(Clone)]
pub(crate) struct Range([String; 2]);

impl FromStr for Range {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        match text.trim().split_once("..") {
            Some((old, new)) if !old.is_empty() && !new.starts_with('.') && !new.contains("..") => {
                Ok(Self([old, if new.is_empty() { "HEAD" } else { new }].map(str::to_owned)))
            }
            _ => Err("write OLD..NEW, such as v3.13.0..main"),
        }
    }
}

impl Range {
    /// Along first parents, oldest first. `every` counts back from the newest, which is always among them.
    pub(crate) fn commits(
        &self,
        cx: &Context,
        url: &str,
        every: NonZeroUsize,
    ) -> Result<Vec<Ancestor>> {
        let [old, new] = &self.0;
        let ends = cx.sources.commits(url, &[old, new])?;
        let line = cx.sources.first_parents(url, &ends[1], &ends[..1])?;
        if line.is_empty() {
            let fault = Fault::user(format!("--revisions: `{new}` does not come after `{old}`"));
            return Err(fault.help("the older revision goes first, and is itself left out").into());
        }
        Ok(line.into_iter().rev().step_by(every.get()).rev().collect())
    }
}

/// The repository, and the cells of `--source` that the step is made from. A diff's base stays put.
pub(crate) fn moving_cells(
    cx: &Context,
    schedule: Schedule,
    targets: &[Target],
    reference: &str,
    source: &str,
) -> Result<(String, Vec<String>)> {
    let named = schedule(cx, &[Target::parse(source)?], Goal::Lists)?;
    let planned = schedule(cx, targets, Goal::Lists)?;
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
            let help = "a source with `git = \".\"` has the project's own commits";
            return Err(fault.help(help).into());
        };
        let is_used = planned.graph.nodes.iter().any(|used| used.label() == node.label());
        if is_used && (one.fully_named || !is_base(node)) {
            urls.insert(url.clone());
            moving.push(node.label());
        }
    }
    match (urls.pop_first(), urls.is_empty()) {
        (Some(url), true) => Ok((url, moving)),
        (None, _) => Err(Fault::user(format!("`{reference}` is not made from `{source}`")).into()),
        _ => Err(Fault::user(format!("the cells of `{source}` are in several repositories"))
            .help(format!("name one, as in `--source {}`", moving[0]))
            .into()),
    }
}
