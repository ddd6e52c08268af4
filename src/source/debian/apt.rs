//! Asks apt what a set of packages consists of, in a state folder of its own and with signatures
//! checked. Nothing of the machine's own packages, sources or preferences has a say.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::PathBuf;
use std::sync::Mutex;

use percent_encoding::percent_decode_str;

use super::control::{field, is_version, paragraphs, parse_date, tarball, version_order};
use super::machine;
use super::mirrors::Mirrors;
use crate::model::digest::Digest;
use crate::model::id;
use crate::settings::Settings;
use crate::source::download::Location;
use crate::source::lock::{Date, PoolFile};
use crate::source::program::{Answer, Program};
use crate::source::{Context, Error, Result};
use crate::store::StateDir;
use crate::sync::locked;

const REMEDY: &str =
    "new pins of Debian packages need apt, though building from frit.lock does not";
const APT_GET: Program = Program { name: "apt-get", remedy: REMEDY };
const APT_CACHE: Program = Program { name: "apt-cache", remedy: REMEDY };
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

/// One suite's list of binary packages for one architecture, or of source packages.
pub(super) struct Index<'a> {
    context: &'a Context<'a>,
    state_dir: StateDir,
    mirror: Location,
    suite: &'a str,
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
        suite: &'a str,
        architecture: Option<&str>,
    ) -> Result<Index<'a>> {
        if !suite.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte)) {
            return Err(Error::invalid(suite, "the name of a Debian suite"));
        }
        let mirror = mirrors.for_index()?;
        if context.offline && mirror.url().scheme() != "file" {
            return Err(Error::Offline(format!("making a new pin from {suite}")));
        }
        let keys =
            std::fs::read(&self.keyring).map_err(|_| Error::NoKeyring(self.keyring.clone()))?;
        let named = id::optional(architecture.map(id::quoted));
        let identity = format!("{mirror} {suite} {named} {}", Digest::of(&keys));
        let id = Digest::of(identity.as_bytes());
        let index =
            Index { context, state_dir: context.store.state_dir("apt", id)?, mirror, suite };
        if !locked(&self.updated).contains(&id) {
            index.configure(&keys, architecture)?;
            let failure =
                |said| Error::Program { doing: format!("getting the index of {suite}"), said };
            index.ask(APT_GET, &["update"])?.map_err(failure)?;
            locked(&self.updated).insert(id);
        }
        Ok(index)
    }
}

impl Index<'_> {
    fn configure(&self, keys: &[u8], architecture: Option<&str>) -> Result {
        let folder = self.state_dir.path();
        FOLDERS.iter().try_for_each(|inner| fs_err::create_dir_all(folder.join(inner)))?;
        fs_err::write(folder.join("state/status"), "")?;
        let is_text = keys.trim_ascii_start().starts_with(b"-----BEGIN");
        let name = if is_text { "keys.asc" } else { "keys.gpg" };
        fs_err::write(folder.join("etc/trusted.gpg.d").join(name), keys)?;

        // A suite such as trixie-backports is not whole without the one that it adds to.
        let beneath = match self.suite.split_once('-') {
            Some((beneath, "backports" | "updates" | "proposed-updates")) => Some(beneath),
            _ => (self.suite == "experimental").then_some("sid"),
        };
        let kind = if architecture.is_some() { "deb" } else { "deb-src" };
        let line = |suite| format!("{kind} {} {suite} main\n", self.mirror.url());
        let sources: String = [self.suite].into_iter().chain(beneath).map(line).collect();
        fs_err::write(folder.join("etc/sources.list"), sources)?;

        let architecture = architecture.unwrap_or("amd64");
        let mut settings =
            vec![("APT::Architecture", architecture), ("APT::Architectures::", architecture)];
        settings.extend(beneath.map(|_| ("APT::Default-Release", self.suite)));
        let network = machine::network_settings();
        settings.extend(
            SETTINGS.into_iter().chain(network.iter().map(|(key, value)| (&**key, &**value))),
        );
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

    fn ask(&self, program: Program, arguments: &[&str]) -> Result<Answer> {
        let folder = self.state_dir.path();
        let mut command = program.command();
        command.args(arguments).current_dir(folder).env("APT_CONFIG", folder.join("apt.conf"));
        program.run(&mut command, &self.context.events)
    }

    /// When the mirror published it.
    pub(super) fn date(&self) -> Result<Date> {
        let lists = self.state_dir.path().join("state/lists");
        let is_release = |path: &PathBuf| path.to_string_lossy().ends_with("Release");
        let releases =
            fs_err::read_dir(lists)?.flatten().map(|entry| entry.path()).filter(is_release);
        let date_of =
            |path: PathBuf| parse_date(field(&std::fs::read_to_string(path).ok()?, "Date")?);
        Ok(Date(releases.filter_map(date_of).max().unwrap_or_else(std::time::SystemTime::now)))
    }

    /// The packages of these names, and all that they depend on, sorted by name.
    pub(super) fn packages(&self, names: &[&str]) -> Result<Vec<PoolFile>> {
        names.iter().try_for_each(|name| check_name(name))?;
        let install = [&["install", "--print-uris", "--yes", "--"][..], names].concat();
        let printed = self.ask(APT_GET, &install)?.map_err(|said| {
            // What comes before is progress, and general advice.
            let start = said.find("The following packages have").or_else(|| said.find("E: "));
            let said = said[start.unwrap_or(0)..].to_owned();
            Error::Unresolvable { what: format!("the packages of {}", self.suite), said }
        })?;
        let text = String::from_utf8_lossy(&printed);
        let lines = text.lines().filter(|line| line.starts_with('\''));
        let parse = |line| self.parse_uri(line).ok_or_else(|| unreadable(line));
        let mut files = lines.map(parse).collect::<Result<Vec<_>, _>>()?;
        files.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(files)
    }

    /// A line of `--print-uris`: `'URI' NAME_VERSION_ARCH.deb SIZE SHA256:DIGEST`.
    fn parse_uri(&self, line: &str) -> Option<PoolFile> {
        let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let (uri, rest) = line.strip_prefix('\'')?.rsplit_once("' ")?;
        let [file_name, size, digest] = rest.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        let whole = decoded(url::Url::parse(uri).ok()?.path());
        let path = whole.strip_prefix(decoded(self.mirror.url().path()).trim_end_matches('/'))?;
        let mut parts = file_name.split('_').map(decoded);
        Some(PoolFile {
            name: parts.next()?,
            version: parts.next()?,
            path: path.trim_start_matches('/').to_owned().try_into().ok()?,
            size: size.parse::<i64>().ok()?.try_into().ok()?,
            sha256: digest.strip_prefix("SHA256:")?.parse().ok()?,
        })
    }

    /// The upstream tarball of the newest version, or of the newest that is `wanted`.
    pub(super) fn source(&self, package: &str, wanted: Option<&str>) -> Result<PoolFile> {
        check_name(package)?;
        let unresolvable = |said| Error::Unresolvable {
            what: format!("the source package {package} of {}", self.suite),
            said,
        };
        let printed = self.ask(APT_CACHE, &["showsrc", "--", package])?.map_err(unresolvable)?;
        let text = String::from_utf8_lossy(&printed);
        let entries = paragraphs(&text);
        let named = entries.iter().filter(|entry| field(entry, "Package") == Some(package));
        let versions: Vec<_> =
            named.filter_map(|entry| Some((field(entry, "Version")?, entry))).collect();
        let fitting = versions
            .iter()
            .filter(|(version, _)| wanted.is_none_or(|wanted| is_version(version, wanted)));
        let Some((version, entry)) = fitting.max_by_key(|(version, _)| version_order(version))
        else {
            let versions: Vec<_> = versions.iter().map(|(version, _)| *version).collect();
            return Err(unresolvable(match wanted.filter(|_| !versions.is_empty()) {
                Some(wanted) => {
                    format!("there is no version {wanted}, only {}", versions.join(", "))
                }
                None => "there is no source package of that name".to_owned(),
            }));
        };
        tarball(entry, package, version)
            .ok_or_else(|| unresolvable("it has no upstream tarball".to_owned()))
    }
}

fn unreadable(line: &str) -> Error {
    let said = crate::source::program::without_passwords(line);
    Error::Program { doing: "finding a path and a SHA-256 in apt's answer".to_owned(), said }
}

/// apt would read other text as an option, a file, a pattern or a package to remove.
fn check_name(text: &str) -> Result {
    let name = text.split('=').next().unwrap_or_default();
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte);
    if name.starts_with(char::is_alphanumeric) && name.bytes().all(is_plain) && !name.ends_with('-')
    {
        return Ok(());
    }
    Err(Error::invalid(text, "the name of a Debian package"))
}
