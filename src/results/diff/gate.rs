//! Judges a summary against a diff's limits. This happens on every read, so that editing a limit
//! reruns nothing.

use std::collections::BTreeMap;

use super::headline::Missed;
use super::headline::percent;
use super::{RowName, Summary, Total};
use crate::results::{Conclusion, Labels, printable};

/// All fractions are as 0.005 for 0.5%.
pub(crate) struct Gates<'a> {
    /// By how much each metric's total over all groups may worsen.
    pub(crate) fail_above: &'a BTreeMap<String, f64>,
    /// By how much one row of each metric may.
    pub(crate) fail_row_above: &'a BTreeMap<String, f64>,
    pub(crate) max_differing: Option<u32>,
    pub(crate) max_missing: Option<f64>,
    /// Whether a gate fails for every gap in what it was to judge, as in recipe format 2.
    pub(crate) is_strict: bool,
}

impl Gates<'_> {
    /// The reasons for the diff to fail the run.
    pub(crate) fn tripped(&self, summary: &Summary) -> Vec<String> {
        let heads = summary.subject.heads.iter();
        let heads =
            heads.filter(|head| self.is_strict || summary.totals_by_head.contains_key(*head));
        let mut reasons = Vec::new();
        for head in heads {
            reasons.extend(self.differing(summary, head));
            reasons.extend(self.missing(summary, head));
            for (metric, &limit) in self.fail_above {
                reasons.extend(self.total(summary, head, metric, limit).err());
            }
            for (metric, &limit) in self.fail_row_above {
                reasons.extend(row(summary, head, metric, limit).err());
            }
            reasons.extend(self.unjudged(summary, head).filter(|_| reasons.is_empty()));
        }
        reasons.iter().map(|reason| printable(reason).into_owned()).collect()
    }

    /// A bench's total counts only if its change is significant.
    fn total(&self, summary: &Summary, head: &str, metric: &str, limit: f64) -> Result<(), String> {
        let total = shared(summary, head, metric, "fail_above")?;
        match total.geomean.map(|mean| mean.verdict) {
            Some(Conclusion::NotEnoughData) if self.is_strict || !total.is_of_benchmarks() => {
                Err(format!(
                    "`fail_above` cannot judge `{metric}` of `{head}`: there is not enough data"
                ))
            }
            None | Some(Conclusion::Regressed) => {
                match total.change().filter(|&it| exceeds(total, it, limit)) {
                    Some(change) => Err(format!(
                        "`{metric}` of `{head}` changed by {}; `fail_above` allows it to worsen by {}",
                        percent(change),
                        written(limit)
                    )),
                    None => Ok(()),
                }
            }
            Some(_) => Ok(()),
        }
    }

    fn differing(&self, summary: &Summary, head: &str) -> Option<String> {
        let limit = self.max_differing?;
        let count = summary.differing_by_head.get(head).map_or(0, |differing| differing.count);
        if count > limit.into() {
            let listings = if count == 1 {
                "1 listing differs".into()
            } else {
                format!("{count} listings differ")
            };
            return Some(format!("{listings} in `{head}`; `max_differing` allows {limit}"));
        }
        let is_listed = |total: &Total| total.details.is_some_and(|details| details.listed > 0);
        let is_shared = |total: &Total| total.compared() > 0 || total.is_of_benchmarks();
        let mut partitions = summary.partitions_of(head);
        let unlisted =
            partitions.find(|(_, it)| it.values().any(is_shared) && !it.values().any(is_listed));
        let has_none =
            !summary.totals_by_head.get(head).is_some_and(|totals| totals.values().any(is_listed));
        let axes = unlisted.map(|(axes, _)| axes).or(has_none.then(Labels::default))?;
        Some(format!(
            "`max_differing` cannot judge `{head}`{}: no row that both sides have names a `listing`",
            place(&axes)
        ))
    }

    /// A gated metric counts by itself too, so that the rows of others cannot hide its loss.
    fn missing(&self, summary: &Summary, head: &str) -> Option<String> {
        let limit = self.max_missing?;
        let mut found = Vec::new();
        for (axes, totals) in summary.partitions_of(head) {
            let gated = totals.iter().filter(|(it, _)| {
                self.fail_above.contains_key(*it) || self.fail_row_above.contains_key(*it)
            });
            let each = gated.map(|(metric, total)| {
                (format!(" of `{metric}`"), Missed::of([total].into_iter()))
            });
            let all = each.chain([(String::new(), Missed::in_partition(totals))]);
            found.extend(all.map(|(what, missed)| (missed, what + &place(&axes))));
        }
        let (missed, place) =
            found.into_iter().max_by(|a, b| a.0.share().total_cmp(&b.0.share()))?;
        (missed.share() > limit * ROUNDING).then(|| {
            format!("`{head}` lacks {missed}{place}; `max_missing` allows {}", written(limit))
        })
    }

    /// A partition with nothing in common says nothing, unless `max_missing` allows for that.
    fn unjudged(&self, summary: &Summary, head: &str) -> Option<String> {
        let is_shared = |total: &Total| total.compared() > 0;
        let mut partitions = summary.partitions_of(head).peekable();
        let axes = match partitions.peek() {
            _ if !self.is_strict => return None,
            None => Labels::default(),
            Some(_) if self.max_missing.is_some_and(|limit| limit >= 1.0) => return None,
            Some(_) => partitions.find(|(_, totals)| !totals.values().any(is_shared))?.0,
        };
        Some(format!(
            "the gate cannot judge `{head}`{}: no row could be compared with the base",
            place(&axes)
        ))
    }
}

/// The worst row; of a bench, among those whose change is significant.
fn row(summary: &Summary, head: &str, metric: &str, limit: f64) -> Result<(), String> {
    let (total, mut worse) = (shared(summary, head, metric, "fail_row_above")?, Vec::new());
    for comparison in summary.comparisons_of(head) {
        let named = |row: &RowName| {
            let axes = row.tags.iter().chain(comparison.group.iter()).chain(row.partition.iter());
            format!("`{}`{}", row.name, place(&axes.collect()))
        };
        let rows = comparison
            .highlights
            .get(metric)
            .into_iter()
            .flat_map(|it| it.regressions.by_percent.first());
        worse.extend(rows.map(|it| (it.base.change_to(it.head), named(&it.row))));
        for benchmark in comparison.benchmarks.iter().filter(|it| it.metric == metric) {
            match (benchmark.estimate.verdict, benchmark.estimate.ratio) {
                (Conclusion::Regressed, Some(ratio)) => {
                    worse.push((ratio - 1.0, named(&benchmark.row)))
                }
                (Conclusion::NotEnoughData, _) => {
                    return Err(format!(
                        "`fail_row_above` cannot judge {}: there is not enough data",
                        named(&benchmark.row)
                    ));
                }
                _ => {}
            }
        }
    }
    match worse.into_iter().max_by(|a, b| a.0.abs().total_cmp(&b.0.abs())) {
        Some((change, row)) if exceeds(total, change, limit) => Err(format!(
            "`{metric}` of {row} changed by {} in `{head}`; `fail_row_above` allows a row to worsen by {}",
            percent(change),
            written(limit)
        )),
        _ => Ok(()),
    }
}

/// A misspelt or vanished metric must not open a gate.
fn shared<'s>(
    summary: &'s Summary,
    head: &str,
    metric: &str,
    key: &str,
) -> Result<&'s Total, String> {
    let total = summary.totals_by_head.get(head).and_then(|totals| totals.get(metric));
    total.filter(|total| total.compared() > 0 || total.is_of_benchmarks()).ok_or_else(|| {
        format!("`{key}` names `{metric}`, but the base and `{head}` share no row of that metric")
    })
}

/// A change of exactly the limit passes, whichever way the two were rounded.
const ROUNDING: f64 = 1.0 + 1e-12;

fn exceeds(total: &Total, change: f64, limit: f64) -> bool {
    total.scale.better.worsening(change) > limit * ROUNDING
}

fn written(limit: f64) -> String {
    format!("{}%", (limit * 1e10).round() / 1e8)
}

fn place(axes: &Labels) -> String {
    if axes.is_empty() { String::new() } else { format!(" ({axes})") }
}
