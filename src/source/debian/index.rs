//! Asks apt about the indexes that it has fetched: what a set of packages consists of, and who
//! published them when.

use std::fmt;
use std::time::SystemTime;

use percent_encoding::percent_decode_str;
use url::Url;

use super::control::{field, is_version, paragraphs, parse_date, tarball, version_order};
use super::repository::Repository;
use crate::source::download::Location;
use crate::source::lock::{Date, PoolFile, RepositoryPin};
use crate::source::program::{Answer, Program};
use crate::source::{Context, Error, Result};
use crate::store::StateDir;

const REMEDY: &str =
    "new pins of Debian packages need apt, though building from frit.lock does not";
pub(super) const APT_GET: Program = Program { name: "apt-get", remedy: REMEDY };
const APT_CACHE: Program = Program { name: "apt-cache", remedy: REMEDY };

/// Where packages may come from.
#[derive(Clone, Copy)]
pub(super) struct Archives<'a> {
    /// Of Debian's own archive.
    pub(super) suite: Option<&'a str>,
    pub(super) repositories: &'a [Repository],
}

impl fmt::Display for Archives<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let others = self.repositories.iter().map(|it| format!("{} {}", it.place, it.suite));
        let all = self.suite.map(str::to_owned).into_iter().chain(others);
        f.write_str(&Vec::from_iter(all).join(" and "))
    }
}

/// The archives' binary packages for one architecture, or their source packages.
pub(super) struct Index<'a> {
    pub(super) context: &'a Context<'a>,
    pub(super) state_dir: StateDir,
    /// Of Debian's own archive, if that is used.
    pub(super) mirror: Option<Location>,
    pub(super) archives: Archives<'a>,
}

/// The file in the state folder that tells apt of a repository. apt reads them by name.
pub(super) fn sources_file(number: usize) -> String {
    format!("etc/sources.list.d/{number:05}.sources")
}

impl Index<'_> {
    pub(super) fn ask(&self, program: Program, arguments: &[&str]) -> Result<Answer> {
        let folder = self.state_dir.path();
        let mut command = program.command();
        command.args(arguments).current_dir(folder).env("APT_CONFIG", folder.join("apt.conf"));
        program.run(&mut command, &self.context.events)
    }

    /// When the index was published, and who published each repository. Where Debian's own archive
    /// is used, the date is that of its index, since the snapshot archive is asked for that date.
    pub(super) fn releases(&self) -> Result<(Date, Vec<RepositoryPin>)> {
        let mut releases = Vec::new();
        for entry in fs_err::read_dir(self.state_dir.path().join("state/lists"))?.flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            if let Some(stem) = name.strip_suffix("InRelease").or(name.strip_suffix("Release")) {
                let text = String::from_utf8_lossy(&fs_err::read(entry.path())?).into_owned();
                releases.push((format!("/{stem}"), text));
            }
        }
        let failure = |said| Error::Program { doing: "listing apt's indexes".to_owned(), said };
        let targets = self.ask(APT_GET, &["indextargets"])?.map_err(failure)?;
        let targets = paragraphs(&String::from_utf8_lossy(&targets));
        // The names of a suite's lists start as that of its Release file does.
        let from = |file: String| {
            let is_own =
                |it: &&String| field(it, "Sourcesentry").is_some_and(|it| it.contains(&file));
            let lists = Vec::from_iter(
                targets.iter().filter(is_own).filter_map(|it| field(it, "Filename")),
            );
            let own =
                releases.iter().filter(|(stem, _)| lists.iter().any(|list| list.contains(stem)));
            Vec::from_iter(own.map(|(_, text)| text))
        };
        let dated = from(if self.mirror.is_some() { "etc/sources.list:" } else { "" }.to_owned());
        let date = dated.iter().filter_map(|text| parse_date(field(text, "Date")?)).max();
        let pin = |(number, repository): (usize, &Repository)| {
            let own = from(sources_file(number));
            let origin = own.iter().find_map(|text| field(text, "Origin")).unwrap_or_default();
            RepositoryPin {
                id: repository.id,
                suite: repository.suite.clone(),
                origin: origin.into(),
            }
        };
        let repositories = self.archives.repositories.iter().enumerate().map(pin).collect();
        Ok((Date(date.unwrap_or_else(SystemTime::now)), repositories))
    }

    /// The packages of these names and patterns, and all that they depend on, sorted by name.
    pub(super) fn packages(&self, patterns: &[String], names: &[String]) -> Result<Vec<PoolFile>> {
        names.iter().try_for_each(|name| check_name(name))?;
        let mut install = vec!["install", "--print-uris", "--yes", "--"];
        install.extend(patterns.iter().chain(names).map(String::as_str));
        let printed = self.ask(APT_GET, &install)?.map_err(|said| {
            // What comes before is progress, and general advice.
            let start = said.find("The following packages have").or_else(|| said.find("E: "));
            let said = said[start.unwrap_or(0)..].to_owned();
            Error::Unresolvable { what: format!("the packages of {}", self.archives), said }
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
        let (uri, rest) = line.strip_prefix('\'')?.rsplit_once("' ")?;
        let [file_name, size, digest] = rest.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        let (repository, path) = self.locate(&Url::parse(uri).ok()?)?;
        let mut parts = file_name.split('_').map(decoded);
        Some(PoolFile {
            name: parts.next()?,
            version: parts.next()?,
            repository,
            path: path.try_into().ok()?,
            size: size.parse::<i64>().ok()?.try_into().ok()?,
            sha256: digest.strip_prefix("SHA256:")?.parse().ok()?,
        })
    }

    /// The repository that holds `url`, or none for Debian's own archive, and the path in it.
    fn locate(&self, url: &Url) -> Option<(Option<u16>, String)> {
        let server = |url: &Url| (url.host_str().map(str::to_owned), url.port_or_known_default());
        let whole = decoded(url.path());
        let others = (0..).map(Some).zip(self.archives.repositories.iter().map(|it| &it.place));
        let places = self.mirror.iter().map(|mirror| (None, mirror)).chain(others);
        let inside = |(number, place): (_, &Location)| {
            let top = format!("{}/", decoded(place.url().path()).trim_end_matches('/'));
            let path = whole.strip_prefix(&top).filter(|_| server(place.url()) == server(url))?;
            Some((number, path.trim_start_matches('/').to_owned()))
        };
        places.filter_map(inside).min_by_key(|(_, path)| path.len())
    }

    /// The upstream tarball of the newest version, or of the newest that is `wanted`.
    pub(super) fn source(&self, package: &str, wanted: Option<&str>) -> Result<PoolFile> {
        check_name(package)?;
        let unresolvable = |said| Error::Unresolvable {
            what: format!("the source package {package} of {}", self.archives),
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

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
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
