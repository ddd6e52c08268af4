//! The shape of `summary.json`. Scripts rely on these fields: add to them, never rename them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Differing, Highlights, RowName, Total};
use crate::results::input::Version;
use crate::results::{Estimate, Labels};

/// A total for each metric.
pub(crate) type Totals = BTreeMap<String, Total>;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Summary {
    pub(super) version: Version<1>,
    #[serde(flatten)]
    pub(crate) subject: Subject,
    /// Partitions that are missing from everything below.
    pub(crate) failed: Vec<Failure>,
    /// About metrics files that may have been misread.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) warnings: Vec<String>,
    /// Of the first head, over all groups.
    pub(crate) totals: Totals,
    /// Of each head, over all groups.
    pub(crate) totals_by_head: BTreeMap<String, Totals>,
    /// Of each head, over all groups. Only a detailed comparison has them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) differing_by_head: BTreeMap<String, Differing>,
    /// One for each head and group.
    pub(crate) comparisons: Vec<Comparison>,
}

/// What is compared.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Subject {
    pub(crate) axis: String,
    pub(crate) base: String,
    pub(crate) heads: Vec<String>,
    /// The axes that get sections.
    pub(crate) group: Vec<String>,
    /// Sentences that a reader needs, such as where a bench was measured.
    pub(crate) notes: Vec<String>,
    /// The metrics whose total is a geometric mean.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) geomeans: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Failure {
    pub(crate) partition: Labels,
    pub(crate) head: String,
    pub(crate) reason: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Comparison {
    pub(crate) base: String,
    pub(crate) head: String,
    pub(crate) group: Labels,
    pub(crate) totals: Totals,
    pub(crate) partitions: Vec<PartitionTotals>,
    /// For each metric.
    pub(crate) highlights: BTreeMap<String, Highlights>,
    /// Empty unless a bench is compared.
    pub(crate) benchmarks: Vec<Benchmark>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct PartitionTotals {
    /// Its axes, without those of the group.
    pub(crate) partition: Labels,
    pub(crate) totals: Totals,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Benchmark {
    #[serde(flatten)]
    pub(crate) row: RowName,
    pub(crate) metric: String,
    /// The median of `base_rounds`.
    pub(crate) base: f64,
    pub(crate) head: f64,
    #[serde(flatten)]
    pub(crate) estimate: Estimate,
    /// The value of each round, outliers included.
    pub(crate) base_rounds: Vec<f64>,
    pub(crate) head_rounds: Vec<f64>,
}

impl Summary {
    pub(crate) fn comparisons_of<'a>(
        &'a self,
        head: &'a str,
    ) -> impl Iterator<Item = &'a Comparison> {
        self.comparisons.iter().filter(move |comparison| comparison.head == head)
    }

    /// Each partition that `head` was compared in, by all its axes.
    pub(super) fn partitions_of<'a>(
        &'a self,
        head: &'a str,
    ) -> impl Iterator<Item = (Labels, &'a Totals)> {
        self.comparisons_of(head).flat_map(|comparison| {
            let axes =
                |it: &PartitionTotals| comparison.group.iter().chain(it.partition.iter()).collect();
            comparison.partitions.iter().map(move |it| (axes(it), &it.totals))
        })
    }

    /// The files of a diff's output, by name.
    pub(crate) fn files(&self) -> serde_json::Result<[(&'static str, String); 3]> {
        Ok([
            ("summary.json", serde_json::to_string_pretty(self)? + "\n"),
            ("summary.md", self.to_markdown()),
            ("comment.md", self.to_comment()),
        ])
    }
}
