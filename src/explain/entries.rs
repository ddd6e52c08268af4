//! Explains an input that comes from a channel, by the entries that had its old and its new output.

use std::collections::BTreeMap;

use super::explanation::{About, Reason};
use crate::cache::{Channel, ChannelCell, ChannelName};
use crate::model::tree::{Node, TreePath};
use crate::plan::Published;
use crate::schedule::Context;

/// How far from the present entry the earlier one is looked for, in each direction.
const MOST_ENTRIES: u32 = 32;

/// `old` is what an earlier result was given, from `path` in the cell's output.
pub(super) fn since(cx: &Context, cell: &Published, path: &TreePath, old: &Node) -> Reason {
    let Some(earlier) = entry_with(cx, cell, path, old) else {
        let text = format!("it is taken from {}{}", cell.entry, built_from(&cell.pins));
        return Reason::note(text + "; no entry near that one has the earlier output");
    };
    let text = format!("it was taken from {}, and is now taken from {}", earlier.name, cell.entry);
    let then = &earlier.publication.pins;
    let moved = |(label, now): (&String, &String)| {
        let text = match then.get(label) {
            Some(then) if then == now => return None,
            Some(then) => format!("`{label}` was at {then}, and is at {now}"),
            None => format!("`{label}` is new, at {now}"),
        };
        Some(Reason::new(About::Step, label, text))
    };
    Reason { reasons: cell.pins.iter().filter_map(moved).collect(), ..Reason::note(text) }
}

/// The nearest entry with that output. A run that names a number may have gone back.
fn entry_with(cx: &Context, cell: &Published, path: &TreePath, old: &Node) -> Option<Channel> {
    let ChannelName { name, number } = cell.entry.parse().ok()?;
    let (present, label) = (number?, cell.cell.label(&cell.name));
    let read = |number| cx.caches.channel(&ChannelName { name: name.clone(), number }).ok();
    let newest = read(None).and_then(|entry| entry.name.number).unwrap_or(present);
    let had_it = |it: &ChannelCell| {
        it.label() == label && cx.store.node_at(it.record.output, path).is_ok_and(|it| it == *old)
    };
    let around = (1..=MOST_ENTRIES).flat_map(|by| [present.saturating_sub(by), present + by]);
    let mut entries = around.filter(|it| (1..=newest).contains(it)).filter_map(|it| read(Some(it)));
    entries.find(|entry| entry.publication.cells.iter().any(had_it))
}

fn built_from(pins: &BTreeMap<String, String>) -> String {
    let pins = Vec::from_iter(pins.iter().map(|(label, pin)| format!("`{label}` at {pin:.12}")));
    if pins.is_empty() { String::new() } else { format!(", built from {}", pins.join(", ")) }
}
