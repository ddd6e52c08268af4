//! Sets apt up in a state folder of its own, and has it fetch indexes and check their signatures.
//! Nothing of the machine's own packages, sources or preferences has a say.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::index::{APT_GET, Archives, Index, sources_file};
use super::machine;
use super::mirrors::Mirrors;
use crate::model::digest::Digest;
use crate::model::id;
use crate::settings::Settings;
use crate::source::download::Location;
use crate::source::{Context, Error, Result};
use crate::sync::locked;

const DEBIAN_KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

/// Paths are relative to the state folder.
const SETTINGS: [(&str, &str); 21] = [
    ("Dir::State", "state"),
    ("Dir::State::status", "status"),
    ("Dir::Cache", "cache"),
    ("Dir::Log", "log"),
    ("Dir::Etc", "etc"),
    ("Dir::Etc::netrc", "/etc/apt/auth.conf"),
    ("Dir::Etc::netrcparts", "/etc/apt/auth.conf.d"),
    ("Acquire::Languages", "none"),
    ("Acquire::ForceHash", "SHA256"),
    ("Acquire::PDiffs", "false"),
    ("Acquire::Retries", "3"),
    ("Acquire::AllowReleaseInfoChange", "true"),
    ("APT::Install-Recommends", "false"),
    ("APT::Install-Suggests", "false"),
    ("APT::Update::Error-Mode", "any"),
    ("APT::Get::Only-Source", "true"),
    ("APT::Cache::Only-Source", "true"),
    // Or a mistyped name would be taken for a regular expression.
    ("APT::Cmd::Pattern-Only", "true"),
    // apt's own user cannot enter the store.
    ("APT::Sandbox::User", "root"),
    // The folder's lock does that.
    ("Debug::NoLocking", "true"),
    ("quiet", "1"),
];
const FOLDERS: [&str; 6] = [
    "state/lists/partial",
    "cache/archives/partial",
    "etc/apt.conf.d",
    "etc/preferences.d",
    "etc/sources.list.d",
    "etc/trusted.gpg.d",
];

pub(super) struct Apt {
    keyring: PathBuf,
    /// The indexes that this run has brought up to date.
    updated: Mutex<BTreeSet<Digest>>,
}

impl Apt {
    pub(super) fn new(settings: &Settings) -> Self {
        let keyring = settings.debian.keyring.as_ref().map(|path| settings.folder.join(path));
        Self {
            keyring: keyring.unwrap_or_else(|| DEBIAN_KEYRING.into()),
            updated: Mutex::default(),
        }
    }

    /// Of source packages, if no architecture is given.
    pub(super) fn index<'a>(
        &self,
        context: &'a Context,
        mirrors: &Mirrors,
        archives: Archives<'a>,
        architecture: Option<&str>,
    ) -> Result<Index<'a>> {
        let suite = archives.suite.unwrap_or_default();
        if !suite.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte)) {
            return Err(Error::invalid(suite, "the name of a Debian suite"));
        }
        let mirror = if archives.suite.is_some() { mirrors.for_index()? } else { None };
        let mut places = archives.repositories.iter().map(|it| &it.place).chain(&mirror);
        if context.offline && places.any(|place| place.url().scheme() != "file") {
            return Err(Error::Offline(format!("making a new pin from {archives}")));
        }
        let keys = self.check_machine(archives.suite.is_some(), mirror.is_some())?;

        let named = id::optional(architecture.map(id::quoted));
        let shown = mirror.as_ref().map(Location::to_string).unwrap_or_default();
        let mut identity = format!("{shown} {suite} {named} {}", Digest::of(&keys));
        identity.extend(archives.repositories.iter().map(|it| format!(" {} {}", it.place, it.id)));
        let id = Digest::of(identity.as_bytes());
        let index =
            Index { context, state_dir: context.store.state_dir("apt", id)?, mirror, archives };
        if !locked(&self.updated).contains(&id) {
            configure(index.state_dir.path(), &keys, archives.suite, architecture)?;
            write_sources(&index, architecture, |place| place.url().to_string())?;
            let answer = index.ask(APT_GET, &["update"]);
            // Only the update needs passwords, so they do not stay in the store.
            write_sources(&index, architecture, Location::to_string)?;
            let doing = format!("getting the index of {archives}");
            answer?.map_err(|said| Error::Program { doing, said })?;
            locked(&self.updated).insert(id);
        }
        Ok(index)
    }

    /// Gives the keys of Debian's archive if it is used, or else says all that this machine lacks.
    fn check_machine(&self, uses_debian: bool, has_mirror: bool) -> Result<Vec<u8>> {
        let keys = if uses_debian { std::fs::read(&self.keyring).ok() } else { Some(Vec::new()) };
        let mut lacking = Vec::new();
        if !machine::has_apt() {
            lacking.push(
                "apt: `sudo dnf install apt` on Fedora, `sudo pacman -S apt` on Arch, \
                 `nix-shell -p apt` on NixOS"
                    .to_owned(),
            );
        }
        if keys.is_none() {
            lacking.push(format!(
                "the keys of Debian's archive, at {}: install `debian-archive-keyring` \
                 (`debian-keyring` on Fedora); if the file is elsewhere, as on NixOS, set \
                 `keyring` under [debian] in frit's settings",
                self.keyring.display()
            ));
        }
        if uses_debian && !has_mirror {
            lacking.push("a Debian mirror: set `mirror` under [debian] in frit's settings".into());
        }
        keys.filter(|_| lacking.is_empty()).ok_or(Error::CannotPin(lacking))
    }
}

/// A suite such as trixie-backports is not whole without the one that it adds to.
fn beneath(suite: &str) -> Option<&str> {
    match suite.split_once('-') {
        Some((beneath, "backports" | "updates" | "proposed-updates")) => Some(beneath),
        _ => (suite == "experimental").then_some("sid"),
    }
}

fn write_sources(
    index: &Index,
    architecture: Option<&str>,
    url: impl Fn(&Location) -> String,
) -> Result {
    let folder = index.state_dir.path();
    if let Some((suite, mirror)) = index.archives.suite.zip(index.mirror.as_ref()) {
        let kind = if architecture.is_some() { "deb" } else { "deb-src" };
        let line = |suite| format!("{kind} {} {suite} main\n", url(mirror));
        let sources: String = [suite].into_iter().chain(beneath(suite)).map(line).collect();
        fs_err::write(folder.join("etc/sources.list"), sources)?;
    }
    for (number, repository) in index.archives.repositories.iter().enumerate() {
        fs_err::write(
            folder.join(sources_file(number)),
            repository.entry(&url(&repository.place)),
        )?;
    }
    Ok(())
}

fn configure(
    folder: &Path,
    keys: &[u8],
    suite: Option<&str>,
    architecture: Option<&str>,
) -> Result {
    FOLDERS.iter().try_for_each(|inner| fs_err::create_dir_all(folder.join(inner)))?;
    fs_err::write(folder.join("state/status"), "")?;
    if suite.is_some() {
        let is_text = keys.trim_ascii_start().starts_with(b"-----BEGIN");
        let name = if is_text { "keys.asc" } else { "keys.gpg" };
        fs_err::write(folder.join("etc/trusted.gpg.d").join(name), keys)?;
    }
    let architecture = architecture.unwrap_or("amd64");
    let mut settings =
        vec![("APT::Architecture", architecture), ("APT::Architectures::", architecture)];
    let preferred = suite.filter(|suite| beneath(suite).is_some());
    settings.extend(preferred.map(|suite| ("APT::Default-Release", suite)));
    let network = machine::network_settings();
    settings
        .extend(SETTINGS.into_iter().chain(network.iter().map(|(key, value)| (&**key, &**value))));
    let Some(top) = folder.to_str().filter(|path| !path.contains(['"', '\n'])) else {
        let expected = "a path that apt can use; choose another --store";
        return Err(Error::invalid(folder.display(), expected));
    };
    let mut text = format!("Dir \"{top}/\";\n");
    for (key, value) in settings {
        let _ = writeln!(text, "{key} \"{value}\";");
    }
    Ok(fs_err::write(folder.join("apt.conf"), text)?)
}
