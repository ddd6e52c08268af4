//! A bounded diff of two listings.

use similar::TextDiff;

use crate::results::input::decode;
use crate::results::text::{plain, shorten};

const SHOWN_LINES: usize = 250;
const LINE_BYTES: usize = 300;
/// How far past the first difference listings are compared. A time limit would make the output
/// depend on the machine.
const COMPARED_LINES: usize = 5000;

/// The unified diff, or `None` if the listings are the same.
pub(super) fn diff(base: &[u8], head: &[u8]) -> Option<String> {
    let (base, head) = (plain(&decode(base)), plain(&decode(head)));
    let common = base.lines().zip(head.lines()).take_while(|(a, b)| a == b).count();
    let start_of = |text: &str| -> String {
        text.lines().take(common + COMPARED_LINES).flat_map(|line| [line, "\n"]).collect()
    };
    let (base_start, head_start) = (start_of(&base), start_of(&head));
    let unified = TextDiff::from_lines(&base_start, &head_start).unified_diff().to_string();

    let mut lines: Vec<_> = unified.lines().map(|line| shorten(line, LINE_BYTES)).collect();
    if lines.is_empty() {
        return None;
    }
    if lines.len() > SHOWN_LINES || base_start.len() < base.len() || head_start.len() < head.len() {
        lines.truncate(SHOWN_LINES - 1);
        lines.push("@@ the rest is left out @@".into());
    }
    Some(lines.join("\n"))
}
