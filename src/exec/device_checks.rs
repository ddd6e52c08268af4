//! What `frit doctor` says of a host's devices and profiles.

use std::collections::BTreeSet;

use super::check::Check;
use super::host::Host;
use super::needs::{DEVICE, PROFILE, Requirements};
use super::platform;

/// Probes all that the host offers, as a step would, and names the cards that it does not offer.
pub(crate) fn check_devices(host: &Host) -> Vec<Check> {
    let nothing = || Requirements { system: host.system.clone(), ..Requirements::default() };
    let devices = BTreeSet::from_iter(host.devices()).into_iter().map(|name| {
        (format!("{DEVICE}{name}"), Requirements { devices: vec![name.into()], ..nothing() })
    });
    let profiles = BTreeSet::from_iter(host.profiles()).into_iter().map(|name| {
        (format!("{PROFILE}{name}"), Requirements { profiles: vec![name.into()], ..nothing() })
    });
    let probe = |(name, wanted): (String, Requirements)| match host.attach(&wanted) {
        Ok(attached) => {
            let detail = describe(&attached.facts[&name]);
            Check { name, required: false, ok: true, detail, remedy: None }
        }
        Err(fault) => {
            // A probe's message is its cause, a semicolon, and what to do.
            let (cause, remedy) = fault.message.split_once("; ").unwrap_or((&fault.message, MEND));
            missing(name, cause.into(), remedy.into())
        }
    };
    let mut checks = Vec::from_iter(devices.chain(profiles).map(probe));
    for (address, reason, remedy) in platform::unused_cards() {
        if host.chosen_cards().all(|chosen| *chosen != address) {
            checks.push(missing(format!("card {address}"), reason, remedy));
        }
    }
    if checks.is_empty() {
        let remedy = "if tests need one, load its kernel driver, pass it into the container, or \
                      define it under `[devices]` in the settings";
        checks.push(missing("devices".into(), "no GPU was found".into(), remedy.into()));
    }
    checks
}

const MEND: &str =
    "mend the device or its entry in the settings, or remove the label that promises it";

fn missing(name: String, detail: String, remedy: String) -> Check {
    Check { name, required: false, ok: false, detail, remedy: Some(remedy) }
}

fn describe(fingerprint: &serde_json::Value) -> String {
    let identity = fingerprint["identity"].as_object().into_iter().flatten();
    let identity = identity.filter(|(field, _)| *field != "MODALIAS");
    let identity =
        identity.filter_map(|(field, value)| Some(format!("{field} {}", value.as_str()?)));
    let nodes = fingerprint["nodes"].as_array().into_iter().flatten();
    let files = fingerprint["files"].as_object().map_or(0, |files| files.len());
    let parts = nodes.filter_map(|node| Some(node.as_str()?.to_owned())).chain(identity);
    Vec::from_iter(parts.chain([format!("host files: {files}")])).join(", ")
}
