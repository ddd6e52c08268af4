//! Reads the Container Device Interface file in which NVIDIA's toolkit lists its driver's parts.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::machine::{Machine, entries};

/// In the order of their priority.
const FOLDERS: [&str; 2] = ["/var/run/cdi", "/etc/cdi"];
const KIND: &str = "nvidia.com/gpu";
const REMEDY: &str = "write it again with `nvidia-ctk cdi generate`, or remove it";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    kind: String,
    devices: Vec<Device>,
    container_edits: Edits,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Device {
    container_edits: Edits,
}

/// What a container needs. Its hooks are not run: they make links, which the host has too.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Edits {
    pub(super) device_nodes: Vec<Node>,
    pub(super) mounts: Vec<Mount>,
}

#[derive(Deserialize)]
pub(super) struct Node {
    pub(super) path: PathBuf,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Mount {
    pub(super) host_path: PathBuf,
    pub(super) container_path: PathBuf,
}

/// What the card with this node needs. Nothing, if the machine has no such file.
pub(super) fn edits_for(machine: Machine, node: &Path) -> Result<Edits, String> {
    let files = FOLDERS.iter().flat_map(|folder| entries(&machine.path(folder)));
    for (_, path) in files.filter(|(name, _)| name.ends_with(".json") || name.ends_with(".yaml")) {
        // Another vendor's file is none of frit's business, however broken.
        let Some(text) = std::fs::read_to_string(&path).ok().filter(|it| it.contains(KIND)) else {
            continue;
        };
        let spec: Spec = serde_saphyr::from_str(&text)
            .map_err(|error| format!("{} is not readable; {REMEDY}\n{error}", path.display()))?;
        if spec.kind != KIND {
            continue;
        }
        let has_card =
            |edits: &Edits| edits.device_nodes.iter().any(|it| machine.path(&it.path) == node);
        // The device `all` has the other cards too.
        let own = spec.devices.into_iter().map(|device| device.container_edits).filter(has_card);
        let mut edits = own.min_by_key(|edits| edits.device_nodes.len()).unwrap_or_default();
        edits.device_nodes.extend(spec.container_edits.device_nodes);
        edits.mounts.extend(spec.container_edits.mounts);
        let mut libraries = edits.mounts.iter().filter(|mount| mount.is_library());
        if let Some(gone) = libraries.find(|mount| !machine.path(&mount.host_path).exists()) {
            let (path, gone) = (path.display(), gone.host_path.display());
            return Err(format!("{path} names {gone}, which is gone; {REMEDY}"));
        }
        return Ok(edits);
    }
    Ok(Edits::default())
}

impl Mount {
    pub(super) fn name(&self) -> &str {
        self.host_path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }

    pub(super) fn is_library(&self) -> bool {
        self.name().ends_with(".so") || self.name().contains(".so.")
    }
}
