//! A file of measurements: rows with a name, a metric, tags and a value, whatever the format.

mod csv;
mod decimal;
mod harness;
mod json;
mod rows;
#[cfg(test)]
mod tests;

pub(crate) use rows::{Better, Metrics, Scale};
pub(super) use rows::{Row, Series};

use super::input::{Error, Input, decode};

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
