//! What a Windows host can give to a step. `linux/offers.rs` documents the items.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use find_msvc_tools::{Env, EnvGetter};
use serde_json::{Value, json};
use windows_registry::LOCAL_MACHINE;

use crate::exec::device::Found;
use crate::model::fault::Result;
use crate::model::system::System;
use crate::settings::DeviceProfile;

/// A step sees the whole host, so nothing is mounted, and nothing is emulated.
pub(crate) type Mount = Infallible;
pub(crate) type Emulator = PathBuf;

pub(crate) const DEVICES: &[&str] = &["amd", "intel", "nvidia", "qualcomm", "warp"];
pub(crate) const PROFILES: &[&str] = &["msvc"];

pub(crate) fn find(name: &str) -> Option<Result<Found, String>> {
    let found = match name {
        "msvc" => msvc(),
        // Wine gives a software driver the name and the ids of a vendor's card.
        _ if uses_wine() => None,
        "warp" => warp(),
        "amd" => adapter(&[0x1002]),
        "intel" => adapter(&[0x8086]),
        "nvidia" => adapter(&[0x10de]),
        // The second is its id in ACPI, "QCOM".
        "qualcomm" => adapter(&[0x5143, 0x4d4f_4351]),
        _ => None,
    };
    found.map(Ok)
}

pub(crate) fn complete(profile: DeviceProfile) -> Result<Found, String> {
    match profile.card {
        Some(_) => Err("`card` is for Linux; here a step chooses its adapter itself".into()),
        None => Ok(Found { profile, ..Found::default() }),
    }
}

pub(crate) fn unused_cards() -> Vec<(String, String, String)> {
    Vec::new()
}

pub(crate) fn share_memory_limits() {}

/// The vendor's first adapter, which is the one that a test finds too.
fn adapter(vendors: &[u32]) -> Option<Found> {
    let all = frit_windows::adapters().ok()?;
    let adapter = all.into_iter().find(|adapter| vendors.contains(&adapter.ids[0]))?;
    let identity = [
        ("model", adapter.description),
        ("ids", adapter.ids.map(|id| format!("{id:04x}")).join(":")),
        ("driver version", adapter.driver_version),
    ];
    let identity = identity.map(|(field, value)| (field.to_owned(), value)).into();
    Some(Found { identity, ..Found::default() })
}

fn warp() -> Option<Found> {
    let mut found = Found::default();
    add_files(&mut found, &system_folder().join("System32"), &["d3d10warp.dll"])?;
    Some(found)
}

/// The newest Visual Studio with the newest SDK. Their versions are in the paths of the variables.
fn msvc() -> Option<Found> {
    /// Hides the caller's environment, in which a developer's prompt may have chosen another.
    struct Plain;

    impl EnvGetter for Plain {
        fn get_env(&self, name: &'static str) -> Option<Env> {
            std::env::var_os(name).filter(|_| name.starts_with("ProgramFiles")).map(Env::Owned)
        }
    }

    let compiler = find_msvc_tools::find_tool_with_env(std::env::consts::ARCH, "cl.exe", &Plain)?;
    let mut found = Found::default();
    add_files(
        &mut found,
        compiler.path().parent()?,
        &["cl.exe", "c1xx.dll", "c2.dll", "link.exe"],
    )?;
    let text = |text: &OsStr| text.to_string_lossy().trim_end_matches(';').to_owned();
    found.profile.env =
        compiler.env().into_iter().map(|(name, value)| (text(name), text(value))).collect();
    Some(found)
}

/// `None` if one is absent.
fn add_files(found: &mut Found, folder: &Path, names: &[&str]) -> Option<()> {
    found.profile.files.extend(names.iter().map(|name| (name.into(), folder.join(name))));
    found.profile.files.values().all(|path| path.is_file()).then_some(())
}

pub(super) fn system_folder() -> PathBuf {
    std::env::var_os("SystemRoot").unwrap_or(r"C:\Windows".into()).into()
}

pub(crate) fn uses_wine() -> bool {
    frit_windows::wine_version().is_some()
}

pub(crate) fn windows_facts() -> Result<Option<Value>> {
    let read = || -> std::io::Result<String> {
        let key = LOCAL_MACHINE.open(r"SOFTWARE\Microsoft\Windows NT\CurrentVersion")?;
        let [major, minor] =
            ["Major", "Minor"].map(|it| key.get_u32(format!("Current{it}VersionNumber")));
        // Wine has no number for the monthly update.
        let (build, update) = (key.get_string("CurrentBuild")?, key.get_u32("UBR").unwrap_or(0));
        Ok(format!("{}.{}.{build}.{update}", major?, minor?))
    };
    let (version, wine) = (read()?, frit_windows::wine_version());
    Ok(Some(json!({ "isolation": "job object", "version": version, "wine": wine })))
}

pub(crate) fn emulator_for(_: &System) -> Option<fn(PathBuf) -> Emulator> {
    None
}

pub(crate) fn mounts_for(
    _: Vec<PathBuf>,
    _: Vec<PathBuf>,
    _: BTreeMap<PathBuf, PathBuf>,
    _: BTreeMap<PathBuf, String>,
) -> Vec<Mount> {
    Vec::new()
}

pub(crate) fn mode_of(_: &std::fs::Metadata) -> u32 {
    0
}

pub(crate) fn check_node(node: &Path) -> Result<String, String> {
    Err(format!("Windows has no device nodes, such as {}", node.display()))
}
