//! Runs foreign programs through a `binfmt_misc` that only one step sees.

use std::fs;
use std::os::fd::{AsRawFd, OwnedFd};

use nix::sched::CloneFlags;
use rustix::mount::{FsMountFlags, FsOpenFlags, MountAttrFlags, fsconfig_create, fsmount, fsopen};

use crate::error::{Context, Need, Result};
use crate::spec::{Arch, Emulator};
use crate::{identity, mounts};

/// An emulator that stays within reach after the host's tree has gone.
pub(crate) struct OpenEmulator<'a> {
    emulator: &'a Emulator,
    program: OwnedFd,
}

pub(crate) fn open(emulator: &Emulator) -> Result<OpenEmulator<'_>> {
    // On a read-only mount, since the step can reach the file as /proc/self/exe.
    let program = mounts::detach(&emulator.program, mounts::READ_ONLY)?;
    Ok(OpenEmulator { emulator, program })
}

/// The rule holds in all user namespaces below the one made here, while the result is kept.
pub(crate) fn register(OpenEmulator { emulator, program }: OpenEmulator) -> Result<OwnedFd> {
    // The files of a binfmt_misc belong to its namespace's root, and a step's namespace has none.
    identity::enter_namespaces((0, 0), CloneFlags::CLONE_NEWNS)?;
    let table = mount_binfmt_misc().needs(Need::Binfmt, "mount binfmt_misc")?;

    let (magic, mask) = elf_header(emulator.arch);
    // F opens the emulator now, so the step's root need not hold it. P keeps argv[0].
    let rule = format!(
        ":emulator:M::{}:{}:/proc/self/fd/{}:PF",
        escape(&magic),
        escape(&mask),
        program.as_raw_fd()
    );
    fs::write(format!("/proc/self/fd/{}/register", table.as_raw_fd()), rule)
        .to_do(|| format!("register the emulator {}", emulator.program.display()))?;
    Ok(table)
}

/// The new file system is attached nowhere, and lives as long as the descriptor.
fn mount_binfmt_misc() -> rustix::io::Result<OwnedFd> {
    let context = fsopen("binfmt_misc", FsOpenFlags::FSOPEN_CLOEXEC)?;
    fsconfig_create(&context)?;
    fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::empty())
}

/// How a program for `arch` begins, and which of those bits count.
fn elf_header(arch: Arch) -> ([u8; 20], [u8; 20]) {
    const OS_ABI: usize = 7;
    const TYPE: usize = 16;
    const MACHINE: usize = 18;

    let machine = match arch {
        Arch::X86 => 3,
        Arch::Powerpc64le => 21,
        Arch::S390x => 22,
        Arch::Arm => 40,
        Arch::X86_64 => 62,
        Arch::Aarch64 => 183,
        Arch::Riscv64 => 243,
        Arch::Loongarch64 => 258,
    };
    let class = if matches!(arch, Arch::X86 | Arch::Arm) { 1 } else { 2 };
    let (order, bytes): (u8, fn(u16) -> [u8; 2]) =
        if arch == Arch::S390x { (2, u16::to_be_bytes) } else { (1, u16::to_le_bytes) };

    let (mut magic, mut mask) = ([0; 20], [0xff; 20]);
    magic[..OS_ABI].copy_from_slice(&[0x7f, b'E', b'L', b'F', class, order, 1]);
    mask[OS_ABI..TYPE].fill(0);
    // 2 is an executable, 3 a position-independent one.
    magic[TYPE..MACHINE].copy_from_slice(&bytes(2));
    mask[TYPE..MACHINE].copy_from_slice(&bytes(!1));
    magic[MACHINE..].copy_from_slice(&bytes(machine));
    (magic, mask)
}

fn escape(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("\\x{byte:02x}")).collect()
}
