//! The user's settings: `config.toml` in `$XDG_CONFIG_HOME/frit`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;

use crate::model::size::ByteSize;
use crate::model::text;
use crate::sys;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Settings {
    /// Where the settings and the signing key live.
    #[serde(skip)]
    pub(crate) folder: PathBuf,
    pub(crate) store: Option<PathBuf>,
    /// What records and reports call this machine; its host name by default.
    pub(crate) name: Option<String>,
    pub(crate) jobs: Option<std::num::NonZeroU32>,
    pub(crate) labels: Vec<String>,
    pub(crate) caches: Vec<String>,
    pub(crate) trust: Vec<String>,
    /// Bearer tokens, each under the one origin that may be sent it.
    pub(crate) tokens: BTreeMap<String, String>,
    max_unpacked: Option<ByteSize>,
    max_working_set: Option<ByteSize>,
    pub(crate) compression_level: CompressionLevel,
    pub(crate) debian: Debian,
    pub(crate) conda: Conda,
    /// For a registry of images, the URL to ask in its place.
    pub(crate) registries: BTreeMap<String, String>,
    pub(crate) devices: BTreeMap<String, DeviceProfile>,
    /// For `profiles = [...]`: toolchains and the like that are installed on this host.
    pub(crate) profiles: BTreeMap<String, DeviceProfile>,
    /// For `--emulate`: a static qemu for each architecture, if it is not on `PATH`.
    pub(crate) emulators: BTreeMap<String, PathBuf>,
}

/// zstd's level for all that is pushed.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "i32")]
pub(crate) struct CompressionLevel(pub(crate) i32);

impl Default for CompressionLevel {
    /// On a compiler's root, level 3 saves a tenth of the bytes and takes over twice the time.
    fn default() -> Self {
        Self(1)
    }
}

impl TryFrom<i32> for CompressionLevel {
    type Error = &'static str;

    fn try_from(level: i32) -> Result<Self, Self::Error> {
        match level {
            -7..=-1 | 1..=19 => Ok(Self(level)),
            _ => Err("expected a level of zstd from 1 to 19, or a faster one from -1 to -7"),
        }
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Debian {
    pub(crate) mirror: Option<String>,
    pub(crate) snapshot: Option<Snapshot>,
    /// The keys that sign the mirror's indexes, if they are not Debian's own.
    pub(crate) keyring: Option<PathBuf>,
    /// For the start of a repository's URL in a recipe, what to ask in its place.
    pub(crate) repositories: BTreeMap<String, String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Conda {
    /// The URL under which every named channel lies.
    pub(crate) mirror: Option<String>,
    /// The URLs of single channels, by what a recipe calls them.
    pub(crate) channels: BTreeMap<String, String>,
}

/// `false` turns the fall-back to Debian's snapshot archive off; a URL names another archive.
#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "true, false or a URL")]
pub(crate) enum Snapshot {
    Enabled(bool),
    At(String),
}

/// A device that this host defines for `devices = [...]`.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct DeviceProfile {
    /// The address of a GPU, which brings all that a built-in device has. The other keys add to it.
    pub(crate) card: Option<String>,
    /// Device nodes, passed in at the same paths.
    pub(crate) nodes: Vec<PathBuf>,
    /// Host files and folders, by the path that each has in the sandbox.
    pub(crate) files: BTreeMap<PathBuf, PathBuf>,
    pub(crate) env: BTreeMap<String, String>,
    /// A host command that must succeed. What it prints is part of the device's fingerprint.
    pub(crate) probe: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Read(#[from] std::io::Error),
    /// The line is not quoted, since it may hold a token.
    #[error("{}:{line}: {message}", path.display())]
    Syntax { path: PathBuf, line: usize, message: String },
    #[error("neither HOME nor {0} is set")]
    NoHome(&'static str),
}

impl Settings {
    pub(crate) fn load() -> Result<Self, Error> {
        let Ok(folder) = xdg_folder("XDG_CONFIG_HOME", sys::config_folder()) else {
            // A service may have no home. It has no settings then, and no place for a key.
            return Ok(Self { folder: "/nonexistent/.config/frit".into(), ..Self::default() });
        };
        let path = folder.join("config.toml");
        let bytes = match fs_err::read(&path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Vec::new(),
            bytes => bytes?,
        };
        let text = text::decode(&bytes).map_err(|error| Error::Syntax {
            path: path.clone(),
            line: error.line(),
            message: error.to_string(),
        })?;
        let settings: Self = toml::from_str(&text).map_err(|error| {
            let line = text::line_at(&text, error.span().map_or(0, |span| span.start));
            let about_tokens = error.message().starts_with("invalid type: string");
            let message = match error.message().rsplit_once(", expected ") {
                Some((_, expected)) if about_tokens => format!("expected {expected}"),
                _ => error.message().to_owned(),
            };
            Error::Syntax { path, line, message: text::with_lookalike(&message, &text, line) }
        })?;
        Ok(Self { store: settings.store.map(|store| folder.join(store)), folder, ..settings })
    }

    pub(crate) fn store(&self) -> Result<PathBuf, Error> {
        self.store.clone().map_or_else(|| xdg_folder("XDG_CACHE_HOME", sys::cache_folder()), Ok)
    }

    pub(crate) fn host_name(&self) -> String {
        self.name.clone().filter(|name| !name.is_empty()).unwrap_or_else(sys::host_name)
    }

    /// The most bytes that one archive or one fetched tree may unpack to.
    pub(crate) fn max_unpacked(&self) -> ByteSize {
        self.max_unpacked.unwrap_or(ByteSize(64 << 30))
    }

    /// The largest working set of a shared cache that is pushed or fetched.
    pub(crate) fn max_working_set(&self) -> ByteSize {
        self.max_working_set.unwrap_or(ByteSize(10 << 30))
    }
}

fn xdg_folder(variable: &'static str, usual: Option<PathBuf>) -> Result<PathBuf, Error> {
    let named = std::env::var_os(variable).map(PathBuf::from);
    let base = named.into_iter().chain(usual).find(|path| path.is_absolute());
    Ok(base.ok_or(Error::NoHome(variable))?.join("frit"))
}
