//! A moment, written as RFC 3339 in UTC.

use std::fmt;
use std::str::FromStr;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

/// The end of the year 9999, after which RFC 3339 has no spelling.
const LAST: u64 = 253_402_300_799_999;

/// Milliseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) struct Time(u64);

impl Time {
    pub(crate) fn now() -> Self {
        SystemTime::now().into()
    }

    pub(crate) fn from_seconds(seconds: u64) -> Self {
        Self(seconds.saturating_mul(1000).min(LAST))
    }

    pub(crate) fn millis(self) -> i64 {
        self.0 as i64
    }

    /// `2026-03-01T14:05:09Z`.
    pub(crate) fn to_second(self) -> String {
        format!("{}Z", &self.to_string()[..19])
    }

    /// `2026-03-01 14:05`.
    pub(crate) fn to_minute(self) -> String {
        self.to_string()[..16].replace('T', " ")
    }
}

/// Seconds since 1970, as `2026-03-01T14:05:09Z`.
pub(crate) fn timestamp(seconds: u64) -> String {
    Time::from_seconds(seconds).to_second()
}

impl From<SystemTime> for Time {
    fn from(time: SystemTime) -> Self {
        let millis = time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
        Self(millis.min(LAST.into()) as u64)
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(self.0)).fmt(f)
    }
}

/// Parses what a person types: a day, a whole time, or how long ago.
impl FromStr for Time {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let ago = || SystemTime::now().checked_sub(humantime::parse_duration(text).ok()?);
        let day = || humantime::parse_rfc3339_weak(&format!("{text}T00:00:00")).ok();
        let time = humantime::parse_rfc3339_weak(text).ok().or_else(day).or_else(ago);
        time.map(Self::from).ok_or("write 2026-03-01, 2026-03-01T14:00:00Z, or an age such as 30d")
    }
}

impl From<Time> for String {
    fn from(time: Time) -> Self {
        time.to_string()
    }
}

impl TryFrom<String> for Time {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let time = humantime::parse_rfc3339(&text);
        time.map(Self::from).map_err(|_| format!("{text:?} is no time like 2026-03-01T14:00:00Z"))
    }
}
