//! Finds a machine's GPUs, and what a step needs of the host to use one.

mod card;
mod cdi;
mod machine;
mod nvidia;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use card::{Card, NVIDIA};
pub(super) use machine::Machine;
use machine::{entries, text};

use crate::exec::device::Found;
use crate::model::digest::Digest;
use crate::settings::DeviceProfile;

/// The built-in device of this name. `None` if the machine has no such hardware.
pub(super) fn find(name: &str, machine: Machine) -> Option<Result<Found, String>> {
    let first = |vendor| {
        let mut cards = card::all(machine).into_iter();
        cards.find(|card| card.vendor == Some(vendor) && card.node.exists())
    };
    match name {
        "wsl" => wsl(machine),
        "rocm" => Some(Ok(rocm(machine, first("amd")?)?)),
        vendor => Some(whole(machine, first(vendor)?)),
    }
}

/// A device of the host's settings, with what its `card` or its nodes need besides.
pub(super) fn complete(mut own: DeviceProfile, machine: Machine) -> Result<Found, String> {
    let (mut cards, mut found) = (card::all(machine), Found::default());
    if let Some(address) = &own.card {
        let Some(index) = cards.iter().position(|card| card.address == *address) else {
            let all = Vec::from_iter(cards.iter().map(|card| &*card.address)).join(", ");
            let all = if all.is_empty() { "none" } else { &all };
            return Err(format!(
                "no card has the address `{address}`; set `card` to one that this machine has: {all}"
            ));
        };
        found = whole(machine, cards.remove(index))?;
    }
    let named = |card: &&Card| own.nodes.iter().any(|node| is_same_file(node, &card.node));
    for card in cards.iter().filter(named) {
        let prefixed = |(field, value): (&String, &String)| {
            (format!("{} {field}", card.node.display()), value.clone())
        };
        found.identity.extend(card.identity.iter().map(prefixed));
    }
    let is_gpu = |node: &PathBuf| node.starts_with(machine.path("/dev/dri"));
    if found.unhashed.is_empty() && (!found.identity.is_empty() || own.nodes.iter().any(is_gpu)) {
        found.unhashed = machine.sysfs(&["/sys/module"]);
    }
    own.nodes.retain(|node| !found.profile.nodes.contains(node));
    found.profile.nodes.extend(own.nodes);
    found.profile.files.extend(own.files);
    found.profile.env.extend(own.env);
    found.profile.probe = own.probe;
    Ok(found)
}

/// For `frit doctor`: each card that is no built-in device, with the reason and the remedy.
pub(super) fn unused(machine: Machine) -> Vec<(String, String, String)> {
    let mut taken = Vec::new();
    let describe = |Card { vendor, address, node, .. }| {
        let vendor = vendor?;
        let (reason, remedy) = if !node.exists() {
            let remedy = match vendor {
                NVIDIA => "run `nvidia-smi` once, or start nvidia-persistenced; in a container, pass the GPU in".into(),
                _ => format!("in a container, pass it in with `--device {}`", node.display()),
            };
            (format!("this {vendor} card has no {}", node.display()), remedy)
        } else if taken.contains(&vendor) {
            let remedy = format!(
                "write `devices.{vendor}.card = \"{address}\"` in the settings to take this one"
            );
            (format!("the device `{vendor}` is an earlier card"), remedy)
        } else {
            taken.push(vendor);
            return None;
        };
        Some((address, reason, remedy))
    };
    card::all(machine).into_iter().filter_map(describe).collect()
}

/// Any driver but NVIDIA's is in Mesa, which comes from the step's own root.
fn whole(machine: Machine, card: Card) -> Result<Found, String> {
    let mut found = match card.vendor {
        Some(NVIDIA) => nvidia::driver(machine, &card.node)?,
        _ => Found { unhashed: machine.sysfs(&[]), ..Found::default() },
    };
    found.identity = card.identity;
    found.profile.nodes.push(card.node);
    Ok(found)
}

/// ROCm's libraries come from the step's root. `None` if the kernel has no compute interface.
fn rocm(machine: Machine, card: Card) -> Option<Found> {
    let compute = Some(machine.path("/dev/kfd")).filter(|node| node.exists())?;
    let mut found = whole(machine, card).ok()?;
    found.shared_nodes.push(compute);
    found.unhashed = machine.sysfs(&["/sys/class/drm", "/sys/class/kfd", "/sys/module/amdgpu"]);
    Some(found)
}

/// WSL 2 passes Direct3D 12 on to the driver of the Windows that it runs in.
fn wsl(machine: Machine) -> Option<Result<Found, String>> {
    const LIBRARIES: &str = "/usr/lib/wsl/lib";
    let node = Some(machine.path("/dev/dxg")).filter(|node| node.exists())?;
    let (libraries, drivers) = (machine.path(LIBRARIES), machine.path("/usr/lib/wsl/drivers"));
    if !libraries.join("libd3d12.so").is_file() || !drivers.is_dir() {
        let problem = "/usr/lib/wsl has no Direct3D 12; run `wsl --update` on Windows, and in a \
                       container, mount /usr/lib/wsl";
        return Some(Err(problem.into()));
    }
    // Windows' drivers are gigabytes on a slow mount, and each folder's name holds its digest.
    let names = Vec::from_iter(entries(&drivers).into_keys()).join(" ");
    let digest = Digest::of(names.as_bytes());
    let mut found = Found { unhashed: vec![drivers], ..Found::default() };
    found.identity.insert("drivers".into(), digest.to_string());
    let kernel = text(&machine.path("/proc/sys/kernel/osrelease"));
    found.identity.extend(kernel.map(|release| ("kernel".into(), release)));
    found.profile.nodes.push(node);
    found.profile.files.insert(LIBRARIES.into(), libraries);
    found.profile.env.insert("LD_LIBRARY_PATH".into(), LIBRARIES.into());
    Some(Ok(found))
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    matches!((one.canonicalize(), other.canonicalize()), (Ok(one), Ok(other)) if one == other)
}
