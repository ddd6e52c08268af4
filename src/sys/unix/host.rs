//! What this machine is.

use std::path::{Path, PathBuf};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CpuSet, sched_getaffinity};

pub(crate) fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Where programs keep a user's settings.
pub(crate) fn config_folder() -> Option<PathBuf> {
    Some(Path::new(&std::env::var_os("HOME")?).join(".config"))
}

/// Where programs keep what they can make again.
pub(crate) fn cache_folder() -> Option<PathBuf> {
    Some(Path::new(&std::env::var_os("HOME")?).join(".cache"))
}

/// Differs after each start of the machine.
pub(crate) fn boot_id() -> Option<String> {
    Some(std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?.trim().into())
}

/// In bytes.
pub(crate) fn host_memory() -> Option<u64> {
    let info = std::fs::read_to_string("/proc/meminfo").ok()?;
    let total = info.lines().find_map(|line| line.strip_prefix("MemTotal:"))?;
    Some(total.split_whitespace().next()?.parse::<u64>().ok()? * 1024)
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

/// Raises the limit on open files: deep trees are walked with a descriptor for each level.
pub(crate) fn allow_many_files() {
    let limit = getrlimit(Resource::Nofile);
    let current = Some(limit.maximum.unwrap_or(u64::MAX).min(65_536));
    let _ = setrlimit(Resource::Nofile, Rlimit { current, ..limit });
}

/// The processors that this process may use, in order.
pub(crate) fn allowed_processors() -> std::io::Result<Vec<usize>> {
    let allowed = sched_getaffinity(None)?;
    Ok((0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).collect())
}
