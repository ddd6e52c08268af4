//! A cell: one value for each axis of a step's matrix.

use std::fmt;
use std::sync::Arc;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::reference::encode;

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
        struct InOrder;
        impl<'de> Visitor<'de> for InOrder {
            type Value = Cell;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a map from axes to values")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Cell, A::Error> {
                std::iter::from_fn(|| map.next_entry::<String, String>().transpose()).collect()
            }
        }
        deserializer.deserialize_map(InOrder)
    }
}

impl Serialize for Cell {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}
