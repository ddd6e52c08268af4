//! What this machine is.

use std::path::PathBuf;

use windows_registry::LOCAL_MACHINE;

pub(crate) fn host_name() -> String {
    std::env::var("COMPUTERNAME").unwrap_or("localhost".into())
}

pub(crate) fn config_folder() -> Option<PathBuf> {
    std::env::var_os("APPDATA").map(Into::into)
}

pub(crate) fn cache_folder() -> Option<PathBuf> {
    std::env::var_os("LOCALAPPDATA").map(Into::into)
}

pub(crate) fn boot_id() -> Option<String> {
    frit_windows::boot_time().map(|time| format!("{time:x}"))
}

pub(crate) fn host_memory() -> Option<u64> {
    frit_windows::memory().ok()
}

pub(crate) fn host_cpu() -> std::io::Result<Vec<String>> {
    let first = LOCAL_MACHINE.open(r"HARDWARE\DESCRIPTION\System\CentralProcessor\0")?;
    let fact = |name| Ok(format!("{name}: {}", first.get_string(name)?.trim()));
    let names = ["VendorIdentifier", "Identifier", "ProcessorNameString"];
    let mut facts = names.into_iter().map(fact).collect::<std::io::Result<Vec<_>>>()?;
    // A virtual machine may hide features of its model.
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::is_x86_feature_detected as has;
        let found =
            [has!("avx"), has!("avx2"), has!("fma"), has!("bmi2"), has!("avx512f"), has!("gfni")];
        facts.push(format!("avx, avx2, fma, bmi2, avx512f, gfni: {found:?}"));
    }
    Ok(facts)
}

/// There is no such limit.
pub(crate) fn allow_many_files() {}

pub(crate) fn allowed_processors() -> std::io::Result<Vec<usize>> {
    frit_windows::allowed_processors()
}
