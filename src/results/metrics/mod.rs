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

use std::borrow::Cow;

use super::input::{Error, Input};
use crate::model::recipe_format::RecipeFormat;
use crate::model::text::{self, NotText};

/// Reads JSON Lines, CSV, or the JSON of pyperf, Google Benchmark or hyperfine, told apart by
/// content. `file` is the name for errors.
pub(crate) fn read_metrics(
    file: &str,
    bytes: &[u8],
    format: RecipeFormat,
) -> Result<Metrics, Error> {
    let mut metrics = Metrics { file: file.to_owned(), ..Metrics::default() };
    let text = match text::decode(bytes) {
        Ok(text) => text,
        Err(error) if format == RecipeFormat::One => guess_text(bytes, error, &mut metrics),
        Err(error) => return Err(metrics.error(error.line(), error)),
    };
    let input = Input { file, text: &text };
    match text.trim_start().chars().next() {
        None => {}
        Some('{') => match harness::recognise(input) {
            Some(harness) => harness::read(harness, input, &mut metrics)?,
            None => json::read(input, &mut metrics)?,
        },
        Some('[') => return Err(input.error(1, "this is a JSON array; write one object a line")),
        Some(_) => csv::read(input, &mut metrics)?,
    }
    Ok(metrics)
}

/// What recipe format 1 makes of a file that cannot be decoded, with a warning. It takes CSV
/// without a byte order mark for Windows-1252, which is Excel's plain "CSV".
fn guess_text<'a>(bytes: &'a [u8], error: NotText, metrics: &mut Metrics) -> Cow<'a, str> {
    let (line, NotText { encoding, lossy, .. }) = (error.line(), error);
    let is_marked = encoding_rs::Encoding::for_bom(bytes).is_some();
    let (text, guess) = if is_marked || lossy.trim_start().starts_with('{') {
        (lossy.into(), "with U+FFFD for the bad bytes")
    } else {
        (encoding_rs::WINDOWS_1252.decode(bytes).0, "as Windows-1252")
    };
    let problem = format!(
        "this is not {encoding} text, so the file is read {guess}, and its names may match no \
         others; save it as UTF-8"
    );
    metrics.warning = Some(metrics.error(line, problem));
    text
}
