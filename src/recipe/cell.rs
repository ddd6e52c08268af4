//! A cell: one value for each axis of a step's matrix.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use percent_encoding::percent_encode_byte;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::members::Members;

/// Pairs of axis and value, in matrix order. It displays as `axis=value,...`, percent-encoded,
/// and serialises as a map.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Cell(Arc<[(Arc<str>, Arc<str>)]>);

impl Cell {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.0.iter().map(|(axis, value)| (&**axis, &**value))
    }

    pub(crate) fn get(&self, axis: &str) -> Option<&str> {
        self.iter().find(|(name, _)| *name == axis).map(|(_, value)| value)
    }

    /// The reference that names this cell of `step`.
    pub(crate) fn label(&self, step: &str) -> String {
        if self.is_empty() { step.to_owned() } else { format!("{step}:{self}") }
    }
}

impl<A: Into<Arc<str>>, V: Into<Arc<str>>> FromIterator<(A, V)> for Cell {
    fn from_iter<I: IntoIterator<Item = (A, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(axis, value)| (axis.into(), value.into())).collect())
    }
}

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (axis, value)) in self.iter().enumerate() {
            let comma = if index == 0 { "" } else { "," };
            write!(f, "{comma}{axis}={}", encode(value))?;
        }
        Ok(())
    }
}

impl<'de> Deserialize<'de> for Cell {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Members::<String>::deserialize(deserializer)?.0.into_iter().collect())
    }
}

impl Serialize for Cell {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

/// Percent-encodes what has a meaning in a reference, and what a terminal would act on.
pub(crate) fn encode(value: &str) -> Cow<'_, str> {
    let special = |c: char| matches!(c, '/' | ',' | '=' | '*' | '%') || c.is_control();
    if !value.contains(special) {
        return Cow::Borrowed(value);
    }
    let mut encoded = String::new();
    for c in value.chars() {
        if special(c) {
            encoded.extend(c.encode_utf8(&mut [0; 4]).bytes().map(percent_encode_byte));
        } else {
            encoded.push(c);
        }
    }
    Cow::Owned(encoded)
}
