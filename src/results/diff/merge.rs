//! Merges compared partitions into groups, and groups into a summary.

use std::collections::{BTreeMap, BTreeSet};

use super::compare::Rounds;
use super::summary::PartitionTotals;
use super::total::Tally;
use super::{Benchmark, Comparison, Failure, Partition, Subject, Summary};
use crate::results::stats::{self, LEVEL, LogRatios};
use crate::results::{Estimate, Labels, Scale, median};

/// How one partition fared against one head.
#[derive(Debug)]
pub(crate) struct Compared {
    /// The partition's axes, those of its group among them.
    pub(crate) cell: Labels,
    pub(crate) head: String,
    /// The comparison, or why it failed.
    pub(crate) partition: Result<Partition, String>,
    /// The start of the command that replays one of its methods.
    pub(crate) replay: Option<String>,
}

/// A benchmark that waits for its verdict, and where in the summary it belongs.
struct Pending {
    comparison: usize,
    partition: usize,
    metric: String,
    rounds: Rounds,
}

/// Groups and partitions keep the order that they are given in.
pub(crate) fn merge(subject: Subject, mut compared: Vec<Compared>) -> Summary {
    compared.sort_by_key(|one| subject.heads.iter().position(|head| *head == one.head));
    let mut summary = Summary { subject, ..Summary::default() };
    let mut scales = BTreeMap::new();
    let mut pending = Vec::new();
    for Compared { cell, head, partition, replay } in compared {
        match partition.and_then(|partition| check_scales(partition, &mut scales)) {
            Ok(partition) => {
                if let Some(differing) = &partition.differing {
                    let of_head = summary.differing_by_head.entry(head.clone()).or_default();
                    of_head.add(differing, &cell, replay.as_deref());
                }
                pending.extend(summary.add(&cell, head, partition));
            }
            Err(reason) => summary.failed.push(Failure { partition: cell, head, reason }),
        }
    }
    let overall_means = judge_benchmarks(&mut summary, &pending, &scales);

    for comparison in &summary.comparisons {
        let totals = summary.totals_by_head.entry(comparison.head.clone()).or_default();
        for (metric, total) in &comparison.totals {
            let overall = totals.entry(metric.clone()).or_default();
            overall.add(total);
            overall.geomean =
                overall_means.get(&(comparison.head.clone(), metric.clone())).copied();
        }
    }
    summary.take_geometric_means();
    let of_first = summary.subject.heads.first().and_then(|head| summary.totals_by_head.get(head));
    summary.totals = of_first.cloned().unwrap_or_default();
    summary
}

/// Refuses a partition that could not be added to those before it.
fn check_scales(
    partition: Partition,
    scales: &mut BTreeMap<String, Scale>,
) -> Result<Partition, String> {
    let mut agreed = scales.clone();
    for (metric, diff) in &partition.metrics {
        let scale = &diff.total.scale;
        let so_far = agreed.entry(metric.clone()).or_insert_with(|| scale.clone());
        (so_far.adopt(scale.unit.as_deref(), scale.better)).map_err(|(here, there)| {
            format!("`{metric}` {here} here, but {there} in other partitions")
        })?;
    }
    *scales = agreed;
    Ok(partition)
}

impl Summary {
    fn take_geometric_means(&mut self) {
        let of_groups =
            self.comparisons.iter_mut().flat_map(|Comparison { totals, partitions, .. }| {
                partitions.iter_mut().map(|partition| &mut partition.totals).chain([totals])
            });
        for (metric, total) in of_groups.chain(self.totals_by_head.values_mut()).flatten() {
            if self.subject.geomeans.contains(metric) {
                total.take_geometric_mean();
            }
        }
    }

    fn add(&mut self, cell: &Labels, head: String, partition: Partition) -> Vec<Pending> {
        let place = if cell.is_empty() { String::new() } else { format!("in {cell}: ") };
        self.warnings.extend(partition.warnings.iter().map(|warning| format!("{place}{warning}")));
        let in_group =
            |(axis, _): &(&str, &str)| self.subject.group.iter().any(|name| name == axis);
        let group: Labels = cell.iter().filter(in_group).collect();
        let rest: Labels = cell.iter().filter(|pair| !in_group(pair)).collect();
        let known = self.comparisons.iter().position(|it| it.head == head && it.group == group);
        let index = known.unwrap_or(self.comparisons.len());
        if known.is_none() {
            let base = self.subject.base.clone();
            self.comparisons.push(Comparison { base, head, group, ..Comparison::default() });
        }

        let comparison = &mut self.comparisons[index];
        let mut own = PartitionTotals { partition: rest, totals: BTreeMap::new() };
        let mut pending = Vec::new();
        for (metric, diff) in partition.metrics {
            comparison.totals.entry(metric.clone()).or_default().add(&diff.total);
            let highlights = comparison.highlights.entry(metric.clone()).or_default();
            highlights.add(&diff.highlights, &own.partition);
            pending.extend(diff.benchmarks.into_iter().map(|rounds| Pending {
                comparison: index,
                partition: comparison.partitions.len(),
                metric: metric.clone(),
                rounds,
            }));
            own.totals.insert(metric, diff.total);
        }
        comparison.partitions.push(own);
        pending
    }
}

/// Gives benchmarks their verdicts and comparisons their geometric means. Returns the geometric
/// means over all groups, by head and metric.
///
/// The benchmarks are one family of tests and the means another; each shares [`LEVEL`] equally.
fn judge_benchmarks(
    summary: &mut Summary,
    pending: &[Pending],
    scales: &BTreeMap<String, Scale>,
) -> BTreeMap<(String, String), Estimate> {
    let mut pools: BTreeMap<(String, String), Vec<&Pending>> = BTreeMap::new();
    for one in pending {
        let head = summary.comparisons[one.comparison].head.clone();
        pools.entry((head, one.metric.clone())).or_default().push(one);
    }
    let comparisons_of =
        |pool: &[&Pending]| pool.iter().map(|one| one.comparison).collect::<BTreeSet<_>>();
    let means_of = |pool: &Vec<&Pending>| match comparisons_of(pool).len() {
        1 => 1,
        groups => groups + 1,
    };
    let level = LEVEL / pending.len() as f64;
    let mean_level = LEVEL / pools.values().map(means_of).sum::<usize>() as f64;

    let mut overall_means = BTreeMap::new();
    for ((head, metric), pool) in pools {
        let better = scales[&metric].better;
        let mut ratios: Vec<_> =
            pool.iter().map(|one| LogRatios::new(&one.rounds.base, &one.rounds.head)).collect();
        let typical = stats::prepare(&mut ratios);
        for (one, ratios) in pool.iter().zip(&ratios) {
            summary.comparisons[one.comparison]
                .add_benchmark(one, ratios.estimate(typical, level, better));
        }
        for index in comparisons_of(&pool) {
            let members = pool.iter().zip(&ratios).filter(|(one, _)| one.comparison == index);
            let members: Vec<_> = members.map(|(_, ratios)| ratios).collect();
            let total = summary.comparisons[index].totals.entry(metric.clone()).or_default();
            total.geomean = Some(stats::geometric_mean(&members, mean_level, better));
        }
        let all: Vec<_> = ratios.iter().collect();
        overall_means.insert((head, metric), stats::geometric_mean(&all, mean_level, better));
    }
    overall_means
}

impl Comparison {
    fn add_benchmark(&mut self, pending: &Pending, estimate: Estimate) {
        let own = &mut self.partitions[pending.partition];
        let measured =
            |rounds: &[Option<f64>]| rounds.iter().flatten().copied().collect::<Vec<_>>();
        let (base_rounds, head_rounds) =
            (measured(&pending.rounds.base), measured(&pending.rounds.head));
        let benchmark = Benchmark {
            row: pending.rounds.row.placed_in(&own.partition),
            metric: pending.metric.clone(),
            base: median(&base_rounds).unwrap_or_default(),
            head: median(&head_rounds).unwrap_or_default(),
            estimate,
            base_rounds,
            head_rounds,
        };
        for totals in [&mut self.totals, &mut own.totals] {
            let (total, mut tally) =
                (totals.entry(pending.metric.clone()).or_default(), Tally::default());
            tally.count(benchmark.base.into(), benchmark.head.into(), estimate.verdict);
            total.add(&tally.finish(&total.scale, false));
        }
        self.benchmarks.push(benchmark);
    }
}
