//! Made-up machines, laid out as each distribution lays out a real one.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::Value;

use super::*;
use crate::exec::device::Device;
use crate::exec::platform::Mount;

const ELF_64: &str = "\x7fELF\x02";
/// Stands for the contents of a file that is to be a device node.
const NODE: &str = "node";

struct MadeUp(tempfile::TempDir);

impl MadeUp {
    fn new(files: &[(&str, &str)]) -> Self {
        Self(tempfile::tempdir().unwrap()).with(files)
    }

    fn with(self, files: &[(&str, &str)]) -> Self {
        for (path, text) in files {
            let path = self.machine().path(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            let made =
                if *text == NODE { symlink("/dev/null", path) } else { fs::write(path, text) };
            made.unwrap();
        }
        self
    }

    fn machine(&self) -> Machine<'_> {
        Machine(self.0.path())
    }

    fn device(&self, name: &str) -> Result<Device, String> {
        Device::probe(name, find(name, self.machine()).expect("the hardware is found")?)
    }

    fn own(&self, profile: DeviceProfile) -> Result<Device, String> {
        Device::probe("own", complete(profile, self.machine())?)
    }

    /// Where a step gets something, with the made-up `/` left out.
    fn targets(&self, device: &Device) -> Vec<String> {
        let target = |mount: &Mount| {
            let (Mount::Bind { target, .. }
            | Mount::Device { target, .. }
            | Mount::File { target, .. }
            | Mount::Tmpfs { target }) = mount;
            target.to_str().unwrap().replace(self.0.path().to_str().unwrap(), "")
        };
        device.mounts.iter().map(target).collect()
    }
}

fn three_cards() -> MadeUp {
    let amd =
        |id, slot| format!("DRIVER=amdgpu\nPCI_ID=1002:{id}\nPCI_SLOT_NAME=0000:{slot}:00.0\n");
    MadeUp::new(&[
        ("/proc/sys/kernel/osrelease", "6.12.0\n"),
        ("/sys/class/drm/card0/device/uevent", "DRIVER=amdgpu\n"),
        ("/sys/class/drm/renderD128/device/uevent", "DRIVER=xe\nPCI_ID=8086:E20B\n"),
        ("/sys/class/drm/renderD129/device/uevent", &amd("164E", "03")),
        ("/sys/class/drm/renderD130/device/uevent", &amd("744C", "04")),
        ("/sys/dev/char/226:130/device", ""),
        ("/dev/dri/renderD130", NODE),
    ])
}

fn identity(device: &Device) -> Vec<&Value> {
    device.fingerprint["identity"].as_object().unwrap().values().collect()
}

#[test]
fn a_vendors_device_is_its_first_card_that_has_a_node() {
    let made = three_cards();
    let amd = made.device("amd").unwrap();
    assert_eq!(made.targets(&amd), ["/dev/dri/renderD130", "/sys", "/sys/dev/char"]);
    assert_eq!(identity(&amd), ["amdgpu", "1002:744C", "6.12.0"]);
    for absent in ["intel", "qualcomm", "nvidia", "rocm", "wsl"] {
        assert!(find(absent, made.machine()).is_none(), "{absent}");
    }
    let (address, _, remedy) = unused(made.machine()).pop().unwrap();
    assert_eq!(address, "0000:03:00.0");
    assert!(remedy.contains("--device") && remedy.contains("renderD129"), "{remedy}");

    let made = made.with(&[("/dev/dri/renderD129", NODE)]);
    assert_eq!(identity(&made.device("amd").unwrap())[1], "1002:164E");
    assert!(unused(made.machine()).pop().unwrap().2.contains("card = \"0000:04:00.0\""));
}

#[test]
fn a_device_of_the_settings_gets_what_its_card_needs() {
    let made = three_cards().with(&[("/dev/dri/renderD129", NODE)]);
    let card = |address: &str| DeviceProfile { card: Some(address.into()), ..Default::default() };
    let second = made.own(card("0000:04:00.0")).unwrap();
    assert_eq!(made.targets(&second), ["/dev/dri/renderD130", "/sys", "/sys/dev/char"]);
    assert_eq!(identity(&second)[1], "1002:744C");
    assert!(made.own(card("04:00.0")).unwrap_err().contains("0000:03:00.0, 0000:04:00.0"));

    let nodes = vec![made.machine().path("/dev/dri/renderD130")];
    let by_node = made.own(DeviceProfile { nodes, ..Default::default() }).unwrap();
    assert_eq!(made.targets(&by_node), made.targets(&second));
    assert!(identity(&by_node).contains(&&"1002:744C".into()));
}

#[test]
fn rocm_and_wsl_have_their_own_nodes() {
    let made =
        three_cards().with(&[("/dev/kfd", NODE), ("/sys/class/kfd/kfd", ""), ("/dev/dxg", NODE)]);
    let rocm = made.targets(&made.device("rocm").unwrap());
    assert!(
        ["/dev/dri/renderD130", "/dev/kfd", "/sys/class/kfd"]
            .iter()
            .all(|it| rocm.contains(&it.to_string()))
    );

    assert!(made.device("wsl").unwrap_err().contains("wsl --update"));
    let made =
        made.with(&[("/usr/lib/wsl/lib/libd3d12.so", ""), ("/usr/lib/wsl/drivers/a.inf_1/x", "")]);
    let before = made.device("wsl").unwrap();
    assert_eq!(made.targets(&before), ["/dev/dxg", "/usr/lib/wsl/drivers", "/usr/lib/wsl/lib"]);
    let made = made.with(&[("/usr/lib/wsl/drivers/a.inf_2/x", "")]);
    assert_ne!(made.device("wsl").unwrap().fingerprint, before.fingerprint);
}

const SECOND_CARD: &str = "/proc/driver/nvidia/gpus/0000:02:00.0/information";

/// A container that has the second of two cards, before any program has used it.
fn nvidia_kernel() -> MadeUp {
    MadeUp::new(&[
        ("/proc/driver/nvidia/version", "NVRM version: 570.1\nGCC version: 12\n"),
        (
            "/proc/driver/nvidia/gpus/0000:01:00.0/information",
            "Model: \t Other\nDevice Minor: \t 0\n",
        ),
        (
            SECOND_CARD,
            "Model: \t Unknown\nVideo BIOS: \t ??.??\nGPU Firmware: \t N/A\nDevice Minor: \t 1\n",
        ),
        ("/sys/bus/pci/devices/0000:02:00.0/uevent", "DRIVER=nvidia\nPCI_ID=10DE:2330\n"),
        ("/sys/module/nvidia/initstate", "live\n"),
        ("/dev/nvidia1", NODE),
        ("/dev/nvidiactl", NODE),
    ])
}

fn manifest(library: &str) -> String {
    format!(r#"{{"file_format_version": "1.0.1", "ICD": {{"library_path": "{library}"}}}}"#)
}

/// The library that Vulkan's loader finds in a step, as its path on the host.
fn vulkan_library(made: &MadeUp) -> PathBuf {
    let found = find("nvidia", made.machine()).unwrap().unwrap();
    let manifest = &found.generated[Path::new("/usr/share/vulkan/icd.d/nvidia_icd.json")];
    let manifest: Value = serde_json::from_str(manifest).unwrap();
    let library =
        &found.profile.files[Path::new(manifest["ICD"]["library_path"].as_str().unwrap())];
    Path::new("/").join(library.strip_prefix(made.0.path()).unwrap())
}

#[test]
fn nvidias_driver_is_found_on_debian_fedora_and_nixos() {
    let fedora = format!("/usr/share/vulkan/icd.d/nvidia_icd.{}.json", std::env::consts::ARCH);
    let nixos =
        format!("/run/opengl-driver/share/vulkan/icd.d/nvidia_icd.{}.json", std::env::consts::ARCH);
    for (place, folder, is_absolute) in [
        ("/etc/vulkan/icd.d/nvidia_icd.json", "/usr/lib/x86_64-linux-gnu", false),
        (&fedora, "/usr/lib64", true),
        (&nixos, "/nix/store/abc-nvidia-x11/lib", true),
    ] {
        let library = format!("{folder}/libGLX_nvidia.so.0");
        let made = nvidia_kernel().with(&[
            (place, &manifest(if is_absolute { &library } else { "libGLX_nvidia.so.0" })),
            (&library, ELF_64),
            (&format!("{folder}/libc.so.6"), ELF_64),
            ("/usr/lib/libGLX_nvidia.so.0", "\x7fELF\x01"),
        ]);
        assert_eq!(vulkan_library(&made), Path::new(&library));
        let expected = [
            "/dev/nvidia1",
            "/dev/nvidiactl",
            "/sys",
            "/sys/bus/pci",
            "/sys/module/nvidia",
            "/frit/nvidia/libGLX_nvidia.so.0",
            "/usr/share/vulkan/icd.d/nvidia_icd.json",
        ];
        assert_eq!(made.targets(&made.device("nvidia").unwrap()), expected);
    }
}

#[test]
fn nvidia_fails_its_probe_without_its_libraries() {
    let made = nvidia_kernel();
    assert!(made.device("nvidia").unwrap_err().contains("its libraries are not found"));
    let made = made.with(&[
        ("/usr/lib64/libcuda.so.1", ELF_64),
        ("/etc/vulkan/icd.d/nvidia_icd.json", &manifest("libGLX_nvidia.so.0")),
    ]);
    assert!(
        made.device("nvidia").unwrap_err().contains("names libGLX_nvidia.so.0, which is not found")
    );
}

#[test]
fn the_first_use_of_an_nvidia_card_changes_no_key() {
    let made = nvidia_kernel().with(&[("/usr/lib64/libcuda.so.1", ELF_64)]);
    let idle = made.device("nvidia").unwrap();
    let made = made.with(&[
        (
            SECOND_CARD,
            "Model: \t H100\nVideo BIOS: \t 96.00\nGPU Firmware: \t 570.1\nDevice Minor: \t 1\n",
        ),
        ("/dev/nvidia-uvm", NODE),
        ("/sys/module/nvidia_uvm/initstate", "live\n"),
    ]);
    let used = made.device("nvidia").unwrap();
    assert!(made.targets(&used).contains(&"/dev/nvidia-uvm".into()));
    assert_eq!(used.fingerprint, idle.fingerprint);
    let made = made.with(&[("/usr/lib64/libcuda.so.1", "\x7fELF\x02 of another version")]);
    assert_ne!(made.device("nvidia").unwrap().fingerprint, idle.fingerprint);
}

#[test]
fn a_cdi_file_leads_to_a_driver_anywhere_and_a_stale_one_is_named() {
    let spec = "---
cdiVersion: 0.5.0
kind: nvidia.com/gpu
devices:
- name: all
  containerEdits:
    deviceNodes: [{path: /dev/nvidia0}, {path: /dev/nvidia1}, {path: /dev/dri/renderD128}, {path: /dev/dri/renderD129}]
- name: \"1\"
  containerEdits:
    deviceNodes:
    - path: /dev/nvidia1
    - path: /dev/dri/renderD129
containerEdits:
  deviceNodes:
  - path: /dev/nvidiactl
  mounts:
  - {hostPath: /opt/gpu/libGLX_nvidia.so.570.1, containerPath: /usr/lib/libGLX_nvidia.so.570.1}
  - {hostPath: /opt/gpu/libnvoptix.so.570.1, containerPath: /usr/lib/libnvoptix.so.570.1}
  - {hostPath: /opt/gpu/nvidia_icd.json, containerPath: /etc/vulkan/icd.d/nvidia_icd.json}
  - {hostPath: /opt/gpu/nvoptix.bin, containerPath: /usr/share/nvidia/nvoptix.bin}
  - {hostPath: /run/nvidia-persistenced/socket, containerPath: /run/nvidia-persistenced/socket}
";
    let made = nvidia_kernel().with(&[
        ("/etc/cdi/another.yaml", "{ broken"),
        ("/etc/cdi/nvidia.yaml", spec),
        ("/dev/dri/renderD128", NODE),
        ("/dev/dri/renderD129", NODE),
        ("/opt/gpu/libGLX_nvidia.so.0", ELF_64),
        ("/opt/gpu/libGLX_nvidia.so.570.1", ELF_64),
        ("/opt/gpu/libnvoptix.so.1", ELF_64),
        ("/opt/gpu/nvidia_icd.json", &manifest("libGLX_nvidia.so.0")),
        ("/opt/gpu/nvoptix.bin", ""),
    ]);
    let stale = made.device("nvidia").unwrap_err();
    assert!(stale.contains("libnvoptix.so.570.1, which is gone") && stale.contains("cdi generate"));

    let made = made.with(&[("/opt/gpu/libnvoptix.so.570.1", ELF_64)]);
    assert_eq!(vulkan_library(&made), Path::new("/opt/gpu/libGLX_nvidia.so.0"));
    let targets = made.targets(&made.device("nvidia").unwrap());
    assert_eq!(targets[..4], ["/dev/nvidia1", "/dev/nvidiactl", "/dev/dri/renderD129", "/sys"]);
    for target in ["/frit/nvidia/libnvoptix.so.1", "/usr/share/nvidia/nvoptix.bin"] {
        assert!(targets.contains(&target.into()), "{targets:?}");
    }

    let json = "{\n\t\"kind\": \"nvidia.com/gpu\",\n\t\"devices\": 3\n}";
    let made = made.with(&[("/var/run/cdi/nvidia.json", json)]);
    assert!(made.device("nvidia").unwrap_err().contains("nvidia.json is not readable"));
    let made = made.with(&[("/var/run/cdi/nvidia.json", &json.replace('3', "[]"))]);
    assert!(made.device("nvidia").unwrap_err().contains("its libraries are not found"));
}
