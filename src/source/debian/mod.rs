//! Debian's archive and other apt repositories: source packages, and roots of binary packages.
//!
//! apt resolves, once, and the lock keeps its answer. Everything after that needs no apt.

mod alternatives;
mod apt;
mod control;
mod credentials;
#[cfg(test)]
mod fuzz;
mod index;
mod install;
mod keys;
mod machine;
mod mirrors;
mod order;
mod repository;
mod root;

use std::collections::BTreeMap;

use apt::Apt;
use index::Archives;
use install::Dpkg;
pub(crate) use install::{Installation, Installer};
use mirrors::Mirrors;
use repository::Repository;
use serde_json::Value;

use super::download::{Download, Location};
use super::lock::{Date, PackagesPin, Pin, PoolFile, Question, SourcePin};
use super::version::ROOT_VERSION;
use super::web::Web;
use super::{Context, Error, Result};
use crate::model::derivation::Builtin;
use crate::model::digest::Digest;
use crate::model::recipe_format::RecipeFormat;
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
    repository_mirrors: BTreeMap<String, String>,
    apt: Apt,
    web: Web,
}

/// A root of packages, known exactly.
pub(super) struct Root {
    pin: PackagesPin,
    /// Where each of the pin's repositories is.
    places: Vec<Location>,
    system: System,
}

impl Debian {
    pub(super) fn new(settings: &Settings) -> Self {
        Self {
            mirrors: Mirrors::new(&settings.debian),
            repository_mirrors: settings.debian.repositories.clone(),
            apt: Apt::new(settings),
            web: Web::new(machine::like_apt),
        }
    }

    pub(super) fn pin_packages(
        &self,
        context: &Context,
        step: &str,
        wanted: &Packages,
        format: RecipeFormat,
    ) -> Result<Root> {
        let Packages { suite, install, system, base, .. } = wanted.clone();
        let repositories = wanted.repositories.iter();
        let repositories = repositories.map(|it| Repository::new(it, &self.repository_mirrors));
        let repositories = repositories.collect::<Result<Vec<_>>>()?;
        let (architecture, essential) =
            (architecture(&system)?.to_owned(), base && format >= RecipeFormat::Two);
        let question = Question::Packages {
            suite: suite.clone(),
            repositories: repositories.iter().map(|repository| repository.id).collect(),
            architecture: architecture.clone(),
            base,
            essential,
            install: install.clone(),
        };
        let answer = || {
            let archives = Archives { suite: suite.as_deref(), repositories: &repositories };
            let index = self.apt.index(context, &self.mirrors, archives, Some(&architecture))?;
            let files = index.packages(&base_arguments(base, essential), &install)?;
            let (date, repositories) = index.releases()?;
            drop(index);
            let pin = PackagesPin {
                suite,
                repositories,
                architecture,
                base,
                essential,
                install,
                date,
                files,
            };
            Ok(Pin::Packages(pin))
        };
        let Pin::Packages(pin) = context.lock.pin(step, question, answer)? else {
            unreachable!("a pin is of the same kind as its question")
        };
        let places = repositories.into_iter().map(|repository| repository.place).collect();
        Ok(Root { pin, places, system })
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
            let archives = Archives { suite: Some(&suite), repositories: &[] };
            let index = self.apt.index(context, &self.mirrors, archives, None)?;
            let ((date, _), file) =
                (index.releases()?, index.source(&package, version.as_deref())?);
            drop(index);
            Ok(Pin::Source(SourcePin { package, suite, version, date, file }))
        };
        match context.lock.pin(step, question, answer)? {
            Pin::Source(pin) => Ok(pin),
            _ => unreachable!("a pin is of the same kind as its question"),
        }
    }

    pub(super) fn download_source(&self, context: &Context, pin: &SourcePin) -> Result<File> {
        self.download(context, &pin.file, pin.date, &[])
            .map_err(|error| expire_if_gone(context, Pin::Source(pin.clone()), error))
    }

    pub(super) fn make_root(
        &self,
        context: &Context,
        wanted: &Root,
        installer: &dyn Installer,
    ) -> Result<Digest> {
        let Root { pin, places, system } = wanted;
        let unpack = |&(index, file): &(usize, &PoolFile)| {
            let download = || self.download(context, file, pin.date, places);
            Ok((index, root::unpack(context, file, download)?))
        };
        // The largest first, so that none of them is left for last.
        let mut files = Vec::from_iter(pin.files.iter().enumerate());
        files.sort_by_key(|(_, file)| std::cmp::Reverse(file.size));
        let mut unpacked = crate::http::in_parallel(&files, PARALLEL_DOWNLOADS, unpack)
            .map_err(|error| expire_if_gone(context, Pin::Packages(pin.clone()), error))?;
        unpacked.sort_by_key(|(index, _)| *index);
        let packages = Vec::from_iter(unpacked.into_iter().map(|(_, package)| package));
        if wanted.is_installed() {
            return Dpkg { context, installer, system }.install(&packages);
        }
        root::assemble(context.store, &packages)
    }

    /// `repositories` has the place of each that the file's pin lists.
    fn download(
        &self,
        context: &Context,
        file: &PoolFile,
        date: Date,
        repositories: &[Location],
    ) -> Result<File> {
        let mirrors = match file.repository.and_then(|at| repositories.get(usize::from(at))) {
            Some(repository) => vec![repository.clone()],
            None => self.mirrors.for_pool(date)?,
        };
        let places: Vec<_> = mirrors.iter().map(|mirror| mirror.join(file.path.as_str())).collect();
        Download { context, web: &self.web, sha256: file.sha256, size: Some(file.size) }
            .from(&places)
    }
}

impl Root {
    pub(super) fn builtin(&self) -> Builtin {
        let entry = |file: &PoolFile| {
            (file.name.clone(), format!("{} {}", file.version, file.sha256).into())
        };
        let packages = Value::Object(self.pin.files.iter().map(entry).collect());
        if self.is_installed() {
            return install::builtin("packages", packages);
        }
        Builtin::new("packages", ROOT_VERSION).with("packages", packages)
    }

    /// If not, it is only unpacked. A vendor's repository by itself has no dpkg to install with.
    fn is_installed(&self) -> bool {
        self.pin.essential && self.pin.files.iter().any(|file| file.name == "dpkg")
    }
}

/// What apt is asked for besides `install`.
fn base_arguments(base: bool, essential: bool) -> Vec<String> {
    if !essential {
        return BASE.iter().filter(|_| base).map(|name| name.to_string()).collect();
    }
    // Unlike a name, a pattern may match nothing. apt counts itself as Essential, though it is not.
    let usual = BASE.iter().map(|name| format!("?exact-name({name})"));
    usual.chain(["?and(?essential,?not(?exact-name(apt)))".to_owned()]).collect()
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
