//! For the commands that enter the sandbox of a step's script: `frit shell` and `frit compdb`.

use super::Result;
use super::one_cell::only_cell;
use super::session::{self, Session};
use crate::exec::{Job, Limits};
use crate::model::derivation::Derivation;
use crate::model::fault::Fault;
use crate::plan::{NodeId, Work};
use crate::schedule::{self, Context, Goal, Run};

/// Brings the inputs of one cell up to date. Returns the job of its script, with no timeout.
pub(super) fn prepare(
    session: &Session,
    cx: &Context,
    reference: &str,
    shard: usize,
) -> Result<(Run, NodeId, Job)> {
    let targets = session::whole_targets(&[reference.to_owned()], &[])?;
    only_cell(&session.schedule(cx, &targets, Goal::Lists)?, reference)?;
    let run = session.schedule(cx, &targets, Goal::Inputs)?;
    let id = only_cell(&run, reference)?.map(|selected| selected.node);
    let derivations = id.and_then(|id| run.cell(id)).map(|result| &result.derivations[..]);
    let (Some(id), Some(derivations @ [_, ..])) = (id, derivations) else {
        session.close(&run)?;
        return Err(Fault::machine(format!("`{reference}` cannot be entered on this host")).into());
    };
    if !run.faults.is_empty() {
        session.close(&run)?;
    }
    let Some((label, derivation)) = derivations.get(shard) else {
        return Err(Fault::user(format!("--shard must be less than {}", derivations.len())).into());
    };
    let (Work::Script(planned), Derivation::Script(_)) = (&run.graph[id].work, &**derivation)
    else {
        let fault = Fault::user(format!("`{reference}` has no script, and so no sandbox"));
        return Err(fault.help("`frit run` enters an output").into());
    };
    let wanted = schedule::requirements(run.graph[id].kind, &planned.spec);
    if let lacking @ [_, ..] = &cx.host.lacks(&wanted)[..] {
        let text = format!("`{label}` needs {}, which this host lacks", lacking.join(", "));
        return Err(Fault::machine(text).into());
    }
    let job = Job {
        limits: Limits {
            timeout: None,
            ..schedule::limits(&planned.spec, cx.options.cores, cx.options.series.as_ref())
        },
        attached: cx.host.attach(&wanted)?,
        ..Job::new(label.clone(), Derivation::clone(derivation))
    };
    Ok((run, id, job))
}
