//! The values of an axis that a step's output lists. They are data: nothing in them is expanded.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::axis::{Axis, AxisValue, AxisValues, MAX_CELLS, too_many_cells};
use super::members::Members;
use super::reference::HOLE;
use super::value::{Data, Value};
use crate::model::diagnostic::{Diagnostic, Result};
use crate::model::text;
use crate::model::tree::Name;

/// The size of the largest JSON file that can list an axis.
pub(crate) const MAX_LISTING_BYTES: u64 = 64 << 20;

const FORMS: &str = "the file holds an array of strings, an array of objects that each have a `name`, or an object of objects";

type Attributes = Vec<(String, Value)>;

impl Axis {
    /// The values that the entries of a folder give.
    pub(crate) fn values_from_entries(&self, entries: &[Name]) -> Result<AxisValues> {
        let value = |entry: &Name| {
            let not_utf8 = |_| {
                Diagnostic::new(format!("the name `{entry}` is not UTF-8, so it cannot be a value"))
            };
            Ok((str::from_utf8(entry.as_bytes()).map_err(not_utf8)?.to_owned(), Vec::new()))
        };
        self.collect(entries.iter().map(value))
    }

    /// The values that a JSON file gives.
    pub(crate) fn values_from_json(&self, bytes: &[u8]) -> Result<AxisValues> {
        if bytes.len() as u64 > MAX_LISTING_BYTES {
            return Err(Diagnostic::new("a file that lists an axis may hold at most 64 MiB"));
        }
        let text = text::decode(bytes).map_err(|error| {
            Diagnostic::new(format!("line {} of the list: {error}", error.line()))
        })?;
        let document: &RawValue =
            serde_json::from_str(&text).map_err(|error| malformed(&text, &error))?;
        if document.get().starts_with('{') {
            let Members(members) = parse(document)?;
            let value = |(name, object)| Ok((name, self.attributes(object)?));
            return self.collect(members.into_iter().map(value));
        }
        let items: Vec<&RawValue> = parse(document)?;
        self.collect(items.into_iter().map(|item| self.item(item)))
    }

    fn collect(
        &self,
        listed: impl ExactSizeIterator<Item = Result<(String, Attributes), Diagnostic>>,
    ) -> Result<AxisValues> {
        if listed.len() == 0 {
            let text = format!("the axis `{}` has no values: its list has no entries", self.name);
            return Err(Diagnostic::new(text));
        }
        if listed.len() > MAX_CELLS {
            return Err(too_many_cells());
        }
        let mut values = AxisValues::default();
        for item in listed {
            let (name, attributes) = item?;
            let (key, value) = AxisValue::entry(without_nul(&name)?, attributes)
                .map_err(|error| error.help("each name in the list must have some text"))?;
            if values.insert(key, value).is_some() {
                return Err(Diagnostic::new(format!("the value `{name}` is listed twice")));
            }
        }
        Ok(values)
    }

    fn item(&self, item: &RawValue) -> Result<(String, Attributes)> {
        if !item.get().starts_with('{') {
            return Ok((scalar(item)?, Vec::new()));
        }
        let attributes = self.attributes(item)?;
        match attributes.iter().find(|(key, _)| key == "name") {
            Some((_, Value { data: Data::Plain(name), .. })) => Ok((name.to_string(), attributes)),
            _ => Err(Diagnostic::new("an object in the list has no `name`").help(FORMS)),
        }
    }

    /// Members that are neither text nor lists of text are passed over: the file may serve other readers too.
    fn attributes(&self, object: &RawValue) -> Result<Attributes> {
        let Members(members) = parse(object)?;
        let value = |data| Value { span: self.span.clone(), data };
        let plain = |raw| Ok(value(Data::Plain(scalar(raw)?.into())));
        let mut attributes = Vec::new();
        for (key, raw) in members {
            if is_scalar(raw) {
                attributes.push((key, plain(raw)?));
            } else if let Ok(items) = parse::<Vec<&RawValue>>(raw)
                && items.iter().all(|item| is_scalar(item))
            {
                let items = items.into_iter().map(plain).collect::<Result<_>>()?;
                attributes.push((key, value(Data::List(items))));
            }
        }
        Ok(attributes)
    }
}

fn is_scalar(raw: &RawValue) -> bool {
    !raw.get().starts_with(['{', '[', 'n'])
}

/// A string's text, or a number or boolean as the file spells it.
fn scalar(raw: &RawValue) -> Result<String> {
    if !is_scalar(raw) {
        return Err(Diagnostic::new("the list holds something that cannot be a value").help(FORMS));
    }
    let text = if raw.get().starts_with('"') { parse(raw)? } else { raw.get().to_owned() };
    without_nul(&text)?;
    Ok(text)
}

fn without_nul(text: &str) -> Result<&str> {
    if text.contains(HOLE) {
        Err(Diagnostic::new("a string in the list holds a NUL character"))
    } else {
        Ok(text)
    }
}

fn parse<'a, T: Deserialize<'a>>(raw: &'a RawValue) -> Result<T> {
    serde_json::from_str(raw.get())
        .map_err(|_| Diagnostic::new("this JSON file is not a list of values").help(FORMS))
}

fn malformed(text: &str, error: &serde_json::Error) -> Diagnostic {
    let message = format!("the list is not valid JSON: {error}");
    Diagnostic::new(text::with_lookalike(&message, text, error.line())).help(FORMS)
}
