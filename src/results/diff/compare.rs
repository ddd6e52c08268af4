//! Compares the base and one head of one partition.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::differing::{Differing, Method};
use super::highlights::{Comparator, EXAMPLES, TOP, by_amount, by_percent, first};
use super::total::Tally;
use super::{Change, Highlights, Ranking, RowName, Total, listing};
use crate::model::id::quoted;
use crate::model::tree::File;
use crate::results::input::{Error, Version};
use crate::results::metrics::{Row, Series};
use crate::results::{Conclusion, Labels, Metrics, Number, Scale};

/// What a summary needs to know of one comparison. It stays small however many rows there are, and
/// names no step, axis or value, so that it can be cached by the digests of its sides alone.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Partition {
    version: Version<1>,
    pub(super) metrics: BTreeMap<String, MetricDiff>,
    /// Only from a detailed comparison.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) differing: Option<Differing>,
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

/// The listings in the two sides' outputs. A path stays inside its output.
pub(crate) trait Listings {
    type Error: From<Error>;

    /// Returns `None` if there is no such file. A detailed comparison asks this of every row.
    fn find(&mut self, side: Side, path: &str) -> Result<Option<File>, Self::Error>;

    /// Returns `None` if there is no such file, or it is too long. Only examples are read.
    fn read(&mut self, side: Side, path: &str) -> Result<Option<Vec<u8>>, Self::Error>;
}

/// A row that both sides have.
#[derive(Clone, Copy)]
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
    /// Each with the size of its longer listing.
    differing: Vec<(u64, Pair<'a>)>,
}

/// Compares row by row. A side that does not exist is `Metrics::default()`.
/// Only a detailed comparison has [`Details`](super::total::Details), and compares all listings.
pub(crate) fn compare<L: Listings>(
    base: &Metrics,
    head: &Metrics,
    listings: &mut L,
    is_detailed: bool,
) -> Result<Partition, L::Error> {
    let scales = agreed_scales([base, head])?;
    // In a fixed order, so that totals of floats do not depend on the order of the files.
    let mut all_series: Vec<&Series> = base.series.keys().chain(head.series.keys()).collect();
    all_series.sort_by_key(|series| (&series.metric, &series.tags));
    all_series.dedup();

    let (mut partition, mut differing) = (Partition::default(), Vec::new());
    for of_metric in all_series.chunk_by(|a, b| a.metric == b.metric) {
        let metric = &of_metric[0].metric;
        let mut matched = Matched::default();
        for series in of_metric {
            matched.add(
                series,
                &scales[metric],
                [base, head],
                is_detailed.then_some(&mut *listings),
            )?;
        }
        differing.append(&mut matched.differing);
        let highlights = Highlights {
            improvements: rank(&mut matched.improved, listings)?,
            regressions: rank(&mut matched.regressed, listings)?,
            only_base: first_names(&mut matched.only_base),
            only_head: first_names(&mut matched.only_head),
        };
        let diff = MetricDiff { total: matched.total, highlights, benchmarks: Vec::new() };
        partition.metrics.insert(metric.clone(), diff);
    }
    partition.differing = is_detailed.then(|| methods(differing, listings)).transpose()?;
    Ok(partition)
}

/// Counts each method once, however many metrics it has.
fn methods<L: Listings>(
    mut rows: Vec<(u64, Pair)>,
    listings: &mut L,
) -> Result<Differing, L::Error> {
    let mut seen = foldhash::HashSet::default();
    rows.retain(|(_, pair)| seen.insert((pair.name, pair.tags)));
    let (count, mut smallest) = (rows.len() as u64, Vec::new());
    let order = |a: &(u64, Pair), b: &(u64, Pair)| {
        (a.0, a.1.name, a.1.tags).cmp(&(b.0, b.1.name, b.1.tags))
    };
    for &(listing_bytes, pair) in first(&mut rows, TOP, order) {
        let unseen = || "@@ the listings differ only in line ends or control codes @@".to_owned();
        let diff = (smallest.len() < EXAMPLES).then(|| pair.diff(listings)).transpose()?;
        let (row, diff) =
            (RowName::new(pair.name, pair.tags), diff.map(|it| it.unwrap_or_else(unseen)));
        smallest.push(Method { row, listing_bytes, diff, replay: None });
    }
    Ok(Differing { count, smallest })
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
    /// Without `listings`, the comparison is not detailed.
    fn add<L: Listings>(
        &mut self,
        series: &'a Series,
        scale: &Scale,
        [base, head]: [&'a Metrics; 2],
        mut listings: Option<&mut L>,
    ) -> Result<(), L::Error> {
        let (base_rows, head_rows) = (base.series.get(series), head.series.get(series));
        let tags = &series.tags;
        let mut tally = Tally::default();
        let mut is_matched = vec![false; base_rows.map_or(0, |rows| rows.len())];
        for (name, head) in head_rows.into_iter().flatten() {
            let Some((index, _, base)) = base_rows.and_then(|rows| rows.get_full(name)) else {
                tally.count_only_head(head.value);
                self.only_head.push((name, tags));
                continue;
            };
            is_matched[index] = true;
            let conclusion = Conclusion::of((head.value - base.value).to_f64(), 0.0, scale.better);
            tally.count(base.value, head.value, conclusion);
            let pair = Pair { name, tags, base, head };
            if let Some(listings) = &mut listings
                && base.listing.as_ref().or(head.listing.as_ref()).is_some()
            {
                let size = pair.size_if_differing(&mut **listings)?;
                tally.count_listed(size.is_some());
                self.differing.extend(size.map(|size| (size, pair)));
            }
            match conclusion {
                Conclusion::Improved => self.improved.push(pair),
                Conclusion::Regressed => self.regressed.push(pair),
                Conclusion::Same | Conclusion::NotEnoughData => {}
            }
        }
        for ((name, base), is_matched) in base_rows.into_iter().flatten().zip(is_matched) {
            if !is_matched {
                tally.count_only_base(base.value);
                self.only_base.push((name, tags));
            }
        }
        let total = tally.finish(scale, listings.is_some());
        self.total.add(&total);
        for (tag, value) in tags.iter() {
            self.total.of_tag(tag, value).add(&total);
        }
        Ok(())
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

    /// A listing that is absent cannot be shown to be the same, so it differs.
    fn size_if_differing<L: Listings>(&self, listings: &mut L) -> Result<Option<u64>, L::Error> {
        let mut find = |side, row: &Row| {
            row.listing.as_ref().map_or(Ok(None), |path| listings.find(side, path))
        };
        Ok(match (find(Side::Base, self.base)?, find(Side::Head, self.head)?) {
            (Some(base), Some(head)) if base.digest == head.digest => None,
            (base, head) => Some(base.iter().chain(&head).map(|file| file.size).max().unwrap_or(0)),
        })
    }

    /// Returns `None` if the listings read the same.
    fn diff<L: Listings>(&self, listings: &mut L) -> Result<Option<String>, L::Error> {
        let mut read = |side, word: &str, row: &Row| {
            let Some(path) = &row.listing else {
                return Ok(Err(format!("@@ the {word} names no listing @@")));
            };
            let absent = || format!("@@ the {word} has no listing at {} @@", quoted(&**path));
            listings.read(side, path).map(|bytes| bytes.ok_or_else(absent))
        };
        Ok(match (read(Side::Base, "base", self.base)?, read(Side::Head, "head", self.head)?) {
            (Ok(base), Ok(head)) => listing::diff(&base, &head),
            (Err(note), _) | (_, Err(note)) => Some(note),
        })
    }

    fn example<L: Listings>(&self, listings: &mut L) -> Result<Option<Change>, L::Error> {
        if self.base.listing.is_none() || self.head.listing.is_none() {
            return Ok(None);
        }
        Ok(self.diff(listings)?.map(|diff| self.change(Some(diff))))
    }
}

fn rank<L: Listings>(pairs: &mut [Pair<'_>], listings: &mut L) -> Result<Ranking, L::Error> {
    // Names break ties, so that the order of rows in a file does not matter.
    let ordered = |order: Comparator| {
        move |a: &Pair<'_>, b: &Pair<'_>| {
            order(a.values(), b.values()).then_with(|| (a.name, a.tags).cmp(&(b.name, b.tags)))
        }
    };
    let changes = |pairs: &[Pair<'_>]| pairs.iter().map(|pair| pair.change(None)).collect();
    let by_percent = changes(first(pairs, TOP, ordered(by_percent)));
    let largest = first(pairs, TOP, ordered(by_amount));
    let examples = largest.iter().filter_map(|pair| pair.example(listings).transpose());
    let examples = examples.take(EXAMPLES).collect::<Result<_, L::Error>>()?;
    Ok(Ranking { by_amount: changes(largest), by_percent, examples })
}

fn first_names(rows: &mut [(&str, &Labels)]) -> Vec<RowName> {
    first(rows, TOP, Ord::cmp).iter().map(|(name, tags)| RowName::new(name, tags)).collect()
}
