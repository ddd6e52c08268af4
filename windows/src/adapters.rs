//! The machine's graphics adapters, as DXGI lists them.

use std::io;

use windows::Win32::Graphics::Dxgi::{CreateDXGIFactory1, IDXGIDevice, IDXGIFactory1};
use windows::core::Interface;

pub struct Adapter {
    pub description: String,
    /// The ids of the vendor, the device and the board, and the revision.
    pub ids: [u32; 4],
    /// Of the driver's part in user mode, such as `32.0.15.6094`.
    pub driver_version: String,
}

/// In the order in which a Direct3D program finds them.
pub fn adapters() -> io::Result<Vec<Adapter>> {
    let mut adapters = Vec::new();
    // SAFETY: each call is on a live interface, and has no condition but that.
    unsafe {
        let factory: IDXGIFactory1 = CreateDXGIFactory1()?;
        for adapter in (0..).map_while(|index| factory.EnumAdapters1(index).ok()) {
            let about = adapter.GetDesc1()?;
            let version = adapter.CheckInterfaceSupport(&IDXGIDevice::IID)?;
            let name = about.Description.split(|unit| *unit == 0).next().unwrap_or_default();
            adapters.push(Adapter {
                description: String::from_utf16_lossy(name),
                ids: [about.VendorId, about.DeviceId, about.SubSysId, about.Revision],
                driver_version: [48, 32, 16, 0]
                    .map(|at| ((version >> at) as u16).to_string())
                    .join("."),
            });
        }
    }
    Ok(adapters)
}
