//! Judges a summary against `fail_above`. This happens on every read, so that editing a limit
//! reruns nothing.

use std::collections::BTreeMap;

use super::layout::percent;
use super::{Summary, Total};
use crate::results::{Conclusion, printable};

/// A reason for a diff to fail the run.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub(crate) enum Tripped {
    #[error(
        "`{}` of `{}` changed by {}; `fail_above` allows it to worsen by {}%",
        printable(metric), printable(head), percent(*change), (limit * 1e10).round() / 1e8
    )]
    Worsened { head: String, metric: String, change: f64, limit: f64 },
    /// A misspelt or vanished metric must not open the gate.
    #[error(
        "`fail_above` names `{}`, but the base and `{}` share no row of that metric",
        printable(metric),
        printable(head)
    )]
    NothingCompared { head: String, metric: String },
}

/// Holds each head's totals over all groups against `fail_above`: for each metric, the fraction by
/// which it may worsen.
pub(crate) fn gate(summary: &Summary, fail_above: &BTreeMap<String, f64>) -> Vec<Tripped> {
    let mut tripped = Vec::new();
    for (head, totals) in &summary.totals_by_head {
        for (metric, &limit) in fail_above {
            let total = totals.get(metric).filter(|it| it.compared() > 0 || it.geomean.is_some());
            let (head, metric) = (head.clone(), metric.clone());
            match total {
                None => tripped.push(Tripped::NothingCompared { head, metric }),
                Some(total) => {
                    let worsened = |change| Tripped::Worsened { head, metric, change, limit };
                    tripped.extend(excess(total, limit).map(worsened));
                }
            }
        }
    }
    tripped
}

/// The total's change, if that is a worsening beyond `limit`. A bench's total is its geometric
/// mean, and counts only if it is significant.
fn excess(total: &Total, limit: f64) -> Option<f64> {
    let change = match total.geomean {
        Some(mean) => mean.ratio.filter(|_| mean.verdict == Conclusion::Regressed)? - 1.0,
        None => total.base.change_to(total.head),
    };
    // A change of exactly the limit passes, whichever way the two were rounded.
    (total.scale.better.worsening(change) > limit * (1.0 + 1e-12)).then_some(change)
}
