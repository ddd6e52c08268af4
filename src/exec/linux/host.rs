//! What this machine offers to a step, and what of it goes into the step's key.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};
use std::time::{Duration, Instant};

use frit_sandbox::{Arch, Emulator, Mount};
use serde_json::Value;

use super::device::{self, Device, Found};
use crate::exec::needs::{CPU, DEVICE, Requirements};
use crate::model::fault::{Fault, Result};
use crate::model::system::System;
use crate::settings::{DeviceProfile, Settings};
use crate::sync::locked;
use crate::sys;

/// The name of the emulator among a derivation's facts of the host.
pub(crate) const EMULATOR: &str = "emulator";

/// How long a probe's answer is used, so that the cells of a matrix do not each wait for one. It is
/// short because a long run may outlive an upgrade of the driver.
const PROBE_LIFE: Duration = Duration::from_secs(5);

type Probe = (Instant, Result<Arc<Device>>);

pub(crate) struct Host {
    pub(crate) name: String,
    pub(crate) system: System,
    pub(crate) labels: BTreeSet<String>,
    pub(crate) emulate: bool,
    profiles: BTreeMap<String, DeviceProfile>,
    emulators: BTreeMap<String, PathBuf>,
    gpus: OnceLock<Vec<&'static str>>,
    probes: Mutex<BTreeMap<String, Probe>>,
}

/// The parts of the host that one step is given.
#[derive(Clone, Debug, Default)]
pub(crate) struct Attached {
    /// Goes into the key, as `derivation::Script::host`.
    pub(crate) facts: BTreeMap<String, Value>,
    pub(super) mounts: Vec<Mount>,
    pub(super) env: Vec<(String, String)>,
    pub(super) emulator: Option<Emulator>,
    devices: Vec<Arc<Device>>,
    emulator_file: Option<Arc<Device>>,
}

impl Host {
    pub(crate) fn new(settings: &Settings, labels: &[String]) -> Self {
        Self {
            name: settings.host_name(),
            system: System::host(),
            labels: labels.iter().chain(&settings.labels).cloned().collect(),
            emulate: false,
            profiles: settings.devices.clone(),
            emulators: settings.emulators.clone(),
            gpus: OnceLock::new(),
            probes: Mutex::default(),
        }
    }

    /// Lets it run steps of a foreign architecture.
    pub(crate) fn emulating(self, emulate: bool) -> Self {
        Self { emulate, ..self }
    }

    /// What of `wanted` this host lacks. Devices are named only if nothing else is lacking.
    pub(crate) fn lacks(&self, wanted: &Requirements) -> Vec<String> {
        let mut lacking = Vec::new();
        if wanted.system != self.system && self.emulated(wanted).is_none() {
            lacking.push(wanted.system.to_string());
        }
        lacking.extend(wanted.labels.iter().filter(|label| !self.labels.contains(*label)).cloned());
        if lacking.is_empty() {
            let absent = wanted.devices.iter().filter(|name| !self.offers(name));
            lacking.extend(absent.map(|name| format!("device {name}")));
        }
        lacking
    }

    /// The names of the devices that it offers.
    pub(crate) fn devices(&self) -> impl Iterator<Item = &str> {
        let built_in = device::PROFILES.into_iter().filter(|name| self.offers(name));
        let mut names: Vec<&str> = built_in.collect();
        names.extend(self.profiles.keys().map(String::as_str));
        names.into_iter()
    }

    /// A label such as `gpu-amd` is a promise: if the card is then not found, that is a fault.
    fn offers(&self, name: &str) -> bool {
        let is_present = |profile: &&str| device::find(profile, Path::new("/")).is_some();
        self.profiles.contains_key(name)
            || self.labels.contains(&format!("gpu-{name}"))
            || self
                .gpus
                .get_or_init(|| device::PROFILES.into_iter().filter(is_present).collect())
                .contains(&name)
    }

    /// The architecture to emulate. A real device is no use to a foreign driver.
    fn emulated(&self, wanted: &Requirements) -> Option<Arch> {
        let is_foreign = wanted.system != self.system;
        let applies = self.emulate && is_foreign && !wanted.native && wanted.devices.is_empty();
        match wanted.system.as_str() {
            "aarch64-linux" if applies => Some(Arch::Aarch64),
            "x86_64-linux" if applies => Some(Arch::X86_64),
            _ => None,
        }
    }

    /// Probes what the step asks of this host.
    pub(crate) fn attach(&self, wanted: &Requirements) -> Result<Arc<Attached>> {
        let mut attached = Attached::default();
        if let Some(arch) = self.emulated(wanted) {
            let program = self.emulator(wanted.system.arch())?;
            let mut found = Found::default();
            found.profile.files.insert("/qemu".into(), program.clone());
            let probed = self.probed(&format!("{EMULATOR} {}", wanted.system), || Ok(found))?;
            attached.facts.insert(EMULATOR.into(), probed.fingerprint["files"]["/qemu"].clone());
            (attached.emulator, attached.emulator_file) =
                (Some(Emulator { program, arch }), Some(probed));
        }
        if wanted.cpu {
            attached.facts.insert(CPU.into(), sys::host_cpu()?.into());
        }
        for name in &wanted.devices {
            let device = self.probed(name, || match self.profiles.get(name) {
                Some(profile) => Ok(Found { profile: profile.clone(), ..Found::default() }),
                None => device::find(name, Path::new("/"))
                    .ok_or_else(|| "no such GPU was found, and the settings define none".into()),
            })?;
            attached.facts.insert(format!("{DEVICE}{name}"), device.fingerprint.clone());
            attached.mounts.extend(device.mounts.iter().cloned());
            attached.env.extend(device.env.clone());
            attached.devices.push(device);
        }
        // Whatever is attached leaves a fact for the key.
        Ok(if attached.facts.is_empty() { Attached::nothing() } else { Arc::new(attached) })
    }

    fn probed(
        &self,
        name: &str,
        find: impl FnOnce() -> Result<Found, String>,
    ) -> Result<Arc<Device>> {
        let mut probes = locked(&self.probes);
        if let Some((when, probe)) = probes.get(name)
            && when.elapsed() < PROBE_LIFE
            && !probe.as_ref().is_ok_and(|device| device.files.changed().is_some())
        {
            return probe.clone();
        }
        let probe = find().and_then(|found| Device::probe(name, found)).map(Arc::new);
        let probe = probe.map_err(|cause| {
            Fault::machine(format!("this host's `{name}` failed its probe: {cause}"))
        });
        probes.insert(name.to_owned(), (Instant::now(), probe.clone()));
        probe
    }

    pub(super) fn emulator(&self, arch: &str) -> Result<PathBuf> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let on_path = |name: String| {
            std::env::split_paths(&path)
                .map(|folder| folder.join(&name))
                .find(|program| program.is_absolute() && program.is_file())
        };
        let found = self.emulators.get(arch).cloned().or_else(|| {
            [format!("qemu-{arch}-static"), format!("qemu-{arch}")].into_iter().find_map(on_path)
        });
        found.ok_or_else(|| {
            Fault::machine(format!("--emulate needs a static qemu-{arch}, and none is on PATH"))
                .help(format!(
                    "install `qemu-user-static`, or set `emulators.{arch}` in frit's settings"
                ))
        })
    }
}

impl Attached {
    /// Most steps have nothing attached, and all share this.
    pub(crate) fn nothing() -> Arc<Self> {
        static NOTHING: LazyLock<Arc<Attached>> = LazyLock::new(Arc::default);
        NOTHING.clone()
    }

    /// The names of the machine's locks on its devices.
    pub(crate) fn device_locks(&self) -> impl Iterator<Item = &String> {
        self.devices.iter().flat_map(|device| &device.locks)
    }

    /// Fails if a driver or emulator changed after its probe: the result would have the wrong key.
    pub(super) fn check_unchanged(&self) -> Result<()> {
        let mut all = self.devices.iter().chain(&self.emulator_file);
        match all.find_map(|device| Some((device, device.files.changed()?))) {
            Some((device, path)) => Err(Fault::machine(format!(
                "{}, of `{}`, changed after it was probed",
                path.display(),
                device.name
            ))
            .help("run it again")),
            None => Ok(()),
        }
    }
}
