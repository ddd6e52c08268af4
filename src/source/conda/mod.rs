//! conda packages, as one tree with their prefix at `/opt/conda`.
//!
//! micromamba solves, once, and the lock keeps its answer. Unpacking needs no solver.

mod channels;
mod micromamba;
mod package;
mod prefix;

use std::path::Path;

use channels::{Channels, without_secrets};
use prefix::PREFIX;
use serde_json::Value;

use super::download::Download;
use super::lock::{CondaFile, CondaPin, CondaQuestion, Pin, Question};
use super::version::CONDA_VERSION;
use super::{Context, Error, Result};
use crate::model::derivation::Builtin;
use crate::model::digest::Digest;
use crate::model::root_env::RootEnv;
use crate::model::system::System;
use crate::model::tree::File;
use crate::recipe::{self, CondaChannel};
use crate::settings::Settings;

const PARALLEL_DOWNLOADS: usize = 6;

pub(super) struct Conda {
    channels: Channels,
}

/// Packages that are known exactly.
pub(super) struct Pinned {
    pin: CondaPin,
    /// Under the names that the pin has for them.
    channels: Vec<CondaChannel>,
}

impl Conda {
    pub(super) fn new(settings: &Settings) -> Self {
        Self { channels: Channels::new(&settings.conda) }
    }

    pub(super) fn pin(
        &self,
        context: &Context,
        step: &str,
        wanted: &recipe::Conda,
    ) -> Result<Pinned> {
        let as_pinned = |CondaChannel { written, folder }: &CondaChannel| {
            let in_project = |folder: &Path| context.lock.relative(folder);
            let name = folder.as_deref().and_then(in_project).unwrap_or_else(|| written.clone());
            CondaChannel { written: name, folder: folder.clone() }
        };
        let channels = Vec::from_iter(wanted.channels.iter().map(as_pinned));
        let question = CondaQuestion {
            channels: channels.iter().map(|channel| channel.written.clone()).collect(),
            platform: platform(&wanted.system)?.to_owned(),
            specs: wanted.specs.clone(),
            dependencies: wanted.dependencies,
        };
        let answer = || {
            let places = channels.iter().map(|channel| self.channels.locate(context, channel));
            let places = places.collect::<Result<Vec<_>>>()?;
            let files = micromamba::solve(context, &question, &places)?;
            let pin = CondaPin::new(question.clone(), files);
            let pinned = Pinned { pin, channels: channels.clone() };
            if context.lock.is_written() {
                self.install(context, &pinned)?;
            }
            Ok(Pin::Conda(pinned.pin))
        };
        match context.lock.pin(step, Question::Conda(question.clone()), answer)? {
            Pin::Conda(pin) => Ok(Pinned { pin, channels }),
            _ => unreachable!("a pin is of the same kind as its question"),
        }
    }

    pub(super) fn install(&self, context: &Context, pinned: &Pinned) -> Result<Digest> {
        let unpack = |file| package::unpack(context, file, || self.download(context, pinned, file));
        let files = Vec::from_iter(&pinned.pin.files);
        let packages = crate::http::in_parallel(&files, PARALLEL_DOWNLOADS, |&file| unpack(file))?;
        prefix::assemble(context, &packages, pinned.is_for_windows())
    }

    fn download(&self, context: &Context, pinned: &Pinned, file: &CondaFile) -> Result<File> {
        let channel = pinned.channels.iter().find(|channel| channel.written == file.channel);
        let channel =
            channel.ok_or_else(|| Error::invalid(&file.channel, "a channel of this step"))?;
        let place = self.channels.locate(context, channel)?.join(&file.path);
        let size = file.size.try_into().ok();
        let download = Download { context, web: &context.web, sha256: file.sha256, size };
        download.from(&[place]).map_err(|mut error| {
            if let Error::Unserved(unserved) = &mut error {
                unserved.answers.iter_mut().for_each(|(place, _)| *place = without_secrets(place));
            }
            error
        })
    }
}

impl Pinned {
    fn is_for_windows(&self) -> bool {
        self.pin.platform.starts_with("win-")
    }

    pub(super) fn builtin(&self) -> Builtin {
        let entry = |file: &CondaFile| {
            (file.name.clone(), format!("{} {}", file.version_and_build(), file.sha256))
        };
        let builtin = Builtin::new("conda", CONDA_VERSION)
            .with("platform", self.pin.platform.clone())
            .with("packages", Value::from_iter(self.pin.files.iter().map(entry)));
        if self.is_for_windows() {
            // A Windows step has conda's folders in its `PATH` anyway.
            return builtin;
        }
        let variables = [("CONDA_PREFIX".to_owned(), PREFIX.to_owned())].into();
        RootEnv { variables, programs: Some(format!("{PREFIX}/bin")) }.add_to(builtin)
    }
}

fn platform(system: &System) -> Result<&'static str> {
    Ok(match (system.arch(), system.os()) {
        ("x86_64", "linux") => "linux-64",
        ("aarch64", "linux") => "linux-aarch64",
        ("powerpc64le" | "ppc64le", "linux") => "linux-ppc64le",
        ("x86_64", "windows") => "win-64",
        ("aarch64", "windows") => "win-arm64",
        _ => return Err(Error::invalid(system, "a system that frit takes conda packages for")),
    })
}
