//! The description of a step, and the ways in which it can end.

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::processes::Process;
use crate::wire::any_path;

/// Everything that a step sees.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Spec {
    /// The folder that becomes `/`, read-only. It must hold the folders `proc` and `dev`, and the
    /// mount point of every mount that is not inside a [`Mount::Tmpfs`] or `/dev`.
    #[serde(with = "any_path")]
    pub root: PathBuf,
    /// Applied in order.
    pub mounts: Vec<Mount>,
    /// The program and its arguments. A name without a slash is looked up in `env`'s `PATH`.
    pub argv: Vec<OsString>,
    /// The whole environment.
    pub env: Vec<(OsString, OsString)>,
    /// The working folder, inside the sandbox.
    #[serde(with = "any_path")]
    pub cwd: PathBuf,
    /// What the step can connect to.
    pub network: Network,
    /// After this long, every process of the step gets SIGTERM.
    pub timeout: Option<Duration>,
    /// The time between that SIGTERM and SIGKILL.
    pub grace: Duration,
    /// A limit in bytes. It has no effect unless [`crate::memory_limits_work`].
    pub memory: Option<u64>,
    /// The processors that the step starts on.
    pub cpus: Option<Vec<usize>>,
    /// Runs the programs of a foreign architecture.
    pub emulator: Option<Emulator>,
}

/// Something to put at `target`, an absolute path inside the sandbox.
///
/// A `source` is a path on the host, and links in it are followed there: never pass a path whose
/// links a step has written.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Mount {
    /// A file or folder of the host. Device nodes in it cannot be opened.
    Bind {
        #[serde(with = "any_path")]
        source: PathBuf,
        #[serde(with = "any_path")]
        target: PathBuf,
        writable: bool,
    },
    /// A device node of the host, or a folder of them.
    Device {
        #[serde(with = "any_path")]
        source: PathBuf,
        #[serde(with = "any_path")]
        target: PathBuf,
    },
    /// An empty folder in which later mounts get their mount points. The step cannot write to it.
    Tmpfs {
        #[serde(with = "any_path")]
        target: PathBuf,
    },
    /// A read-only file of mode 0644.
    File {
        #[serde(with = "any_path")]
        target: PathBuf,
        contents: Vec<u8>,
    },
}

/// What a step can connect to.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Network {
    /// A loopback interface of its own, and nothing else.
    #[default]
    Loopback,
    /// Whatever the host can.
    Host,
}

/// A user-mode emulator such as `qemu-aarch64`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Emulator {
    /// A statically linked program on the host. The step's root need not hold it.
    #[serde(with = "any_path")]
    pub program: PathBuf,
    /// The architecture whose programs it runs.
    pub arch: Arch,
}

/// A processor architecture.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Arch {
    /// 64-bit x86.
    X86_64,
    /// 64-bit Arm.
    Aarch64,
    /// 32-bit x86.
    X86,
    /// 32-bit Arm.
    Arm,
    /// 64-bit RISC-V.
    Riscv64,
    /// 64-bit little-endian POWER.
    Powerpc64le,
    /// IBM Z.
    S390x,
    /// 64-bit LoongArch.
    Loongarch64,
}

/// Who a program is in its sandbox.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Role {
    /// An ordinary user, on a read-only root.
    Step,
    /// See [`crate::Sandbox::install`].
    Installer,
}

/// Where a step's standard streams lead.
#[derive(Debug)]
pub enum Stdio {
    /// Input is empty; output and errors are written to this file.
    Log(OwnedFd),
    /// The caller's own streams. On a terminal, the step gets a terminal of its own.
    Inherit,
}

/// How a step ended, and what it was doing if it ran out of time.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Ended {
    /// How it ended.
    pub exit: Exit,
    /// The processes that it had at its timeout, oldest first.
    pub still_running: Vec<Process>,
}

impl From<Exit> for Ended {
    fn from(exit: Exit) -> Self {
        Self { exit, still_running: Vec::new() }
    }
}

/// How a step ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    /// Its program exited with this status.
    Code(i32),
    /// Its program was killed by this signal.
    Signal(i32),
    /// It ran past [`Spec::timeout`].
    TimedOut,
    /// The kernel killed one of its processes for lack of memory.
    OutOfMemory,
    /// [`crate::Sandbox::cancel_all`] was called.
    Cancelled,
}
