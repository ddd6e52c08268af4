//! The report: one HTML file that needs nothing else.
//!
//! All that steps wrote is in one block of JSON, which the page's script shows as text nodes. The
//! content security policy lets only that script and that style sheet run, and nothing be loaded.

mod cells;

use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::Serialize;

use crate::history::Time;
use crate::model::digest::Digest;
use crate::model::fault::Fault;
use crate::runs::{Outcomes, Timeline};
use crate::trends::{CaseTable, MarksByCell, Trend};

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = concat!(
    include_str!("elements.js"),
    include_str!("address.js"),
    include_str!("tables.js"),
    include_str!("numbers.js"),
    include_str!("plots.js"),
    include_str!("tests.js"),
    include_str!("cases.js"),
    include_str!("diffs.js"),
    include_str!("trends.js"),
    include_str!("timeline.js"),
    include_str!("page.js"),
);

/// The values of an axis, the most wanted first.
#[derive(Clone, Serialize)]
pub(crate) struct Preference {
    pub(crate) axis: String,
    values: Vec<String>,
}

impl FromStr for Preference {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (axis, values) = text.split_once('=').unwrap_or_default();
        let decode = |value: &str| {
            percent_encoding::percent_decode_str(value).decode_utf8_lossy().into_owned()
        };
        let values: Vec<String> = values.split(',').map(decode).collect();
        if axis.is_empty() || values.iter().any(String::is_empty) {
            return Err("write AXIS=VALUE,VALUE,..., such as tier=jit,tier2,tier1");
        }
        Ok(Self { axis: axis.to_owned(), values })
    }
}

/// What the history says.
pub(crate) struct Past<'a> {
    pub(crate) trends: Vec<Trend<'a>>,
    pub(crate) cases: Vec<CaseTable<'a>>,
    pub(crate) marks: MarksByCell<'a>,
}

/// What the page's script is given.
#[derive(Serialize)]
struct Data<'a> {
    project: &'a str,
    made: Time,
    errors: &'a [Fault],
    #[serde(flatten)]
    cells: cells::Cells<'a>,
    cases: Vec<Cases<'a>>,
    trends: &'a [Trend<'a>],
    prefer: Option<&'a Preference>,
    timelines: &'a [Timeline],
}

#[derive(Serialize)]
struct Cases<'a> {
    #[serde(flatten)]
    table: &'a CaseTable<'a>,
    /// For each state, since when it has failed, in words.
    since: Vec<String>,
}

pub(crate) fn html(
    project: &str,
    outcomes: &Outcomes,
    past: &Past,
    prefer: Option<&Preference>,
) -> String {
    let data = Data {
        project,
        made: Time::now(),
        errors: &outcomes.errors,
        cells: cells::Cells::of(outcomes, &past.marks),
        cases: past
            .cases
            .iter()
            .map(|table| Cases {
                table,
                since: table.states.iter().map(super::trends::since).collect(),
            })
            .collect(),
        trends: &past.trends,
        prefer,
        timelines: &outcomes.timelines,
    };
    // JSON has `<` only inside strings. Without it, no text can end the block or open a comment.
    let data =
        serde_json::to_string(&data).expect("a report is plain data").replace('<', r"\u003c");
    let hash = |text: &str| BASE64.encode(Digest::of(text.as_bytes()).as_bytes());
    format!(
        include_str!("page.html"),
        style = STYLE,
        style_hash = hash(STYLE),
        script = SCRIPT,
        script_hash = hash(SCRIPT),
        data = data,
    )
}
