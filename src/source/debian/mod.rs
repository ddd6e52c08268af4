//! Debian's archive: source packages, and roots made of binary packages.
//!
//! apt resolves, once, and the lock keeps its answer. Everything after that needs no apt.

mod alternatives;
mod apt;
mod control;
#[cfg(test)]
mod fuzz;
mod machine;
mod mirrors;
mod root;

use std::sync::atomic::{AtomicUsize, Ordering};

use apt::Apt;
use mirrors::Mirrors;
use serde_json::Value;

use super::download::{Download, Web};
use super::lock::{Date, PackagesPin, Pin, PoolFile, Question, SourcePin};
use super::{Context, Error};
use crate::model::derivation::Builtin;
use crate::model::digest::Digest;
use crate::model::system::System;
use crate::model::tree::File;
use crate::recipe::Packages;
use crate::settings::Settings;

/// Raise this when the same packages would give another root.
const ROOT_VERSION: u32 = 1;
const PARALLEL_DOWNLOADS: usize = 6;

/// A shell with its usual tools.
const BASE: [&str; 12] = [
    "bash",
    "coreutils",
    "dash",
    "debianutils",
    "diffutils",
    "findutils",
    "grep",
    "gzip",
    "mawk",
    "sed",
    "tar",
    "xz-utils",
];

pub(super) struct Debian {
    mirrors: Mirrors,
    apt: Apt,
    web: Web,
}

impl Debian {
    pub(super) fn new(settings: &Settings) -> Self {
        Self {
            mirrors: Mirrors::new(&settings.debian),
            apt: Apt::new(settings),
            web: Web::new(machine::like_apt),
        }
    }

    pub(super) fn pin_packages(
        &self,
        context: &Context,
        step: &str,
        wanted: &Packages,
    ) -> Result<PackagesPin, Error> {
        let Packages { suite, install, system, base } = wanted.clone();
        let architecture = architecture(&system)?.to_owned();
        let question = Question::Packages {
            suite: suite.clone(),
            architecture: architecture.clone(),
            base,
            install: install.clone(),
        };
        let answer = || {
            let usual = BASE.iter().copied().filter(|_| base);
            let names: Vec<&str> = usual.chain(install.iter().map(String::as_str)).collect();
            let index = self.apt.index(context, &self.mirrors, &suite, Some(&architecture))?;
            let (date, files) = (index.date()?, index.packages(&names)?);
            drop(index);
            Ok(Pin::Packages(PackagesPin { suite, architecture, base, install, date, files }))
        };
        match context.lock.pin(step, question, answer)? {
            Pin::Packages(pin) => Ok(pin),
            _ => unreachable!("a pin is of the same kind as its question"),
        }
    }

    pub(super) fn pin_source(
        &self,
        context: &Context,
        step: &str,
        package: &str,
        suite: &str,
        version: Option<&str>,
    ) -> Result<SourcePin, Error> {
        let (package, suite, version) =
            (package.to_owned(), suite.to_owned(), version.map(str::to_owned));
        let question = Question::Source {
            package: package.clone(),
            suite: suite.clone(),
            version: version.clone(),
        };
        let answer = || {
            let index = self.apt.index(context, &self.mirrors, &suite, None)?;
            let (date, file) = (index.date()?, index.source(&package, version.as_deref())?);
            drop(index);
            Ok(Pin::Source(SourcePin { package, suite, version, date, file }))
        };
        match context.lock.pin(step, question, answer)? {
            Pin::Source(pin) => Ok(pin),
            _ => unreachable!("a pin is of the same kind as its question"),
        }
    }

    pub(super) fn download_source(
        &self,
        context: &Context,
        pin: &SourcePin,
    ) -> Result<File, Error> {
        self.download(context, &pin.file, pin.date)
            .map_err(|error| expire_if_gone(context, Pin::Source(pin.clone()), error))
    }

    pub(super) fn install(&self, context: &Context, pin: &PackagesPin) -> Result<Digest, Error> {
        let unpack = |file: &PoolFile| {
            root::unpack(context, file, || self.download(context, file, pin.date))
        };
        let packages = in_parallel(&pin.files, unpack)
            .map_err(|error| expire_if_gone(context, Pin::Packages(pin.clone()), error))?;
        root::assemble(context.store, &packages)
    }

    fn download(&self, context: &Context, file: &PoolFile, date: Date) -> Result<File, Error> {
        let mirrors = self.mirrors.for_pool(date)?;
        let places: Vec<_> = mirrors.iter().map(|mirror| mirror.join(file.path.as_str())).collect();
        Download { context, web: &self.web, sha256: file.sha256, size: Some(file.size) }
            .from(&places)
    }
}

pub(super) fn builtin(pin: &PackagesPin) -> Builtin {
    let entry =
        |file: &PoolFile| (file.name.clone(), format!("{} {}", file.version, file.sha256).into());
    Builtin::new("packages", ROOT_VERSION)
        .with("packages", Value::Object(pin.files.iter().map(entry).collect()))
}

fn expire_if_gone(context: &Context, pin: Pin, error: Error) -> Error {
    match &error {
        Error::Unserved(unserved) if unserved.is_gone() => context.lock.expire(&pin, error),
        _ => error,
    }
}

fn architecture(system: &System) -> Result<&'static str, Error> {
    Ok(match (system.arch(), system.os()) {
        ("x86_64", "linux") => "amd64",
        ("aarch64", "linux") => "arm64",
        ("i686", "linux") => "i386",
        ("armv7l" | "armv7", "linux") => "armhf",
        ("riscv64", "linux") => "riscv64",
        ("powerpc64le" | "ppc64le", "linux") => "ppc64el",
        ("s390x", "linux") => "s390x",
        ("loongarch64", "linux") => "loong64",
        _ => {
            return Err(Error::Invalid {
                text: system.to_string(),
                expected: "a system that Debian has packages for",
            });
        }
    })
}

/// Threads of its own, not a pool's: the work waits for the network and for other steps.
fn in_parallel<T: Send>(
    files: &[PoolFile],
    work: impl Fn(&PoolFile) -> Result<T, Error> + Sync,
) -> Result<Vec<T>, Error> {
    // The largest first, so that none of them is left for last.
    let mut order: Vec<usize> = (0..files.len()).collect();
    order.sort_by_key(|&index| std::cmp::Reverse(files[index].size));
    let next = AtomicUsize::new(0);
    let worker = || {
        let mut done = Vec::new();
        while let Some(&index) = order.get(next.fetch_add(1, Ordering::Relaxed)) {
            let result = work(&files[index]);
            if result.is_err() {
                next.store(order.len(), Ordering::Relaxed);
            }
            done.push((index, result));
        }
        done
    };
    let mut done: Vec<_> = std::thread::scope(|scope| {
        let workers: Vec<_> =
            (0..PARALLEL_DOWNLOADS.min(files.len())).map(|_| scope.spawn(worker)).collect();
        let joined = workers.into_iter().map(|worker| worker.join());
        joined
            .flat_map(|done| done.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    });
    done.sort_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, result)| result).collect()
}
