//! Reading an axis, and a pattern over axes, as a recipe writes them.

use std::sync::Arc;

use super::axis::{Axis, AxisValue, AxisValues, Domain};
use super::scope::Scope;
use super::value::{Data, Entry, Value, check_identifier};
use crate::model::diagnostic::Result;

pub(super) fn parse_axis(entry: Entry, vars: &[Value]) -> Result<Axis> {
    let Entry { key, key_span, value } = entry;
    check_identifier(&key, &key_span, "an axis")?;
    if key == "vars" {
        return Err(key_span
            .error("`vars` cannot name an axis")
            .help("`${{ vars.name }}` is a variable"));
    }
    let scope = Scope::new(vars, &[], &[]);
    // A string that does not resolve without a cell uses other axes, so it is a reference.
    let resolved = scope.resolve(&value).unwrap_or(&value);
    let values = match &resolved.data {
        Data::Text(_) | Data::Template(_) => {
            return Ok(Axis { name: key.into(), span: key_span, domain: Domain::Listed(value) });
        }
        Data::List(_) => plain_values(&scope, resolved)?,
        Data::Table(entries) => entries.iter().map(attributed_value).collect::<Result<_, _>>()?,
        Data::Plain(_) => {
            let what = "a list of values, a table of values, or a reference";
            return Err(resolved.expected(what));
        }
    };
    if values.is_empty() {
        return Err(value.span.error(format!("the axis `{key}` has no values")));
    }
    Ok(Axis { name: key.into(), span: key_span, domain: Domain::Written(Arc::new(values)) })
}

fn plain_values<'a>(scope: &Scope<'a>, list: &'a Value) -> Result<AxisValues> {
    // Two variables may well be equal, as base and head often are; the same text twice is a mistake.
    let is_literal = matches!(&list.data, Data::List(items) if items.iter().all(|item| !matches!(item.data, Data::Template(_))));
    let mut values = AxisValues::default();
    for item in scope.items(list)? {
        if item.find_table().is_some() {
            return Err(item.expected("a string").help(
                "values with attributes go in a table: `[axes.NAME]`, then `value = { ... }`",
            ));
        }
        let (name, value) = AxisValue::entry(&scope.text(item)?, Vec::new())
            .map_err(|error| error.at(&item.span))?;
        if let Some(twin) = values.insert(name, value).filter(|_| is_literal) {
            return Err(item.span.error(format!("the value `{}` is listed twice", twin.name)));
        }
    }
    Ok(values)
}

fn attributed_value(entry: &Entry) -> Result<(Arc<str>, Arc<AxisValue>)> {
    let name = &entry.key;
    let written = entry.value.entries().map_err(|error| {
        error.help(format!("write `{name} = {{ attribute = ... }}`, or `{name} = {{}}` for a value without attributes"))
    })?;
    let mut attributes = Vec::new();
    for Entry { key, key_span, value } in written {
        if let Some(table) = value.find_table() {
            return Err(table.span.error(format!("the attribute `{key}` of `{name}` is a table"))
                .help(format!("an attribute is a string, a number, a boolean or a list; a name with a dot needs quotes: `\"{name}.{key}\"`")));
        }
        check_identifier(key, key_span, "an attribute")?;
        attributes.push((key.clone(), value.clone()));
    }
    AxisValue::entry(name, attributes).map_err(|error| error.at(&entry.key_span))
}

/// A set of cells, as `exclude` and `when` write it: `{ api = "d3d12", driver = ["a", "b"] }`.
#[derive(Debug)]
pub(super) struct Pattern(Vec<(usize, Vec<String>)>);

impl Pattern {
    pub(super) fn parse<'a>(
        scope: &Scope<'a>,
        table: &'a Value,
        axes: &[Arc<Axis>],
    ) -> Result<Self> {
        let mut conditions = Vec::new();
        for Entry { key, key_span, value } in table.entries()? {
            let position = axes.iter().position(|axis| *axis.name == **key).ok_or_else(|| {
                key_span.error(format!("`{key}` is not in this step's `matrix`")).suggest(
                    key,
                    "axes in it",
                    axes.iter().map(|axis| &*axis.name),
                )
            })?;
            let mut names = Vec::new();
            for item in scope.items(value)? {
                let name = scope.text(item)?;
                axes[position].check_value(&name).map_err(|error| error.at(&item.span))?;
                names.push(name.into_owned());
            }
            conditions.push((position, names));
        }
        Ok(Self(conditions))
    }

    /// `value_at` gives a cell's value for a position in its matrix, or `None` if it is still open.
    pub(super) fn matches<'a>(&self, value_at: impl Fn(usize) -> Option<&'a str>) -> bool {
        self.0.iter().all(|(position, names)| {
            value_at(*position).is_some_and(|value| names.iter().any(|name| name == value))
        })
    }
}
