//! Checking every step of a project before anything runs, without planning every cell.
//!
//! Mistakes come with a value of an axis far more often than with one combination of values. So a
//! large matrix is checked in its first cells and in one cell for each value; the others are
//! checked if a target needs them, which is still before they run.

use super::bind::Holder;
use super::published::Published;
use crate::model::diagnostic::Result;
use crate::recipe::{Cell, Domain, Project, Role, Spec, StepId, UNKNOWN, Unevaluated};

/// Returns the steps that may be part of a cycle.
pub(super) fn check(project: &Project, published: &[Published]) -> Result<Vec<StepId>> {
    let mut named = Vec::new();
    for (_, step) in project.steps() {
        let mut steps = Vec::new();
        if published.iter().all(|one| one.name != step.name) {
            step.for_sample(|values| check_cell(Holder { project, step, values }, &mut steps))?;
        }
        steps.sort_unstable_by_key(|step| step.0);
        steps.dedup();
        named.push(steps);
    }
    Ok(left_by_cycles(&named))
}

/// Adds the steps that the cell names to `named`.
fn check_cell(holder: Holder<'_>, named: &mut Vec<StepId>) -> Result<()> {
    let Holder { project, step, values } = holder;
    for (position, axis) in step.axes.iter().enumerate() {
        if let Domain::Listed(written) = &axis.domain {
            let before = Holder { values: &values[..position], ..holder };
            let listing = project.listing(step, before.values, written);
            if !listing.is_ok_and(|reference| reference.name.contains(UNKNOWN)) {
                let (binding, _) =
                    before.bind_listing(written).map_err(|error| before.context(error))?;
                named.push(binding.step);
            }
        }
    }
    check_links(holder, named).map_err(|error| holder.context(error))
}

fn check_links(holder: Holder<'_>, named: &mut Vec<StepId>) -> Result<()> {
    let spec = unless_guess(holder.project.spec(holder.step, holder.values))?;
    let links = unless_guess(holder.project.links(holder.step, holder.values))?.unwrap_or_default();
    for link in links.iter().filter(|link| !link.reference.name.contains(UNKNOWN)) {
        match &spec {
            Some(Spec::Diff(diff))
                if diff.group.iter().chain([&diff.axis]).any(|axis| axis.contains(UNKNOWN)) => {}
            Some(Spec::Diff(diff)) => named.extend(
                holder.compare(link, diff, &Cell::default())?.sides.iter().map(|side| side.step),
            ),
            _ if link.role == Role::Of => {}
            _ => named.push(holder.bind(link)?.step),
        }
    }
    Ok(())
}

fn unless_guess<T>(result: Result<T, Unevaluated>) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(Unevaluated { is_guess: true, .. }) => Ok(None),
        Err(Unevaluated { error, .. }) => Err(error),
    }
}

/// Removes the steps that nothing names, again and again. The rest are in a cycle, or named by one.
fn left_by_cycles(named: &[Vec<StepId>]) -> Vec<StepId> {
    let mut namers = vec![0_usize; named.len()];
    named.iter().flatten().for_each(|step| namers[step.0] += 1);
    let mut free: Vec<usize> = (0..named.len()).filter(|&step| namers[step] == 0).collect();
    while let Some(step) = free.pop() {
        for other in &named[step] {
            namers[other.0] -= 1;
            if namers[other.0] == 0 {
                free.push(other.0);
            }
        }
    }
    (0..named.len()).filter(|&step| namers[step] > 0).map(StepId).collect()
}
