//! What failed in the last whole run of a test cell in this store.

use foldhash::HashMap;

use crate::model::derivation::Shard;
use crate::model::fault::Result;
use crate::plan::{Node, Work};
use crate::realize::report_in;
use crate::recipe::ScriptSpec;
use crate::results::{Evidence, Judged, Outcome, XfailList, exact_pattern, judge};
use crate::schedule::{Context, shard_suffix};
use crate::store::LastResult;

/// The cells among `nodes` that failed, by reference, each with the patterns of its failed cases.
/// There are none for a cell whose cases do not tell why it failed.
pub(crate) fn last_failed<'n>(
    cx: &Context,
    nodes: impl Iterator<Item = &'n Node>,
) -> Result<Vec<(String, Vec<String>)>> {
    let (last, mut failed) = (cx.store.last_results(&cx.project.dir)?, Vec::new());
    for node in nodes {
        let Work::Script(script) = &node.work else { continue };
        let label = node.label();
        failed.extend(of_cell(cx, &label, &script.spec, &last)?.map(|cases| (label, cases)));
    }
    Ok(failed)
}

/// The reports are judged by today's `xfail`. Returns `None` if they pass, or if there are none.
fn of_cell(
    cx: &Context,
    label: &str,
    spec: &ScriptSpec,
    last: &HashMap<String, LastResult>,
) -> Result<Option<Vec<String>>> {
    let xfail: XfailList = spec.xfail.iter().map(|it| (&*it.tests, &*it.reason)).collect();
    let (of, mut shards) = (spec.shards, Vec::new());
    let evidence = if of > 1 { Evidence::Shard } else { Evidence::Cases };
    for index in 0..of {
        let suffix = if of > 1 { shard_suffix(Shard { index, of }) } else { String::new() };
        let Some(&LastResult { key, .. }) = last.get(&format!("{label}{suffix}")) else { continue };
        let failure = cx.store.failure(key)?.map(|failure| failure.record.notes);
        let pass = cx.store.find(key, &|signer| cx.keys.trusts(signer))?.map(|hit| hit.notes);
        let Some(notes) = failure.or(pass) else { continue };
        match report_in(cx.store, notes)? {
            Some(report) => shards.push(judge(&report, &xfail, evidence)),
            None if failure.is_some() => return Ok(Some(Vec::new())),
            None => {}
        }
    }
    if shards.iter().all(|shard| shard.fault.is_none()) {
        return Ok(None);
    }
    let judged = Judged::join(shards);
    let cases = judged.cases.iter().filter(|_| judged.is_whole);
    let unexpected = cases.filter(|case| matches!(case.outcome, Outcome::Failed | Outcome::Xpass));
    let mut patterns = Vec::from_iter(unexpected.map(|case| exact_pattern(&case.name)));
    patterns.sort();
    Ok(Some(patterns))
}
