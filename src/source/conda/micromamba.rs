//! Asks micromamba what a list of specs consists of. Nothing of the machine's hardware, C library
//! or environments has a say, nor do the user's pins and priorities.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::json;

use super::channels::without_secrets;
use crate::model::digest::Digest;
use crate::source::download::Location;
use crate::source::error::shown;
use crate::source::lock::{CondaFile, CondaQuestion};
use crate::source::program::Program;
use crate::source::{Context, Error, Result};

const MICROMAMBA: Program = Program {
    name: "micromamba",
    remedy: "new pins of conda packages need it, though building from frit.lock does not",
};

/// The system that is solved for, unless a spec such as `__glibc=2.34` says more. An empty version
/// means that it has none.
const VIRTUAL_PACKAGES: [(&str, &str); 4] =
    [("glibc", "2.28"), ("linux", "4.18"), ("win", "10"), ("cuda", "")];

#[derive(Deserialize)]
struct Transaction {
    actions: Actions,
}

#[derive(Deserialize)]
struct Actions {
    #[serde(rename = "LINK")]
    link: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    version: String,
    build: String,
    url: String,
    size: i64,
    #[serde(default)]
    sha256: String,
}

/// `places` has one for each channel of the question.
pub(super) fn solve(
    context: &Context,
    question: &CondaQuestion,
    places: &[Location],
) -> Result<Vec<CondaFile>> {
    if context.offline && places.iter().any(|place| place.url().scheme() != "file") {
        return Err(Error::Offline("making a new pin of conda packages".to_owned()));
    }
    let state_dir = context.store.state_dir("conda", Digest::of(b"indexes"))?;
    // URLs may hold credentials, so they go into a private file and not onto the command line.
    let mut condarc = tempfile::Builder::new().suffix(".yaml").tempfile_in(state_dir.path())?;
    condarc.write_all(settings(state_dir.path(), places).as_bytes())?;
    let command = || command(state_dir.path(), condarc.path(), question, places);
    let what = format!("[{}] for {}", question.specs.join(", "), question.platform);
    let failure = |said: &str| Error::Program {
        doing: format!("solving {what}"),
        said: without_secrets(said),
    };
    let printed = match MICROMAMBA.run(command()?.arg("--json"), &context.events)? {
        Ok(printed) => printed,
        Err(said) => {
            // Its explanation is meant for people only without `--json`.
            let again = MICROMAMBA.run(command()?.stdout(Stdio::null()), &context.events)?;
            let said = again.err().unwrap_or(said);
            return Err(match said.find("Could not solve") {
                Some(start) => Error::Unsolvable { what, said: explanation(&said[start..]) },
                None => failure(&said),
            });
        }
    };
    let transaction: Transaction =
        serde_json::from_slice(&printed).map_err(|error| failure(&error.to_string()))?;
    let file = |package| pinned(package, &question.channels, places).map_err(|why| failure(&why));
    transaction.actions.link.into_iter().map(file).collect()
}

/// As JSON, which is YAML too.
fn settings(folder: &Path, places: &[Location]) -> String {
    let mut settings = json!({
        "channels": Vec::from_iter(places.iter().map(|place| place.url().as_str())),
        "channel_priority": "strict",
        "pkgs_dirs": [folder.join("pkgs").to_string_lossy()],
        "local_repodata_ttl": 0,
    });
    if let Ok(certificates) = std::env::var("SSL_CERT_FILE") {
        settings["ssl_verify"] = certificates.into();
    }
    settings.to_string()
}

fn command(
    folder: &Path,
    condarc: &Path,
    question: &CondaQuestion,
    places: &[Location],
) -> Result<Command> {
    let mut command = MICROMAMBA.command();
    command.current_dir(folder);
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("CONDA") || name.starts_with("MAMBA"))
        {
            command.env_remove(name);
        }
    }
    command.args(["create", "--dry-run", "--yes", "--no-env", "--rc-file"]).arg(condarc);
    command.arg("--root-prefix").arg(folder).arg("--prefix").arg(folder.join("never-made"));
    command.args(["--platform", &question.platform]);
    command.args((!question.dependencies).then_some("--no-deps"));
    let variable = |name: &str| format!("CONDA_OVERRIDE_{}", name.to_ascii_uppercase());
    command.envs(VIRTUAL_PACKAGES.map(|(name, version)| (variable(name), version)));
    let architecture = question.platform.split_once('-').map_or("", |(_, it)| it);
    command.env(variable("archspec"), if architecture == "64" { "x86_64" } else { architecture });
    for spec in &question.specs {
        if let Some(virtual_package) = spec.strip_prefix("__") {
            let expected = "a virtual package with one version, such as `__glibc=2.34`";
            let parts = virtual_package
                .split_once('=')
                .map(|(a, b)| (a.trim(), b.trim_matches(['=', ' '])));
            let (name, version) = parts
                .filter(|(name, version)| {
                    name.chars().all(char::is_alphanumeric) && !version.is_empty()
                })
                .ok_or_else(|| Error::invalid(spec, expected))?;
            command.env(variable(name), version);
        } else if let Some((channel, package)) = spec.split_once("::") {
            let at = question.channels.iter().position(|listed| listed == channel);
            let at = at.ok_or_else(|| Error::invalid(channel, "among the step's `channels`"))?;
            command.arg(format!("{}::{package}", without_secrets(places[at].url().as_str())));
        } else {
            command.arg(spec);
        }
    }
    Ok(command)
}

/// The indented lines under the heading of micromamba's message.
fn explanation(said: &str) -> String {
    let lines = said.lines().skip(1).take_while(|line| line.starts_with(' '));
    let lines = Vec::from_iter(lines).join("\n");
    without_secrets(if lines.is_empty() { said } else { &lines })
}

fn pinned(package: Package, channels: &[String], places: &[Location]) -> Result<CondaFile, String> {
    let Package { name, version, build, url, size, sha256 } = package;
    let plain =
        |url: &str| percent_decode_str(&without_secrets(url)).decode_utf8_lossy().into_owned();
    let url = plain(&url);
    let in_channel = |(channel, place): (&String, &Location)| {
        let path = url.strip_prefix(plain(place.url().as_str()).trim_end_matches('/'))?;
        let path = path.strip_prefix('/').filter(|path| path.matches('/').count() == 1)?;
        Some((channel.clone(), path.to_owned()))
    };
    let url = shown(url.as_bytes());
    let (channel, path) = (channels.iter().zip(places).find_map(in_channel))
        .ok_or_else(|| format!("{url} is in none of the step's `channels`"))?;
    let sha256 =
        sha256.parse().map_err(|_| format!("the channel's index has no SHA-256 for {url}"))?;
    Ok(CondaFile { name, version, build, channel, path, size, sha256 })
}
