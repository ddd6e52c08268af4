//! What this machine offers to a step, and what of it goes into the step's key.

use std::collections::{BTreeMap, BTreeSet};

use frit_sandbox::{Emulator, Mount};
use serde_json::Value;

use crate::fault::Fault;
use crate::platform::{self, System};
use crate::recipe::{Kind, ScriptSpec};
use crate::settings::Settings;

pub(crate) struct Host {
    pub(crate) name: String,
    pub(crate) system: System,
    pub(crate) labels: BTreeSet<String>,
}

/// The parts of the host that one step is given.
#[derive(Clone, Debug, Default)]
pub(crate) struct Attached {
    /// Goes into the key, as `derivation::Script::host`.
    pub(crate) facts: BTreeMap<String, Value>,
    pub(crate) mounts: Vec<Mount>,
    pub(crate) env: Vec<(String, String)>,
    pub(crate) emulator: Option<Emulator>,
}

impl Host {
    pub(crate) fn new(settings: &Settings, labels: &[String]) -> Self {
        let labels = labels.iter().chain(&settings.labels).cloned().collect();
        Self { name: settings.host_name(), system: System::host(), labels }
    }

    /// What a step needs that this host lacks. On one machine, builds ignore `requires`.
    pub(crate) fn lacks(&self, kind: Kind, spec: &ScriptSpec) -> Vec<String> {
        let mut lacking = Vec::new();
        if spec.system != self.system {
            lacking.push(spec.system.to_string());
        }
        if matches!(kind, Kind::Test | Kind::Bench) {
            lacking.extend(
                spec.requires.iter().filter(|label| !self.labels.contains(*label)).cloned(),
            );
        }
        lacking
    }

    /// Probes what the step asks of this host.
    pub(crate) fn attach(&self, spec: &ScriptSpec) -> Result<Attached, Fault> {
        let mut attached = Attached::default();
        if spec.host_cpu {
            attached.facts.insert("cpu".into(), platform::host_cpu()?.into());
        }
        if let Some(device) = spec.devices.first() {
            return Err(Fault::machine(format!("this host has no device named `{device}`")));
        }
        Ok(attached)
    }
}
