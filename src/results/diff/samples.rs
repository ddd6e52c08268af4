//! A bench's measurements by themselves, with nothing to compare them to.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::document::{Block, Table};
use super::layout::quantity;
use crate::results::{Better, Labels, Metrics, median};

/// One benchmark's values, as the history stores them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Samples {
    pub(crate) name: String,
    pub(crate) metric: String,
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub(crate) tags: Labels,
    pub(crate) unit: Option<String>,
    #[serde(default)]
    pub(crate) better: Better,
    /// The value of each round.
    pub(crate) rounds: Vec<f64>,
}

impl Samples {
    pub(crate) fn median(&self) -> Option<f64> {
        median(&self.rounds)
    }
}

/// Lines up the files of a bench's rounds.
pub(crate) fn samples(rounds: &[Metrics]) -> Vec<Samples> {
    let mut found = BTreeMap::new();
    for row in rounds.iter().flat_map(Metrics::measurements) {
        let new = || Samples {
            name: row.name.to_owned(),
            metric: row.metric.to_owned(),
            tags: row.tags.clone(),
            unit: row.scale.unit.clone(),
            better: row.scale.better,
            rounds: Vec::new(),
        };
        let benchmark = found.entry((row.metric, row.name, row.tags)).or_insert_with(new);
        benchmark.rounds.push(row.value.to_f64());
    }
    found.into_values().collect()
}

/// A table for the terminal: each benchmark's median, least and greatest value over the `rounds`.
pub(crate) fn describe_rounds(title: &str, rounds: &[Metrics]) -> String {
    let rows = samples(rounds).into_iter().map(|it| {
        let all = || it.rounds.iter().copied();
        let spread = [it.median(), all().reduce(f64::min), all().reduce(f64::max)];
        let spread = spread.map(|value| quantity(value.unwrap_or_default(), it.unit.as_deref()));
        let count = [it.rounds.len().to_string()];
        [&[it.name, it.tags.values(), it.metric][..], &spread, &count].concat()
    });
    let table = Table::new(rows).left(&["benchmark", "tags", "metric"]);
    let table = table.right(&["median", "least", "greatest", "rounds"]);
    Block::Folded(title.to_owned(), vec![Block::Table(table)]).to_terminal()
}
