//! A file of measurements: rows with a name, a metric, tags and a value, whatever the format.

mod csv;
mod decimal;
mod harness;
mod json;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use indexmap::IndexMap;
use indexmap::map::Entry;
use serde::{Deserialize, Serialize};

use super::input::{Error, Input, decode};
use super::stats::median;
use super::{Labels, Number};

/// Beyond this, a sum of values could leave the range of a float.
const LARGEST_VALUE: f64 = 1e250;

type Map<K, V> = IndexMap<K, V, foldhash::fast::RandomState>;

/// The rows of one file. No two have the same name, metric and tags.
#[derive(Debug, Default)]
pub(crate) struct Metrics {
    pub(super) file: String,
    pub(super) scales: BTreeMap<String, DeclaredScale>,
    /// Rows by name, for each metric and set of tags: a large file has few of those.
    pub(super) series: Map<Series, Map<Box<str>, Row>>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Series {
    pub(super) metric: String,
    pub(super) tags: Labels,
}

#[derive(Debug, Default)]
pub(super) struct Row {
    pub(super) value: Number,
    pub(super) samples: Box<[f64]>,
    pub(super) listing: Option<Box<str>>,
    pub(super) line: usize,
}

/// How to read a metric's values. All rows that are added up or compared must agree on it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Scale {
    pub(crate) unit: Option<String>,
    pub(crate) better: Better,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Better {
    #[default]
    Lower,
    Higher,
}

#[derive(Debug)]
pub(super) struct DeclaredScale {
    pub(super) scale: Scale,
    pub(super) line: usize,
}

/// One row, for callers that keep or plot measurements.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Measurement<'a> {
    pub(crate) name: &'a str,
    pub(crate) metric: &'a str,
    pub(crate) tags: &'a Labels,
    pub(crate) scale: &'a Scale,
    /// The row's `value`, or else the median of its samples.
    pub(crate) value: Number,
    /// Empty if the row has only a `value`.
    pub(crate) samples: &'a [f64],
}

/// Reads JSON Lines, CSV, or the JSON of pyperf, Google Benchmark or hyperfine, told apart by
/// content. `file` is the name for errors.
pub(crate) fn read_metrics(file: &str, bytes: &[u8]) -> Result<Metrics, Error> {
    let text = decode(bytes);
    let input = Input { file, text: &text };
    let mut metrics = Metrics { file: file.to_owned(), ..Metrics::default() };
    match text.trim_start().chars().next() {
        None => {}
        Some('{') => match harness::recognise(input) {
            Some(harness) => harness::read(harness, input, &mut metrics)?,
            None => json::read(input, &mut metrics)?,
        },
        Some('[') => return Err(input.error(1, "this is a JSON array; write one object a line")),
        Some(_) => csv::read(file, bytes, &mut metrics)?,
    }
    Ok(metrics)
}

/// A row as a reader found it, less its metric and tags.
#[derive(Default)]
struct Fields<'a> {
    line: usize,
    name: &'a str,
    value: Option<Number>,
    samples: Vec<f64>,
    unit: Option<&'a str>,
    better: Better,
    listing: Option<&'a str>,
}

impl Metrics {
    pub(crate) fn is_empty(&self) -> bool {
        self.series.is_empty()
    }

    pub(crate) fn measurements(&self) -> impl Iterator<Item = Measurement<'_>> {
        self.series.iter().flat_map(move |(series, rows)| {
            let scale = &self.scales[&series.metric].scale;
            rows.iter().map(move |(name, row)| Measurement {
                name,
                metric: &series.metric,
                tags: &series.tags,
                scale,
                value: row.value,
                samples: &row.samples,
            })
        })
    }

    pub(super) fn error(&self, line: usize, problem: impl std::fmt::Display) -> Error {
        Input { file: &self.file, text: "" }.error(line, problem)
    }

    /// The index that [`Self::insert`] takes.
    fn series_index(&mut self, metric: &str, tags: Labels) -> usize {
        let entry = self.series.entry(Series { metric: metric.to_owned(), tags: tags.sorted() });
        let index = entry.index();
        entry.or_default();
        index
    }

    fn insert(&mut self, series: usize, fields: Fields<'_>) -> Result<(), Error> {
        let line = fields.line;
        self.try_insert(series, fields).map_err(|problem| self.error(line, problem))
    }

    fn try_insert(&mut self, series: usize, fields: Fields<'_>) -> Result<(), String> {
        let (Series { metric, .. }, rows) =
            self.series.get_index_mut(series).expect("the index comes from `series_index`");
        if fields.name.is_empty() || metric.is_empty() {
            return Err("a row needs a `name` and a `metric`".to_owned());
        }
        let Fields { name, line, unit, better, .. } = fields;
        let unit = unit.filter(|unit| !unit.is_empty());
        match self.scales.get_mut(metric) {
            Some(declared) => (declared.scale.adopt(unit, better)).map_err(|(here, there)| {
                format!("`{metric}` {here} here, but {there} in the rows before")
            })?,
            None => {
                let scale = Scale { unit: unit.map(str::to_owned), better };
                self.scales.insert(metric.clone(), DeclaredScale { scale, line });
            }
        }
        match rows.entry(name.into()) {
            Entry::Occupied(first) => Err(format!(
                "`{name}` has this `{metric}` on line {} already; rows need different names or tags",
                first.get().line
            )),
            Entry::Vacant(place) => {
                place.insert(fields.into_row()?);
                Ok(())
            }
        }
    }
}

impl Fields<'_> {
    fn into_row(self) -> Result<Row, String> {
        let name = self.name;
        let mut numbers = self.samples.iter().copied().chain(self.value.map(Number::to_f64));
        if let Some(bad) = numbers.find(|number| number.is_nan() || number.abs() > LARGEST_VALUE) {
            return Err(format!("`{name}` measured {bad:e}, which cannot be compared"));
        }
        let value = (self.value.or_else(|| median(&self.samples).map(Number::from)))
            .ok_or_else(|| format!("`{name}` needs a `value` or some `samples`"))?;
        let listing = self.listing.filter(|path| !path.is_empty());
        if let Some(path) = listing.filter(|path| leaves_the_output(path)) {
            return Err(format!("the listing `{path}` must be a path inside /out, relative to it"));
        }
        Ok(Row {
            value,
            samples: self.samples.into(),
            listing: listing.map(Box::from),
            line: self.line,
        })
    }
}

fn leaves_the_output(path: &str) -> bool {
    path.starts_with('/') || (path.contains("..") && path.split('/').any(|part| part == ".."))
}

impl Scale {
    /// Takes in what more rows say. Rows without a unit fit any. On a clash, returns the other
    /// rows' side and this one's, each worded to follow a metric's name.
    pub(super) fn adopt(
        &mut self,
        unit: Option<&str>,
        better: Better,
    ) -> Result<(), (String, String)> {
        match (self.unit.as_deref(), unit) {
            (Some(ours), Some(theirs)) if ours != theirs => {
                return Err((format!("is in `{theirs}`"), format!("in `{ours}`")));
            }
            (None, Some(theirs)) => self.unit = Some(theirs.to_owned()),
            _ => {}
        }
        if self.better != better {
            return Err((
                format!("is better {}", better.word()),
                format!("better {}", self.better.word()),
            ));
        }
        Ok(())
    }
}

impl Better {
    fn word(self) -> &'static str {
        match self {
            Self::Lower => "lower",
            Self::Higher => "higher",
        }
    }

    /// `change` with the sign that makes a worsening positive.
    pub(crate) fn worsening(self, change: f64) -> f64 {
        match self {
            Self::Lower => change,
            Self::Higher => -change,
        }
    }
}
