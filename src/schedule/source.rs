//! Cells of `source` and `packages` steps.

use std::sync::Arc;

use super::Context;
use super::task::Task;
use super::view::View;
use crate::exec::{InProcess, SandboxInstaller};
use crate::model::fault::{Fault, Result};
use crate::plan::{self, NodeId, Work};
use crate::realize::{Activity, Sharing};
use crate::recipe::{Kind, Origin, Source};
use crate::source::Resolved;

/// Finds out exactly what the cell is. It may read many files, or ask the network.
pub(super) fn resolve(cx: &Context, node: &plan::Node) -> Result<Box<Resolved>> {
    let shown = Activity::new(cx.events, None);
    shown.show(&node.label(), "resolving");
    Ok(Box::new(match &node.work {
        _ if cx.events.is_interrupted() => return Err(Fault::interrupted()),
        Work::Source(source) => {
            let mut source = Source::clone(source);
            if let Origin::Git { reference, .. } = &mut source.origin
                && let Some(commit) = cx.options.revisions.get(&node.label())
            {
                reference.clone_from(commit);
            }
            cx.sources.resolve_source(&node.name, &source)?
        }
        Work::Packages(packages) => cx.sources.resolve_packages(&node.name, packages)?,
        Work::Script(_) | Work::Diff(_) => unreachable!("only sources are resolved"),
    }))
}

/// `has_past` says whether the store knows earlier results of the project.
pub(super) fn task<'a>(
    view: View<'_, 'a>,
    id: NodeId,
    resolved: Resolved,
    has_past: bool,
) -> Task<'a> {
    let (cx, derivation, is_local) = (view.cx, resolved.derivation.clone(), resolved.local);
    let installer = SandboxInstaller { host: cx.host, stop: cx.stop };
    let store = move || match cx.sources.store(&resolved, &installer) {
        Err(error) if error.is_stale() => Ok(None),
        output => Ok(Some(output?)),
    };
    let mut task = view.task(id, derivation, Arc::new(InProcess(cx.store, store)));
    task.request.job.limits.cores = 0;
    // `frit why` may have an earlier tree to compare this source's files with.
    let is_compared = cx.options.explain
        && view.graph[id].kind == Kind::Source
        && (has_past || !cx.caches.is_empty());
    // A local source is at hand, so even a run that only looks can know its output.
    task.held_back &= !is_local && !is_compared;
    // Only a farm's workers have a use for a local source in a cache.
    if is_local && cx.farm.is_none() {
        task.request.sharing = Sharing::None;
    }
    task
}
