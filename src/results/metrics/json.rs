//! Reads frit's own format: one JSON object a line. This is the path that millions of rows take.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::rows::{Better, Fields, Metrics};
use crate::results::input::{Error, Input, LineCounter};
use crate::results::{Labels, Number};

#[derive(Deserialize)]
#[serde(expecting = "an object with `name`, `metric` and `value`")]
struct Object<'a> {
    #[serde(borrow)]
    name: Text<'a>,
    #[serde(borrow)]
    metric: Text<'a>,
    value: Option<Number>,
    samples: Option<Vec<f64>>,
    #[serde(borrow)]
    unit: Option<Text<'a>>,
    better: Option<Better>,
    /// Parsed only the first time that each spelling occurs.
    #[serde(borrow)]
    tags: Option<&'a RawValue>,
    #[serde(borrow)]
    listing: Option<Text<'a>>,
}

/// A string that is copied only if it has escapes; serde would always copy an `Option<Cow>`.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

pub(super) fn read(input: Input<'_>, metrics: &mut Metrics) -> Result<(), Error> {
    let mut objects = serde_json::Deserializer::from_str(input.text).into_iter::<Object<'_>>();
    let mut lines = LineCounter::new(input.text);
    let mut known_series = foldhash::HashMap::default();
    loop {
        let rest = input.text[objects.byte_offset()..].trim_ascii_start();
        let line = lines.line_of(rest);
        let object = match objects.next() {
            None => return Ok(()),
            Some(Ok(object)) => object,
            // The line that the row starts on: one that was cut short is noticed only on the next.
            Some(Err(error)) => return Err(Error { line, ..input.json_error(1, &error) }),
        };
        let key = (object.metric.0, object.tags.map(RawValue::get));
        let series = match known_series.get(&key) {
            Some(&series) => series,
            None => {
                let tags: Labels = serde_json::from_str(key.1.unwrap_or("{}"))
                    .map_err(|error| input.json_error(line, &error))?;
                let series = metrics.series_index(&key.0, tags);
                known_series.insert(key, series);
                series
            }
        };
        let fields = Fields {
            line,
            name: &object.name.0,
            value: object.value,
            samples: object.samples.unwrap_or_default(),
            unit: object.unit.as_ref().map(|unit| &*unit.0),
            better: object.better.unwrap_or_default(),
            listing: object.listing.as_ref().map(|path| &*path.0),
        };
        metrics.insert(series, fields)?;
    }
}
