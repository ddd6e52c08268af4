//! GitHub Actions' workflow commands: frit's own, and keeping other text from being taken for one.
//!
//! The runner reads both streams. It obeys a line that starts with `::`, after any white space, and
//! one that has `##[` anywhere. A carriage return ends a line too.

use std::borrow::Cow;
use std::fmt::Write;
use std::sync::LazyLock;

use regex::Regex;

use crate::model::event::Status;
use crate::model::fault::Blame;
use crate::results::{plain, shorten};
use crate::runs::{CellOutcome, Outcomes};

/// GitHub shows no more of a workflow step's errors, and no more of a message.
const MOST_ANNOTATIONS: usize = 10;
const MESSAGE_BYTES: usize = 4000;

pub(super) const END_GROUP: &str = "::endgroup::\n";

pub(crate) fn is_actions() -> bool {
    static IS: LazyLock<bool> =
        LazyLock::new(|| std::env::var_os("GITHUB_ACTIONS").is_some_and(|it| it == "true"));
    *IS
}

/// On GitHub Actions, whole lines with a backslash in whatever would be a workflow command.
pub(crate) fn inert(text: &str) -> Cow<'_, str> {
    if is_actions() { without_commands(text).into() } else { text.into() }
}

fn without_commands(text: &str) -> String {
    static START: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?mR)^(\s*)::").expect("it is well formed"));
    START.replace_all(text, r"${1}\::").replace("##[", r"##\[")
}

/// JSON on one line, with the same meaning.
pub(crate) fn inert_json(json: &str) -> String {
    json.replace("##[", r"##\u005b")
}

pub(super) fn group(title: &str) -> String {
    format!("::group::{}\n", data(title))
}

/// An annotation for each failure. `locate` gives the file and line in the checkout that a cell's
/// excerpt names.
pub(crate) fn annotations(
    outcomes: &Outcomes,
    locate: impl Fn(&CellOutcome) -> Option<(String, u32)>,
) -> String {
    let of_cells = outcomes.steps.iter().filter_map(|entry| {
        let mut message = entry.error.as_ref()?.message.clone();
        entry.unexpected().take(super::closing::MOST_CASES).for_each(|case| {
            let _ = write!(message, "\n{case}");
        });
        let place =
            locate(entry).map(|(file, line)| format!("file={},line={line},", property(&file)));
        let message = format!("{message}\n\n{}", entry.excerpt());
        Some(error(&place.unwrap_or_default(), &entry.label(), message.trim_end()))
    });
    let missing = outcomes.steps.iter().filter(|it| it.status == Status::Missing);
    let missing = missing.map(|entry| error("", &entry.label(), "no job reported it"));
    let others = outcomes.errors.iter().filter(|fault| fault.blame != Blame::Interrupt);
    let others = others.map(|fault| error("", "frit", &fault.message));
    others.chain(of_cells).chain(missing).take(MOST_ANNOTATIONS).collect()
}

fn error(place: &str, title: &str, message: &str) -> String {
    let message = data(&shorten(message, MESSAGE_BYTES));
    format!("::error {place}title={}::{message}\n", property(title))
}

fn data(text: &str) -> String {
    // After `::stop-commands::`, or in a fold's title, the runner would look for the older form.
    plain(text).replace('%', "%25").replace('\n', "%0A").replace("##[", r"##\[")
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}

#[test]
fn only_what_the_runner_would_obey_is_changed() {
    let text = "::a::\n \u{a0}::b::\nstd::c\r::d::\ne ###[f]\n";
    assert_eq!(without_commands(text), "\\::a::\n \u{a0}\\::b::\nstd::c\r\\::d::\ne ###\\[f]\n");
}
