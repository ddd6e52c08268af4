//! What this machine offers to a step, and what of it goes into the step's key.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};
use std::time::{Duration, Instant};

use frit_sandbox::{Arch, Emulator, Mount};
use serde_json::Value;

use super::device::{self, Device, Found};
use crate::model::fault::Fault;
use crate::model::system::System;
use crate::recipe::{Kind, ScriptSpec};
use crate::settings::{DeviceProfile, Settings};
use crate::sync::locked;
use crate::sys;

/// The name of the emulator among a derivation's facts of the host.
pub(crate) const EMULATOR: &str = "emulator";

/// A probe is believed this long. A worker outlives a driver's upgrade; the cells of a matrix
/// should not each wait for a probe of their own.
const PROBE_LIFE: Duration = Duration::from_secs(5);

type Probe = (Instant, Result<Arc<Device>, Fault>);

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
    pub(crate) mounts: Vec<Mount>,
    pub(crate) env: Vec<(String, String)>,
    pub(crate) emulator: Option<Emulator>,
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

    /// What a step needs that this host lacks. On one machine, builds ignore `requires`.
    pub(crate) fn lacks(&self, kind: Kind, spec: &ScriptSpec) -> Vec<String> {
        let mut lacking = Vec::new();
        if spec.system != self.system && (kind == Kind::Bench || self.emulated(spec).is_none()) {
            lacking.push(spec.system.to_string());
        }
        if matches!(kind, Kind::Test | Kind::Bench) {
            lacking.extend(
                spec.requires.iter().filter(|label| !self.labels.contains(*label)).cloned(),
            );
        }
        if lacking.is_empty() {
            lacking.extend(
                spec.devices
                    .iter()
                    .filter(|name| !self.offers(name))
                    .map(|name| format!("device {name}")),
            );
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
    fn emulated(&self, spec: &ScriptSpec) -> Option<Arch> {
        let applies = self.emulate && spec.system != self.system && spec.devices.is_empty();
        match spec.system.as_str() {
            "aarch64-linux" if applies => Some(Arch::Aarch64),
            "x86_64-linux" if applies => Some(Arch::X86_64),
            _ => None,
        }
    }

    /// Probes what the step asks of this host.
    pub(crate) fn attach(&self, spec: &ScriptSpec) -> Result<Attached, Fault> {
        let mut attached = Attached::default();
        if let Some(arch) = self.emulated(spec) {
            let program = self.emulator(spec.system.arch())?;
            let mut found = Found::default();
            found.profile.files.insert("/qemu".into(), program.clone());
            let probed = self.probed(&format!("{EMULATOR} {}", spec.system), || Ok(found))?;
            attached.facts.insert(EMULATOR.into(), probed.fingerprint["files"]["/qemu"].clone());
            (attached.emulator, attached.emulator_file) =
                (Some(Emulator { program, arch }), Some(probed));
        }
        if spec.host_cpu {
            attached.facts.insert("cpu".into(), sys::host_cpu()?.into());
        }
        for name in &spec.devices {
            let device = self.probed(name, || match self.profiles.get(name) {
                Some(profile) => Ok(Found { profile: profile.clone(), ..Found::default() }),
                None => device::find(name, Path::new("/"))
                    .ok_or_else(|| "no such GPU was found, and the settings define none".into()),
            })?;
            attached.facts.insert(format!("device {name}"), device.fingerprint.clone());
            attached.mounts.extend(device.mounts.iter().cloned());
            attached.env.extend(device.env.clone());
            attached.devices.push(device);
        }
        Ok(attached)
    }

    fn probed(
        &self,
        name: &str,
        find: impl FnOnce() -> Result<Found, String>,
    ) -> Result<Arc<Device>, Fault> {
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

    fn emulator(&self, arch: &str) -> Result<PathBuf, Fault> {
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
    /// Most steps have nothing attached, and can all share that.
    pub(crate) fn shared(self) -> Arc<Self> {
        static NOTHING: LazyLock<Arc<Attached>> = LazyLock::new(Arc::default);
        // Whatever is attached leaves a fact for the key.
        if self.facts.is_empty() { NOTHING.clone() } else { Arc::new(self) }
    }

    /// For a step that runs on another host.
    pub(crate) fn only(facts: BTreeMap<String, Value>) -> Self {
        Self { facts, ..Self::default() }
    }

    /// Its devices, each held by this step alone until the result is dropped. Nothing if one is busy.
    pub(crate) fn try_hold(&self) -> Result<Option<Vec<std::fs::File>>, Fault> {
        device::try_hold(self.devices.iter().map(|device| &**device))
    }

    /// Whatever ran with other files than its key names must not be recorded.
    pub(super) fn check_unchanged(&self) -> Result<(), Fault> {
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
