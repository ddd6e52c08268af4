//! Measured values. Counts stay integers, so that their totals are exact.

use std::cmp::Ordering;
use std::fmt;
use std::ops::{Add, Sub};

use serde::de::{Error, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

/// Up to here a float holds every integer.
const EXACT_IN_FLOAT: f64 = (1u64 << 53) as f64;

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(untagged)]
pub(crate) enum Number {
    /// Read from at most 64 bits, so that no sum overflows.
    Integer(i128),
    Float(f64),
}

impl Number {
    pub(crate) fn to_f64(self) -> f64 {
        match self {
            Self::Integer(integer) => integer as f64,
            Self::Float(float) => float,
        }
    }

    pub(crate) fn abs(self) -> Self {
        match self {
            Self::Integer(integer) => Self::Integer(integer.abs()),
            Self::Float(float) => Self::Float(float.abs()),
        }
    }

    pub(crate) fn total_cmp(self, other: Self) -> Ordering {
        match (self, other) {
            (Self::Integer(a), Self::Integer(b)) => a.cmp(&b),
            _ => self.to_f64().total_cmp(&other.to_f64()),
        }
    }

    /// The change from `self` to `head` as a fraction of `self`; infinite if that is zero.
    pub(crate) fn change_to(self, head: Self) -> f64 {
        let change = (head - self).to_f64();
        if change == 0.0 { 0.0 } else { change / self.to_f64().abs() }
    }
}

impl Default for Number {
    fn default() -> Self {
        Self::Integer(0)
    }
}

impl From<f64> for Number {
    fn from(float: f64) -> Self {
        if float.fract() == 0.0 && float.abs() <= EXACT_IN_FLOAT {
            Self::Integer(float as i128)
        } else {
            Self::Float(float)
        }
    }
}

impl Add for Number {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        match (self, other) {
            (Self::Integer(a), Self::Integer(b)) => Self::Integer(a + b),
            _ => Self::from(self.to_f64() + other.to_f64()),
        }
    }
}

impl Sub for Number {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        match (self, other) {
            (Self::Integer(a), Self::Integer(b)) => Self::Integer(a - b),
            _ => Self::from(self.to_f64() - other.to_f64()),
        }
    }
}

/// For people: `1,234,567`, or four significant digits. `{:+}` adds a plus sign.
impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let float = self.to_f64();
        if float < 0.0 {
            f.write_str("-")?;
        } else if float > 0.0 && f.sign_plus() {
            f.write_str("+")?;
        }
        let digits = match self.abs() {
            Self::Integer(integer) => integer.to_string(),
            Self::Float(size) if !(1e-4..1e18).contains(&size) => return write!(f, "{size:.3e}"),
            Self::Float(size) if size >= 1000.0 => format!("{size:.0}"),
            Self::Float(size) => {
                return write!(f, "{size:.*}", (3.0 - size.log10().floor()) as usize);
            }
        };
        for (at, digit) in digits.char_indices() {
            let comma = if at > 0 && (digits.len() - at) % 3 == 0 { "," } else { "" };
            write!(f, "{comma}{digit}")?;
        }
        Ok(())
    }
}

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyNumber)
    }
}

struct AnyNumber;

impl Visitor<'_> for AnyNumber {
    type Value = Number;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a number")
    }

    fn visit_i64<E: Error>(self, integer: i64) -> Result<Number, E> {
        Ok(Number::Integer(integer.into()))
    }

    fn visit_u64<E: Error>(self, integer: u64) -> Result<Number, E> {
        Ok(Number::Integer(integer.into()))
    }

    fn visit_f64<E: Error>(self, float: f64) -> Result<Number, E> {
        Ok(float.into())
    }
}

/// A sum that does not depend on the order of its terms.
#[derive(Debug, Clone, Default)]
pub(super) struct Sum {
    integers: i128,
    /// Added at the end, in order of size, because rounding depends on the order.
    floats: Vec<f64>,
}

impl Sum {
    pub(super) fn add(&mut self, term: Number) {
        match term {
            Number::Integer(integer) => self.integers += integer,
            Number::Float(float) => self.floats.push(float),
        }
    }

    pub(super) fn finish(mut self) -> Number {
        self.floats.sort_unstable_by(f64::total_cmp);
        Number::Integer(self.integers) + Number::from(self.floats.iter().sum::<f64>())
    }
}

pub(crate) fn median(values: &[f64]) -> Option<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_unstable_by(f64::total_cmp);
    let upper = *sorted.get(sorted.len() / 2)?;
    Some(upper.midpoint(sorted[(sorted.len() - 1) / 2]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_written_for_people() {
        let shown = [1234567.0, -999.0, 0.0, 1234.56, 12.3456, 0.00123456, -1.5e-7]
            .map(|float| format!("{:+}", Number::from(float)));
        assert_eq!(
            shown,
            ["+1,234,567", "-999", "0", "+1,235", "+12.35", "+0.001235", "-1.500e-7"]
        );
    }
}
