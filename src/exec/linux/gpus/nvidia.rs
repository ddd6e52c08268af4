//! NVIDIA's libraries work only with the kernel driver of their own version, so they come from the host.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::cdi::{self, Edits};
use super::machine::{Machine, entries};
use crate::exec::device::Found;

/// Where a step has the libraries.
const LIBRARIES: &str = "/frit/nvidia";
/// Where distributions and container runtimes put them.
const LIBRARY_FOLDERS: [&str; 6] = [
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib/aarch64-linux-gnu",
    "/usr/lib64",
    "/usr/lib",
    "/usr/local/nvidia/lib64",
    "/run/opengl-driver/lib",
];
const LIBRARY_NAMES: [&str; 4] = ["libnvidia-", "libGLX_nvidia.", "libEGL_nvidia.", "libcuda."];
const DATA_FOLDERS: [&str; 4] =
    ["/etc", "/usr/share", "/usr/local/share", "/run/opengl-driver/share"];
/// The folders and the names of the files that lead Vulkan's and EGL's loaders to the driver.
const MANIFESTS: [(&str, &str); 2] =
    [("vulkan/icd.d", "nvidia_icd"), ("glvnd/egl_vendor.d", "10_nvidia")];
/// The libraries ask here whether the kernel driver is loaded.
const MODULES: [&str; 4] = [
    "/sys/module/nvidia",
    "/sys/module/nvidia_drm",
    "/sys/module/nvidia_modeset",
    "/sys/module/nvidia_uvm",
];
/// These appear when a program of the host first needs them.
const ON_DEMAND: [&str; 3] = ["/dev/nvidia-modeset", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools"];

struct Manifest {
    /// Where a step has it.
    target: PathBuf,
    source: PathBuf,
    json: Value,
    library: PathBuf,
}

/// All but the card's own node and identity.
pub(super) fn driver(machine: Machine, node: &Path) -> Result<Found, String> {
    let edits = cdi::edits_for(machine, node)?;
    let manifests = MANIFESTS.iter().filter_map(|names| manifest(machine, &edits, *names));
    let manifests = manifests.collect::<Result<Vec<_>, _>>()?;
    let libraries = libraries(machine, &edits, &manifests);
    if libraries.is_empty() {
        return Err("NVIDIA's kernel driver is loaded, and its libraries are not found; install \
                    them, or list them with `nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml`"
            .into());
    }
    let mut found = Found { unhashed: machine.sysfs(&MODULES), ..Found::default() };
    for Manifest { target, source, mut json, library } in manifests {
        let name = library.file_name().unwrap_or_default().to_string_lossy();
        if !libraries.contains_key(&*name) {
            return Err(format!(
                "{} names {name}, which is not found; install the graphics libraries of NVIDIA's \
                 driver, or start the container with NVIDIA_DRIVER_CAPABILITIES=all",
                source.display()
            ));
        }
        // The host's own path would lead nowhere.
        json["ICD"]["library_path"] = format!("{LIBRARIES}/{name}").into();
        found.generated.insert(target, json.to_string());
    }
    let files = &mut found.profile.files;
    files.extend(libraries.into_iter().map(|(name, path)| (Path::new(LIBRARIES).join(name), path)));
    for mount in edits.mounts.iter().filter(|mount| !mount.name().ends_with(".json")) {
        let (target, source) = (&mount.container_path, machine.path(&mount.host_path));
        if (target.starts_with("/usr/share") || target.starts_with("/etc")) && source.is_file() {
            files.insert(target.clone(), source);
        }
    }
    found.profile.env.insert("LD_LIBRARY_PATH".into(), LIBRARIES.into());

    found.shared_nodes.push(machine.path("/dev/nvidiactl"));
    let listed = edits.device_nodes.iter().map(|node| machine.path(&node.path));
    found.optional_nodes.extend(ON_DEMAND.map(|node| machine.path(node)).into_iter().chain(listed));
    Ok(found)
}

/// Fedora has one for each architecture, such as `nvidia_icd.x86_64.json`.
fn manifest(
    machine: Machine,
    edits: &Edits,
    (folder, stem): (&str, &str),
) -> Option<Result<Manifest, String>> {
    let names = [format!("{stem}.json"), format!("{stem}.{}.json", std::env::consts::ARCH)];
    let listed = edits.mounts.iter().filter(|mount| names.iter().any(|name| name == mount.name()));
    let listed = listed.map(|mount| mount.host_path.clone());
    let usual = DATA_FOLDERS
        .iter()
        .flat_map(|base| names.iter().map(move |name| Path::new(base).join(folder).join(name)));
    let source = listed.chain(usual).map(|path| machine.path(path)).find(|path| path.is_file())?;
    let read = || -> Result<_, Box<dyn std::error::Error>> {
        let json: Value = serde_json::from_slice(&std::fs::read(&source)?)?;
        let library = json["ICD"]["library_path"].as_str().ok_or("it names no library")?.into();
        let target = Path::new("/usr/share").join(folder).join(&names[0]);
        Ok(Manifest { target, source: source.clone(), json, library })
    };
    Some(read().map_err(|error| format!("cannot read {}: {error}", source.display())))
}

/// Each library under every name that it has, since the loader asks for those of its links.
fn libraries(machine: Machine, edits: &Edits, manifests: &[Manifest]) -> BTreeMap<String, PathBuf> {
    let listed = Vec::from_iter(edits.mounts.iter().filter(|mount| mount.is_library()));
    let stem = |name: &str| name.split_once(".so").map(|(stem, _)| stem.to_owned());
    let is_driver = |name: &str| {
        stem(name).is_some()
            && (LIBRARY_NAMES.iter().any(|start| name.starts_with(start))
                || listed.iter().any(|mount| stem(mount.name()) == stem(name)))
    };
    let drivers_in = |folder: &Path| {
        let mut all = entries(&machine.path(folder));
        all.retain(|name, path| is_driver(name) && is_64_bit(path));
        all
    };
    let named = manifests.iter().map(|manifest| &manifest.library).filter(|it| it.is_absolute());
    let known = listed.iter().map(|mount| &mount.host_path).chain(named);
    let known = indexmap::IndexSet::<&Path>::from_iter(known.filter_map(|path| path.parent()));
    let usual = LIBRARY_FOLDERS.iter().map(|folder| drivers_in(Path::new(folder)));
    let usual = usual.into_iter().find(|all| !all.is_empty()).unwrap_or_default();
    // A later entry replaces an earlier one.
    usual.into_iter().chain(known.into_iter().rev().flat_map(drivers_in)).collect()
}

/// A driver comes with 32-bit libraries of the same names.
fn is_64_bit(path: &Path) -> bool {
    let mut start = [0; 5];
    let read = std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut start));
    read.is_ok() && start == *b"\x7fELF\x02"
}
