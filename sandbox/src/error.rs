//! What failed, why, and what the owner of the machine can do about it.

use std::{fs, io};

use nix::errno::Errno;
use serde::{Deserialize, Serialize};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// A sandbox could not be set up, or its program could not be started.
#[derive(Debug, Clone, thiserror::Error, Serialize, Deserialize)]
#[error("cannot {action}: {cause}")]
pub struct Error {
    action: String,
    cause: String,
    errno: Option<i32>,
    need: Option<Need>,
}

/// What the failed call needed. With the errno, it decides the remedy.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Need {
    Namespaces,
    Mounting,
    PivotRoot,
    Procfs,
    Seccomp,
    SpareId,
    Binfmt,
    Cgroup,
    ExecutableStore,
    Program,
}

impl Error {
    /// `action` completes the sentence "cannot ...".
    pub(crate) fn new(action: impl Into<String>, cause: impl Into<String>) -> Self {
        Self { action: action.into(), cause: cause.into(), errno: None, need: None }
    }

    /// The error for a failed message to or from `process`. A closed socket means that it died.
    pub(crate) fn lost(action: &str, process: &str, error: io::Error) -> Self {
        use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
        match error.kind() {
            BrokenPipe | ConnectionReset | UnexpectedEof => {
                Self::new(action, format!("{process} was killed"))
            }
            _ => Self::new(action, error.to_string()),
        }
    }

    pub(crate) fn needing(self, need: Need) -> Self {
        Self { need: Some(need), ..self }
    }

    /// Whether the sandbox worked but its program could not be started, which is the fault of the
    /// [`crate::Spec`] and not of the machine.
    pub fn is_exec(&self) -> bool {
        self.need == Some(Need::Program)
    }

    /// What to change so that the call succeeds, where that is known.
    pub fn remedy(&self) -> Option<String> {
        use Errno::{EACCES, EINVAL, ENOENT, ENOEXEC, ENOSPC, ENOSYS, EPERM};
        let text = match (self.need?, self.errno.map(Errno::from_raw)) {
            (Need::Namespaces | Need::Mounting, Some(EPERM | EACCES)) => refusal(sysctl),
            (Need::Namespaces, Some(ENOSPC)) => {
                "namespaces are switched off or used up: raise `user.max_user_namespaces` and its \
                 siblings in /proc/sys/user, as in `sudo sysctl user.max_user_namespaces=16384`"
            }
            (Need::Namespaces, Some(EINVAL)) => {
                "use a kernel that is built with user namespaces (CONFIG_USER_NS), and run frit \
                 natively: an emulated program cannot make them"
            }
            (Need::Namespaces | Need::Mounting, Some(ENOSYS)) => {
                "use Linux 5.10 or later; in a container, its seccomp profile must allow the call"
            }
            (Need::PivotRoot, Some(EINVAL)) => {
                "run frit from a mounted root file system, not from an initramfs or a chroot"
            }
            (Need::PivotRoot, Some(EPERM | EACCES)) => refusal(sysctl),
            (Need::Procfs, Some(EPERM | EACCES)) => {
                "parts of /proc are hidden here, so the kernel refuses a new one: start the \
                 container with `--security-opt systempaths=unconfined` (Docker), `--security-opt \
                 unmask=ALL` (Podman) or `procMount: Unmasked` (Kubernetes); in a systemd unit, \
                 turn off ProtectKernelTunables, ProtectKernelLogs and ProtectHostname"
            }
            (Need::Seccomp, _) => "use a kernel that is built with CONFIG_SECCOMP_FILTER",
            (Need::SpareId, _) => {
                "steps never run as the host's root: run frit as another user, or give the \
                 container a range of user and group ids, with CAP_SETUID and CAP_SETGID"
            }
            (Need::Binfmt, _) => {
                "emulation needs Linux 6.7 or later with binfmt_misc (`sudo modprobe binfmt_misc`)"
            }
            (Need::Cgroup, _) => {
                "give frit a cgroup of its own: `systemd-run --user --scope -p Delegate=yes frit \
                 ...`, or `Delegate=yes` in its unit"
            }
            (Need::ExecutableStore, _) => "put the store on another file system, with `--store`",
            (Need::Program, Some(ENOENT)) => {
                "the step's root must hold the program, and the loader or interpreter that it names"
            }
            (Need::Program, Some(ENOEXEC)) => {
                "the program may be for another architecture, or a script without a `#!` line"
            }
            (Need::Program, Some(EACCES)) => "the program must be a file with the executable bit",
            _ => return None,
        };
        Some(text.to_owned())
    }
}

/// Several mechanisms refuse namespaces with one errno; their switches tell them apart.
fn refusal(sysctl: impl Fn(&str) -> Option<u64>) -> &'static str {
    if sysctl("kernel/unprivileged_userns_clone") == Some(0) {
        "allow user namespaces: `sudo sysctl kernel.unprivileged_userns_clone=1`"
    } else if sysctl("kernel/apparmor_restrict_unprivileged_userns") == Some(1) {
        "AppArmor restricts user namespaces: put frit in /usr/local/bin, copy packaging/apparmor/frit \
         from its source to /etc/apparmor.d/ and run `sudo apparmor_parser -r /etc/apparmor.d/frit`; \
         on a throwaway machine, `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0` will do"
    } else {
        "allow user namespaces, and mounting in them: start a container with `--security-opt \
         seccomp=unconfined --security-opt apparmor=unconfined --security-opt \
         systempaths=unconfined`; in a systemd unit, turn off RestrictNamespaces; leave a chroot"
    }
}

fn sysctl(name: &str) -> Option<u64> {
    let text = fs::read_to_string(format!("/proc/sys/{name}")).ok()?;
    text.trim().parse().ok()
}

/// Turns the failure of a system call into an [`Error`].
pub(crate) trait Context<T>: Sized {
    /// Names the action, building the text only on failure.
    fn to_do(self, action: impl FnOnce() -> String) -> Result<T>;

    /// Names the action.
    fn to(self, action: &str) -> Result<T> {
        self.to_do(|| action.to_owned())
    }

    /// Names the action, and what it needs of the machine.
    fn needs(self, need: Need, action: &str) -> Result<T> {
        self.to(action).map_err(|error| error.needing(need))
    }
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn to_do(self, action: impl FnOnce() -> String) -> Result<T> {
        self.map_err(|error| {
            let error = error.into();
            Error { errno: error.raw_os_error(), ..Error::new(action(), error.to_string()) }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_is_traced_to_the_switch_that_is_set() {
        let only =
            |switch: &'static str, value| move |name: &str| (name == switch).then_some(value);
        let apparmor = "kernel/apparmor_restrict_unprivileged_userns";
        assert!(refusal(only(apparmor, 1)).contains("apparmor_parser"));
        assert!(refusal(only(apparmor, 0)).contains("--security-opt"));
        assert!(refusal(only("kernel/unprivileged_userns_clone", 0)).contains("userns_clone=1"));
    }
}
