//! What a script asks of the host that runs it.

use std::collections::BTreeMap;
use std::ops::{AddAssign, SubAssign};

use serde_json::Value;

use crate::model::derivation::Script;
use crate::model::system::System;

/// The names of a derivation's facts of the host, and the prefixes of a device's and a profile's.
pub(super) const CPU: &str = "cpu";
pub(crate) const EMULATOR: &str = "emulator";
pub(super) const WINDOWS: &str = "windows";
pub(super) const DEVICE: &str = "device ";
pub(super) const PROFILE: &str = "profile ";

/// What a host must have for a script.
#[derive(Clone, Debug, Default)]
pub(crate) struct Requirements {
    pub(crate) system: System,
    pub(crate) labels: Vec<String>,
    pub(crate) devices: Vec<String>,
    pub(crate) profiles: Vec<String>,
    /// Its project names a step that emulates its system.
    pub(crate) has_emulator: bool,
    /// The processor's model is in the key.
    pub(crate) cpu: bool,
    /// It is being timed, so no emulator will do.
    pub(crate) native: bool,
}

impl Requirements {
    /// Those that a derivation states. A build's labels are in no key, and so not among them.
    pub(crate) fn of(script: &Script) -> Self {
        let named = |prefix| {
            script
                .host
                .keys()
                .filter_map(|fact| Some(fact.strip_prefix(prefix)?.to_owned()))
                .collect()
        };
        Self {
            system: script.system.clone(),
            labels: script.requires.iter().cloned().collect(),
            devices: named(DEVICE),
            profiles: named(PROFILE),
            has_emulator: false,
            cpu: script.host.contains_key(CPU),
            native: script.rounds.is_some(),
        }
    }

    /// The facts that only the host of the script can know, each null. With them the key is never
    /// that of the same script without a device, nor that of any record.
    pub(crate) fn blank_facts(&self) -> BTreeMap<String, Value> {
        let devices = self.devices.iter().map(|name| format!("{DEVICE}{name}"));
        let profiles = self.profiles.iter().map(|name| format!("{PROFILE}{name}"));
        let others = [self.cpu.then_some(CPU), self.system.is_windows().then_some(WINDOWS)];
        let all = devices.chain(profiles).chain(others.into_iter().flatten().map(str::to_owned));
        all.map(|name| (name, Value::Null)).collect()
    }

    /// A real device is no use to a foreign driver, nor is the host's toolchain to a foreign step.
    pub(crate) fn allows_emulation(&self) -> bool {
        !self.native && self.devices.is_empty() && self.profiles.is_empty()
    }
}

/// An amount of cores and memory: what a host has, what is free, or what a job takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Resources {
    pub(crate) cores: u32,
    pub(crate) memory: u64,
}

impl Resources {
    /// A job that asks for more than the host has gets all of it, and so runs alone.
    pub(crate) fn at_most(self, total: Self) -> Self {
        Self { cores: self.cores.min(total.cores), memory: self.memory.min(total.memory) }
    }

    pub(crate) fn fit_in(self, free: Self) -> bool {
        self.at_most(free) == self
    }
}

impl AddAssign for Resources {
    fn add_assign(&mut self, other: Self) {
        self.cores += other.cores;
        self.memory += other.memory;
    }
}

impl SubAssign for Resources {
    fn sub_assign(&mut self, other: Self) {
        self.cores -= other.cores;
        self.memory -= other.memory;
    }
}
