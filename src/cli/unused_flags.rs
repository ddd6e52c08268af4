//! Finds the flags that a command takes, but that none of the steps of its run had a use for.

use super::options::Common;
use crate::model::system::System;
use crate::plan::{Node, Work};
use crate::recipe::{Kind, Origin};
use crate::schedule::{Context, Goal, Run};

/// A warning for each flag of [`Running`](super::options::Running) that did nothing.
pub(super) fn of_run(cx: &Context, run: &Run, goal: Goal) -> Vec<String> {
    let (options, mut warnings) = (cx.options, Vec::new());
    let named = || run.selected.iter().map(|one| &run.graph[one.node]);
    // `frit shell` does not run the step that it names, and has warned of these two already.
    let runs_named = !matches!(goal, Goal::Inputs);
    let (check, rerun) = (options.check && runs_named, options.rerun && runs_named);
    let scripts = || {
        run.results().filter_map(|(_, node, _)| match &node.work {
            Work::Script(script) => Some(&script.spec),
            _ => None,
        })
    };
    let has_bench_as_base = |node: &Node| match &node.work {
        Work::Diff(diff) => diff
            .partitions
            .iter()
            .filter_map(|it| it.base)
            .any(|id| run.graph[id].kind == Kind::Bench),
        _ => false,
    };
    let mut warn = |flag: &str, why: &str| warnings.push(format!("{flag} has no effect: {why}"));
    if check && !named().any(|node| matches!(node.kind, Kind::Build | Kind::Packages)) {
        warn("--check", "it compares builds, and none is named");
    }
    if rerun && named().all(|node| matches!(node.kind, Kind::Source | Kind::Packages)) {
        warn("--rerun", "no step with a script is named; `frit lock --update` pins a source anew");
    }
    if options.incremental && !scripts().any(|spec| spec.incremental) {
        warn("--incremental", "no step of this run has `incremental = true`");
    }
    // A farm's workers may be of another architecture than this host.
    if options.emulate && cx.farm.is_none() && scripts().all(|it| it.system == System::host()) {
        warn("--emulate", "no step of this run is for another architecture");
    }
    if options.reuse_base && !run.results().any(|(_, node, _)| has_bench_as_base(node)) {
        warn("--reuse-base", "no diff of this run has a bench as its base");
    }
    for (flag, _) in [("--check", check), ("--rerun", rerun)].iter().filter(|it| it.1) {
        // The published cells are the first nodes of the graph.
        let published =
            run.selected.iter().filter_map(|one| options.published.get(one.node.index()));
        warnings.extend(published.map(|one| {
            let (label, entry) = (one.cell.label(&one.name), &one.entry);
            format!("{flag} has no effect on `{label}`, which is taken from {entry} as it is")
        }));
    }
    warnings
}

/// A warning for each of the typed channels that supplied no cell, and for each cell from a channel
/// that `--set` would have changed.
pub(super) fn of_channels(cx: &Context, run: &Run, common: &Common) -> Vec<String> {
    let published = &cx.options.published;
    let used = run.results().map_while(|(id, ..)| published.get(id.index()));
    let (used, mut warnings) = (Vec::from_iter(used), Vec::new());
    for name in &common.channel {
        let prefix = format!("{}@", name.split('@').next().unwrap_or(name));
        if !used.iter().any(|one| one.entry.starts_with(&prefix)) {
            warnings
                .push(format!("--channel {name} has no effect: this run needs none of its cells"));
        }
    }
    if !used.is_empty()
        && !common.set.is_empty()
        && let Ok(as_written) = cx.project.as_written()
    {
        warnings.extend(crate::channel::overridden(&used, cx.project, &as_written));
    }
    warnings
}

/// A warning for each step of `--update` that has no pin in this run.
pub(super) fn of_update<'a>(run: &Run, names: impl Iterator<Item = &'a String>) -> Vec<String> {
    let has_pin = |node: &Node| match &node.work {
        Work::Source(source) => match &source.origin {
            Origin::Git { url, .. } => !std::path::Path::new(url).is_absolute(),
            Origin::Debian { .. } | Origin::Conda(_) | Origin::Image(_) => true,
            Origin::Path(_) | Origin::Url { .. } => false,
        },
        _ => matches!(node.kind, Kind::Packages | Kind::Fetch),
    };
    let why = |name: &String| {
        let mut cells = run.results().filter(|(_, node, _)| *node.name == **name).peekable();
        let why = match cells.peek() {
            _ if run.blocked.iter().any(|blocked| *blocked.name == **name) => return None,
            None => "this run does not need it",
            Some(_) => "frit.lock has no pin for such a step",
        };
        (!cells.any(|(_, node, _)| has_pin(node)))
            .then(|| format!("--update {name} has no effect: {why}"))
    };
    names.filter_map(why).collect()
}
