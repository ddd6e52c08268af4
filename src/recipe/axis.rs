//! Axes and their values, whether a recipe writes them or a step's output lists them.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::value::Value;
use crate::model::diagnostic::{Diagnostic, Result, Span};

/// The name of the stand-in for a value that only a step's output can tell.
pub(crate) const UNKNOWN: &str = "\u{1}unknown\u{1}";

/// The most cells that a project may have.
pub(crate) const MAX_CELLS: usize = 1_000_000;

pub(crate) fn too_many_cells() -> Diagnostic {
    Diagnostic::new("this project has more than 1,000,000 cells")
        .help("a step has a cell for each combination of its axes, counted before `exclude`")
}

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
    /// `None` if only a step's output can tell.
    pub(crate) fn written(&self) -> Option<&Arc<AxisValues>> {
        match &self.domain {
            Domain::Written(values) => Some(values),
            Domain::Listed(_) => None,
        }
    }

    /// The error for a value that is not among `values`.
    pub(crate) fn no_such_value(&self, wrong: &str, values: &AxisValues) -> Diagnostic {
        let error = Diagnostic::new(format!("the axis `{}` has no value `{wrong}`", self.name));
        error.suggest(wrong, "values", values.keys().map(|name| &**name))
    }

    /// Refuses a value that the recipe alone shows not to exist.
    pub(crate) fn check_value(&self, value: &str) -> Result<()> {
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
    ) -> Result<(Arc<str>, Arc<Self>)> {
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
