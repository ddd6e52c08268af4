//! Which workers a step may go to, and how the engine is told so.

use std::collections::BTreeSet;

use super::roster::WorkerInfo;
use super::wire::Pair;
use crate::exec::{Host, Requirements};
use crate::model::fault::Result;
use crate::model::system::System;

/// The systems that frit runs on, with their names in the protocol's platform lexicon.
const ISAS: [(&str, &str); 4] = [
    ("x86_64-linux", "x86-64"),
    ("aarch64-linux", "arm-a64"),
    ("x86_64-windows", "x86-64"),
    ("aarch64-windows", "arm-a64"),
];

/// The default is any worker at all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct WorkerFilter {
    pub(crate) system: Option<System>,
    pub(crate) labels: BTreeSet<String>,
    /// In a step's filter: an emulator will do. In one that `choose` gave: an emulator is used.
    pub(crate) emulated: bool,
}

impl WorkerFilter {
    pub(crate) fn of(wanted: &Requirements, may_emulate: bool) -> Self {
        let devices = wanted.devices.iter().map(|name| device_label(name));
        let profiles = wanted.profiles.iter().map(|name| profile_label(name));
        let labels = wanted.labels.iter().cloned().chain(devices).chain(profiles).collect();
        let emulated = may_emulate && wanted.allows_emulation() && !wanted.system.is_windows();
        Self { system: Some(wanted.system.clone()), labels, emulated }
    }

    /// False if frit runs on no such system, so that waiting for a worker has no point.
    pub(super) fn can_exist(&self) -> bool {
        self.system.as_ref().is_none_or(|system| isa(system).is_some())
    }

    /// Where among `workers` the step goes. A native worker is always preferred.
    pub(super) fn choose(&self, workers: &[WorkerInfo]) -> Option<Self> {
        let ways = [Self { emulated: false, ..self.clone() }, self.clone()];
        ways.into_iter().find(|way| workers.iter().any(|worker| way.suits(worker)))
    }

    pub(super) fn suits(&self, worker: &WorkerInfo) -> bool {
        let runs = |system: &System| match self.emulated {
            true => worker.emulates.contains(system),
            false => worker.system == *system,
        };
        self.system.as_ref().is_none_or(runs) && self.labels.is_subset(&worker.labels)
    }

    /// What none of `workers` has; all of it if some have each part, and none has the whole.
    pub(super) fn missing(&self, workers: &[WorkerInfo]) -> Vec<String> {
        let system = self
            .system
            .iter()
            .map(|system| (system.to_string(), Self { labels: BTreeSet::new(), ..self.clone() }));
        let labels = self.labels.iter().map(|label| {
            (label.clone(), Self { labels: [label.clone()].into(), ..Self::default() })
        });
        let (had, lacking): (Vec<_>, Vec<_>) =
            system.chain(labels).partition(|(_, part)| part.choose(workers).is_some());
        let named = if lacking.is_empty() { had } else { lacking };
        named.into_iter().map(|(name, _)| name).collect()
    }

    /// Sorted, as the protocol demands.
    pub(super) fn properties(&self) -> Vec<Pair> {
        let (emulated, native) = match self.emulated {
            true => (self.system.as_slice(), None),
            false => (&[][..], self.system.as_ref()),
        };
        properties(native, emulated, &self.labels)
    }
}

impl WorkerInfo {
    /// Fails if the host is to emulate, and has no emulator.
    pub(crate) fn of(host: &Host, cores: u32, key: &str) -> Result<Self> {
        let systems = ISAS.iter().filter_map(|(system, _)| system.parse::<System>().ok());
        let is_emulated = |system: &System| {
            let wanted = Requirements { system: system.clone(), ..Requirements::default() };
            *system != host.system && host.lacks(&wanted).is_empty()
        };
        let emulates = Vec::from_iter(systems.filter(is_emulated));
        for system in emulates.iter().cloned() {
            host.attach(&Requirements { system, ..Requirements::default() })?;
        }
        let labels = host.labels.iter().cloned().chain(host.devices().map(device_label));
        let labels = labels.chain(host.profiles().map(profile_label)).collect();
        let (name, system, key) = (host.name.clone(), host.system.clone(), key.to_owned());
        Ok(Self { name, system, emulates, labels, cores, key, seen: 0 })
    }

    /// Its system, what it emulates, and its labels.
    pub(crate) fn offers(&self) -> String {
        let emulated = self.emulates.iter().map(|system| format!("{system} (emulated)"));
        let all = [self.system.to_string()].into_iter().chain(emulated);
        all.chain(self.labels.iter().cloned()).collect::<Vec<_>>().join(", ")
    }

    pub(crate) fn properties(&self) -> Vec<Pair> {
        properties(Some(&self.system), &self.emulates, &self.labels)
    }
}

/// An emulator is a label and no instruction set, so that it never takes a native step.
fn properties(
    native: Option<&System>,
    emulated: &[System],
    labels: &BTreeSet<String>,
) -> Vec<Pair> {
    let mut labels = labels.clone();
    labels.extend(emulated.iter().map(|system| format!("emulates-{system}")));
    let isa = native.and_then(isa).map(|isa| Pair::new("ISA", isa));
    let labels = labels.iter().map(|label| Pair::new("label", label));
    isa.into_iter()
        .chain([Pair::new("OSFamily", native.map_or("linux", System::os))])
        .chain(labels)
        .collect()
}

fn isa(system: &System) -> Option<&'static str> {
    ISAS.iter().find(|(name, _)| *name == system.as_str()).map(|(_, isa)| *isa)
}

fn device_label(name: &str) -> String {
    format!("device-{name}")
}

fn profile_label(name: &str) -> String {
    format!("profile-{name}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(labels: &[&str]) -> BTreeSet<String> {
        labels.iter().map(|label| (*label).to_owned()).collect()
    }

    fn filter(system: &str, labels: &[&str], emulated: bool) -> WorkerFilter {
        WorkerFilter { system: system.parse().ok(), labels: set(labels), emulated }
    }

    #[test]
    fn only_what_nobody_has_is_missing() {
        let worker = |labels| WorkerInfo { labels: set(labels), ..WorkerInfo::default() };
        let workers = [worker(&["amd"]), worker(&["nvidia"])];
        let missing = |system, labels| filter(system, labels, false).missing(&workers);
        assert_eq!(missing("x86_64-linux", &["amd", "intel"]), ["intel"]);
        assert_eq!(missing("aarch64-linux", &["amd"]), ["aarch64-linux"]);
        assert_eq!(missing("x86_64-linux", &["amd", "nvidia"]), ["x86_64-linux", "amd", "nvidia"]);
    }

    #[test]
    fn an_emulator_is_the_last_resort_and_only_if_allowed() {
        let arm: System = "aarch64-linux".parse().unwrap();
        let emulator = WorkerInfo { emulates: vec![arm.clone()], ..WorkerInfo::default() };
        let both = [emulator, WorkerInfo { system: arm, ..WorkerInfo::default() }];
        let emulated = |allowed, workers| {
            filter("aarch64-linux", &[], allowed).choose(workers).map(|way| way.emulated)
        };
        assert_eq!(emulated(false, &both[..1]), None);
        assert_eq!(emulated(true, &both[..1]), Some(true));
        assert_eq!(emulated(true, &both), Some(false));
    }
}
