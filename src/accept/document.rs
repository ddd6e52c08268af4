//! Makes edits in the text of an `xfail_file`. What they do not touch stays byte for byte.

use toml_edit::{Array, ArrayOfTables, DocumentMut, InlineTable, Item, RawString, Table, Value};

use super::edits::{Edits, NewEntry, Rewrite};

const SECTION: &str = "xfail";

/// The error says what in the file keeps it from being rewritten.
pub(super) fn edited(text: &str, edits: &Edits) -> Result<String, String> {
    let mut document: DocumentMut = text.parse().map_err(|error| format!("{error}"))?;
    let old = match document.remove(SECTION) {
        None => ArrayOfTables::new(),
        Some(Item::ArrayOfTables(tables)) => tables,
        Some(_) => return Err("write each of its entries as a table under `[[xfail]]`".into()),
    };
    let mut writer = Writer::default();
    for (index, mut table) in old.into_iter().enumerate() {
        let Some(rewrite) = edits.rewrites.get(&index) else {
            writer.keep(table);
            continue;
        };
        let reason = table.get("reason").and_then(Item::as_value).cloned();
        let mut remains = rewrite.remains.iter();
        if drop_patterns(&mut table, rewrite)? {
            writer.keep(table);
        } else if let Some(entry) = remains.next() {
            fill(&mut table, entry);
            writer.keep(table);
        } else {
            writer.remove(&table, index == 0);
        }
        remains.for_each(|entry| writer.add(entry, reason.as_ref()));
    }
    writer.loose += text_of(Some(document.trailing()));
    edits.added.iter().for_each(|entry| writer.add(entry, None));
    let ending = writer.loose.trim_end();
    let ending = if writer.tables.is_empty() { ending.trim_start() } else { ending };
    document.set_trailing(if ending.is_empty() { String::new() } else { format!("{ending}\n") });
    document.insert(SECTION, Item::ArrayOfTables(writer.tables));
    Ok(document.to_string())
}

#[derive(Default)]
struct Writer {
    tables: ArrayOfTables,
    /// Comments that belong to no table, and go before the next.
    loose: String,
}

impl Writer {
    fn keep(&mut self, mut table: Table) {
        let own = text_of(table.decor().prefix());
        if self.tables.is_empty() || !self.loose.is_empty() {
            let prefix = self.take_loose() + own.trim_start_matches('\n');
            table.decor_mut().set_prefix(prefix);
        }
        self.tables.push(table);
    }

    /// The comment right above a table goes with it, unless it opens the file.
    fn remove(&mut self, table: &Table, is_first: bool) {
        let above = text_of(table.decor().prefix());
        self.loose +=
            if is_first { above } else { above.rfind("\n\n").map_or("", |at| &above[..=at]) };
    }

    fn add(&mut self, entry: &NewEntry, reason: Option<&Value>) {
        let mut table = Table::new();
        fill(&mut table, entry);
        if let Some(reason) = reason {
            table["reason"] = Item::Value(reason.clone().decorated(" ", ""));
        }
        let prefix = self.take_loose();
        table.decor_mut().set_prefix(prefix);
        self.tables.push(table);
    }

    /// With the empty lines that set the comments, or a table, apart from what is around them.
    fn take_loose(&mut self) -> String {
        let gap = if self.tables.is_empty() { "" } else { "\n" };
        match std::mem::take(&mut self.loose).trim() {
            "" => gap.to_owned(),
            comments => format!("{gap}{comments}\n\n"),
        }
    }
}

fn text_of(raw: Option<&RawString>) -> &str {
    raw.and_then(RawString::as_str).unwrap_or_default()
}

/// Returns whether any pattern is left. If none would be, the table stays as it is.
fn drop_patterns(table: &mut Table, Rewrite { dropped, .. }: &Rewrite) -> Result<bool, String> {
    let written = patterns(table);
    if let Some(pattern) = dropped.iter().find(|pattern| !written.contains(pattern)) {
        return Err(format!("the pattern `{pattern}` is out of date, and an expression makes it"));
    }
    let keeps_some = written.iter().any(|pattern| !dropped.contains(pattern));
    if let Some(list) = table.get_mut("tests").and_then(Item::as_array_mut).filter(|_| keeps_some) {
        let gone = (0..written.len()).rev().filter(|&at| dropped.contains(&written[at]));
        gone.for_each(|at| remove_item(list, at));
    }
    Ok(keeps_some)
}

fn patterns(table: &Table) -> Vec<String> {
    // A case of TAP may be named by its number.
    let text = |value: &Value| match value.as_str() {
        Some(text) => text.to_owned(),
        None => value.clone().decorated("", "").to_string(),
    };
    match table.get("tests").and_then(Item::as_value) {
        Some(Value::Array(items)) => items.iter().map(text).collect(),
        one => one.map(text).into_iter().collect(),
    }
}

/// A comment at the end of a line is stored before the next item, but belongs to that line's.
fn remove_item(list: &mut Array, at: usize) {
    let removed = list.remove(at);
    let before = text_of(removed.decor().prefix());
    let joined = |after: &str| match (before.split_once('\n'), after.split_once('\n')) {
        (Some((line_end, _)), Some((_, rest))) => format!("{line_end}\n{rest}"),
        (None, Some(_)) => after.to_owned(),
        (_, None) => before.to_owned(),
    };
    match list.get_mut(at) {
        Some(next) => {
            let prefix = joined(text_of(next.decor().prefix()));
            next.decor_mut().set_prefix(prefix);
        }
        None => {
            let after = [removed.decor().suffix(), Some(list.trailing())].map(text_of).concat();
            if after.contains('\n') || before.contains('#') {
                list.set_trailing(joined(&after));
                list.set_trailing_comma(true);
            }
        }
    }
}

/// Sets what an entry says of cases and cells. The comments at those keys stay.
fn fill(table: &mut Table, NewEntry { tests, step, when }: &NewEntry) {
    let one_or_list = |items: &[String]| match items {
        [one] => Value::from(one),
        _ => Value::from_iter(items),
    };
    let mut written = patterns(table);
    written.sort();
    if written != *tests {
        let mut value = one_or_list(tests);
        if let Some(list) = value.as_array_mut() {
            list.iter_mut().for_each(|item| item.decor_mut().set_prefix("\n    "));
            list.set_trailing("\n");
            list.set_trailing_comma(true);
        }
        set(table, "tests", value);
    }
    if let Some(step) = step {
        set(table, "step", Value::from(&**step));
    }
    if when.is_empty() {
        table.remove("when");
    } else {
        let quoted = |value: &String| value.replace("${{", "${{ '${{' }}");
        let values = |values: &Vec<String>| one_or_list(&Vec::from_iter(values.iter().map(quoted)));
        let when = InlineTable::from_iter(when.iter().map(|(axis, all)| (axis, values(all))));
        set(table, "when", when.into());
    }
}

fn set(table: &mut Table, key: &str, mut value: Value) {
    match table.get_mut(key).and_then(Item::as_value_mut) {
        Some(old) => {
            *value.decor_mut() = old.decor().clone();
            *old = value;
        }
        None => drop(table.insert(key, Item::Value(value))),
    }
}
