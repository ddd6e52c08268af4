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
use std::io::Read;

use super::input::{Error, Input};
use crate::model::recipe_format::RecipeFormat;
use crate::model::text::{self, NotText};

/// The size of the largest file, also once it is decompressed.
pub(crate) const MAX_METRICS: u64 = 4 << 30;

/// Reads JSON Lines, CSV, or the JSON of pyperf, Google Benchmark or hyperfine, told apart by
/// content. It may be compressed with gzip. `file` is the name for errors.
pub(crate) fn read_metrics(
    file: &str,
    bytes: &[u8],
    format: RecipeFormat,
) -> Result<Metrics, Error> {
    let mut metrics = Metrics { file: file.to_owned(), ..Metrics::default() };
    let bytes = &*gunzipped(bytes).map_err(|problem| metrics.error(1, problem))?;
    let text = match text::decode(bytes) {
        Ok(text) => text,
        Err(error) if format == RecipeFormat::One => guess_text(bytes, error, &mut metrics),
        Err(error) => return Err(metrics.error(error.line(), error)),
    };
    read_text(Input { file, text: &text }, &mut metrics).map_err(|error| {
        let problem = text::with_lookalike(&error.problem, &text, error.line);
        Error { problem, ..error }
    })?;
    metrics.warning = metrics.warning.take().or_else(|| metrics.misspelt_metric());
    Ok(metrics)
}

fn read_text(input: Input<'_>, metrics: &mut Metrics) -> Result<(), Error> {
    match input.text.trim_start().chars().next() {
        None => Ok(()),
        Some('{') => match harness::recognise(input) {
            Some(harness) => harness::read(harness, input, metrics),
            None => json::read(input, metrics),
        },
        Some('[') => Err(input.error(1, "this is a JSON array; write one object a line")),
        Some(_) => csv::read(input, metrics),
    }
}

fn gunzipped(bytes: &[u8]) -> Result<Cow<'_, [u8]>, String> {
    if !bytes.starts_with(&[0x1f, 0x8b]) {
        return Ok(bytes.into());
    }
    let mut plain = Vec::new();
    match flate2::bufread::MultiGzDecoder::new(bytes).take(MAX_METRICS + 1).read_to_end(&mut plain)
    {
        Ok(size) if size as u64 <= MAX_METRICS => Ok(plain.into()),
        Ok(_) => Err("it is over the limit of 4 GiB once it is decompressed".to_owned()),
        Err(error) => Err(format!("this gzip file is damaged: {error}")),
    }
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
