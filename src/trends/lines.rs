//! The values of each bench and diff by commit. Scripts rely on these fields.
//!
//! A line is one configuration, in one series, on one machine. Nothing is compared across machines.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use super::shifts::{Shift, shifts};
use crate::history::{Entry, MAIN_SERIES, Time};
use crate::results::{Better, Labels, Number, median};

const MEAN: &str = "geometric mean";

#[derive(Serialize)]
pub(crate) struct Trend<'a> {
    pub(crate) step: &'a str,
    /// In git's order.
    pub(crate) revisions: Vec<Revision<'a>>,
    /// The geometric means come first.
    pub(crate) benchmarks: Vec<Benchmark<'a>>,
    pub(crate) lines: Vec<Line<'a>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Revision<'a> {
    pub(crate) commit: Option<&'a str>,
    pub(crate) dirty: bool,
    /// The commit's date, or the run's if there is no commit.
    pub(crate) date: Time,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Benchmark<'a> {
    pub(crate) name: &'a str,
    pub(crate) tags: Labels,
    pub(crate) metric: &'a str,
    pub(crate) unit: Option<&'a str>,
    pub(crate) better: Better,
    /// It stands for all benchmarks of its metric, each over its value at the reference.
    pub(crate) is_mean: bool,
}

#[derive(Serialize)]
pub(crate) struct Line<'a> {
    pub(crate) series: &'a str,
    pub(crate) machine: &'a str,
    /// The cell without the axes that chose its commit, and the values of `--set`.
    pub(crate) configuration: Labels,
    /// The revision that the geometric means are against, if this machine has measured it.
    pub(crate) reference: Option<usize>,
    pub(crate) points: Vec<Point<'a>>,
    /// For each benchmark, a value at each point: the median of that revision's runs.
    pub(crate) values: Vec<Vec<Option<Number>>>,
    pub(crate) shifts: Vec<LastingShift<'a>>,
    /// By benchmark, the rounds of the last point.
    pub(crate) rounds: BTreeMap<usize, &'a [f64]>,
}

#[derive(Serialize)]
pub(crate) struct Point<'a> {
    pub(crate) revision: usize,
    /// Why there is no measurement.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) gap: Option<&'a str>,
    /// Its merge base, or on the main branch the commit before it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) base: Option<&'a str>,
    /// For each metric, its values over those of `base`. Empty if that was not measured here.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) over_base: BTreeMap<&'a str, f64>,
    /// A diff has measured its base itself.
    #[serde(skip)]
    is_diff: bool,
}

#[derive(Serialize)]
pub(crate) struct LastingShift<'a> {
    pub(crate) benchmark: usize,
    /// The revisions on either side of it. Its cause is in `before..after`.
    pub(crate) before: usize,
    pub(crate) after: usize,
    pub(crate) range: [Option<&'a str>; 2],
    pub(crate) ratio: f64,
    pub(crate) is_worse: bool,
}

impl Revision<'_> {
    pub(crate) fn name(&self) -> String {
        let dirty = if self.dirty { "-dirty" } else { "" };
        self.commit.map_or_else(|| self.date.to_minute(), |commit| format!("{commit:.10}{dirty}"))
    }
}

/// Without a `reference` commit, each configuration is held against its oldest one in `main`.
pub(crate) fn trends<'a>(history: &'a [Entry], reference: Option<&str>) -> Vec<Trend<'a>> {
    let mut steps = BTreeMap::<&str, Vec<&Entry>>::new();
    for entry in history
        .iter()
        .filter(|it| !it.benchmarks.is_empty() || it.diff.is_some() || it.gap.is_some())
    {
        steps.entry(&entry.step).or_default().push(entry);
    }
    let trend = |(step, entries)| {
        let mut trend = Trend::gather(step, entries);
        for index in 0..trend.lines.len() {
            trend.compare(index, reference);
            trend.lines[index].shifts = trend.shifts_of(&trend.lines[index]);
        }
        trend
    };
    steps.into_iter().map(trend).collect()
}

/// What one entry adds to one line: for a diff, that of one of its heads.
struct Readings<'a> {
    entry: &'a Entry,
    configuration: Labels,
    values: Vec<(Benchmark<'a>, f64)>,
    over_base: BTreeMap<&'a str, f64>,
}

fn readings(entry: &Entry, has_one_repository: bool) -> Vec<Readings<'_>> {
    let commit = entry.commit.as_ref();
    // An axis that leads to different repositories chooses a program, and not just its revision.
    let chose_commit = |name: &str| {
        has_one_repository
            && commit.is_some_and(|it| it.axes.iter().chain(&it.variables).any(|own| own == name))
    };
    let sets = entry.tested.set.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    let axes = entry.cell.iter().chain(sets).filter(|(name, _)| !chose_commit(name));
    let (axes, is_mean) = (Vec::from_iter(axes), false);
    let Some(diff) = &entry.diff else {
        let values = entry.benchmarks.iter().filter_map(|it| {
            let (tags, unit) = (it.tags.clone(), it.unit.as_deref());
            Some((
                Benchmark {
                    name: &it.name,
                    tags,
                    metric: &it.metric,
                    unit,
                    better: it.better,
                    is_mean,
                },
                it.median()?,
            ))
        });
        let configuration = axes.into_iter().collect();
        return vec![Readings {
            entry,
            configuration,
            values: values.collect(),
            over_base: BTreeMap::new(),
        }];
    };
    let heads = IndexSet::<&str>::from_iter(diff.totals.iter().map(|total| total.head.as_str()));
    let of_head = |&head: &&str| {
        let totals = || diff.totals.iter().filter(|total| total.head == head);
        let values = totals().filter_map(|it| {
            let (name, unit) = if it.sum.is_some() {
                ("total", it.scale.unit.as_deref())
            } else {
                ("head over base", None)
            };
            let (tags, better) = (it.group.clone(), it.scale.better);
            Some((
                Benchmark { name, tags, metric: &it.metric, unit, better, is_mean },
                it.sum.or(it.ratio)?,
            ))
        });
        let overall = totals()
            .filter(|it| it.group.is_empty())
            .filter_map(|it| Some((it.metric.as_str(), it.ratio?)));
        let own = (heads.len() > 1).then_some((diff.axis.as_str(), head));
        let configuration = axes.iter().copied().chain(own).collect();
        Readings { entry, configuration, values: values.collect(), over_base: overall.collect() }
    };
    heads.iter().map(of_head).collect()
}

impl<'a> Trend<'a> {
    fn gather(step: &'a str, mut entries: Vec<&'a Entry>) -> Self {
        entries.sort_by_key(|entry| entry.position());
        let repositories = BTreeSet::from_iter(
            entries.iter().filter_map(|it| it.commit.as_ref()?.repository.as_ref()),
        );
        let revision_of = |entry: &'a Entry| Revision {
            commit: entry.commit_id(),
            dirty: entry.is_dirty(),
            date: entry.position().0,
        };
        let mut revisions =
            Vec::from_iter(entries.iter().map(|it| (it.position(), revision_of(it))));
        revisions.sort_by_key(|((date, rank, _), revision)| (*date, *rank, revision.dirty));
        let revisions = IndexSet::<Revision>::from_iter(revisions.into_iter().map(|(_, it)| it));

        let all =
            Vec::from_iter(entries.iter().flat_map(|it| readings(it, repositories.len() <= 1)));
        let of_benches = all.iter().filter(|it| it.entry.diff.is_none()).flat_map(|it| &it.values);
        let mut benchmarks =
            IndexSet::<_, foldhash::fast::RandomState>::from_iter(of_benches.map(|(it, _)| {
                Benchmark { name: MEAN, tags: Labels::default(), unit: None, is_mean: true, ..*it }
            }));
        benchmarks.extend(all.iter().flat_map(|it| &it.values).map(|(it, _)| it.clone()));

        let mut lines = IndexMap::<_, BTreeMap<usize, Vec<&Readings>>>::new();
        for it in &all {
            let line = lines.entry((&*it.entry.series, &*it.entry.machine, &it.configuration));
            let at = revisions.get_index_of(&revision_of(it.entry)).expect("all were listed");
            line.or_default().entry(at).or_default().push(it);
        }
        let index_of = |it: &Benchmark<'a>| benchmarks.get_index_of(it).expect("all were listed");
        let lines = lines.into_iter().map(|((series, machine, configuration), points)| {
            let mut values = vec![vec![None; points.len()]; benchmarks.len()];
            for (at, runs) in points.values().enumerate() {
                let mut each = Vec::from_iter(
                    runs.iter().flat_map(|it| &it.values).map(|(it, value)| (index_of(it), *value)),
                );
                each.sort_by_key(|(index, _)| *index);
                for same in each.chunk_by(|a, b| a.0 == b.0) {
                    values[same[0].0][at] =
                        median(&Vec::from_iter(same.iter().map(|it| it.1))).map(rounded);
                }
            }
            let last = points.values().last().and_then(|runs| runs.last());
            let rounds = last.into_iter().flat_map(|run| {
                let measured = run.entry.benchmarks.iter().filter(|it| !it.rounds.is_empty());
                run.values
                    .iter()
                    .zip(measured)
                    .map(|((it, _), samples)| (index_of(it), &samples.rounds[..]))
            });
            let rounds = rounds.collect();
            let points =
                points.into_iter().map(|(revision, runs)| Point::of(revision, &runs)).collect();
            let configuration = configuration.clone();
            Line {
                series,
                machine,
                configuration,
                reference: None,
                points,
                values,
                shifts: Vec::new(),
                rounds,
            }
        });
        let lines = lines.collect();
        Self {
            step,
            revisions: revisions.into_iter().collect(),
            benchmarks: benchmarks.into_iter().collect(),
            lines,
        }
    }

    /// Fills in a line's geometric means, and its comparisons with merge bases.
    fn compare(&mut self, index: usize, reference: Option<&str>) {
        let line = &self.lines[index];
        let is_main_of = |other: &&Line| {
            other.series == MAIN_SERIES
                && (other.machine, &other.configuration) == (line.machine, &line.configuration)
        };
        // In this order, since a base that was measured in the same series is the closest in time.
        let related = [Some(line), self.lines.iter().find(is_main_of)];
        let measured = |line: &'_ Line<'a>| {
            let points = line.points.iter().enumerate().filter(|(_, it)| it.gap.is_none());
            Vec::from_iter(points.map(|(at, point)| (self.revisions[point.revision], at)))
        };
        let mut by_commit = foldhash::HashMap::default();
        for other in related.iter().rev().flatten() {
            let clean = measured(other).into_iter().filter(|(revision, _)| !revision.dirty);
            by_commit
                .extend(clean.filter_map(|(revision, at)| Some((revision.commit?, (*other, at)))));
        }
        let oldest =
            related.iter().rev().flatten().find_map(|it| Some((*it, measured(it).first()?.1)));
        let reference = reference.map_or(oldest, |commit| by_commit.get(commit).copied());

        let (mut found, mut previous) = (Vec::new(), None);
        for (at, point) in line.points.iter().enumerate() {
            let means = reference.map(|it| self.ratios((line, at), it)).unwrap_or_default();
            let is_known = |base: &&str| by_commit.contains_key(base);
            // On the main branch, the commits between two measured ones are taken together.
            let earlier = previous.filter(|_| line.series == MAIN_SERIES && !point.is_diff);
            let base = point.base.filter(is_known).or(earlier).or(point.base);
            let over_base =
                base.and_then(|it| by_commit.get(it)).map(|it| self.ratios((line, at), *it));
            found.push((means, base, over_base.unwrap_or_default()));
            let revision = self.revisions[point.revision];
            previous =
                revision.commit.filter(|_| !revision.dirty && point.gap.is_none()).or(previous);
        }
        let reference = reference.map(|(line, at)| line.points[at].revision);
        let line = &mut self.lines[index];
        line.reference = reference;
        for (at, (means, base, over_base)) in found.into_iter().enumerate() {
            means
                .into_iter()
                .for_each(|(mean, ratio)| line.values[mean][at] = Some(rounded(ratio)));
            let point = &mut line.points[at];
            point.base = base;
            point.over_base.extend(
                over_base
                    .into_iter()
                    .map(|(mean, it)| (self.benchmarks[mean].metric, rounded(it).to_f64())),
            );
        }
    }

    /// For each geometric mean, one point over another, from the benchmarks that both have.
    fn ratios(
        &self,
        (line, at): (&Line, usize),
        (other, base): (&Line, usize),
    ) -> Vec<(usize, f64)> {
        let all = || self.benchmarks.iter().enumerate();
        let ratio = |(mean, of): (usize, &Benchmark)| {
            let members = all()
                .filter(|(_, it)| !it.is_mean && (it.metric, it.better) == (of.metric, of.better));
            let logs = Vec::from_iter(members.filter_map(|(index, _)| {
                let [value, base] =
                    [line.values[index][at]?, other.values[index][base]?].map(Number::to_f64);
                (value > 0.0 && base > 0.0).then(|| (value / base).ln())
            }));
            (!logs.is_empty()).then(|| (mean, (logs.iter().sum::<f64>() / logs.len() as f64).exp()))
        };
        all().take_while(|(_, it)| it.is_mean).filter_map(ratio).collect()
    }

    fn shifts_of(&self, line: &Line) -> Vec<LastingShift<'a>> {
        let mut found = Vec::new();
        for (benchmark, values) in line.values.iter().enumerate() {
            let points =
                line.points.iter().zip(values).filter(|(it, _)| !self.revisions[it.revision].dirty);
            let (places, values): (Vec<_>, Vec<_>) =
                points.filter_map(|(it, value)| Some((it.revision, (*value)?.to_f64()))).unzip();
            found.extend(shifts(&values).into_iter().map(|Shift { at, ratio }| LastingShift {
                benchmark,
                before: places[at - 1],
                after: places[at],
                range: [places[at - 1], places[at]].map(|it| self.revisions[it].commit),
                ratio,
                is_worse: self.benchmarks[benchmark].better.worsening(ratio - 1.0) > 0.0,
            }));
        }
        found.sort_by_key(|shift| {
            (!shift.is_worse, shift.benchmark, std::cmp::Reverse(shift.after))
        });
        found
    }
}

impl<'a> Point<'a> {
    /// `runs` are oldest first, and there is one.
    fn of(revision: usize, runs: &[&Readings<'a>]) -> Self {
        let Readings { entry, over_base, .. } = runs[runs.len() - 1];
        let base = match (&entry.diff, &entry.commit) {
            (Some(diff), _) => diff.base_commit.as_deref(),
            (None, Some(commit)) if commit.dirty => Some(commit.id.as_str()),
            (None, commit) => commit.as_ref().and_then(|commit| commit.base.as_deref()),
        };
        let gap = entry.gap.as_deref().filter(|_| runs.iter().all(|it| it.values.is_empty()));
        Self { revision, gap, base, over_base: over_base.clone(), is_diff: entry.diff.is_some() }
    }
}

/// A count stays exact. Of any other value, seven digits are more than a plot can show.
fn rounded(value: f64) -> Number {
    match Number::from(value) {
        Number::Float(value) if value.abs() < 1e7 => {
            format!("{value:.6e}").parse().unwrap_or(value).into()
        }
        exact => exact,
    }
}
