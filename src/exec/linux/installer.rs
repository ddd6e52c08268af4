//! Runs a package manager in the sandbox, on a root that it may change.

use std::path::Path;
use std::sync::Arc;

use frit_sandbox::{Emulator, Sandbox, Spec, Stdio};

use super::ending::{exit_status, sandbox_fault};
use super::stage::bind;
use crate::exec::{Host, Limits};
use crate::model::fault::{Fault, Result};
use crate::model::system::System;
use crate::source::{Installation, Installer};
use crate::store::At;
use crate::sync::CancelToken;

pub(crate) struct SandboxInstaller<'a> {
    pub(crate) host: &'a Host,
    pub(crate) stop: &'a CancelToken,
}

impl Installer for SandboxInstaller<'_> {
    fn run(&self, installation: &Installation) -> Result<bool> {
        let Installation { system, root, inputs, command, log } = *installation;
        let sandbox = Arc::new(Sandbox::new().map_err(|error| sandbox_fault(&error))?);
        let weak = Arc::downgrade(&sandbox);
        let cancel = move || weak.upgrade().iter().for_each(|sandbox| sandbox.cancel_all());
        let _cancelling = self.stop.on_cancel(cancel);
        let mut spec = Spec {
            root: root.to_owned(),
            mounts: vec![bind(inputs, "/in", false)],
            argv: command.iter().map(Into::into).collect(),
            cwd: "/".into(),
            ..Spec::default()
        };
        let mut exit = sandbox.install(&spec, open(log)?);
        // Foreign programs start as they are if the processor or the host's binfmt_misc knows them.
        if *system != self.host.system && exit.as_ref().is_err_and(|error| error.is_exec()) {
            spec.emulator = Some(self.emulator(system)?);
            exit = sandbox.install(&spec, open(log)?);
        }
        let exit = exit.map_err(|error| sandbox_fault(&error))?;
        Ok(exit_status(exit, &[], &Limits::default())? == 0)
    }
}

impl SandboxInstaller<'_> {
    fn emulator(&self, system: &System) -> Result<Emulator> {
        use frit_sandbox::Arch::*;
        let (arch, name) = match system.arch() {
            "x86_64" => (X86_64, "x86_64"),
            "aarch64" => (Aarch64, "aarch64"),
            "i686" => (X86, "i386"),
            "armv7l" | "armv7" => (Arm, "arm"),
            "riscv64" => (Riscv64, "riscv64"),
            "powerpc64le" | "ppc64le" => (Powerpc64le, "ppc64le"),
            "s390x" => (S390x, "s390x"),
            "loongarch64" => (Loongarch64, "loongarch64"),
            _ => return Err(Fault::machine(format!("frit knows no emulator for {system}"))),
        };
        let program = self.host.emulator(name).map_err(|fault| Fault {
            message: format!(
                "installing packages for {system} needs a static qemu-{name}, and none is on PATH; \
                 a root with `base = false` is only unpacked, and needs none"
            ),
            ..fault
        })?;
        Ok(Emulator { program, arch })
    }
}

fn open(log: &Path) -> Result<Stdio> {
    Ok(Stdio::Log(std::fs::File::create(log).at("create", log)?.into()))
}
