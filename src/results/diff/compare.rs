//! Compares the base and one head of one partition.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::highlights::{Comparator, EXAMPLES, TOP, by_amount, by_percent, first};
use super::total::Tally;
use super::{Change, Highlights, Ranking, RowName, Total, listing};
use crate::model::id::quoted;
use crate::results::input::{Error, Version};
use crate::results::metrics::{Row, Series};
use crate::results::{Conclusion, Labels, Metrics, Number, Scale};

/// What a summary needs to know of one comparison. It stays small however many rows there are, and
/// names no step, axis or value, so that it can be cached by the digests of its sides alone.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Partition {
    version: Version<1>,
    pub(super) metrics: BTreeMap<String, MetricDiff>,
    /// About files that may have been misread.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) warnings: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct MetricDiff {
    pub(super) total: Total,
    pub(super) highlights: Highlights,
    /// A bench's rows. They are judged in the merge, which knows how many there are in all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) benchmarks: Vec<Rounds>,
}

/// A benchmark's value in each round; `None` where a round's file lacks it.
pub(super) type Values = Vec<Option<f64>>;

/// One benchmark that both sides have.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Rounds {
    pub(super) row: RowName,
    pub(super) base: Values,
    pub(super) head: Values,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    Base,
    Head,
}

/// A row that both sides have, with different values.
struct Pair<'a> {
    name: &'a str,
    tags: &'a Labels,
    base: &'a Row,
    head: &'a Row,
}

/// One metric's rows, sorted into kinds.
#[derive(Default)]
struct Matched<'a> {
    total: Total,
    improved: Vec<Pair<'a>>,
    regressed: Vec<Pair<'a>>,
    only_base: Vec<(&'a str, &'a Labels)>,
    only_head: Vec<(&'a str, &'a Labels)>,
}

/// Compares row by row. A side that does not exist is `Metrics::default()`.
///
/// `open_listing` gets a path that stays inside that side's output, and is called only for a few
/// examples. It answers `None` if there is no such file.
pub(crate) fn compare<E: From<Error>>(
    base: &Metrics,
    head: &Metrics,
    mut open_listing: impl FnMut(Side, &str) -> Result<Option<Vec<u8>>, E>,
) -> Result<Partition, E> {
    let scales = agreed_scales([base, head])?;
    // In a fixed order, so that totals of floats do not depend on the order of the files.
    let mut all_series: Vec<&Series> = base.series.keys().chain(head.series.keys()).collect();
    all_series.sort_by_key(|series| (&series.metric, &series.tags));
    all_series.dedup();

    let mut partition = Partition::default();
    for of_metric in all_series.chunk_by(|a, b| a.metric == b.metric) {
        let metric = &of_metric[0].metric;
        let mut matched = Matched::default();
        for series in of_metric {
            matched.add(series, &scales[metric], base, head);
        }
        let highlights = Highlights {
            improvements: rank(&mut matched.improved, &mut open_listing)?,
            regressions: rank(&mut matched.regressed, &mut open_listing)?,
            only_base: first_names(&mut matched.only_base),
            only_head: first_names(&mut matched.only_head),
        };
        let diff = MetricDiff { total: matched.total, highlights, benchmarks: Vec::new() };
        partition.metrics.insert(metric.clone(), diff);
    }
    Ok(partition)
}

/// Each metric's scale, on which all `files` must agree.
pub(super) fn agreed_scales<'a>(
    files: impl IntoIterator<Item = &'a Metrics>,
) -> Result<BTreeMap<String, Scale>, Error> {
    let mut agreed: BTreeMap<&str, (Scale, &str, usize)> = BTreeMap::new();
    for metrics in files {
        for (metric, declared) in &metrics.scales {
            let (scale, file, line) = (agreed.entry(metric))
                .or_insert_with(|| (declared.scale.clone(), &metrics.file, declared.line));
            let Scale { unit, better } = &declared.scale;
            scale.adopt(unit.as_deref(), *better).map_err(|(here, there)| {
                let problem = format!("`{metric}` {here} here, but {there} at {file}:{line}");
                metrics.error(declared.line, problem)
            })?;
        }
    }
    Ok(agreed.into_iter().map(|(metric, (scale, ..))| (metric.to_owned(), scale)).collect())
}

impl<'a> Matched<'a> {
    fn add(&mut self, series: &'a Series, scale: &Scale, base: &'a Metrics, head: &'a Metrics) {
        let (base_rows, head_rows) = (base.series.get(series), head.series.get(series));
        let tags = &series.tags;
        let mut tally = Tally::default();
        let mut is_matched = vec![false; base_rows.map_or(0, |rows| rows.len())];
        for (name, head) in head_rows.into_iter().flatten() {
            let Some((index, _, base)) = base_rows.and_then(|rows| rows.get_full(name)) else {
                tally.counts.only_head += 1;
                self.only_head.push((name, tags));
                continue;
            };
            is_matched[index] = true;
            let conclusion = Conclusion::of((head.value - base.value).to_f64(), 0.0, scale.better);
            tally.count(base.value, head.value, conclusion);
            match conclusion {
                Conclusion::Improved => self.improved.push(Pair { name, tags, base, head }),
                Conclusion::Regressed => self.regressed.push(Pair { name, tags, base, head }),
                Conclusion::Same | Conclusion::NotEnoughData => {}
            }
        }
        for ((name, _), is_matched) in base_rows.into_iter().flatten().zip(is_matched) {
            if !is_matched {
                tally.counts.only_base += 1;
                self.only_base.push((name, tags));
            }
        }
        let total = tally.finish(scale);
        self.total.add(&total);
        for (tag, value) in tags.iter() {
            self.total.of_tag(tag, value).add(&total);
        }
    }
}

impl Pair<'_> {
    fn values(&self) -> [Number; 2] {
        [self.base.value, self.head.value]
    }

    fn change(&self, diff: Option<String>) -> Change {
        let [base, head] = self.values();
        Change { row: RowName::new(self.name, self.tags), base, head, diff }
    }

    fn example<E>(
        &self,
        open_listing: &mut impl FnMut(Side, &str) -> Result<Option<Vec<u8>>, E>,
    ) -> Result<Option<Change>, E> {
        let (Some(base_path), Some(head_path)) = (&self.base.listing, &self.head.listing) else {
            return Ok(None);
        };
        let sides = (open_listing(Side::Base, base_path)?, open_listing(Side::Head, head_path)?);
        let diff = match sides {
            (Some(base), Some(head)) => listing::diff(&base, &head),
            (None, _) => Some(format!("@@ the base has no listing at {} @@", quoted(&**base_path))),
            (_, None) => Some(format!("@@ the head has no listing at {} @@", quoted(&**head_path))),
        };
        Ok(diff.map(|diff| self.change(Some(diff))))
    }
}

fn rank<E>(
    pairs: &mut [Pair<'_>],
    open_listing: &mut impl FnMut(Side, &str) -> Result<Option<Vec<u8>>, E>,
) -> Result<Ranking, E> {
    // Names break ties, so that the order of rows in a file does not matter.
    let ordered = |order: Comparator| {
        move |a: &Pair<'_>, b: &Pair<'_>| {
            order(a.values(), b.values()).then_with(|| (a.name, a.tags).cmp(&(b.name, b.tags)))
        }
    };
    let changes = |pairs: &[Pair<'_>]| pairs.iter().map(|pair| pair.change(None)).collect();
    let by_percent = changes(first(pairs, TOP, ordered(by_percent)));
    let largest = first(pairs, TOP, ordered(by_amount));
    let examples = largest.iter().filter_map(|pair| pair.example(open_listing).transpose());
    let examples = examples.take(EXAMPLES).collect::<Result<_, E>>()?;
    Ok(Ranking { by_amount: changes(largest), by_percent, examples })
}

fn first_names(rows: &mut [(&str, &Labels)]) -> Vec<RowName> {
    first(rows, TOP, Ord::cmp).iter().map(|(name, tags)| RowName::new(name, tags)).collect()
}
