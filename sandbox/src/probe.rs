//! Tries each thing that sandboxes need of a machine.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use nix::sys::statvfs::{FsFlags, statvfs};

use crate::error::{Context, Error, Need, Result};
use crate::sandbox::Sandbox;
use crate::spec::{Arch, Emulator, Mount, Spec, Stdio};
use crate::{cgroup, identity};

/// One thing that was tried.
#[derive(Debug)]
pub struct Check {
    /// A few words for a person.
    pub name: &'static str,
    /// Whether no step can run without it.
    pub required: bool,
    /// What was found, or what failed.
    pub outcome: Result<String, Error>,
}

/// Runs the checks, leaving out those that depend on one that failed.
///
/// `scratch` is an empty folder on the store's file system, for the caller to remove.
pub fn probe(scratch: &Path) -> Vec<Check> {
    let check = |name, required, outcome| Check { name, required, outcome };
    let mut checks = vec![check("programs in the store", true, allows_programs(scratch))];

    let sandbox = Sandbox::new();
    let user = sandbox.as_ref().map(|_| describe_user());
    checks.push(check("user namespaces", true, user.map_err(Error::clone)));
    if let Ok(sandbox) = sandbox {
        let plain = set_up(&sandbox, scratch, None);
        let works = plain.is_ok();
        let found = "private mounts, processes and network, with a seccomp filter";
        checks.push(check("sandbox", true, plain.map(|()| found.to_owned())));
        if works {
            checks.push(check("emulation", false, emulation(&sandbox, scratch)));
        }
    }
    let limits = cgroup::home().map(|home| format!("cgroups below {}", home.folder.display()));
    checks.push(check("memory limits", false, limits));
    checks
}

fn allows_programs(folder: &Path) -> Result<String> {
    let status = statvfs(folder).to_do(|| format!("look at {}", folder.display()))?;
    if status.flags().contains(FsFlags::ST_NOEXEC) {
        let error = Error::new("run stored programs", "their file system is mounted noexec");
        return Err(error.needing(Need::ExecutableStore));
    }
    Ok("its file system lets them run".to_owned())
}

fn describe_user() -> String {
    match identity::step_owner() {
        Some((uid, _)) => format!("frit is root, so steps run as the host's user {uid}"),
        None => "steps run as you, without privileges".to_owned(),
    }
}

fn emulation(sandbox: &Sandbox, scratch: &Path) -> Result<String> {
    // Registering an emulator only opens it, so an empty file stands in.
    let program = scratch.join("emulator");
    File::create(&program)
        .and_then(|file| file.set_permissions(fs::Permissions::from_mode(0o755)))
        .to_do(|| format!("write {}", program.display()))?;
    set_up(sandbox, scratch, Some(Emulator { program, arch: Arch::Aarch64 }))?;
    Ok("a step can have a binfmt_misc of its own".to_owned())
}

/// Builds a whole sandbox on a root with no program in it. Starting one is the last thing to fail.
fn set_up(sandbox: &Sandbox, scratch: &Path, emulator: Option<Emulator>) -> Result<()> {
    let root = scratch.join("root");
    for folder in ["proc", "dev", "in", ""].map(|name| root.join(name)) {
        fs::create_dir_all(&folder)
            .and_then(|()| fs::set_permissions(&folder, fs::Permissions::from_mode(0o755)))
            .to_do(|| format!("make {}", folder.display()))?;
    }
    let spec = Spec {
        mounts: vec![
            Mount::Tmpfs { target: "/in".into() },
            Mount::Bind { source: root.clone(), target: "/in/root".into(), writable: false },
        ],
        root,
        argv: vec!["/absent".into()],
        cwd: "/".into(),
        emulator,
        ..Spec::default()
    };
    let log = File::create(scratch.join("log")).to("make a log file")?;
    match sandbox.run(&spec, Stdio::Log(log.into())) {
        Err(error) if error.is_exec() => Ok(()),
        Err(error) => Err(error),
        Ok(exit) => Err(Error::new("try a sandbox", format!("it ended as {exit:?}"))),
    }
}
