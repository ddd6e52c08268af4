//! What a script asks of the host that runs it.

use std::collections::BTreeMap;
use std::ops::{AddAssign, SubAssign};

use serde_json::Value;

use crate::model::derivation::Script;
use crate::model::system::System;

/// The names of a derivation's facts of the host: the processor, and the prefix of a device's.
pub(super) const CPU: &str = "cpu";
pub(super) const DEVICE: &str = "device ";

/// What a host must have for a script.
#[derive(Clone, Debug, Default)]
pub(crate) struct Requirements {
    pub(crate) system: System,
    pub(crate) labels: Vec<String>,
    pub(crate) devices: Vec<String>,
    /// The processor's model is in the key.
    pub(crate) cpu: bool,
    /// It is being timed, so no emulator will do.
    pub(crate) native: bool,
}

impl Requirements {
    /// Those that a derivation states. A build's labels are in no key, and so not among them.
    pub(crate) fn of(script: &Script) -> Self {
        let devices = script.host.keys().filter_map(|fact| fact.strip_prefix(DEVICE));
        Self {
            system: script.system.clone(),
            labels: script.requires.iter().cloned().collect(),
            devices: devices.map(str::to_owned).collect(),
            cpu: script.host.contains_key(CPU),
            native: script.rounds.is_some(),
        }
    }

    /// The facts that only the host of the script can know, each null. With them the key is never
    /// that of the same script without a device, nor that of any record.
    pub(crate) fn blank_facts(&self) -> BTreeMap<String, Value> {
        let devices = self.devices.iter().map(|name| format!("{DEVICE}{name}"));
        devices.chain(self.cpu.then(|| CPU.to_owned())).map(|name| (name, Value::Null)).collect()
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
