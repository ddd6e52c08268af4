//! Systems, amounts of memory, and what this machine is.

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

/// A number of bytes, written `512MiB` or `1.5GB`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct ByteSize(pub(crate) u64);

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a size; write a number and a unit, such as `512MiB` or `8GiB`")]
pub(crate) struct BadSize(String);

impl FromStr for ByteSize {
    type Err = BadSize;

    fn from_str(text: &str) -> Result<Self, BadSize> {
        let bad = || BadSize(text.to_owned());
        let trimmed = text.trim();
        let digits = trimmed.find(|c: char| !c.is_ascii_digit() && c != '.');
        let (number, unit) = trimmed.split_at(digits.unwrap_or(trimmed.len()));
        let scale: u64 = match unit.trim_start().to_ascii_lowercase().as_str() {
            "" | "b" => 1,
            "kb" => 1_000,
            "mb" => 1_000_000,
            "gb" => 1_000_000_000,
            "tb" => 1_000_000_000_000,
            "k" | "kib" => 1 << 10,
            "m" | "mib" => 1 << 20,
            "g" | "gib" => 1 << 30,
            "t" | "tib" => 1 << 40,
            _ => return Err(bad()),
        };
        let bytes = number.parse::<f64>().map_err(|_| bad())? * scale as f64;
        if bytes < u64::MAX as f64 { Ok(Self(bytes as u64)) } else { Err(bad()) }
    }
}

impl TryFrom<String> for ByteSize {
    type Error = BadSize;

    fn try_from(text: String) -> Result<Self, BadSize> {
        text.parse()
    }
}

impl fmt::Display for ByteSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [("TiB", 40), ("GiB", 30), ("MiB", 20), ("KiB", 10)];
        let Some((unit, shift)) = units.into_iter().find(|(_, shift)| self.0 >> shift > 0) else {
            return write!(f, "{} B", self.0);
        };
        let amount = self.0 as f64 / (1u64 << shift) as f64;
        let decimals = usize::from(amount < 10.0 && amount.fract() > 0.0);
        write!(f, "{amount:.decimals$} {unit}")
    }
}

pub(crate) fn host_name() -> String {
    let name = nix::unistd::gethostname().unwrap_or_else(|_| "localhost".into());
    name.to_string_lossy().into_owned()
}

/// As many as this process may use.
pub(crate) fn host_cores() -> u32 {
    std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32)
}

/// Seconds since 1970.
pub(crate) fn now() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs())
}

pub(crate) fn host_memory() -> Option<ByteSize> {
    let info = std::fs::read_to_string("/proc/meminfo").ok()?;
    let total = info.lines().find_map(|line| line.strip_prefix("MemTotal:"))?;
    Some(ByteSize(total.split_whitespace().next()?.parse::<u64>().ok()? * 1024))
}

/// The processor's model and features, without what varies by core or by the moment.
pub(crate) fn host_cpu() -> std::io::Result<Vec<String>> {
    const STABLE: [&str; 11] = [
        "vendor_id",
        "cpu family",
        "model",
        "model name",
        "stepping",
        "flags",
        "CPU implementer",
        "CPU architecture",
        "CPU variant",
        "CPU part",
        "Features",
    ];
    let info = fs_err::read_to_string("/proc/cpuinfo")?;
    let mut facts: Vec<String> = info
        .lines()
        .filter_map(|line| line.split_once(':'))
        .filter(|(field, _)| STABLE.contains(&field.trim()))
        .map(|(field, value)| format!("{}: {}", field.trim(), value.trim()))
        .collect();
    facts.sort();
    facts.dedup();
    Ok(facts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_and_shown() {
        assert_eq!("512MiB".parse::<ByteSize>().unwrap().0, 512 << 20);
        assert_eq!("1.5 GB".parse::<ByteSize>().unwrap().0, 1_500_000_000);
        for bad in ["", "GiB", "-1GiB", "1 cow", "99999999999TiB"] {
            assert!(bad.parse::<ByteSize>().is_err(), "{bad}");
        }
        assert_eq!(ByteSize(1536).to_string(), "1.5 KiB");
        assert_eq!(ByteSize(64 << 30).to_string(), "64 GiB");
    }
}
