//! The GPUs that the kernel knows, and what tells one from another.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::machine::{Machine, entries, fields, text};

pub(super) const NVIDIA: &str = "nvidia";

/// Each vendor whose Vulkan driver is in Mesa, with its kernel drivers.
const MESA: [(&str, &[&str]); 3] = [
    ("amd", &["amdgpu"]),
    ("intel", &["i915", "xe"]),
    ("qualcomm", &["msm", "msm_dpu", "msm_mdp", "adreno"]),
];

pub(super) struct Card {
    /// The built-in device that it can be.
    pub(super) vendor: Option<&'static str>,
    /// Its name on its bus, such as `0000:03:00.0`.
    pub(super) address: String,
    /// It may not exist: a container lists all the host's cards, and has nodes only for its own.
    pub(super) node: PathBuf,
    /// Which hardware it is, and its kernel driver's version.
    pub(super) identity: BTreeMap<String, String>,
}

/// NVIDIA's come first, since such a card may have a render node too.
pub(super) fn all(machine: Machine) -> Vec<Card> {
    let nvidia = entries(&machine.path("/proc/driver/nvidia/gpus")).into_iter();
    let drm = entries(&machine.path("/sys/class/drm")).into_iter();
    let drm = drm.filter(|(name, _)| name.starts_with("renderD"));
    let nvidia = nvidia.filter_map(|(address, folder)| of_nvidia(machine, address, folder));
    nvidia.chain(drm.filter_map(|(node, class)| of_render_node(machine, &node, class))).collect()
}

fn of_nvidia(machine: Machine, address: String, folder: PathBuf) -> Option<Card> {
    // The video BIOS and the firmware are left out: they read `??` and `N/A` until the card is in use.
    let mut about = fields(&folder.join("information"), ':');
    let node = machine.path(format!("/dev/nvidia{}", about.get("Device Minor")?));
    let version = text(&machine.path("/proc/driver/nvidia/version"))?.lines().next()?.to_owned();
    let pci = fields(&machine.path("/sys/bus/pci/devices").join(&address).join("uevent"), '=');
    // The model reads `Unknown` at first on some cards, and the ids never do.
    let model = pci.into_iter().filter(|(field, _)| field.ends_with("_ID"));
    let mut identity = BTreeMap::from_iter(model);
    if identity.is_empty() {
        identity.extend(about.remove_entry("Model"));
    }
    identity.insert("driver version".into(), version);
    Some(Card { vendor: Some(NVIDIA), address, node, identity })
}

fn of_render_node(machine: Machine, node: &str, class: PathBuf) -> Option<Card> {
    let card = class.join("device").canonicalize().ok()?;
    let mut identity = fields(&card.join("uevent"), '=');
    let driver = identity.get("DRIVER")?.as_str();
    let vendor = MESA.iter().find(|(_, drivers)| drivers.contains(&driver)).map(|it| it.0);
    // The slot says where the card sits, not what it is.
    let slot = identity.remove("PCI_SLOT_NAME");
    let address = slot.or_else(|| Some(card.file_name()?.to_str()?.to_owned()))?;
    let module = card.join("driver/module");
    let versions = [
        ("revision", card.join("revision")),
        ("firmware", card.join("vbios_version")),
        ("driver version", module.join("version")),
        ("driver source", module.join("srcversion")),
        // A driver that comes with the kernel has no version but the kernel's.
        ("kernel", machine.path("/proc/sys/kernel/osrelease")),
    ];
    let known = |(field, path): (&str, PathBuf)| Some((field.to_owned(), text(&path)?));
    identity.extend(versions.into_iter().filter_map(known));
    Some(Card { vendor, address, node: machine.path("/dev/dri").join(node), identity })
}
