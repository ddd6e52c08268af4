//! What this machine offers to a step, and what of it goes into the step's key.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, Mutex, OnceLock};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::device::{Device, Found};
use super::needs::{CPU, DEVICE, EMULATOR, PROFILE, Requirements, WINDOWS};
use super::platform::{self, Emulator, Mount};
use crate::model::fault::{Fault, Result};
use crate::model::system::System;
use crate::settings::{DeviceProfile, Settings};
use crate::sync::locked;
use crate::sys;

/// The label that a host has for the steps of Windows that it runs under Wine.
const WINE: &str = "wine";

/// How long a probe's answer is used, so that the cells of a matrix do not each wait for one. It is
/// short because a long run may outlive an upgrade of the driver.
const PROBE_LIFE: Duration = Duration::from_secs(5);

type Probe = (Instant, Result<Arc<Device>>);

pub(crate) struct Host {
    pub(crate) name: String,
    pub(crate) system: System,
    pub(crate) labels: BTreeSet<String>,
    pub(crate) emulate: bool,
    devices: BTreeMap<String, DeviceProfile>,
    profiles: BTreeMap<String, DeviceProfile>,
    emulators: BTreeMap<String, PathBuf>,
    /// The devices and profiles that frit has found by itself.
    built_in: OnceLock<Vec<&'static str>>,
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
    /// Those of profiles and of the emulator, which many steps can use at once.
    shared: Vec<Arc<Device>>,
}

impl Host {
    pub(crate) fn new(settings: &Settings, labels: &[String]) -> Self {
        let wine = (cfg!(windows) && platform::uses_wine()).then(|| WINE.to_owned());
        Self {
            name: settings.host_name(),
            system: System::host(),
            labels: labels.iter().chain(&settings.labels).cloned().chain(wine).collect(),
            emulate: false,
            devices: settings.devices.clone(),
            profiles: settings.profiles.clone(),
            emulators: settings.emulators.clone(),
            built_in: OnceLock::new(),
            probes: Mutex::default(),
        }
    }

    /// Lets it run steps of a foreign system.
    pub(crate) fn emulating(self, emulate: bool) -> Self {
        Self { emulate, ..self }
    }

    /// What of `wanted` this host lacks. Devices and profiles are named only if nothing else is lacking.
    pub(crate) fn lacks(&self, wanted: &Requirements) -> Vec<String> {
        let is_under_wine = self.may_emulate(wanted) && wanted.has_emulator && cfg!(unix);
        let is_under_qemu =
            self.may_emulate(wanted) && platform::emulator_for(&wanted.system).is_some();
        let mut lacking = Vec::new();
        if wanted.system != self.system && !is_under_wine && !is_under_qemu {
            lacking.push(wanted.system.to_string());
        }
        let has = |label: &String| self.labels.contains(label) || is_under_wine && label == WINE;
        lacking.extend(wanted.labels.iter().filter(|label| !has(label)).cloned());
        if lacking.is_empty() {
            let devices = wanted.devices.iter().filter(|name| !self.offers_device(name));
            lacking.extend(devices.map(|name| format!("{DEVICE}{name}")));
            let profiles =
                wanted.profiles.iter().filter(|name| self.profiles().all(|it| it != *name));
            lacking.extend(profiles.map(|name| format!("{PROFILE}{name}")));
        }
        lacking
    }

    /// The addresses of the cards that the settings name.
    pub(super) fn chosen_cards(&self) -> impl Iterator<Item = &String> {
        self.devices.values().filter_map(|device| device.card.as_ref())
    }

    /// The names of the devices that it offers.
    pub(crate) fn devices(&self) -> impl Iterator<Item = &str> {
        let built_in = platform::DEVICES.iter().copied().filter(|name| self.offers_device(name));
        built_in.chain(self.devices.keys().map(String::as_str))
    }

    /// The names of the profiles that it offers.
    pub(crate) fn profiles(&self) -> impl Iterator<Item = &str> {
        let built_in = platform::PROFILES.iter().copied().filter(|name| self.has_found(name));
        built_in.chain(self.profiles.keys().map(String::as_str))
    }

    /// A label such as `gpu-amd` is a promise: if the card is then not found, that is a fault.
    fn offers_device(&self, name: &str) -> bool {
        self.devices.contains_key(name)
            || self.labels.contains(&format!("gpu-{name}"))
            || platform::DEVICES.contains(&name) && self.has_found(name)
    }

    fn has_found(&self, name: &str) -> bool {
        let all = platform::DEVICES.iter().chain(platform::PROFILES).copied();
        let search = || all.filter(|name| platform::find(name).is_some()).collect();
        self.built_in.get_or_init(search).contains(&name)
    }

    fn may_emulate(&self, wanted: &Requirements) -> bool {
        self.emulate && wanted.system != self.system && wanted.allows_emulation()
    }

    /// Probes what the step asks of this host.
    pub(crate) fn attach(&self, wanted: &Requirements) -> Result<Arc<Attached>> {
        let mut attached = Attached::default();
        if let Some(emulator) =
            platform::emulator_for(&wanted.system).filter(|_| self.may_emulate(wanted))
        {
            let program = self.emulator(wanted.system.arch())?;
            let mut found = Found::default();
            found.profile.files.insert("/qemu".into(), program.clone());
            let probed = self.probed(&format!("{EMULATOR} {}", wanted.system), || Ok(found))?;
            attached.facts.insert(EMULATOR.into(), probed.fingerprint["files"]["/qemu"].clone());
            attached.emulator = Some(emulator(program));
            attached.shared.push(probed);
        }
        if wanted.system.is_windows() {
            attached.facts.extend(platform::windows_facts()?.map(|facts| (WINDOWS.into(), facts)));
        }
        if wanted.cpu {
            attached.facts.insert(CPU.into(), sys::host_cpu()?.into());
        }
        let find =
            |name: &String, defined: &BTreeMap<_, DeviceProfile>, kind| match defined.get(name) {
                Some(profile) => platform::complete(profile.clone()),
                None => platform::find(name).unwrap_or_else(|| {
                    Err(format!("no such {kind} was found, and the settings define none"))
                }),
            };
        for name in &wanted.profiles {
            let fact = format!("{PROFILE}{name}");
            let profile = self.probed(&fact, || find(name, &self.profiles, "profile"))?;
            attached.add(fact, &profile);
            attached.shared.push(profile);
        }
        for name in &wanted.devices {
            let device = self.probed(name, || find(name, &self.devices, "GPU"))?;
            attached.add(format!("{DEVICE}{name}"), &device);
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

    fn add(&mut self, fact: String, device: &Device) {
        self.facts.insert(fact, device.fingerprint.clone());
        // Two GPUs share some, and a second `/sys` would cover the first.
        let new = device.mounts.iter().filter(|mount| !self.mounts.contains(mount));
        self.mounts.extend(Vec::from_iter(new.cloned()));
        self.env.extend(device.env.clone());
    }

    /// The names of the machine's locks on its devices.
    pub(crate) fn device_locks(&self) -> impl Iterator<Item = &String> {
        self.devices.iter().flat_map(|device| &device.locks)
    }

    /// Fails if a driver, a toolchain or an emulator changed after its probe: the result would have the wrong key.
    pub(super) fn check_unchanged(&self) -> Result<()> {
        let mut all = self.devices.iter().chain(&self.shared);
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
