//! The system that a step runs on.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// An architecture and an operating system, such as `x86_64-linux`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct System(Arc<str>);

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a system; write ARCHITECTURE-OS, such as `x86_64-linux` or `aarch64-linux`")]
pub(crate) struct BadSystem(String);

impl System {
    pub(crate) fn host() -> Self {
        Self(format!("{}-{}", std::env::consts::ARCH, std::env::consts::OS).into())
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn arch(&self) -> &str {
        self.0.split_once('-').map_or("", |(arch, _)| arch)
    }

    pub(crate) fn is_windows(&self) -> bool {
        self.os() == "windows"
    }

    pub(crate) fn os(&self) -> &str {
        self.0.split_once('-').map_or("", |(_, os)| os)
    }
}

/// A recipe's default never follows the host, or two machines would compute different keys.
impl Default for System {
    fn default() -> Self {
        Self("x86_64-linux".into())
    }
}

impl FromStr for System {
    type Err = BadSystem;

    fn from_str(text: &str) -> Result<Self, BadSystem> {
        let word = |part: &str| {
            !part.is_empty() && part.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_')
        };
        if text.contains('-') && text.split('-').all(word) {
            Ok(Self(text.into()))
        } else {
            Err(BadSystem(text.to_owned()))
        }
    }
}

impl TryFrom<String> for System {
    type Error = BadSystem;

    fn try_from(text: String) -> Result<Self, BadSystem> {
        text.parse()
    }
}

impl fmt::Display for System {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
