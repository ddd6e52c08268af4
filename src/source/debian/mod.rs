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

use apt::Apt;
use mirrors::Mirrors;
use serde_json::Value;

use super::download::Download;
use super::lock::{Date, PackagesPin, Pin, PoolFile, Question, SourcePin};
use super::version::ROOT_VERSION;
use super::web::Web;
use super::{Context, Error, Result};
use crate::model::derivation::Builtin;
use crate::model::digest::Digest;
use crate::model::system::System;
use crate::model::tree::File;
use crate::recipe::Packages;
use crate::settings::Settings;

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
    ) -> Result<PackagesPin> {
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
    ) -> Result<SourcePin> {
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

    pub(super) fn download_source(&self, context: &Context, pin: &SourcePin) -> Result<File> {
        self.download(context, &pin.file, pin.date)
            .map_err(|error| expire_if_gone(context, Pin::Source(pin.clone()), error))
    }

    pub(super) fn install(&self, context: &Context, pin: &PackagesPin) -> Result<Digest> {
        let unpack = |&(index, file): &(usize, &PoolFile)| {
            Ok((index, root::unpack(context, file, || self.download(context, file, pin.date))?))
        };
        // The largest first, so that none of them is left for last.
        let mut files = Vec::from_iter(pin.files.iter().enumerate());
        files.sort_by_key(|(_, file)| std::cmp::Reverse(file.size));
        let mut unpacked = crate::http::in_parallel(&files, PARALLEL_DOWNLOADS, unpack)
            .map_err(|error| expire_if_gone(context, Pin::Packages(pin.clone()), error))?;
        unpacked.sort_by_key(|(index, _)| *index);
        let packages = Vec::from_iter(unpacked.into_iter().map(|(_, package)| package));
        root::assemble(context.store, &packages)
    }

    fn download(&self, context: &Context, file: &PoolFile, date: Date) -> Result<File> {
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
        // `--offline` leaves places unasked.
        Error::Unserved(unserved) if unserved.is_gone() && !context.offline => {
            context.lock.expire(&pin, error)
        }
        Error::Unserved(unserved) if unserved.may_be_gone() => {
            Error::MaybeGone { cause: error.into() }
        }
        _ => error,
    }
}

fn architecture(system: &System) -> Result<&'static str> {
    Ok(match (system.arch(), system.os()) {
        ("x86_64", "linux") => "amd64",
        ("aarch64", "linux") => "arm64",
        ("i686", "linux") => "i386",
        ("armv7l" | "armv7", "linux") => "armhf",
        ("riscv64", "linux") => "riscv64",
        ("powerpc64le" | "ppc64le", "linux") => "ppc64el",
        ("s390x", "linux") => "s390x",
        ("loongarch64", "linux") => "loong64",
        _ => return Err(Error::invalid(system, "a system that Debian has packages for")),
    })
}
