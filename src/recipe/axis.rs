//! Axes and their values, whether a recipe writes them or a step's output lists them.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::scope::Scope;
use super::value::{Data, Entry, Value, check_identifier};
use crate::model::diagnostic::{Diagnostic, Span};

/// The name of the stand-in for a value that only a step's output can tell.
pub(crate) const UNKNOWN: &str = "\u{1}unknown\u{1}";

#[derive(Debug)]
pub(crate) struct Axis {
    pub name: Arc<str>,
    pub span: Span,
    pub domain: Domain,
}

#[derive(Debug)]
pub(crate) enum Domain {
    Written(Arc<AxisValues>),
    /// A reference to the folder or the JSON file that lists the values.
    Listed(Value),
}

/// The values of an axis, in order. There is at least one.
pub(crate) type AxisValues = IndexMap<Arc<str>, Arc<AxisValue>, RandomState>;

/// One value of an axis. Its name is its identity.
#[derive(Debug)]
pub(crate) struct AxisValue {
    pub name: Arc<str>,
    attributes: Vec<(String, Value)>,
    pub(super) is_unknown: bool,
}

impl Axis {
    pub(super) fn parse(entry: Entry, vars: &[Value]) -> Result<Self, Diagnostic> {
        let Entry { key, key_span, value } = entry;
        check_identifier(&key, &key_span, "an axis")?;
        if key == "vars" {
            return Err(Diagnostic::new("`vars` cannot name an axis")
                .at(&key_span)
                .help("`${{ vars.name }}` is a variable"));
        }
        let scope = Scope::new(vars, &[], &[]);
        // A string that does not resolve without a cell uses other axes, so it is a reference.
        let resolved = scope.resolve(&value).unwrap_or(&value);
        let values = match &resolved.data {
            Data::Text(_) | Data::Template(_) => {
                return Ok(Self {
                    name: key.into(),
                    span: key_span,
                    domain: Domain::Listed(value),
                });
            }
            Data::List(_) => plain_values(&scope, resolved)?,
            Data::Table(entries) => {
                entries.iter().map(attributed_value).collect::<Result<_, _>>()?
            }
            Data::Plain(_) => {
                return Err(
                    resolved.expected("a list of values, a table of values, or a reference")
                );
            }
        };
        if values.is_empty() {
            return Err(Diagnostic::new(format!("the axis `{key}` has no values")).at(&value.span));
        }
        Ok(Self { name: key.into(), span: key_span, domain: Domain::Written(Arc::new(values)) })
    }

    /// `None` if only a step's output can tell.
    pub(crate) fn written(&self) -> Option<&Arc<AxisValues>> {
        match &self.domain {
            Domain::Written(values) => Some(values),
            Domain::Listed(_) => None,
        }
    }

    /// The error for a value that is not among `values`.
    pub(crate) fn no_such_value(&self, wrong: &str, values: &AxisValues) -> Diagnostic {
        Diagnostic::new(format!("the axis `{}` has no value `{wrong}`", self.name)).suggest(
            wrong,
            "values",
            values.keys().map(|name| &**name),
        )
    }

    /// Refuses a value that the recipe alone shows not to exist.
    pub(crate) fn check_value(&self, value: &str) -> Result<(), Diagnostic> {
        match self.written() {
            Some(values) if !values.contains_key(value) && !value.contains(UNKNOWN) => {
                Err(self.no_such_value(value, values))
            }
            _ => Ok(()),
        }
    }
}

/// Two files may each have an axis of one name; an axis is equal only to itself.
impl PartialEq for Axis {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Axis {}

impl Hash for Axis {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl AxisValue {
    /// The entry for [`AxisValues`].
    pub(super) fn entry(
        name: &str,
        attributes: Vec<(String, Value)>,
    ) -> Result<(Arc<str>, Arc<Self>), Diagnostic> {
        if name.is_empty() {
            return Err(Diagnostic::new("a value of an axis cannot be empty").help(
                "give it a name, and an attribute that is empty: `plain = { flag = \"\" }`",
            ));
        }
        let name: Arc<str> = name.into();
        Ok((Arc::clone(&name), Arc::new(Self { name, attributes, is_unknown: false })))
    }

    /// Stands in for any value of a listed axis, so that a step can be checked before anything runs.
    pub(crate) fn unknown() -> Self {
        Self { name: UNKNOWN.into(), attributes: Vec::new(), is_unknown: true }
    }

    pub(super) fn attribute(&self, name: &str) -> Option<&Value> {
        self.attributes.iter().find(|(key, _)| key == name).map(|(_, value)| value)
    }

    pub(super) fn attribute_names(&self) -> impl Iterator<Item = &str> {
        self.attributes.iter().map(|(key, _)| key.as_str())
    }
}

impl PartialEq for AxisValue {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for AxisValue {}

impl Hash for AxisValue {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

fn plain_values<'a>(scope: &Scope<'a>, list: &'a Value) -> Result<AxisValues, Diagnostic> {
    // Two variables may well be equal, as base and head often are; twice the same text is a slip.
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
            return Err(Diagnostic::new(format!("the value `{}` is listed twice", twin.name))
                .at(&item.span));
        }
    }
    Ok(values)
}

fn attributed_value(entry: &Entry) -> Result<(Arc<str>, Arc<AxisValue>), Diagnostic> {
    let name = &entry.key;
    let written = entry.value.entries().map_err(|error| {
        error.help(format!("write `{name} = {{ attribute = ... }}`, or `{name} = {{}}` for a value without attributes"))
    })?;
    let mut attributes = Vec::new();
    for Entry { key, key_span, value } in written {
        if let Some(table) = value.find_table() {
            return Err(Diagnostic::new(format!("the attribute `{key}` of `{name}` is a table"))
                .at(&table.span)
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
    ) -> Result<Self, Diagnostic> {
        let mut conditions = Vec::new();
        for Entry { key, key_span, value } in table.entries()? {
            let position = axes.iter().position(|axis| *axis.name == **key).ok_or_else(|| {
                Diagnostic::new(format!("`{key}` is not in this step's `matrix`"))
                    .at(key_span)
                    .suggest(key, "axes in it", axes.iter().map(|axis| &*axis.name))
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
