//! Finds the GPUs of Intel, AMD, Qualcomm and NVIDIA, by what their kernel drivers publish.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::exec::device::Found;

/// What libdrm reads to match a node to its card.
const SYSFS: [&str; 4] = ["sys/bus/pci", "sys/bus/platform", "sys/dev/char", "sys/devices"];

/// Where distributions and container runtimes put NVIDIA's libraries.
const LIBRARY_FOLDERS: [&str; 5] = [
    "usr/lib/x86_64-linux-gnu",
    "usr/lib/aarch64-linux-gnu",
    "usr/lib64",
    "usr/lib",
    "usr/local/nvidia/lib64",
];
const NVIDIA_LIBRARIES: &str = "/frit/nvidia";

/// The first GPU of that profile on the machine whose `/` is `top`.
pub(super) fn find(profile: &str, top: &Path) -> Option<Found> {
    let mut found = match profile {
        "amd" => render_node(top, &["amdgpu"]),
        "intel" => render_node(top, &["i915", "xe"]),
        "qualcomm" => render_node(top, &["msm", "msm_dpu", "msm_mdp", "adreno"]),
        "nvidia" => nvidia(top),
        _ => None,
    }?;
    found.sysfs = SYSFS.iter().map(|path| top.join(path)).filter(|path| path.is_dir()).collect();
    Some(found)
}

/// These vendors' Vulkan drivers are in Mesa, which comes from the step's own root.
fn render_node(top: &Path, drivers: &[&str]) -> Option<Found> {
    let nodes = entries(&top.join("sys/class/drm"))
        .into_iter()
        .filter(|(name, _)| name.starts_with("renderD"));
    nodes.into_iter().find_map(|(node, class)| {
        let card = class.join("device");
        let mut identity = fields(&card.join("uevent"), '=');
        if !drivers.contains(&identity.get("DRIVER")?.as_str()) {
            return None;
        }
        // The slot says where the card sits, not what it is.
        identity.retain(|field, _| field != "PCI_SLOT_NAME");
        let module = card.join("driver/module");
        let versions = [
            ("revision", card.join("revision")),
            ("firmware", card.join("vbios_version")),
            ("driver version", module.join("version")),
            ("driver source", module.join("srcversion")),
            // A driver that comes with the kernel has no version but the kernel's.
            ("kernel", top.join("proc/sys/kernel/osrelease")),
        ];
        identity.extend(
            versions.into_iter().filter_map(|(field, path)| Some((field.to_owned(), text(&path)?))),
        );
        let mut found = Found { identity, ..Found::default() };
        found.profile.nodes.push(top.join("dev/dri").join(node));
        Some(found)
    })
}

/// NVIDIA's libraries work only with the kernel driver of their own version, so they come from the host.
fn nvidia(top: &Path) -> Option<Found> {
    let (driver, dev) = (top.join("proc/driver/nvidia"), top.join("dev"));
    // A container lists all the host's cards, and has nodes only for its own.
    let (card, node) = entries(&driver.join("gpus")).into_iter().find_map(|(_, folder)| {
        let card = fields(&folder.join("information"), ':');
        let node = dev.join(format!("nvidia{}", card.get("Device Minor")?));
        node.exists().then_some((card, node))
    })?;
    let mut found = Found::default();
    found.identity.extend(
        card.into_iter()
            .filter(|(field, _)| matches!(&**field, "Model" | "Video BIOS" | "GPU Firmware")),
    );
    found
        .identity
        .insert("driver version".into(), text(&driver.join("version"))?.lines().next()?.to_owned());
    let shared = ["nvidiactl", "nvidia-modeset", "nvidia-uvm", "nvidia-uvm-tools"]
        .map(|name| dev.join(name));
    found.profile.nodes =
        std::iter::once(node).chain(shared.into_iter().filter(|node| node.exists())).collect();

    let is_driver = |name: &str| {
        name.contains(".so")
            && ["libnvidia-", "libGLX_nvidia.", "libEGL_nvidia.", "libcuda."]
                .iter()
                .any(|start| name.starts_with(start))
    };
    let libraries = LIBRARY_FOLDERS
        .iter()
        .map(|folder| entries(&top.join(folder)))
        .find(|all| all.keys().any(|name| is_driver(name)));
    let libraries = libraries
        .unwrap_or_default()
        .into_iter()
        .filter(|(name, path)| is_driver(name) && path.is_file());
    found.profile.files =
        libraries.map(|(name, path)| (Path::new(NVIDIA_LIBRARIES).join(name), path)).collect();
    for manifest in ["vulkan/icd.d/nvidia_icd.json", "glvnd/egl_vendor.d/10_nvidia.json"] {
        let on_host = ["etc", "usr/share"]
            .map(|base| top.join(base).join(manifest))
            .into_iter()
            .find(|path| path.is_file());
        found
            .profile
            .files
            .extend(on_host.map(|path| (Path::new("/usr/share").join(manifest), path)));
    }
    found.profile.env.insert("LD_LIBRARY_PATH".into(), NVIDIA_LIBRARIES.into());
    Some(found)
}

fn entries(folder: &Path) -> BTreeMap<String, PathBuf> {
    let listing = std::fs::read_dir(folder).into_iter().flatten().flatten();
    listing
        .filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.path())))
        .collect()
}

fn text(path: &Path) -> Option<String> {
    Some(std::fs::read_to_string(path).ok()?.trim().to_owned())
}

fn fields(path: &Path, separator: char) -> BTreeMap<String, String> {
    let text = text(path).unwrap_or_default();
    let pairs = text.lines().filter_map(|line| line.split_once(separator));
    pairs.map(|(field, value)| (field.trim().to_owned(), value.trim().to_owned())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn machine(files: &[(&str, &str)]) -> tempfile::TempDir {
        let top = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = top.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        top
    }

    #[test]
    fn each_vendor_gets_its_own_render_node() {
        let top = machine(&[
            ("proc/sys/kernel/osrelease", "6.12.0\n"),
            ("sys/class/drm/card0/device/uevent", "DRIVER=amdgpu\n"),
            ("sys/class/drm/renderD128/device/uevent", "DRIVER=xe\nPCI_ID=8086:E20B\n"),
            (
                "sys/class/drm/renderD129/device/uevent",
                "DRIVER=amdgpu\nPCI_ID=1002:744C\nPCI_SLOT_NAME=0000:03:00.0\n",
            ),
        ]);
        let amd = find("amd", top.path()).unwrap();
        assert_eq!(amd.profile.nodes, [top.path().join("dev/dri/renderD129")]);
        assert_eq!(Vec::from_iter(amd.identity.into_values()), ["amdgpu", "1002:744C", "6.12.0"]);
        assert_eq!(find("intel", top.path()).unwrap().identity["PCI_ID"], "8086:E20B");
        assert!(find("qualcomm", top.path()).is_none() && find("nvidia", top.path()).is_none());
    }

    #[test]
    fn nvidia_is_the_card_that_has_a_node_with_the_hosts_libraries() {
        let top = machine(&[
            ("proc/driver/nvidia/version", "NVRM version: 570.1\nGCC version: 12\n"),
            (
                "proc/driver/nvidia/gpus/0000:01:00.0/information",
                "Model: \t Other\nDevice Minor: \t 0\n",
            ),
            (
                "proc/driver/nvidia/gpus/0000:02:00.0/information",
                "Model: \t Ours\nIRQ: 9\nDevice Minor: \t 1\n",
            ),
            ("dev/nvidia1", ""),
            ("dev/nvidiactl", ""),
            ("usr/lib64/libGLX_nvidia.so.0", ""),
            ("usr/lib64/libc.so.6", ""),
            ("etc/vulkan/icd.d/nvidia_icd.json", ""),
        ]);
        let found = find("nvidia", top.path()).unwrap();
        assert_eq!(
            found.profile.nodes,
            ["dev/nvidia1", "dev/nvidiactl"].map(|node| top.path().join(node))
        );
        assert_eq!(Vec::from_iter(found.identity.into_values()), ["Ours", "NVRM version: 570.1"]);
        let places = ["/frit/nvidia/libGLX_nvidia.so.0", "/usr/share/vulkan/icd.d/nvidia_icd.json"];
        assert_eq!(Vec::from_iter(found.profile.files.into_keys()), places.map(PathBuf::from));
    }
}
