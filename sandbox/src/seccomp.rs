//! The system calls that reach past every namespace: typing into a terminal, and kernel keyrings.
//!
//! The filter is written out here because a process can call the kernel through several ABIs, each
//! with its own numbers. Filter libraries in Rust cover one and kill the rest, and compiler tests
//! do run 32-bit programs.

use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W, sock_filter};

use crate::error::{Context, Need, Result};
use crate::syscall;

struct Abi {
    /// Its `AUDIT_ARCH_*` value.
    arch: u32,
    ioctl: &'static [u32],
    /// `add_key`, `request_key` and `keyctl`.
    keyring: [u32; 3],
    /// The calls that change a file's owner, that change the caller's ids, and that wait for a disk.
    faked: [&'static [u32]; 3],
}

/// x32 shares x86-64's `arch`, and marks its call numbers with this bit.
const X32_BIT: u32 = 0x4000_0000;

#[cfg(target_arch = "x86_64")]
const ABIS: [Abi; 2] = [
    // x86-64, and x32 with its own ioctl
    Abi {
        arch: 0xc000_003e,
        ioctl: &[16, 514],
        keyring: [248, 249, 250],
        faked: [&[92, 93, 94, 260], &[105, 106, 113, 114, 116, 117, 119], &[74, 75, 162, 277, 306]],
    },
    // i386
    Abi {
        arch: 0x4000_0003,
        ioctl: &[54],
        keyring: [286, 287, 288],
        faked: [
            &[198, 207, 212, 298],
            &[203, 204, 206, 208, 210, 213, 214],
            &[36, 118, 148, 314, 344],
        ],
    },
];

#[cfg(target_arch = "aarch64")]
const ABIS: [Abi; 2] = [
    Abi {
        arch: 0xc000_00b7,
        ioctl: &[29],
        keyring: [217, 218, 219],
        faked: [&[54, 55], &[143, 144, 145, 146, 147, 149, 159], &[81, 82, 83, 84, 267]],
    },
    // 32-bit Arm
    Abi {
        arch: 0x4000_0028,
        ioctl: &[54],
        keyring: [309, 310, 311],
        faked: [
            &[198, 207, 212, 325],
            &[203, 204, 206, 208, 210, 213, 214],
            &[36, 118, 148, 341, 373],
        ],
    },
];

const TIOCSTI: u32 = 0x5412;
const TIOCLINUX: u32 = 0x541c;

// Offsets in `struct seccomp_data`.
const NUMBER: u32 = 0;
const ARCH: u32 = 4;
/// The low half of the second argument. The kernel ignores the high half of an ioctl's request,
/// so comparing all 64 bits would let a disguised one through.
const REQUEST: u32 = 24;

/// Binds this process and all that descend from it, for good.
pub(crate) fn install() -> Result<()> {
    nix::sys::prctl::set_no_new_privs().to("give up new privileges (prctl)")?;
    syscall::install_seccomp(&filter(rules)).needs(Need::Seccomp, "install a filter (seccomp)")
}

/// Makes the calls of [`Abi::faked`] succeed and do nothing. A sandbox has one user id, so the
/// kernel would refuse any other, and what an installer writes is synced later, by the store.
pub(crate) fn fake_root() -> Result<()> {
    let rules = |abi: &Abi| {
        let succeed = [verdict(libc::SECCOMP_RET_ERRNO)];
        let faked = abi.faked.concat().into_iter().flat_map(|number| when(number, &succeed));
        [load(NUMBER)].into_iter().chain(faked).chain([verdict(libc::SECCOMP_RET_ALLOW)]).collect()
    };
    syscall::install_seccomp(&filter(rules)).needs(Need::Seccomp, "install a filter (seccomp)")
}

fn filter(rules: impl Fn(&Abi) -> Vec<sock_filter>) -> Vec<sock_filter> {
    let mut program = vec![load(ARCH)];
    for abi in &ABIS {
        program.extend(when(abi.arch, &rules(abi)));
    }
    program.push(verdict(libc::SECCOMP_RET_KILL_PROCESS));
    program
}

fn rules(abi: &Abi) -> Vec<sock_filter> {
    let allow = verdict(libc::SECCOMP_RET_ALLOW);
    let fail = |errno: i32| [verdict(libc::SECCOMP_RET_ERRNO | errno as u32)];

    let mut ioctl = vec![load(REQUEST)];
    ioctl.extend(when(TIOCSTI, &fail(libc::EPERM)));
    ioctl.extend(when(TIOCLINUX, &fail(libc::EPERM)));
    ioctl.push(allow);

    let mut rules = vec![load(NUMBER), instruction(BPF_ALU | BPF_AND, !X32_BIT)];
    for &number in &abi.keyring {
        // Programs already cope with a kernel that has no keyrings.
        rules.extend(when(number, &fail(libc::ENOSYS)));
    }
    for &number in abi.ioctl {
        rules.extend(when(number, &ioctl));
    }
    rules.push(allow);
    rules
}

/// Runs `body`, which must end in a verdict, if the loaded word is `value`.
fn when(value: u32, body: &[sock_filter]) -> Vec<sock_filter> {
    let test = sock_filter { jf: body.len() as u8, ..instruction(BPF_JMP | BPF_JEQ, value) };
    [&[test], body].concat()
}

fn load(offset: u32) -> sock_filter {
    instruction(BPF_LD | BPF_W | BPF_ABS, offset)
}

fn verdict(action: u32) -> sock_filter {
    instruction(BPF_RET, action)
}

fn instruction(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}
