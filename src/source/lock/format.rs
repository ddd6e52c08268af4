//! The pins, and their text in `frit.lock`.

use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::path::Path;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::conda::{CondaFile, CondaPin, CondaQuestion};
use super::image::ImagePin;
use crate::model::digest::Digest;
use crate::model::text;
use crate::source::{Error, Result};

const VERSION: i64 = 1;
const HEADING: &str = "# Written by frit. Commit this file; `frit lock --update` moves its pins.\n";

/// Each pin is a question and its answer. No question holds a step's name, so a rename keeps them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Lists", into = "Lists")]
pub(crate) struct Pins(pub(super) BTreeMap<Question, Pin>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::source) enum Question {
    Git {
        url: String,
        reference: String,
    },
    Source {
        package: String,
        suite: String,
        version: Option<String>,
    },
    Packages {
        suite: Option<String>,
        repositories: Vec<Digest>,
        architecture: String,
        base: bool,
        essential: bool,
        install: Vec<String>,
    },
    Conda(CondaQuestion),
    Image {
        name: String,
        platform: String,
    },
    Fetch(Digest),
}

#[derive(Clone, Debug, PartialEq)]
pub(in crate::source) enum Pin {
    Git(GitPin),
    Source(SourcePin),
    Packages(PackagesPin),
    Conda(CondaPin),
    Image(ImagePin),
    Fetch(FetchPin),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::source) struct GitPin {
    pub(in crate::source) url: String,
    #[serde(rename = "ref")]
    pub(in crate::source) reference: String,
    pub(in crate::source) commit: Commit,
    /// Of the commit, in seconds since 1970.
    #[serde(deserialize_with = "writable")]
    pub(in crate::source) time: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::source) struct SourcePin {
    pub(in crate::source) package: String,
    pub(in crate::source) suite: String,
    /// The one that the recipe asks for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(in crate::source) version: Option<String>,
    pub(in crate::source) date: Date,
    pub(in crate::source) file: PoolFile,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::source) struct PackagesPin {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(in crate::source) suite: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(in crate::source) repositories: Vec<RepositoryPin>,
    pub(in crate::source) architecture: String,
    pub(in crate::source) base: bool,
    /// Whether `base` stands for all Essential packages, as in recipe format 2.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(in crate::source) essential: bool,
    pub(in crate::source) install: Vec<String>,
    pub(in crate::source) date: Date,
    /// Sorted by name, each name once.
    pub(in crate::source) files: Vec<PoolFile>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::source) struct RepositoryPin {
    /// The digest of all that the recipe says of it. So the lock names no host.
    pub(in crate::source) id: Digest,
    pub(in crate::source) suite: String,
    /// Who publishes it, by its own word.
    pub(in crate::source) origin: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::source) struct FetchPin {
    /// The cell that made the pin, for people and for `--update`.
    pub(super) step: String,
    pub(super) key: Digest,
    pub(super) output: Digest,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::source) struct PoolFile {
    pub(in crate::source) name: String,
    pub(in crate::source) version: String,
    /// Its place among the pin's `repositories`; `None` for Debian's own archive.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(in crate::source) repository: Option<u16>,
    pub(in crate::source) path: PoolPath,
    #[serde(deserialize_with = "writable")]
    pub(in crate::source) size: u64,
    pub(in crate::source) sha256: Digest,
}

/// The TOML library reads numbers of 64 bits, and writes only those of 63.
pub(super) fn writable<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    let number = u64::deserialize(deserializer)?;
    i64::try_from(number).map(|_| number).map_err(|_| serde::de::Error::custom("it is too large"))
}

impl PoolFile {
    pub(in crate::source) fn file_name(&self) -> &str {
        self.path.0.rsplit('/').next().unwrap_or_default()
    }
}

/// A path from the top of a Debian mirror, which cannot leave it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub(in crate::source) struct PoolPath(String);

impl PoolPath {
    pub(in crate::source) fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for PoolPath {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_name =
            |part: &str| !matches!(part, "" | "." | "..") && !part.contains(char::is_control);
        if text.split('/').all(is_name) {
            Ok(Self(text))
        } else {
            Err("expected a path inside a mirror")
        }
    }
}

/// The whole name of a git commit, which git can never take for an option or a branch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub(in crate::source) struct Commit(String);

impl Commit {
    pub(in crate::source) fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Commit {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            Ok(Self(text.to_ascii_lowercase()))
        } else {
            Err("expected the 40 or 64 hexadecimal digits of a commit")
        }
    }
}

impl fmt::Display for Commit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// When the index that a pin came from was published.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(in crate::source) struct Date(pub(in crate::source) SystemTime);

impl TryFrom<String> for Date {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let time = humantime::parse_rfc3339(&text).ok().filter(|_| !text.starts_with('9'));
        time.map(Self).ok_or("expected a time such as \"2026-01-31T12:00:00Z\"")
    }
}

impl From<Date> for String {
    fn from(date: Date) -> Self {
        humantime::format_rfc3339_seconds(date.0).to_string()
    }
}

impl Pins {
    /// The version of the Debian source package whose tarball has this digest.
    pub(crate) fn source_version(&self, sha256: Digest) -> Option<&str> {
        self.0.values().find_map(|pin| match pin {
            Pin::Source(pin) if pin.file.sha256 == sha256 => Some(pin.file.version.as_str()),
            _ => None,
        })
    }

    /// The origin and the suite of the repository that a package with this digest comes from.
    /// Returns `None` for Debian's own archive.
    pub(crate) fn repository_of(&self, sha256: Digest) -> Option<(&str, &str)> {
        self.0.values().find_map(|pin| {
            let Pin::Packages(pin) = pin else { return None };
            let place = pin.files.iter().find(|file| file.sha256 == sha256)?.repository?;
            pin.repositories.get(usize::from(place)).map(|it| (&*it.origin, &*it.suite))
        })
    }

    /// The conda package whose file has this digest.
    pub(crate) fn conda_file(&self, sha256: Digest) -> Option<&CondaFile> {
        self.0.values().find_map(|pin| match pin {
            Pin::Conda(pin) => pin.files.iter().find(|file| file.sha256 == sha256),
            _ => None,
        })
    }
}

impl Pin {
    pub(in crate::source) fn question(&self) -> Question {
        match self {
            Self::Git(GitPin { url, reference, .. }) => {
                Question::Git { url: url.clone(), reference: reference.clone() }
            }
            Self::Source(SourcePin { package, suite, version, .. }) => Question::Source {
                package: package.clone(),
                suite: suite.clone(),
                version: version.clone(),
            },
            Self::Packages(pin) => Question::Packages {
                suite: pin.suite.clone(),
                repositories: pin.repositories.iter().map(|repository| repository.id).collect(),
                architecture: pin.architecture.clone(),
                base: pin.base,
                essential: pin.essential,
                install: pin.install.clone(),
            },
            Self::Conda(pin) => Question::Conda(pin.question()),
            Self::Image(ImagePin { name, platform, .. }) => {
                Question::Image { name: name.clone(), platform: platform.clone() }
            }
            Self::Fetch(pin) => Question::Fetch(pin.key),
        }
    }

    /// What the answer consists of: for each name, a version to show and a digest to compare.
    pub(super) fn parts(&self) -> BTreeMap<&str, (String, Option<Digest>)> {
        fn part(file: &PoolFile) -> (&str, (String, Option<Digest>)) {
            (&file.name, (file.version.clone(), Some(file.sha256)))
        }
        match self {
            Self::Git(pin) => [(&*pin.reference, (pin.commit.to_string(), None))].into(),
            Self::Source(pin) => [part(&pin.file)].into(),
            Self::Packages(pin) => pin.files.iter().map(part).collect(),
            Self::Conda(pin) => (pin.files.iter())
                .map(|file| (&*file.name, (file.version_and_build(), Some(file.sha256))))
                .collect(),
            Self::Image(pin) => [(&*pin.name, (pin.sha256.short(), Some(pin.sha256)))].into(),
            Self::Fetch(pin) => [("output", (pin.output.short(), Some(pin.output)))].into(),
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Lists {
    version: i64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    git: Vec<GitPin>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    debian: Vec<SourcePin>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    packages: Vec<PackagesPin>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    conda: Vec<CondaPin>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    image: Vec<ImagePin>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    fetch: Vec<FetchPin>,
}

impl From<Pins> for Lists {
    fn from(pins: Pins) -> Self {
        let mut lists = Self { version: VERSION, ..Self::default() };
        for pin in pins.0.into_values() {
            match pin {
                Pin::Git(pin) => lists.git.push(pin),
                Pin::Source(pin) => lists.debian.push(pin),
                Pin::Packages(pin) => lists.packages.push(pin),
                Pin::Conda(pin) => lists.conda.push(pin),
                Pin::Image(pin) => lists.image.push(pin),
                Pin::Fetch(pin) => lists.fetch.push(pin),
            }
        }
        lists.fetch.sort_by(|a, b| a.step.cmp(&b.step));
        lists
    }
}

impl TryFrom<Lists> for Pins {
    type Error = String;

    fn try_from(mut lists: Lists) -> Result<Self, String> {
        if lists.version != VERSION {
            return Err(format!("the pins have format {}; upgrade frit", lists.version));
        }
        for pin in &mut lists.packages {
            pin.install.sort();
            pin.files.sort_by(|a, b| a.name.cmp(&b.name));
            if let Some(pair) = pin.files.windows(2).find(|pair| pair[0].name == pair[1].name) {
                return Err(format!(
                    "one pin lists `{}` twice; delete one of the lines",
                    pair[0].name
                ));
            }
            let is_unlisted = |place| usize::from(place) >= pin.repositories.len();
            if let Some(file) = pin.files.iter().find(|it| it.repository.is_some_and(is_unlisted)) {
                return Err(format!("`{}` is from a repository that its pin lacks", file.name));
            }
        }
        let all = (lists.git.into_iter().map(Pin::Git))
            .chain(lists.debian.into_iter().map(Pin::Source))
            .chain(lists.packages.into_iter().map(Pin::Packages))
            .chain(lists.conda.into_iter().map(Pin::Conda))
            .chain(lists.image.into_iter().map(Pin::Image))
            .chain(lists.fetch.into_iter().map(Pin::Fetch));
        let mut pins = BTreeMap::new();
        for pin in all {
            let question = pin.question();
            if pins.get(&question).is_some_and(|other: &Pin| other.parts() != pin.parts()) {
                return Err(format!("two different pins are for {question}; delete one"));
            }
            pins.insert(question, pin);
        }
        Ok(Self(pins))
    }
}

impl fmt::Display for Question {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Git { url, reference } => write!(f, "`{reference}` of {url}"),
            Self::Source { package, suite, .. } => {
                write!(f, "the source package {package} of {suite}")
            }
            Self::Packages { suite, install, .. } => {
                let suite = suite.as_deref().unwrap_or("other repositories than Debian's");
                write!(f, "the packages [{}] of {suite}", install.join(", "))
            }
            Self::Conda(CondaQuestion { specs, platform, .. }) => {
                write!(f, "the conda packages [{}] for {platform}", specs.join(", "))
            }
            Self::Image { name, platform } => write!(f, "the image {name} for {platform}"),
            Self::Fetch(key) => write!(f, "the fetch with key {key}"),
        }
    }
}

impl Pins {
    pub(super) fn parse(path: &Path, bytes: &[u8]) -> Result<Self> {
        let on_line = |line, message| Error::LockSyntax { path: path.to_owned(), line, message };
        let text = text::decode(bytes).map_err(|error| on_line(error.line(), error.to_string()))?;
        let fault = |offset: usize, message: &str| {
            let line = text::line_at(&text, offset);
            on_line(line, text::with_lookalike(message, &text, line))
        };
        let syntax = |error: toml::de::Error| match text.find("\n<<<<<<<") {
            Some(offset) => {
                fault(offset + 1, "a merge conflict; keep either side, and run `frit lock`")
            }
            None => fault(error.span().map_or(0, |span| span.start), error.message()),
        };
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        toml::from_str::<Lists>(&text)
            .map_err(syntax)
            .and_then(|lists| Self::try_from(lists).map_err(|message| fault(0, &message)))
            .map_err(|error| match version_of(&text) {
                Some(version) if version != VERSION => {
                    Error::LockVersion { path: path.to_owned(), version }
                }
                _ => error,
            })
    }

    /// One line for each file, so that an update reads well as a diff.
    pub(super) fn to_text(&self) -> String {
        let table = toml::Table::try_from(self).expect("pins are plain data");
        let mut text = format!("{HEADING}version = {VERSION}\n");
        for (kind, pins) in &table {
            for pin in pins.as_array().into_iter().flatten().filter_map(toml::Value::as_table) {
                let _ = writeln!(text, "\n[[{kind}]]");
                for (key, value) in pin {
                    let _ = match value.as_array().filter(|_| key == "files" || key == "layers") {
                        Some(files) => {
                            let lines: String =
                                files.iter().map(|file| format!("  {file},\n")).collect();
                            writeln!(text, "{key} = [\n{lines}]")
                        }
                        None => writeln!(text, "{key} = {value}"),
                    };
                }
            }
        }
        text
    }
}

fn version_of(text: &str) -> Option<i64> {
    text.parse::<toml::Table>().ok()?.get("version")?.as_integer()
}
