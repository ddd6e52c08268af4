//! What this machine is.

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
    use nix::sys::resource::{Resource, getrlimit, setrlimit};
    if let Ok((_, most)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, most.min(65_536), most);
    }
}

/// The processors that this process may use, in order.
pub(crate) fn allowed_processors() -> std::io::Result<Vec<usize>> {
    let allowed = nix::sched::sched_getaffinity(nix::unistd::Pid::from_raw(0))?;
    let all = 0..nix::sched::CpuSet::count();
    Ok(all.filter(|&cpu| allowed.is_set(cpu).unwrap_or(false)).collect())
}
