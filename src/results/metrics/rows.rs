//! The rows of a file of measurements, and the checks that each must pass.

use std::collections::BTreeMap;

use icu_normalizer::ComposingNormalizerBorrowed;
use indexmap::IndexMap;
use indexmap::map::Entry;
use serde::{Deserialize, Serialize};

use crate::results::input::{Error, Input};
use crate::results::number::median;
use crate::results::{Labels, Number};

/// Beyond this, a sum of values could leave the range of a float.
const LARGEST_VALUE: f64 = 1e250;

pub(super) type Map<K, V> = IndexMap<K, V, foldhash::fast::RandomState>;

/// The rows of one file. No two have the same name, metric and tags.
#[derive(Debug, Default)]
pub(crate) struct Metrics {
    pub(crate) file: String,
    /// Why the file may have been misread.
    pub(crate) warning: Option<Error>,
    pub(crate) scales: BTreeMap<String, DeclaredScale>,
    /// Rows by name, for each metric and set of tags: a large file has few of those.
    pub(crate) series: Map<Series, Map<Box<str>, Row>>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Series {
    pub(crate) metric: String,
    pub(crate) tags: Labels,
}

#[derive(Debug, Default)]
pub(crate) struct Row {
    pub(crate) value: Number,
    pub(crate) samples: Box<[f64]>,
    pub(crate) listing: Option<Box<str>>,
    pub(crate) line: usize,
}

/// How to read a metric's values. All rows that are added up or compared must agree on it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Scale {
    pub(crate) unit: Option<String>,
    pub(crate) better: Better,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Better {
    #[default]
    Lower,
    Higher,
}

#[derive(Debug)]
pub(crate) struct DeclaredScale {
    pub(crate) scale: Scale,
    pub(crate) line: usize,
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

/// A row as a reader found it, without its metric and tags.
#[derive(Default)]
pub(super) struct Fields<'a> {
    pub line: usize,
    pub name: &'a str,
    pub value: Option<Number>,
    pub samples: Vec<f64>,
    pub unit: Option<&'a str>,
    pub better: Better,
    pub listing: Option<&'a str>,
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

    pub(crate) fn error(&self, line: usize, problem: impl std::fmt::Display) -> Error {
        Input { file: &self.file, text: "" }.error(line, problem)
    }

    /// Finds two metrics that differ only in case, in Unicode form, or in spaces or a full stop
    /// around them. The rows of one are missing from the other's total, and so from its gate.
    pub(super) fn misspelt_metric(&self) -> Option<Error> {
        let (nfkc, mut seen) = (ComposingNormalizerBorrowed::new_nfkc(), Map::default());
        self.scales.iter().find_map(|(metric, DeclaredScale { line, .. })| {
            let plain = nfkc.normalize(metric).trim().trim_end_matches('.').to_lowercase();
            let one = (*line, metric);
            let other = seen.insert(plain, one)?;
            let ((first_line, first), (line, metric)) = (one.min(other), one.max(other));
            let problem = format!(
                "`{metric}` is another metric than `{first}` on line {first_line}, with a total of \
                 its own; spell them alike if they are one"
            );
            Some(self.error(line, problem))
        })
    }

    /// The index that [`Self::insert`] takes.
    pub(super) fn series_index(&mut self, metric: &str, tags: Labels) -> usize {
        let entry = self.series.entry(Series { metric: metric.to_owned(), tags: tags.sorted() });
        let index = entry.index();
        entry.or_default();
        index
    }

    pub(super) fn insert(&mut self, series: usize, fields: Fields<'_>) -> Result<(), Error> {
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
            Entry::Vacant(slot) => fields.into_row().map(|row| _ = slot.insert(row)),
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
        let listing = listing.map(Box::from);
        Ok(Row { value, samples: self.samples.into(), listing, line: self.line })
    }
}

fn leaves_the_output(path: &str) -> bool {
    path.starts_with('/') || (path.contains("..") && path.split('/').any(|part| part == ".."))
}

impl Scale {
    /// Takes in what more rows say. Rows without a unit fit any. On a clash, returns the other
    /// rows' side and this one's, each worded to follow a metric's name.
    pub(crate) fn adopt(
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
            let (theirs, ours) = (better.word(), self.better.word());
            return Err((format!("is better {theirs}"), format!("better {ours}")));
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
