//! Reads metrics from CSV, however a spreadsheet saved it.

use ::csv::{ReaderBuilder, StringRecord, Trim};

use super::decimal::{self, Mark};
use super::rows::{Better, Fields, Metrics};
use crate::results::input::{Error, Input, LineCounter};
use crate::results::{Labels, Number};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// How far down the header may be, below a `sep=` line, titles and blank rows.
const HEADER_WITHIN: usize = 20;
const COLUMNS: [&str; 8] =
    ["name", "metric", "value", "samples", "unit", "better", "tags", "listing"];

pub(super) fn read(input: Input<'_>, metrics: &mut Metrics) -> Result<(), Error> {
    let text = input.text.replace("\r\n", "\n").replace('\r', "\n");
    let input = Input { text: &text, ..input };
    let table = Table::find(input)?;
    let mark = table.decimal_mark();
    for (line, record) in table.rows() {
        let at_line = |problem: String| input.error(line, problem);
        let series = table.series(&record, metrics).map_err(at_line)?;
        metrics.insert(series, table.fields(line, &record, mark).map_err(at_line)?)?;
    }
    Ok(())
}

struct Table<'a> {
    delimiter: u8,
    header: StringRecord,
    /// Where each of [`COLUMNS`] is.
    positions: [Option<usize>; COLUMNS.len()],
    text: &'a str,
    /// The offset of the line after the header.
    body: usize,
}

impl<'a> Table<'a> {
    /// The header is the first line that has the columns `name` and `metric` with some delimiter.
    fn find(input: Input<'a>) -> Result<Self, Error> {
        let mut body = 0;
        for (line, number) in input.text.split_inclusive('\n').zip(1..=HEADER_WITHIN) {
            body += line.len();
            for delimiter in DELIMITERS {
                let header = records(line, delimiter).next().unwrap_or_default();
                let named = |column: &str| -> Vec<usize> {
                    (0..header.len())
                        .filter(|&at| header[at].eq_ignore_ascii_case(column))
                        .collect()
                };
                if named("name").is_empty() || named("metric").is_empty() {
                    continue;
                }
                if let Some(column) = COLUMNS.iter().find(|column| named(column).len() > 1) {
                    return Err(input.error(number, format!("two columns are named `{column}`")));
                }
                let positions = COLUMNS.map(|column| named(column).pop());
                return Ok(Self { delimiter, header, positions, text: input.text, body });
            }
        }
        let columns = "the columns `name`, `metric` and `value`";
        let problem =
            format!("expected JSON, or CSV with {columns} in its first {HEADER_WITHIN} lines");
        Err(input.error(1, problem))
    }

    /// The rows with their line numbers, without blank ones and repeats of the header.
    fn rows(&self) -> impl Iterator<Item = (usize, StringRecord)> {
        let mut lines = LineCounter::new(self.text);
        records(&self.text[self.body..], self.delimiter)
            .filter(|record| *record != self.header && record.iter().any(|cell| !cell.is_empty()))
            .map(move |record| {
                // A record's position is that of the empty lines before it.
                let offset = self.body + record.position().map_or(0, |at| at.byte() as usize);
                (lines.line_of(self.text[offset..].trim_start_matches('\n')), record)
            })
    }

    /// Empty if the table has no such column.
    fn cell<'r>(&self, record: &'r StringRecord, column: &str) -> &'r str {
        let position =
            COLUMNS.iter().position(|name| *name == column).and_then(|at| self.positions[at]);
        position.and_then(|at| record.get(at)).unwrap_or_default()
    }

    /// The first value that can be read in only one way decides. Failing that, `1.234` is what any
    /// program means by it, except between semicolons, which go with decimal commas.
    fn decimal_mark(&self) -> Option<Mark> {
        let mut has_comma = false;
        for (_, record) in self.rows() {
            let samples = self.cell(&record, "samples");
            let samples = samples.split_whitespace().filter(|_| !samples.starts_with('['));
            for number in samples.chain([self.cell(&record, "value")]) {
                if let Some(mark) = Mark::shown_by(number) {
                    return Some(mark);
                }
                has_comma |= number.contains(',');
            }
        }
        (self.delimiter != b';' && !has_comma).then_some(Mark::Point)
    }

    fn series(&self, record: &StringRecord, metrics: &mut Metrics) -> Result<usize, String> {
        let listed = parse_tags(self.cell(record, "tags"))?;
        let in_columns = (self.header.iter().zip(record))
            .filter_map(|(column, value)| Some((tag_of(column)?, value)))
            .filter(|(_, value)| !value.is_empty());
        let tags = listed.iter().chain(in_columns).collect();
        Ok(metrics.series_index(self.cell(record, "metric"), tags))
    }

    fn fields<'r>(
        &self,
        line: usize,
        record: &'r StringRecord,
        mark: Option<Mark>,
    ) -> Result<Fields<'r>, String> {
        if record.iter().skip(self.header.len()).any(|cell| !cell.is_empty()) {
            return Err(format!(
                "this row has more cells than the header; quote values that hold {:?}",
                char::from(self.delimiter)
            ));
        }
        let cell = |column| self.cell(record, column);
        let value = Some(cell("value")).filter(|value| !value.is_empty());
        Ok(Fields {
            line,
            name: cell("name"),
            value: value.map(|value| decimal::parse(value, mark)).transpose()?,
            samples: parse_samples(cell("samples"), mark)?,
            unit: Some(cell("unit")),
            better: match cell("better").to_ascii_lowercase().as_str() {
                "" | "lower" => Better::Lower,
                "higher" => Better::Higher,
                other => return Err(format!("`better` is `lower` or `higher`, not `{other}`")),
            },
            listing: Some(cell("listing")),
        })
    }
}

/// Reading cannot fail: the text is in memory and is UTF-8, and rows may have any length.
fn records(text: &str, delimiter: u8) -> impl Iterator<Item = StringRecord> {
    let mut reader = ReaderBuilder::new();
    reader.delimiter(delimiter).has_headers(false).flexible(true).trim(Trim::All);
    reader.from_reader(text.as_bytes()).into_records().map_while(Result::ok)
}

/// The tag that a column such as `tags.opt` holds.
fn tag_of(column: &str) -> Option<&str> {
    let (prefix, tag) = column.split_once('.')?;
    prefix.eq_ignore_ascii_case("tags").then_some(tag)
}

/// A JSON object, or `key=value` pairs between commas or semicolons.
fn parse_tags(text: &str) -> Result<Labels, String> {
    let problem =
        || format!(r#"write the tags `{text}` as `key=value;key=value` or {{"key": "value"}}"#);
    if text.starts_with('{') {
        return serde_json::from_str(text).map_err(|_| problem());
    }
    (text.split([';', ',']).filter(|pair| !pair.trim().is_empty()))
        .map(|pair| pair.split_once('=').map(|(key, value)| (key.trim(), value.trim())))
        .collect::<Option<Labels>>()
        .ok_or_else(problem)
}

/// A JSON array, or numbers between spaces.
fn parse_samples(text: &str, mark: Option<Mark>) -> Result<Vec<f64>, String> {
    if text.starts_with('[') {
        return serde_json::from_str(text)
            .map_err(|_| format!("`{text}` is not a list of numbers"));
    }
    text.split_whitespace().map(|sample| decimal::parse(sample, mark).map(Number::to_f64)).collect()
}
