//! What this machine is.

use std::ffi::{CStr, c_char};
use std::io;

use windows_sys::Wdk::System::SystemInformation::{
    NtQuerySystemInformation, SystemTimeOfDayInformation,
};
use windows_sys::Win32::System::LibraryLoader::{GetModuleHandleW, GetProcAddress};
use windows_sys::Win32::System::SystemInformation::{GlobalMemoryStatusEx, MEMORYSTATUSEX};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, GetProcessAffinityMask};
use windows_sys::{s, w};

use crate::call::check;

/// In bytes.
pub fn memory() -> io::Result<u64> {
    let mut status =
        MEMORYSTATUSEX { dwLength: size_of::<MEMORYSTATUSEX>() as u32, ..Default::default() };
    // SAFETY: the structure states its own size.
    check(unsafe { GlobalMemoryStatusEx(&raw mut status) })?;
    Ok(status.ullTotalPhys)
}

/// When Windows started, less what its clock has been set by since.
pub fn boot_time() -> Option<i64> {
    // The time of the start, the present time, the zone, its id, and the two corrections.
    let mut times = [0i64; 6];
    let (buffer, size) = (times.as_mut_ptr().cast(), size_of_val(&times) as u32);
    // SAFETY: the buffer has the size that is stated, and any bytes are valid integers.
    let status =
        unsafe { NtQuerySystemInformation(SystemTimeOfDayInformation, buffer, size, &mut 0) };
    (status >= 0).then(|| times[0].wrapping_sub(times[4]))
}

/// Those of this process's processor group that it may use, in order.
pub fn allowed_processors() -> io::Result<Vec<usize>> {
    let (mut own, mut all) = (0, 0);
    // SAFETY: both pointers are to integers of the right width.
    check(unsafe { GetProcessAffinityMask(GetCurrentProcess(), &raw mut own, &raw mut all) })?;
    Ok((0..usize::BITS as usize).filter(|bit| own >> bit & 1 == 1).collect())
}

/// `None` on Windows itself.
pub fn wine_version() -> Option<String> {
    // SAFETY: every process has ntdll. Wine's function takes nothing and gives a static C string.
    unsafe {
        let function = GetProcAddress(GetModuleHandleW(w!("ntdll.dll")), s!("wine_get_version"))?;
        let function: unsafe extern "C" fn() -> *const c_char = std::mem::transmute(function);
        Some(CStr::from_ptr(function()).to_string_lossy().into_owned())
    }
}
