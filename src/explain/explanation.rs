//! The answer for one cell, as JSON and as text.

use std::fmt::Write;

use serde::Serialize;

use crate::model::digest::Digest;
use crate::model::event::Status;
use crate::results::printable;

/// How many reasons, or lines of a diff, are shown in one place unless all are asked for.
const MOST_SHOWN: usize = 12;

/// Where an earlier result is.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Location {
    /// What this checkout last built
    Store,
    /// What was last pushed to a cache
    Cache,
}

#[derive(Serialize)]
pub(crate) struct Explanation {
    pub(super) step: String,
    pub(super) status: Status,
    pub(super) key: Option<Digest>,
    pub(super) summary: String,
    pub(super) against: Option<Against>,
    pub(super) reasons: Vec<Reason>,
}

/// The result that a cell is compared with.
#[derive(Serialize)]
pub(super) struct Against {
    pub(super) key: Digest,
    pub(super) host: String,
    pub(super) finished: String,
    pub(super) place: Location,
}

#[derive(Debug, Serialize)]
pub(super) struct Reason {
    pub(super) about: About,
    /// The field's path, the step's reference, or the file's path.
    pub(super) name: String,
    pub(super) text: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) diff: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) reasons: Vec<Reason>,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum About {
    Field,
    Step,
    File,
    Note,
}

impl Reason {
    pub(super) fn new(about: About, name: impl ToString, text: String) -> Self {
        Self { about, name: name.to_string(), text, diff: Vec::new(), reasons: Vec::new() }
    }

    pub(super) fn note(text: impl Into<String>) -> Self {
        Self::new(About::Note, "", text.into())
    }
}

impl Explanation {
    pub(crate) fn to_text(&self, all: bool) -> String {
        let mut text = format!("{}\n", printable(&format!("{} {}", self.step, self.summary)));
        let (notes, changes) = self.reasons.split_at(
            self.reasons.iter().take_while(|one| matches!(one.about, About::Note)).count(),
        );
        let most = if all { usize::MAX } else { MOST_SHOWN };
        write_reasons(&mut text, notes, 1, most);
        if let Some(Against { host, finished, place, .. }) = &self.against {
            let place = if *place == Location::Cache { "the cache's result" } else { "the result" };
            let _ = writeln!(text, "  since {place} from {} at {finished}:", printable(host));
        }
        write_reasons(&mut text, changes, 2, most);
        text
    }
}

fn write_reasons(text: &mut String, reasons: &[Reason], depth: usize, most: usize) {
    let indent = "  ".repeat(depth);
    for reason in reasons.iter().take(most) {
        let _ = writeln!(text, "{indent}{}", printable(&reason.text));
        for line in reason.diff.iter().take(most) {
            let _ = writeln!(text, "{indent}  {}", printable(&line.replace('\t', "    ")));
        }
        if reason.diff.len() > most {
            let _ = writeln!(text, "{indent}  ...");
        }
        write_reasons(text, &reason.reasons, depth + 1, most);
    }
    if reasons.len() > most {
        let _ = writeln!(text, "{indent}and {} more; --all shows them", reasons.len() - most);
    }
}
