//! A bench's measurements by themselves, with nothing to compare them to.

use std::collections::BTreeMap;

use console::Alignment::{Left, Right};

use super::document::{Block, Table};
use super::layout::quantity;
use crate::results::{Metrics, median};

/// A table for the terminal: each benchmark's median, least and greatest value over the `rounds`.
pub(crate) fn describe_rounds(title: &str, rounds: &[Metrics]) -> String {
    let mut benchmarks = BTreeMap::new();
    for row in rounds.iter().flat_map(Metrics::measurements) {
        let (_, values) =
            benchmarks.entry((row.metric, row.name, row.tags)).or_insert((row.scale, Vec::new()));
        values.push(row.value.to_f64());
    }
    let rows = benchmarks.into_iter().map(|((metric, name, tags), (scale, values))| {
        let all = || values.iter().copied();
        let spread = [median(&values), all().reduce(f64::min), all().reduce(f64::max)];
        let spread = spread.map(|value| quantity(value.unwrap_or_default(), scale.unit.as_deref()));
        [
            &[name.to_owned(), tags.values(), metric.to_owned()][..],
            &spread,
            &[values.len().to_string()],
        ]
        .concat()
    });
    let mut columns = vec![("benchmark", Left), ("tags", Left), ("metric", Left)];
    columns.extend(["median", "least", "greatest", "rounds"].map(|title| (title, Right)));
    Block::Folded(title.to_owned(), vec![Block::Table(Table { columns, rows: rows.collect() })])
        .to_terminal()
}
